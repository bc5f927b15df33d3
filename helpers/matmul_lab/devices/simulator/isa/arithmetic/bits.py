"""Instructions that move bits about: logic, shifts, bit fields and copies."""

import functools
import operator
from typing import Any

import numpy as np

from .....runtime.memory import Array
from ....ptx.opcodes import ALL, Pipe, Role
from ....ptx.values import BITS, I64, TYPES, U32, U64, Type, same
from .modifiers import Function, Meaning, Modifiers, plain
from .rows import KEEPS_VALUE, SUMS, computes, priced

# For each of `prmt`'s modes, the selectors that the two low bits of its third argument stand for.
_PERMUTATIONS = {
    "f4e": (0x3210, 0x4321, 0x5432, 0x6543),  # forward extract
    "b4e": (0x5670, 0x6701, 0x7012, 0x0123),  # backward extract
    "rc8": (0x0000, 0x1111, 0x2222, 0x3333),  # replicate a byte
    "ecl": (0x3210, 0x3211, 0x3222, 0x3333),  # clamp the left edge
    "ecr": (0x0000, 0x1110, 0x2210, 0x3210),  # clamp the right edge
    "rc16": (0x1010, 0x3232, 0x1010, 0x3232),  # replicate a half
}


def _bit_length(a: Array) -> Array:
    bits = a.view(BITS[a.itemsize])
    for shift in (1, 2, 4, 8, 16, 32):
        bits = bits | bits >> shift
    return same(np.bitwise_count(bits).astype(U32))


def _reverse(a: Array) -> Any:
    width = 8 * a.itemsize
    return functools.reduce(operator.or_, ((a >> i & 1) << (width - 1 - i) for i in range(width)))


def _lookup_logic(a: Array, b: Array, c: Array, table: Array) -> Any:
    terms = (
        (a if i & 4 else ~a) & (b if i & 2 else ~b) & (c if i & 1 else ~c) * (table >> i & 1)
        for i in range(8)
    )
    return functools.reduce(operator.or_, terms)


def _find_nth(mask: Array, base: Array, nth: Array) -> Array:
    """`fns`: the place of the nth set bit from `base`, upwards or, for a negative n, downwards."""
    nth = nth.view(np.int32).astype(I64)
    wanted, found, seen = np.maximum(np.abs(nth), 1), np.full((1, 1), 2**32 - 1, U32), 0 * nth
    for distance in range(32):
        place = (base + np.sign(nth) * distance).astype(U32)
        is_set = mask >> place & 1 == 1
        seen = seen + is_set
        found = np.where(is_set & (seen == wanted), place, found)
    return found


def _shift(modifiers: Modifiers) -> Meaning:
    shift, dtype = np.left_shift if modifiers.op == "shl" else np.right_shift, modifiers.integer()
    return lambda a, count: shift(a, np.minimum(count, 64).astype(dtype)), [dtype, U32]


def count_limit(modifiers: Modifiers) -> Function:
    """What an instruction makes of a count of 32 bits or more."""
    if modifiers.require(("clamp", "wrap")) == "clamp":
        return lambda count: np.minimum(count, 32)
    return lambda count: count & 31


def _pair(low: Array, high: Array) -> Any:
    return low.astype(U64) | high.astype(U64) << 32


def _funnel_shift(modifiers: Modifiers) -> Meaning:
    is_left, limit = modifiers.require(("l", "r")) == "l", count_limit(modifiers)

    def compute(low: Array, high: Array, count: Array) -> Any:
        return (_pair(low, high) >> (32 - limit(count) if is_left else limit(count))).astype(U32)

    return compute, [modifiers.integer()] * 3


def _permute(modifiers: Modifiers) -> Meaning:
    """`prmt` picks four of eight bytes. A selector's top bit asks for just that byte's sign."""
    rows = _PERMUTATIONS.get(modifiers.take(_PERMUTATIONS), ())
    table = np.uint64(sum(row << 16 * i for i, row in enumerate(rows)))

    def compute(a: Array, b: Array, c: Array) -> Array:
        selectors = (table >> (c & 3) * 16).astype(U32) if rows else c
        result, pair = np.zeros((1, 1), U64), _pair(a, b)
        for i in range(4):
            selector = selectors >> 4 * i
            byte = pair >> (selector & 7) * 8 & 255
            result = result | np.where(selector & 8, (byte >> 7) * 255, byte) << 8 * i
        return result.astype(U32)

    return compute, [modifiers.integer()] * 3


def _low_bits(a: Array, length: Array) -> Array:
    """Keep this many bits, and extend them with zeros or with their sign."""
    spare = np.maximum(8 * a.itemsize - length.astype(I64), 0).astype(a.dtype)
    return same(a << spare >> spare)


def _count(count: Array, dtype: Type) -> Array:
    """A bit field's start or length. For 32-bit types, only its low byte is read."""
    return same(count & 255 if dtype.itemsize == 4 else count).astype(dtype)


def _extract(modifiers: Modifiers) -> Meaning:
    dtype = modifiers.integer()

    def compute(a: Array, start: Array, length: Array) -> Array:
        return _low_bits(a >> _count(start, dtype), _count(length, dtype))

    return compute, [dtype, U32, U32]


def _field(start: Array, length: Array) -> Any:
    return ~(~np.zeros_like(length) << length) << start


def _insert(modifiers: Modifiers) -> Meaning:
    dtype = modifiers.integer()

    def compute(field: Array, into: Array, start: Array, length: Array) -> Any:
        start, length = _count(start, dtype), _count(length, dtype)
        mask = _field(start, length)
        return into & ~mask | field << start & mask

    return compute, [dtype, dtype, U32, U32]


def _mask(modifiers: Modifiers) -> Meaning:
    limit = count_limit(modifiers)
    return lambda start, length: _field(limit(start), limit(length)), [modifiers.integer()] * 2


def _extend(modifiers: Modifiers) -> Meaning:
    limit = count_limit(modifiers)
    return lambda a, length: _low_bits(a, limit(length)), [modifiers.integer(), U32]


def _find_top_bit(modifiers: Modifiers) -> Meaning:
    as_shift = modifiers.has("shiftamt")

    def compute(a: Array) -> Array:
        length = _bit_length(np.where(a < 0, ~a, a))
        return np.where((length > 0) & as_shift, 8 * a.itemsize - length, length - 1)

    return compute, [modifiers.integer()]


def _move(modifiers: Modifiers) -> Meaning:
    """A copy, or packing several registers into one, or unpacking one into several."""
    dtype, parts = TYPES[modifiers.require(TYPES)], max(modifiers.arguments, modifiers.results)
    if parts == 1:
        return lambda a: a, [dtype]
    part, whole = BITS[dtype.itemsize // parts], BITS[dtype.itemsize]
    shifts = range(0, 8 * whole.itemsize, 8 * part.itemsize)
    if modifiers.results > 1:
        return lambda a: tuple((a >> shift).astype(part) for shift in shifts), [whole]
    return (
        lambda *args: sum(a.astype(whole) << shift for a, shift in zip(args, shifts, strict=True)),
        [part] * parts,
    )


_FIRST, _BOTH, _SLOW = slice(1), slice(2), {Pipe.SPECIAL: 1}
computes("and", plain(np.bitwise_and, 2), Role.AND, moved=_FIRST, exact=(operator.and_, "{} & {}"))
computes("or", plain(np.bitwise_or, 2), Role.OR, moved=_BOTH, exact=(operator.or_, "{} | {}"))
computes("xor", plain(np.bitwise_xor, 2), Role.XOR)
computes("not", plain(np.invert, 1), Role.NOT)
computes("cnot", plain(lambda a: (a == 0).astype(a.dtype), 1))
computes("lop3", plain(_lookup_logic, 4))
computes("fns", plain(_find_nth, 3))
computes("popc", plain(lambda a: np.bitwise_count(a).astype(U32), 1), cost=_SLOW)
computes("clz", plain(lambda a: 8 * a.itemsize - _bit_length(a), 1), cost=_SLOW)
computes("brev", plain(_reverse, 1), cost=_SLOW)
computes("bfind", _find_top_bit, cost=_SLOW)
_LEFT, _RIGHT = (lambda a, b: a << b % 64, "{} << {}"), (lambda a, b: a >> b % 64, "{} >> {}")
computes(
    "shl", _shift, Role.SHIFT_LEFT, moved=_FIRST, exact=_LEFT, is_linear=True, cost=priced(**SUMS)
)
computes("shr", _shift, Role.SHIFT_RIGHT, moved=_FIRST, exact=_RIGHT)
computes("shf", _funnel_shift)
computes("prmt", _permute, moved=_BOTH)
computes("bfe", _extract, Role.EXTRACT, moved=_FIRST)
computes("bfi", _insert, moved=_BOTH)
computes("bmsk", _mask)
computes("szext", _extend)
computes("mov", _move, Role.COPY, most_results=8, moved=ALL, is_copy=True, cost={}, **KEEPS_VALUE)
