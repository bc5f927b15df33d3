"""Give a source's macros, constants and type names other values."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ..errors import CompileError, InputError
from .fingerprints import tokens
from .headers import Files
from .lexer import Token, directive, edited, lex
from .syntax import CLASS_KEYS

Span = tuple[int, int]
Edit = tuple[str, Span, str]  # a file, a part of it, and the new text

_C_TYPES = {"float16": "__half", "bfloat16": "__nv_bfloat16", "float32": "float"}
_C_TYPES |= {"float64": "double", "bool": "bool", "int8": "signed char", "uint8": "unsigned char"}
_C_TYPES |= {"int16": "short", "int32": "int", "int64": "long long", "uint16": "unsigned short"}
_C_TYPES |= {"uint32": "unsigned", "uint64": "unsigned long long"}
_OPERATORS = {"+", "-", "*", "/", "%", "<<", "&", "|", "^", "?"}
_NOT_ARITHMETIC = {",", ";", "=", "{", "<", "const", "__restrict__"}
_CONSTANT = {"const", "constexpr", "using", "enum"}
_TOP_LEVEL = {"namespace", "extern", "enum"}  # whose braces leave what they hold at top level
_DEVICE = {"__global__", "__device__", "struct", "class"}


def spell(value: object) -> str:
    """A Python value, or a NumPy type, as C++ text."""
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
        if (name := np.dtype(value).name) not in _C_TYPES:
            raise CompileError(f"CUDA C++ has no type for NumPy's {name}.")
        return _C_TYPES[name]
    text = value.__name__ if isinstance(value, type) else str(value)
    if "\n" in text or "\r" in text:
        raise CompileError(f"The value of a define must be one line, not {text!r}.")
    return text


def spell_all(defines: Mapping[str, object]) -> dict[str, str]:
    if not isinstance(defines, Mapping):
        raise InputError(f'defines gives values by name, as in {{"TILE": 32}}, not {defines!r}.')
    return {name: spell(value) for name, value in defines.items()}


def used_in(files: Files, defines: Mapping[str, str]) -> dict[str, str]:
    """Those of some defines whose names are in the files."""
    words = {word for text in files.own.values() for word in tokens(text)} if defines else set()
    words |= {"NDEBUG"} if "assert" in words else set()
    return {name: value for name, value in defines.items() if name in words and name.isidentifier()}


def as_macro(value: str) -> str:
    """A value as a macro's text. Arithmetic needs parentheses, or `n / TILE` is `n / 2 * 8`."""
    depth, outside = 0, []
    for token in lex(value):
        depth -= token.text == ")"
        outside += [] if depth else [token.text]
        depth += token.text == "("
    has_operator = _OPERATORS & set(outside[1:-1]) or ">>" in "".join(outside)
    is_arithmetic = has_operator and outside[-1] not in _OPERATORS
    return f"({value})" if is_arithmetic and not _NOT_ARITHMETIC & set(outside) else value


def _macro_bodies(code: Sequence[Token], name: str) -> Iterator[Span]:
    for line in (directive(token) for token in code if token.is_directive):
        if line.name == "define" and line.arguments and line.arguments[0].text == name:
            title, *body = line.arguments
            if not body or body[0].text != "(" or body[0].is_spaced:
                yield title.end, line.arguments[-1].end


def _end_of_value(code: Sequence[Token], first: int) -> int:
    """Where the initializer that starts at this token ends."""
    depth = 0
    for token in code[first:]:
        if depth == 0 and token.text in (",", ";", "}", ")"):
            return token.start
        depth += {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}.get(token.text, 0)
    return code[-1].end


def _constants(code: Sequence[Token], name: str) -> Iterator[tuple[Span, bool]]:
    """Where each constant or type of this name has its value, and whether that is at top level.

    Those inside the host's functions are passed over.
    """
    statement: list[Token] = []
    heads: list[set[str]] = []  # the words before each brace that is open
    parentheses = 0
    for number, token in enumerate(code[:-1]):
        words = {earlier.text for earlier in statement} if token.text in (name, "{") else set()
        if token.text == name and parentheses == 0 and "template" not in words:
            inside = [head for head in heads if not head & _TOP_LEVEL]
            if (not inside or inside[0] & _DEVICE) and (span := _value(code, number, statement)):
                yield span, not inside
        parentheses += {"(": 1, ")": -1}.get(token.text, 0)
        statement.append(token)
        if token.text == "{":
            heads.append(words - {"extern"} if "(" in words else words)
        elif token.text == "}" and heads:
            heads.pop()
        if token.text in (";", "}") or (token.text == "{" and "enum" not in words):
            statement = []


def _value(code: Sequence[Token], name: int, before: Sequence[Token]) -> Span | None:
    """Where the value is, if the words before a token make it a constant's or a type's name."""
    words, after = {token.text for token in before}, code[name + 1]
    has_value = after.text == "=" or (after.text == "{" and not words & CLASS_KEYS)
    if words & _CONSTANT and has_value:
        return after.end, _end_of_value(code, name + 2)
    if len(before) > 1 and before[0].text == "typedef" and after.text == ";":
        return before[0].end, before[-1].end
    return None


def _places(texts: Mapping[str, str], name: str, value: str) -> list[Edit]:
    """Each file and span to rewrite. A function's own constant counts only if there is no other."""
    outer: list[Edit] = []
    inner: list[Edit] = []
    for label, text in texts.items():
        code = lex(text) if name in text else []
        outer += [(label, span, as_macro(value)) for span in _macro_bodies(code, name)]
        statements = [token for token in code if not token.is_directive]
        for span, is_top_level in _constants(statements, name):
            (outer if is_top_level else inner).append((label, span, value))
    return outer or ([] if _is_template_parameter(texts, name) else inner)


def _is_template_parameter(texts: Mapping[str, str], name: str) -> bool:
    for text in texts.values():
        is_inside = False
        for token in lex(text):
            is_inside = token.text == "template" or (is_inside and token.text not in "({;")
            if is_inside and token.text == name:
                return True
    return False


def apply(files: Files, defines: Mapping[str, str]) -> tuple[Files, dict[str, str]]:
    """The files with the values written in, and the defines that they have no line for."""
    texts, unplaced, used = files.own, {}, used_in(files, defines)
    for name, value in defines.items():
        if name not in used:
            raise CompileError(f"The source does not use `{name}`, so there is nothing to set.")
        if not (places := _places(texts, name, value)):
            unplaced[name] = value
        for label, (start, end), new in reversed(places):
            lines = "\n" * texts[label].count("\n", start, end)  # so that no line moves
            texts[label] = edited(texts[label], [(start, end, f" {new}{lines}")])
    return replace(files, texts={**files.texts, **texts}), unplaced
