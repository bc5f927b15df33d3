"""The little that we need to read of LLVM's intermediate representation, as clang first writes it.

There, each variable of a function is an `alloca`: a place in memory, which is loaded and stored.
"""

import re
from collections.abc import Callable

SCALAR_BYTES = {"i1": 1, "i8": 1, "i16": 2, "i32": 4, "float": 4, "i64": 8, "double": 8, "ptr": 8}
ALLOCA = re.compile(r"^  (%[\w.]+) = alloca (.*), align \d+.*$", re.M)  # its name, and its type
_FUNCTION = re.compile(r"^define .*\n(?:.*\n)*?\}$", re.M)


def each_function(ir: str, rewrite: Callable[[str], str]) -> str:
    return _FUNCTION.sub(lambda found: rewrite(found[0]), ir)


def place_of(line: str) -> str:
    """The end of an instruction that says which line of the source it is from."""
    found = re.search(r", !dbg !\d+", line)
    return found[0] if found else ""
