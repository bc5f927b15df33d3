"""The fingerprint of what a cell takes from the cells before it: kernels, functions and values.

Users' recordings are stored under it, so it must not change without a migration. It is the same
on every machine and in every version of Python, and does not depend on the library's own code.
"""

import ast
import contextlib
import dataclasses
import dis
import functools
import hashlib
import linecache
import os
import sysconfig
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from ..compiler.fingerprints import digest, of_python
from ..files import PACKAGE
from ..launch.kernel import Kernel, fingerprint_of

_LIBRARIES = (str(PACKAGE), sysconfig.get_path("stdlib"), "<frozen ")


def _names_read(code: CodeType) -> set[str]:
    """The global names that some code reads before it assigns to them."""
    read, assigned = set[str](), set[str]()
    for instruction in dis.get_instructions(code):
        if instruction.opname == "STORE_NAME":
            assigned.add(instruction.argval)
        elif instruction.opname in ("LOAD_NAME", "LOAD_GLOBAL"):
            read |= {instruction.argval} - assigned
    inner = (_names_read(each) for each in code.co_consts if isinstance(each, CodeType))
    return read | (set[str]().union(*inner) - assigned)


@functools.cache
def _holds_packages(folder: Path) -> bool:
    return any(folder.glob("*.dist-info"))


def _is_users(file: str | None) -> bool:
    """Whether a file is neither Python's own nor part of an installed package."""
    if file is None or os.path.realpath(file).startswith(_LIBRARIES) or file.startswith(_LIBRARIES):
        return False
    return not (os.path.isabs(file) and any(map(_holds_packages, Path(file).parents)))


def uses(code: CodeType, namespace: Mapping[str, Any]) -> dict[str, Any]:
    """The variables that some code takes from a namespace, apart from the libraries it imports."""
    found = {name: namespace[name] for name in sorted(_names_read(code) & namespace.keys())}
    return {
        name: value
        for name, value in found.items()
        if not name.startswith("__")
        and name != "get_ipython"
        and (not isinstance(value, ModuleType) or _is_users(getattr(value, "__file__", None)))
    }


def _text_of(code: CodeType) -> str:
    """A function's syntax tree, or its bytecode if it was typed where no source is kept."""
    found = [
        of_python(node)
        for node in ast.walk(ast.parse("".join(linecache.getlines(code.co_filename))))
        if isinstance(node, ast.FunctionDef | ast.Lambda)
        and [*getattr(node, "decorator_list", ()), node][0].lineno == code.co_firstlineno
    ]
    if found:
        return digest(*found)
    constants = (_text_of(c) if isinstance(c, CodeType) else repr(c) for c in code.co_consts)
    return digest(code.co_code, code.co_names, *constants)


def _is_users_function(value: object) -> bool:
    return isinstance(value, FunctionType) and _is_users(value.__code__.co_filename)


def _enclosed(function: FunctionType) -> dict[str, Any]:
    found = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # a variable that was never assigned
            found[name] = cell.cell_contents
    return found


def _function_parts(function: FunctionType) -> list[object]:
    code, enclosed = function.__code__, _enclosed(function)
    if _is_users_function(function):
        given = [function.__defaults__, function.__kwdefaults__, enclosed]
        return [_text_of(code), *given, uses(code, function.__globals__)]
    # A library's function is known by its name, and by what it wraps: a kernel and its launch
    # shape, or a function.
    wrapped = (
        v for v in enclosed.values() if isinstance(v, Kernel | tuple) or _is_users_function(v)
    )
    return [function.__name__, *wrapped]


def _users_methods(kind: type) -> list[Any]:
    members = (member for base in kind.__mro__ for member in vars(base).values())
    methods = filter(_is_users_function, (getattr(m, "__func__", m) for m in members))
    return [m for m in methods if m.__code__.co_filename != "<string>"]  # not a dataclass's


def _parts(value: Any) -> list[Any]:
    """What a value is made of. A library's other objects are known only by their type."""
    match value:
        case Kernel():
            return [fingerprint_of(value)]
        case FunctionType():
            return _function_parts(value)
        case MethodType():
            return [value.__func__, value.__self__]
        case functools.partial():
            return [value.func, value.args, value.keywords]
        case Mapping():
            return list(value.items())
        case list() | tuple():
            return list(value)
        case np.ndarray():
            return [str(value.dtype), value.shape, hashlib.sha256(value.tobytes()).hexdigest()]
        case ModuleType():
            is_users = _is_users(getattr(value, "__file__", None))
            return [value.__name__, _members(value) if is_users else None]
        case type():
            return [value.__name__, *_users_methods(value)]
    if hasattr(value, "py_func"):  # Numba's wrapper
        return [value.py_func]
    if dataclasses.is_dataclass(value) or _users_methods(type(value)):
        return [type(value), _members(value)]
    return [type(value).__name__, *(getattr(value, a, None) for a in ("__name__", "shape"))]


def _members(value: object) -> dict[str, Any]:
    members = getattr(value, "__dict__", {}).items()
    return {name: member for name, member in members if not name.startswith("__")}


def _spelling(value: Any, outer: tuple[int, ...]) -> Iterator[str]:
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, int | float | complex | str | bytes | range | np.dtype):
        yield ascii(value)
    elif id(value) in outer:  # as when a function calls itself
        yield f"outer {outer.index(id(value))}"
    elif isinstance(value, set | frozenset):
        members = (digest(*_spelling(member, (*outer, id(value)))) for member in value)
        yield from _spelling(sorted(members), ())
    else:
        yield "("
        for part in _parts(value):
            yield from _spelling(part, (*outer, id(value)))
        yield ")"


def fingerprint(value: object) -> str:
    """A name for a value that changes with all that it holds, calls or launches."""
    return digest(*_spelling(value, ()))
