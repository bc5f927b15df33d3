"""Put a teacher's kernel in place of a student's, and keep what else the student's cell defines."""

import re

from ..compiler.cuda_cpp import compile_module
from ..compiler.lexer import edited, lex
from ..errors import CompileError, InputError
from . import cell_magics

_KERNEL = re.compile(r"__global__\s+void\s+(\w+)")
_CONSTANT = re.compile(
    r"^[ \t]*#[ \t]*define\b(?:.*\\\n)*.*|^(?:static\s+)?(?:const|constexpr|enum)\b[^;]*;", re.M
)


def _body(cell: str) -> str:
    """The C++ of a `%%cuda` cell; "" for any other."""
    lines = cell.splitlines(keepends=True)
    magic = cell_magics.find(lines)
    return "".join(cell_magics.lift(lines)[1:]) if magic and magic.name == "cuda" else ""


def _compiles(source: str) -> bool:
    try:
        compile_module(source, {})
    except (CompileError, InputError):
        return False
    return True


def with_their_definitions(ours: str, cells: list[str]) -> str:
    """`ours`, and then the last of these cells that has the same kernel, under another name.

    Of a cell that does not compile, only the macros and the constants are kept.
    """
    if not (names := _KERNEL.findall(ours)):
        raise InputError("stand_in takes the source of a kernel, with `__global__ void NAME`.")
    bodies = (body for body in map(_body, reversed(cells)))
    theirs = next((b for b in bodies if any(token.text in names for token in lex(b))), "")
    renaming = [(t.start, t.end, f"{t.text}_replaced") for t in lex(theirs) if t.text in names]
    choices = (edited(theirs, renaming), "\n".join(_CONSTANT.findall(theirs)))
    return next(filter(_compiles, (f"{ours}\n{kept}\n" for kept in choices)), ours)
