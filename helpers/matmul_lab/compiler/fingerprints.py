"""Tell whether two sources are the same code, whatever their comments and spacing.

A source is cut into the parts that carry its meaning, and its fingerprint is a digest of those.
Users' recordings are stored under these fingerprints, so none may change without a migration.
"""

import ast
import hashlib
import inspect
import itertools
import re
import textwrap
from collections.abc import Iterator, Mapping

import numpy as np

from .lexer import Token, lex
from .numba_functions import Function, is_callee, outer_variables, with_callees


def digest(*parts: object) -> str:
    """A short, lasting name for whatever the parts spell."""
    return hashlib.sha256("\0".join(map(str, parts)).encode()).hexdigest()[:16]


# CUDA C++

_PART = re.compile(r'"(?:\\.|[^"\\\n])*"|\w+|\+\+|--|&&|\S')  # of one of the lexer's tokens
_ATTRIBUTES = r"(?:__\w+__ \( [^)]*\) )*"  # such as `__launch_bounds__ ( 256 ) `
_KERNEL_NAME = re.compile(rf"(__global__ {_ATTRIBUTES}void {_ATTRIBUTES})\w+")


def _parts(token: Token) -> list[str]:
    """A token's words, strings and signs. A directive has those of its own tokens."""
    if not token.is_directive:
        return _PART.findall(token.text)
    inner = lex(token.text.replace("#", "@"), with_splices=True)
    return [part for t in inner for part in _PART.findall(token.text[t.start : t.end])]


def tokens(source: str) -> list[str]:
    """The words, strings and signs of some C++."""
    return [part for token in lex(source, with_splices=True) for part in _parts(token)]


def of_cpp(*sources: str) -> str:
    """The fingerprint of some pieces of C++, one after another."""
    return digest(*itertools.chain.from_iterable(map(tokens, sources)))


def of_cpp_structure(source: str) -> str:
    """A looser fingerprint, which also ignores macros, numbers and the names of kernels."""
    groups = (g for g in map(_parts, lex(source)) if g[:2] not in (["#", "define"], ["#", "line"]))
    code = " ".join(itertools.chain.from_iterable(groups))
    return digest(re.sub(r"[\d\s]", "", _KERNEL_NAME.sub(r"\1", code)))


# Python

_NOT_MEANING = ("ctx", "kind", "type_comment")  # fields of a syntax tree


def _tree(node: object) -> str:
    """A syntax tree as text. Unlike `ast.dump`, it reads the same in every version of Python."""
    if isinstance(node, list):
        return f"[{', '.join(map(_tree, node))}]"
    if not isinstance(node, ast.AST):
        return ascii(node)
    if isinstance(node, ast.JoinedStr):
        return f"JoinedStr({', '.join(_pieces(node))})"
    fields = [
        f"{name}={_tree(value)}"
        for name, value in sorted(ast.iter_fields(node))
        if name not in _NOT_MEANING and value not in (None, [])  # as a newer Python's fields are
    ]
    return f"{type(node).__name__}({', '.join(fields)})"


def _pieces(string: ast.JoinedStr) -> Iterator[str]:
    """An f-string, letter by letter, since versions of Python divide its text differently."""
    for piece in string.values:
        if isinstance(piece, ast.Constant):
            yield from map(ascii, str(piece.value))
        else:
            yield _tree(piece)


def of_python(tree: ast.AST) -> str:
    """The fingerprint of a cell of Python, or of a part of one."""
    return digest("cell's tree", _tree(tree))


# Numba


def _definition(function: Function) -> ast.FunctionDef | None:
    """None for a lambda, or for a function that was typed at a prompt that keeps no source."""
    try:
        node = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    except (OSError, SyntaxError):
        return None
    return node if isinstance(node, ast.FunctionDef) else None


def _constant(value: object) -> object:
    try:
        return np.asarray(value).tolist()
    except ValueError:  # tuples of different lengths
        return value


def _numba_parts(function: Function) -> Iterator[str]:
    """The function's text, then the types of its nodes, which settle its brackets and its
    indentation, and then all that it depends on."""
    if tree := _definition(function):
        body = tree.body[1:] if ast.get_docstring(tree) else tree.body
        yield from (re.sub(r"[\s()]", "", ast.unparse(node)) for node in (tree.args, *body))
        yield str([type(node).__name__ for part in body for node in ast.walk(part)])
    else:
        yield repr((function.__code__.co_code, function.__code__.co_consts))
    for name, value in sorted(outer_variables(function).items()):
        if is_callee(value, function):
            yield from _numba_parts(value.py_func)
        elif isinstance(value, int | float | tuple | np.generic | np.ndarray):
            yield f"{name}={_constant(value)}"


def of_numba(function: Function, options: Mapping[str, object]) -> str:
    """The fingerprint of a Numba kernel, with its constants and its device functions."""
    return digest(*_numba_parts(function), options)


def node_lines(kernel: Function) -> Iterator[int]:
    """The line of each part of a Numba kernel. Kernels of one fingerprint have the same parts."""
    for function in with_callees(kernel):
        if tree := _definition(function):
            body = tree.body[1:] if ast.get_docstring(tree) else tree.body
            nodes = (node for part in body for node in ast.walk(part))
            lines = [1, tree.lineno, *(getattr(node, "lineno", 1) for node in nodes)]
            yield from (function.__code__.co_firstlineno + line - 1 for line in lines)
