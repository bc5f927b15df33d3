"""Integer arithmetic. It wraps round, unless an instruction asks to saturate."""

import functools
from typing import Any

import numpy as np

from .....runtime.memory import Array
from ....ptx.values import BITS, I64, U64, Type, primitive, same
from .modifiers import Builder, Function, Meaning, Modifiers

_DIGIT = 0xFFFF_FFFF


def clamp(a: Array, width: int, is_signed: bool) -> Array:
    """Saturate signed values to the range of an integer of this many bits."""
    lowest = -(1 << width - 1) if is_signed else 0
    return same(a.clip(lowest, lowest + (1 << width) - 1))


@primitive
def quotient(a: Array, b: Array) -> Any:
    """C rounds a quotient towards zero, where NumPy's `//` rounds it down."""
    return (a - np.fmod(a, b)) // b


_PLAIN: dict[str, tuple[Function, int]] = {  # with the number of arguments
    "div": (quotient, 2),
    "rem": (np.fmod, 2),
    "abs": (np.abs, 1),
    "neg": (np.negative, 1),
    "min": (np.minimum, 2),
    "max": (np.maximum, 2),
    "sad": (lambda a, b, c: np.maximum(a, b) - np.minimum(a, b) + c, 3),
}


def _plain(modifiers: Modifiers) -> Meaning:
    function, count = _PLAIN[modifiers.op]
    return function, [modifiers.integer()] * count


def _sum(modifiers: Modifiers, function: Function, dtype: Type) -> Function:
    if dtype != np.int32 or not modifiers.has("sat"):
        return function
    return lambda a, b: clamp(function(a.astype(I64), b), 32, True).astype(dtype)


def _add(modifiers: Modifiers) -> Meaning:
    dtype = modifiers.integer()
    return _sum(modifiers, np.add if modifiers.op == "add" else np.subtract, dtype), [dtype] * 2


def _wider(dtype: Type) -> Type:
    return np.dtype(f"{dtype.kind}{2 * dtype.itemsize}")


def _high_product(a: Array, b: Array) -> Any:
    if a.itemsize < 8:
        return (np.multiply(a, b, dtype=_wider(a.dtype)) >> 8 * a.itemsize).astype(a.dtype)
    # No type is wider, so it is long multiplication, with digits of 32 bits.
    (a1, a0), (b1, b0) = ((x >> 32, x & _DIGIT) for x in (a, b))
    middle = a1 * b0 + ((a0 * b0).view(U64) >> 32).view(a.dtype)
    return a1 * b1 + (middle >> 32) + ((middle & _DIGIT) + a0 * b1 >> 32)


def _product(modifiers: Modifiers, dtype: Type) -> tuple[Function, Type]:
    """The low half of a product, its high half, or all of it; and that result's type."""
    if modifiers.op.endswith("24"):
        shift = {"lo": 0, "hi": 16}[modifiers.require(("lo", "hi"))]
        return lambda a, b: ((a << 8 >> 8).astype(I64) * (b << 8 >> 8) >> shift).astype(
            dtype
        ), dtype
    part = modifiers.require(("lo", "hi", "wide"))
    if part == "wide":
        return functools.partial(np.multiply, dtype=_wider(dtype)), _wider(dtype)
    return _high_product if part == "hi" else np.multiply, dtype


def _multiply(modifiers: Modifiers) -> Meaning:
    dtype = modifiers.integer()
    return _product(modifiers, dtype)[0], [dtype] * 2


def _multiply_add(modifiers: Modifiers) -> Meaning:
    dtype = modifiers.integer()
    product, result = _product(modifiers, dtype)
    add = _sum(modifiers, np.add, result)
    return lambda a, b, c: add(product(a, b), c), [dtype, dtype, result]


def _with_carry(modifiers: Modifiers) -> Meaning:
    """The carry flag is the last argument, and the second result."""
    op, dtype = modifiers.op, modifiers.integer()
    modifiers.has("cc")  # without it, the second result is not kept
    bits = BITS[dtype.itemsize]
    first: Function = _product(modifiers, dtype)[0] if op == "madc" else same

    def compute(*args: Array) -> tuple[Array, Array]:
        *terms, b, carry = args
        a = first(*terms).view(bits)
        if op == "subc":
            return a - b - carry, ((a < b) | (a - b < carry)).astype(bits)
        return a + b + carry, ((a + b < a) | (a + b + carry < carry)).astype(bits)

    return compute, [dtype] * (2 if op == "madc" else 1) + [bits, bits]


BUILDERS: dict[str, Builder] = {
    **dict.fromkeys(_PLAIN, _plain),
    **dict.fromkeys(("add", "sub"), _add),
    **dict.fromkeys(("mul", "mul24"), _multiply),
    **dict.fromkeys(("mad", "mad24"), _multiply_add),
    **dict.fromkeys(("addc", "subc", "madc"), _with_carry),
}
