"""Turn whatever Numba raises as it compiles into the learner's line, a cause and a cure."""

import contextlib
import linecache
import re
import traceback
from collections.abc import Iterator
from typing import Any

from ..errors import CompileError, LabError, SetupError
from .numba_causes import CAUSES, Cause
from .numba_functions import Function, OwnLines

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_PLACES = re.compile(
    r"""File\ "(?P<file>[^"]*)",\ line\ (?P<line>\d+)
      | (?:\ at|Raised\ from)\ (?P<path>[^\n"]*)\ \((?P<number>\d+)\)""",
    re.VERBOSE,
)
_LONGEST_CAUSE = 300  # characters


def _places(error: Exception, report: str) -> Iterator[tuple[str, int]]:
    """The files and lines that Numba was working on, innermost first.

    Often the report names none. But the parts of the compiler that the error passed through each
    keep their place in an attribute `loc`.
    """
    for found in _PLACES.finditer(report):
        yield found["file"] or found["path"], int(found["line"] or found["number"])
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    parts = [frame.f_locals.get(name) for frame in frames for name in ("inst", "self")]
    for part in (error, *reversed(parts)):
        place: Any = getattr(part, "__dict__", {}).get("loc")
        if hasattr(place, "filename"):
            yield place.filename, place.line


def _code(function: Function, line: int) -> str:
    return linecache.getline(function.__code__.co_filename, line).strip()


def _locate(error: Exception, report: str, kernel: Function) -> tuple[Function, int]:
    own = OwnLines(kernel)
    for file, line in _places(error, report):
        if function := own.owner(file, line):
            return function, line
    return kernel, kernel.__code__.co_firstlineno


def _in_numbas_words(report: str) -> str:
    lines = (line.strip() for line in report.splitlines())
    useful = [line for line in lines if line and not line.startswith("Failed in")] or [""]
    return (" ".join(useful[:2]) if useful[0].endswith(":") else useful[0])[:_LONGEST_CAUSE]


def _diagnose(error: Exception, kernel: Function) -> tuple[Function, int, Cause]:
    report = _COLOUR.sub("", str(error))
    function, line = _locate(error, report, kernel)
    for cause in CAUSES:
        if not (found := re.search(cause.report, report)):
            continue
        words = cause.filled(found)
        for owner, number in ((function, line), *(OwnLines(kernel) if cause.is_unplaced else ())):
            if re.search(words.code, _code(owner, number)):
                return owner, number, words
    cure = "A kernel can use only numbers, tuples, arrays, `math` and `cuda`. Simplify this line."
    return function, line, Cause("", f"Numba cannot compile this: {_in_numbas_words(report)}", cure)


@contextlib.contextmanager
def explained(kernel: Function) -> Iterator[None]:
    """Inside this block, a failure to compile `kernel` is a CompileError."""
    from numba.cuda.cudadrv.error import NvvmSupportError

    try:
        yield
    except LabError:
        raise
    except NvvmSupportError as error:
        raise SetupError(
            f"Numba's compiler (NVVM) did not load: {error}\nRun `matmul-lab doctor` for the fix."
        ) from None
    except Exception as error:  # a learner's mistake can surface as nearly any type of error
        function, line, cause = _diagnose(error, kernel)
        code = _code(function, line)
        parts = [
            f"line {line}: {cause.what}",
            f"{line:>5} | {code}" if code else "",
            f"This is in the device function `{function.__name__}`." if function != kernel else "",
            cause.cure,
        ]
        raise CompileError("\n".join(filter(None, parts))) from None
