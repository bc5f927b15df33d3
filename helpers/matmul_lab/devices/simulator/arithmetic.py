"""The instructions that compute from registers alone, each as a NumPy function."""

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...runtime.launch import Array
from . import rounding
from .ptx import Instruction
from .values import BITS, BOOL, I64, TYPES, U32, U64, Type, as_type

Function = Callable[..., Any]
Meaning = tuple[Function, Sequence[Type]]  # what to compute, and the type of each argument


def _wider(dtype: Type) -> Type:
    return np.dtype(f"{dtype.kind}{2 * dtype.itemsize}")


def _high_product(a: Array, b: Array) -> Any:
    wide = object if a.itemsize == 8 else _wider(a.dtype)
    return (a.astype(wide) * b.astype(wide) >> 8 * a.itemsize).astype(a.dtype)


def _product(mods: Sequence[str], dtype: Type, is_24_bit: bool) -> Function:
    if is_24_bit:
        shift = 16 if "hi" in mods else 0
        return lambda a, b: ((a << 8 >> 8).astype(I64) * (b << 8 >> 8) >> shift).astype(dtype)
    if "wide" in mods:
        return functools.partial(np.multiply, dtype=_wider(dtype))
    return _high_product if "hi" in mods else np.multiply


def _divide(a: Array, b: Array) -> Any:
    """C rounds a quotient towards zero, where NumPy's `//` rounds it down."""
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


def _bit_length(a: Array) -> Array:
    bits = a.view(BITS[a.itemsize])
    for shift in (1, 2, 4, 8, 16, 32):
        bits = bits | bits >> shift
    return np.asarray(np.bitwise_count(bits), U32)


def _reverse_bits(a: Array) -> Any:
    width = 8 * a.itemsize
    return functools.reduce(operator.or_, ((a >> i & 1) << (width - 1 - i) for i in range(width)))


def _extract_bits(a: Array, start: Array, length: Array) -> Any:
    width = 8 * a.itemsize
    spare = np.maximum(width - (length & 255).astype(I64), 0).astype(a.dtype)
    return a >> (start & 255).astype(a.dtype) << spare >> spare


def _insert_bits(field: Array, into: Array, start: Array, length: Array) -> Any:
    start = (start & 255).astype(into.dtype)
    mask = ~(~np.zeros_like(into) << (length & 255).astype(into.dtype)) << start
    return into & ~mask | field << start & mask


def _pair(low: Array, high: Array) -> Any:
    return low.astype(U64) | high.astype(U64) << 32


def _permute(a: Array, b: Array, selectors: Array) -> Any:
    result = np.zeros((1, 1), U64)
    for i in range(4):
        selector = selectors >> 4 * i
        byte = _pair(a, b) >> (selector & 7) * 8 & 255
        result = result | np.where(selector & 8, (byte >> 7) * 255, byte) << 8 * i
    return result.astype(U32)


def _lookup_logic(a: Array, b: Array, c: Array, table: Array) -> Any:
    terms = (
        (a if i & 4 else ~a) & (b if i & 2 else ~b) & (c if i & 1 else ~c) * (table >> i & 1)
        for i in range(8)
    )
    return functools.reduce(operator.or_, terms)


def _approximate(function: Function) -> Function:
    """The GPU's special-function unit may be a bit or two off this correctly rounded value."""
    return lambda a: function(a.astype(np.float64)).astype(a.dtype)


# Instructions whose arguments all have the instruction's own type.
_PLAIN: dict[str, Function] = {
    "add": np.add,
    "sub": np.subtract,
    "div": _divide,
    "rem": np.fmod,
    "abs": np.abs,
    "neg": np.negative,
    "min": np.fmin,
    "max": np.fmax,
    "fma": rounding.fma,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "not": np.invert,
    "cnot": lambda a: (a == 0).astype(a.dtype),
    "popc": lambda a: np.bitwise_count(a).astype(U32),
    "clz": lambda a: 8 * a.itemsize - _bit_length(a),
    "brev": _reverse_bits,
    "prmt": _permute,
    "lop3": _lookup_logic,
    "sad": lambda a, b, c: np.maximum(a, b) - np.minimum(a, b) + c,
    "copysign": lambda sign, size: np.copysign(size, sign),
    "sqrt": np.sqrt,
    "rcp": np.reciprocal,
    "rsqrt": _approximate(lambda a: 1 / np.sqrt(a)),
    "ex2": _approximate(np.exp2),
    "lg2": _approximate(np.log2),
    "sin": _approximate(np.sin),
    "cos": _approximate(np.cos),
    "tanh": _approximate(np.tanh),
}
_COMPARISONS: dict[str, Function] = {
    **{name: getattr(operator, name) for name in ("eq", "lt", "le", "gt", "ge")},
    **{"lo": operator.lt, "ls": operator.le, "hi": operator.gt, "hs": operator.ge},
    "ne": lambda a, b: (a < b) | (a > b) if a.dtype.kind == "f" else a != b,
    "num": lambda a, b: (a == a) & (b == b),
    "nan": lambda a, b: (a != a) | (b != b),
}
_TESTS: dict[str, Function] = {"finite": np.isfinite, "infinite": np.isinf, "notanumber": np.isnan}
_TO_WHOLE = {"rni": np.rint, "rzi": np.trunc, "rmi": np.floor, "rpi": np.ceil}
_DIRECTIONS = {"rz", "rm", "rp"}


def _multiply(each: Instruction, dtype: Type) -> Meaning:
    product = _product(each.mods, dtype, each.op.endswith("24"))
    if each.op.startswith("mul"):
        return product, [dtype] * 2
    if dtype.kind == "f":
        return rounding.fma, [dtype] * 3
    addend = _wider(dtype) if "wide" in each.mods else dtype
    return lambda a, b, c: product(a, b) + c, [dtype, dtype, addend]


def _with_carry(each: Instruction, dtype: Type) -> Meaning:
    product, bits = _product(each.mods, dtype, False), BITS[dtype.itemsize]

    def compute(*args: Array) -> tuple[Array, Array]:
        *terms, b, carry = args
        a = (product(*terms) if each.op == "madc" else terms[0]).view(bits)
        if each.op == "subc":
            return a - b - carry, ((a < b) | (a - b < carry)).astype(bits)
        return a + b + carry, ((a + b < a) | (a + b + carry < carry)).astype(bits)

    return compute, [dtype] * (len(each.args) - 2) + [bits, bits]


def _shift(each: Instruction, dtype: Type) -> Meaning:
    shift = np.left_shift if each.op == "shl" else np.right_shift
    return lambda a, count: shift(a, np.minimum(count, 64).astype(dtype)), [dtype, U32]


def _funnel_shift(each: Instruction, dtype: Type) -> Meaning:
    def compute(low: Array, high: Array, count: Array) -> Any:
        count = np.minimum(count, 32) if "clamp" in each.mods else count & 31
        return (_pair(low, high) >> (32 - count if "l" in each.mods else count)).astype(U32)

    return compute, [U32] * 3


def _find_bit(each: Instruction, dtype: Type) -> Meaning:
    def compute(a: Array) -> Any:
        length = _bit_length(np.where(a < 0, ~a, a))
        as_shift = (length > 0) & ("shiftamt" in each.mods)
        return np.where(as_shift, 8 * a.itemsize - length, length - 1)

    return compute, [dtype]


def _compare(each: Instruction, dtype: Type) -> Meaning:
    name = each.mods[0]
    if name not in _COMPARISONS:  # `ltu` is "less than, or unordered"
        ordered, unordered = _COMPARISONS[name.removesuffix("u")], _COMPARISONS["nan"]
        test: Function = lambda a, b: ordered(a, b) | unordered(a, b)  # noqa: E731
    else:
        test = _COMPARISONS[name]
    if each.op == "set":
        result = TYPES[each.mods[-2]]
        true = np.array(1 if result.kind == "f" else -1).astype(result)
        return lambda a, b: test(a, b) * true, [dtype] * 2
    if len(each.args) == 3:
        return lambda a, b, c: _PLAIN[each.mods[1]](test(a, b), c), [dtype, dtype, BOOL]
    return test, [dtype] * 2


def _move(each: Instruction, dtype: Type) -> Meaning:
    """A copy, or packing several registers into one, or unpacking one into several."""
    parts = max(len(each.args), len(each.results))
    if parts == 1:
        return lambda a: a, [dtype]
    part, whole = BITS[dtype.itemsize // parts], BITS[dtype.itemsize]
    shifts = range(0, 8 * whole.itemsize, 8 * part.itemsize)
    if len(each.results) > 1:
        return lambda a: tuple((a >> shift).astype(part) for shift in shifts), [whole]
    return (
        lambda *args: sum(a.astype(whole) << shift for a, shift in zip(args, shifts, strict=True)),
        [part] * parts,
    )


def _to_integer(a: Array, dtype: Type) -> Array:
    """A whole-valued float as an integer. Too large a value saturates, and NaN becomes 0."""
    limits = np.iinfo(dtype)
    a = np.where(np.isnan(a), 0, a).astype(np.float64)
    inside = np.maximum(a, limits.min).astype(dtype)
    return np.where(a >= limits.max, np.array(limits.max, dtype), inside)


def _convert(each: Instruction, source: Type) -> Meaning:
    result = TYPES[each.mods[-2]]
    whole = _TO_WHOLE.get(each.mods[0], lambda a: a)
    if source.kind == "f" and result.kind != "f":
        return lambda a: _to_integer(whole(a), result), [source]
    if result.kind == "f" and each.mods[0] in _DIRECTIONS:
        return lambda a: rounding.narrow(a.astype(np.float64), result, each.mods[0]), [source]
    if result.kind != "f" and "sat" in each.mods:
        limits = np.iinfo(result)
        return lambda a: a.astype(object).clip(limits.min, limits.max).astype(result), [source]
    return lambda a: whole(a).astype(result), [source]


_SPECIAL: dict[str, Callable[[Instruction, Type], Meaning]] = {
    **dict.fromkeys(("mul", "mad", "mul24", "mad24"), _multiply),
    **dict.fromkeys(("addc", "subc", "madc"), _with_carry),
    **dict.fromkeys(("shl", "shr"), _shift),
    **dict.fromkeys(("setp", "set"), _compare),
    "shf": _funnel_shift,
    "bfind": _find_bit,
    "mov": _move,
    "cvt": _convert,
    "selp": lambda each, t: (lambda a, b, choose_a: np.where(choose_a, a, b), [t, t, BOOL]),
    "testp": lambda each, t: (_TESTS[each.mods[0]], [t]),
    "bfe": lambda each, t: (_extract_bits, [t, U32, U32]),
    "bfi": lambda each, t: (_insert_bits, [t, t, U32, U32]),
}
OPERATIONS = {*_PLAIN, *_SPECIAL}
# With a directed rounding mode, these are all computed as a fused multiply-add.
_AS_FMA: dict[str, Function] = {
    "add": lambda a, b: (a, np.ones_like(a), b),
    "sub": lambda a, b: (a, np.ones_like(a), -b),
    "mul": lambda a, b: (a, b, -np.zeros_like(a)),
    "fma": lambda a, b, c: (a, b, c),
}
_IGNORED = {"rn", "approx", "full", "lo", "hi", "wide", "cc", "ftz", "sat", *_DIRECTIONS, *TYPES}


def _flush(a: Array) -> Array:
    """Subnormal numbers become zero."""
    if a.dtype.kind != "f":
        return a
    return np.where(np.abs(a) < np.finfo(a.dtype).tiny, a * 0, a)


def _on_pairs(each: Instruction) -> Meaning:
    """An instruction for `half2`, which does the same to both halves of a register."""
    if each.op not in (*_PLAIN, "mul"):
        raise KeyError(each.name)
    function, types = meaning(replace(each, mods=(*each.mods[:-1], "f16")))

    def compute(*args: Array) -> Any:
        low, high = (function(*(as_type(a >> by, types[0]) for a in args)) for by in (0, 16))
        return as_type(low, U32) | as_type(high, U32) << 16

    return compute, [U32] * len(types)


def meaning(each: Instruction) -> Meaning:
    """What an instruction computes. Raises KeyError for one that is not known here."""
    if each.mods[-1] == "f16x2":
        return _on_pairs(each)
    dtype = TYPES[each.mods[-1]]
    if each.op in _SPECIAL:
        function, types = _SPECIAL[each.op](each, dtype)
    else:
        function, types = _PLAIN[each.op], [dtype] * len(each.args)
    if each.op in _PLAIN or each.op == "cvt":
        for modifier in set(each.mods) - _IGNORED - set(_TO_WHOLE):
            raise KeyError(modifier)
    if each.op != "cvt" and (mode := _DIRECTIONS & set(each.mods)):
        terms, (direction,) = _AS_FMA[each.op], mode
        function = lambda *args: rounding.directed_fma(direction, *terms(*args))  # noqa: E731
    saturates = "sat" in each.mods
    if saturates and TYPES[each.mods[-2 if each.op == "cvt" else -1]].kind != "f":
        if each.op != "cvt":
            raise KeyError("sat")
        saturates = False
    if not saturates and "ftz" not in each.mods:
        return function, types

    def adjusted(*args: Array) -> Array:
        result = _flush(function(*map(_flush, args))) if "ftz" in each.mods else function(*args)
        return as_type(np.fmin(np.fmax(result, 0), 1), result.dtype) if saturates else result

    return adjusted, types
