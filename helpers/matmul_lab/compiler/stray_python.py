"""Refuse Python, or a second cell, that was pasted into CUDA C++.

Left alone, it would be an error about something else, or be dropped in silence as host code.
"""

import re

from ..errors import CompileError
from .lexer import directive, lex

# No declaration in C++ starts like these: a statement, or an assignment or a call with no `;`.
_PYTHON = re.compile(
    r"def \w+\(|import \w|from [\w.]+ import |@\w"
    r"|(?:\w+(?:, \w+)* = (?!{)\S|\w+\.\w+\(|\w+\[.*\]\()[^;]*$"
)
_MAGIC = re.compile(r"%%\w+")
_NESTING = {"{": 1, "}": -1, "(": 1, ")": -1, "#if": 1, "#ifdef": 1, "#ifndef": 1, "#endif": -1}


def _cause(line: str) -> str:
    if magic := _MAGIC.match(line):
        return f"{magic[0]} is not C++. It goes on the first line of a cell, and only once."
    if _PYTHON.match(line):
        return "this is Python, among CUDA C++. Move it and the Python below to a cell of its own."
    return ""


def refuse(source: str) -> None:
    """Look at each line on which a declaration should start, outside all `#if`s."""
    source, depth, is_between_declarations = source + "\n", 0, True
    for token in lex(source):
        starts_line = token.start == 0 or source[token.start - 1] == "\n"
        if depth == 0 and is_between_declarations and starts_line:
            line = source[token.start : source.index("\n", token.start)]
            if cause := _cause(line):
                number = source.count("\n", 0, token.start) + 1
                raise CompileError(f"line {number}: {cause}\n{number:>5} | {line}")
        is_between_declarations = token.is_directive or token.text in (";", "}")
        depth += _NESTING.get(f"#{directive(token).name}" if token.is_directive else token.text, 0)
