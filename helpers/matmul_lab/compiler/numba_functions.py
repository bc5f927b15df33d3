"""A Numba kernel's Python function, and the constants and device functions that it reaches."""

import dis
import inspect
import types
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

from .program import Defines

Function = types.FunctionType


def outer_variables(function: Function) -> dict[str, Any]:
    """The global and enclosing variables that a function mentions."""
    found = inspect.getclosurevars(function)
    loaded = {
        step.argval for step in dis.get_instructions(function) if step.opname == "LOAD_GLOBAL"
    }
    # `getclosurevars` also takes an attribute, such as the x of `threadIdx.x`, for a global.
    return {name: v for name, v in found.globals.items() if name in loaded} | dict(found.nonlocals)


def is_callee(value: Any, function: Function) -> bool:
    """Whether a variable of `function` holds a device function other than itself."""
    return hasattr(value, "py_func") and value.py_func.__code__ is not function.__code__


def with_callees(function: Function) -> Iterator[Function]:
    """The function, and then the device functions that it calls, however indirectly."""
    yield function
    for value in outer_variables(function).values():
        if is_callee(value, function):
            yield from with_callees(value.py_func)


def has_lines(function: Function) -> bool:
    """Numba fails if it is asked for the line numbers of a body that is only a docstring."""
    steps = {step.opname for step in dis.get_instructions(function)}
    is_idle = steps <= {"RESUME", "NOP", "LOAD_CONST", "RETURN_VALUE", "RETURN_CONST"}
    return not (is_idle and function.__doc__)


def declared_signatures(dispatcher: Any) -> list[Any]:
    """Those that its decorator was given. Arguments and results are converted to their types."""
    if not getattr(dispatcher, "_can_compile", True):
        return list(dispatcher.nopython_signatures)
    return list(getattr(dispatcher, "declared", ()))


def frozen(function: Function, defines: Defines) -> Function:
    """A copy that keeps today's values of its constants, with copies of its device functions.

    Numba remembers a compiled device function, so two builds must not share one.
    """
    from numba import cuda

    values = outer_variables(function)
    values |= {name: value for name, value in defines.items() if name in values}
    for name, value in values.items():
        if is_callee(value, function):
            jit = cuda.jit(device=True, lineinfo=has_lines(value.py_func))
            values[name] = jit(frozen(value.py_func, defines))
            values[name].declared = declared_signatures(value)
    cells = tuple(types.CellType(values[name]) for name in function.__code__.co_freevars)
    return Function(
        function.__code__,
        {**function.__globals__, **values},
        function.__name__,
        function.__defaults__,
        cells,
    )


def _lines(code: types.CodeType) -> Iterator[int]:
    yield from (line for _, _, line in code.co_lines() if line)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _lines(constant)


class OwnLines:
    """The lines of a kernel and of its device functions, as against those of Numba's library."""

    def __init__(self, kernel: Function) -> None:
        self._owners = {
            (PurePath(function.__code__.co_filename).name, line): function
            for function in with_callees(kernel)
            for line in _lines(function.__code__)
        }

    def owner(self, file: str, line: int) -> Function | None:
        """The function that has this line. Numba gives a file's path in several forms."""
        return self._owners.get((PurePath(file).name, line))

    def __iter__(self) -> Iterator[tuple[Function, int]]:
        return ((function, line) for (_, line), function in self._owners.items())
