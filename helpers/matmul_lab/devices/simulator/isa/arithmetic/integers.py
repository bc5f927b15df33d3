"""Integer arithmetic. It wraps round, unless an instruction asks to saturate.

An opcode that also takes floats has its row in `floats`.
"""

import functools
from dataclasses import replace
from typing import Any

import numpy as np

from .....runtime.memory import Array
from ....ptx.instruction import ZERO, Immediate, Instruction, Register
from ....ptx.opcodes import Cost, Effect, Pipe, Role
from ....ptx.values import BITS, I64, TYPES, U64, Type, primitive, same
from ...engine.batch import Batch
from ...engine.events import Rule
from .. import runs
from .modifiers import Function, Meaning, Modifiers, plain
from .rows import computes, priced

_DIGIT = 0xFFFF_FFFF
_CARRY = Register("%carry", "b32")
# The routines that stand for a division, by their usual path, as counted in machine code
DIVISIONS: dict[str, Cost] = {
    "i32": {Pipe.SPECIAL: 3, Pipe.MULTIPLY: 6, Pipe.INTEGER: 12},
    "i64": {Pipe.SPECIAL: 3, Pipe.MULTIPLY: 40, Pipe.INTEGER: 35},
}


def clamp(a: Array, width: int, is_signed: bool) -> Array:
    """Saturate signed values to the range of an integer of this many bits."""
    lowest = -(1 << width - 1) if is_signed else 0
    return same(a.clip(lowest, lowest + (1 << width) - 1))


@primitive
def quotient(a: Array, b: Array) -> Any:
    """C rounds a quotient towards zero, where NumPy's `//` rounds it down."""
    return (a - np.fmod(a, b)) // b


def exact_quotient(a: int, b: int) -> int:
    """The same for integers of any size."""
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1) if b else 0


def _sum(modifiers: Modifiers, function: Function, dtype: Type) -> Function:
    if dtype != np.int32 or not modifiers.has("sat"):
        return function
    return lambda a, b: clamp(function(a.astype(I64), b), 32, True).astype(dtype)


def add(modifiers: Modifiers) -> Meaning:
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


def multiply(modifiers: Modifiers) -> Meaning:
    dtype = modifiers.integer()
    return _product(modifiers, dtype)[0], [dtype] * 2


def multiply_add(modifiers: Modifiers) -> Meaning:
    dtype = modifiers.integer()
    product, result = _product(modifiers, dtype)
    total = _sum(modifiers, np.add, result)
    return lambda a, b, c: total(product(a, b), c), [dtype, dtype, result]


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


def carrying(instruction: Instruction) -> list[Instruction]:
    """Where an instruction sets or uses the carry flag, that becomes a register."""
    op, sets, uses = instruction.op, "cc" in instruction.mods, instruction.op.endswith("c")
    if not sets and not uses:
        return [instruction]
    args = (*instruction.args, _CARRY if uses else ZERO)
    results = (*instruction.results, _CARRY if sets else Register("_"))
    return [replace(instruction, op=op[:3] + "c", results=results, args=args)]


def dividing(division: Instruction) -> list[Instruction]:
    """A division of integers by zero would give some number and no word, so a test comes first."""
    divisor = division.args[1]
    if division.mods[-1][0] == "f" or (isinstance(divisor, Immediate) and divisor != ZERO):
        return [division]
    return [replace(division, op="divisor", results=(), args=(divisor,)), division]


@runs("divisor", Effect.OTHER, takes=lambda i: TYPES[i.mods[-1]], cost={}, is_idle=all)
def require_divisor(batch: Batch, test: Instruction, divisor: Array) -> None:
    batch.require(Rule.DIVISOR, test.line, divisor == 0, caller=test.caller)


_REMAINDER = {"exact": (lambda a, b: a - b * exact_quotient(a, b), "{} % {}"), "expand": dividing}
computes("rem", plain(np.fmod, 2), Role.REMAINDER, cost=priced(**DIVISIONS), **_REMAINDER)
computes("sad", plain(lambda a, b, c: np.maximum(a, b) - np.minimum(a, b) + c, 3))
computes("mul24", multiply, cost={Pipe.MULTIPLY: 1})
computes("mad24", multiply_add, cost={Pipe.MULTIPLY: 1})
computes("addc subc madc", _with_carry, most_results=2, expand=carrying)
