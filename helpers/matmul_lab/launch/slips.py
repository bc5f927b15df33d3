"""Name the cause of a learner's slip in Python, where Python's own message does not."""

import dis
import re
import traceback
from types import FrameType, FunctionType
from typing import Any

from ..display.notebook import warn

_COMMAS = "In Python a comma separates values, even between digits."
_NO_BRACKETS = "'function' object is not subscriptable"
_LEADING_ZERO = re.compile(r"\b\d{1,3}(?:,\d{3})*,0\d\d(?:,\d{3})*\b")


def commas_in_number(parts: tuple[Any, ...]) -> str:
    """The cure, if these may be the pieces of a number such as 67,108,864."""
    if len(parts) < 2 or not all(isinstance(p, int | float) and abs(p) < 1000 for p in parts):
        return ""
    first, *others = parts
    return f"{_COMMAS} Write {first}{''.join(f'_{part:03}' for part in others)}."


def _subscripted(frame: FrameType, offset: int) -> str:
    """The name with which the expression that failed begins, as `f` in `f[grid, block]`."""
    earlier = [each for each in dis.get_instructions(frame.f_code) if each.offset <= offset]
    starts = [each.positions and each.positions[::2] for each in earlier]  # its line and column
    loads = (each for each, start in zip(earlier, starts, strict=True) if start == starts[-1])
    return next((str(each.argval) for each in loads if each.opname.startswith("LOAD_")), "")


def function_as_kernel(error: BaseException) -> str:
    """The cause, if the error came of launching a plain Python function with brackets."""
    if not isinstance(error, TypeError) or str(error) != _NO_BRACKETS:
        return ""
    place = error.__traceback__
    while place and place.tb_next:
        place = place.tb_next
    if place is None:
        return ""
    frame = place.tb_frame
    name = _subscripted(frame, place.tb_lasti)
    if not isinstance(frame.f_locals.get(name, frame.f_globals.get(name)), FunctionType):
        return ""
    if any(each.f_code.co_name == name for each, _ in traceback.walk_tb(error.__traceback__)):
        return (
            f"The launcher has the same name as its kernel, so `def {name}` replaced the kernel, "
            f"and `{name}[...]` now means the launcher itself. Give the launcher another name, "
            f"such as `launch_{name}`. Then run the kernel's cell again, and the launcher's."
        )
    return (
        f"`{name}` is a Python function, and only a kernel takes [grid, block]. Call a launcher "
        f"with its arrays alone. If `def {name}` replaced a kernel of that name, rename it and run "
        "the kernel's cell again. A kernel in Python needs `@cuda.jit` and `lab.from_numba`."
    )


def explain_cell(result: Any) -> None:
    """Follow the error of a notebook's cell with its cause, if that is one of these."""
    error = result and (result.error_before_exec or result.error_in_exec)
    if isinstance(error, SyntaxError) and "leading zeros" in str(error):
        if number := _LEADING_ZERO.search(error.text or ""):
            warn(f"{_COMMAS} Write {number[0].replace(',', '_')}.")
    elif error and (cause := function_as_kernel(error)):
        warn(cause)
