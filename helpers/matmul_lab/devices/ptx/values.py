"""Register values.

A register holds one value for every thread, as an array that broadcasts to (blocks, threads).
So `threadIdx.x` is one row, `blockIdx.x` is one column, and a loop counter is a single number.
When a kernel is compiled, it holds a traced value instead, which acts as such an array does.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from ...runtime.memory import POISON, Array
from .instruction import Immediate, Operand

Type = np.dtype[Any]
Registers = dict[str, Array]
Function = TypeVar("Function", bound=Callable[..., Any])

TYPES: dict[str, Type] = {
    **{f"{letter}{bits}": np.dtype(f"uint{bits}") for letter in "bu" for bits in (8, 16, 32, 64)},
    **{f"s{bits}": np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"f{bits}": np.dtype(f"float{bits}") for bits in (16, 32, 64)},
    "pred": np.dtype(bool),
}
BITS = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}
BOOL, I64, U32, U64 = TYPES["pred"], TYPES["s64"], TYPES["u32"], TYPES["u64"]

UNWRITTEN = np.full((1, 4), POISON, np.uint16).view(np.uint64)


def same(value: Any) -> Array:
    """Its argument. Unlike `np.asarray`, this lets a traced value through."""
    return value  # type: ignore[no-any-return]


def primitive(function: Function) -> Function:
    """Mark an operation that NumPy lacks, for which traced values have an instruction."""

    @functools.wraps(function)
    def dispatch(*args: Any) -> Any:
        for arg in args:
            if not isinstance(arg, np.ndarray | np.generic):
                return arg.__array_function__(dispatch, (type(arg),), args, {})
        return function(*args)

    return cast(Function, dispatch)


def uniform(value: Any, dtype: Any) -> Array:
    """The same value for every thread."""
    return np.full((1, 1), value, dtype)


def as_type(value: Array, dtype: Type) -> Array:
    """The same bits seen as another type, cut down or extended if the widths differ."""
    if value.dtype == dtype:
        return value
    if dtype == BOOL:
        return value.astype(BOOL)
    if value.itemsize != dtype.itemsize:
        whole = value.view(BITS[value.itemsize]) if value.dtype.kind == "f" else value
        value = whole.astype(BITS[dtype.itemsize])
    return value.view(dtype)


@functools.lru_cache(maxsize=1 << 12)
def literal(constant: Immediate, dtype: Type) -> Array:
    return as_type(uniform(constant.value % 2**64, U64), dtype)


def reader(operand: Operand, dtype: Type) -> Callable[[Registers], Array]:
    """A function that fetches an operand from the registers, as this type."""
    if isinstance(operand, Immediate):
        constant = literal(operand, dtype)
        return lambda registers: constant
    if operand.is_negated:
        positive = reader(operand._replace(is_negated=False), dtype)
        return lambda registers: ~positive(registers)
    name = operand.name

    def read(registers: Registers) -> Array:
        value = registers.get(name, UNWRITTEN)
        return value if value.dtype is dtype else as_type(value, dtype)

    return read
