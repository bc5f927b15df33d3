"""`cvt`, which converts a number to another type."""

import numpy as np

from .....runtime.memory import Array
from ....ptx.instruction import Instruction
from ....ptx.opcodes import Cost, Pipe, Role
from ....ptx.values import BITS, I64, TYPES, U32, Type, same
from . import formats, rounding
from .floats import MODES
from .formats import BF16, F16, F32, F64, FLOAT_TYPES, FORMATS, PAIRS, TF32, Format
from .integers import clamp
from .modifiers import INTEGER_TYPES, Function, Meaning, Modifiers
from .rows import HALVES, KEEPS_VALUE, computes

_TO_WHOLE = {f"{mode}i": rounding.TO_WHOLE[mode] for mode in MODES}
_PACKED_WIDTHS = {f"{letter}{width}": width for letter in "su" for width in (2, 4, 8, 16)}


def _between_integers(modifiers: Modifiers, result: Type, source: Type) -> Function:
    if not modifiers.has("sat"):
        return lambda a: a.astype(result)
    ours, theirs = np.iinfo(source), np.iinfo(result)
    return lambda a: a.clip(max(ours.min, theirs.min), min(ours.max, theirs.max)).astype(result)


def _reader(modifiers: Modifiers, source: Format, flushes: bool) -> Function:
    """From a register to float64, rounded to a whole number if the instruction asks."""
    whole = _TO_WHOLE.get(modifiers.take(_TO_WHOLE), same)
    if flushes and source is F32:
        return lambda a: whole(F32.canonical(F32.flush(a)).astype(np.float64))
    return lambda a: whole(source.decode(a).astype(np.float64))


def _to_integer(modifiers: Modifiers, result: Type, source: Format) -> Function:
    """Too large a value saturates. NaN becomes 0, or just the top bit if either type is wide."""
    read, limits = _reader(modifiers, source, modifiers.has("ftz")), np.iinfo(result)
    modifiers.has("sat")  # which changes nothing
    top_bit = np.array(1 << limits.bits - 1, BITS[result.itemsize]).view(result)
    for_nan = top_bit if source is F64 or limits.bits == 64 else np.zeros((), result)

    def compute(register: Array) -> Array:
        a = read(register)
        inside = np.maximum(a, limits.min).astype(result)
        saturated = np.where(a >= limits.max, np.array(limits.max, result), inside)
        return np.where(np.isnan(a), for_nan, saturated)

    return compute


def _split(a: Array) -> tuple[Array, Array]:
    """An integer as the nearest float64, and what that lacks."""
    low = a & 0xFFFF_FFFF
    return rounding.two_sum((a - low).astype(np.float64), low.astype(np.float64))


def _from_integer(modifiers: Modifiers, result: Format, source: Type) -> Function:
    mode = modifiers.require(MODES)
    saturate = formats.saturate if modifiers.has("sat") else same
    modifiers.has("ftz")  # no whole number is subnormal

    def convert(a: Array) -> Array:
        if mode == "rn" and result in (F32, F64):
            return a.astype(result.dtype)
        nearest, error = _split(a if a.itemsize == 8 else a.astype(I64))
        if result is F64:
            return rounding.directed(nearest, error, mode)
        return result.encode(result.round(rounding.to_odd(nearest, error), mode))

    return lambda a: saturate(convert(a))


def _to_tf32(modifiers: Modifiers) -> Function:
    """Half a unit is added to the bits, and the last 13 are dropped."""
    modifiers.require(("rna",))
    is_limited, unit = modifiers.has("satfinite"), 1 << F32.fraction_bits - TF32.fraction_bits

    def compute(a: Array) -> Array:
        bits = np.where(np.isfinite(a), a.view(U32) + unit // 2, a.view(U32)) & ~np.uint32(unit - 1)
        return np.where(is_limited & ~np.isfinite(bits.view(a.dtype)), bits - unit, bits)

    return compute


def _between_floats(modifiers: Modifiers, result: Format, source: Format) -> Function:
    if modifiers.are_only() and result is F32 and source in (F32, BF16):
        return source.decode  # which keeps every bit
    if {result, source} == {F16, F32} and modifiers.are_only("rn"):
        return result.encode  # the commonest case, for which NumPy's cast will do
    flushes, mode = modifiers.has("ftz"), modifiers.take(MODES)
    read = _reader(modifiers, source, flushes and result is not F16)
    steps: list[Function] = []
    if mode and (mode != "rn" or flushes or result is BF16):  # otherwise NumPy's cast rounds it
        steps.append(lambda a: np.where(np.isnan(a), a, result.round(a, mode)))
    if flushes and result is F32:
        steps.append(F32.flush)
    if modifiers.has("sat"):
        steps.append(formats.saturate)
    if modifiers.has("relu"):
        steps.append(formats.rectify)
    if modifiers.has("satfinite"):
        steps.append(lambda a: a.clip(-result.largest, result.largest))

    def compute(register: Array) -> Array:
        values = read(register)
        for step in steps:
            values = step(values)
        if F64 not in (source, result):
            return result.encode(values)
        # The float64 unit keeps as much of a NaN as fits.
        values = np.where(np.isnan(values), F64.quiet(values), values)
        return values.astype(result.dtype).view(result.register)

    return compute


def _pack(modifiers: Modifiers) -> Meaning:
    """`cvt.pack`: two saturated integers side by side, below the low bits of a third."""
    modifiers.require(("sat",))
    kind = modifiers.require(_PACKED_WIDTHS)
    width, source = _PACKED_WIDTHS[kind], TYPES[modifiers.require(("s32",))]

    def compute(a: Array, b: Array, rest: Array | int = 0) -> Array:
        high, low = (clamp(x, width, kind[0] == "s") & (1 << width) - 1 for x in (a, b))
        return same((high << width | low).astype(U32) | rest << 2 * width)

    return compute, [source, source, U32] if modifiers.has("b32") else [source, source]


def _convert(modifiers: Modifiers) -> Meaning:
    if modifiers.has("pack"):
        return _pack(modifiers)
    to = modifiers.require((*INTEGER_TYPES, *FLOAT_TYPES, "tf32"))
    of = modifiers.require((*INTEGER_TYPES, *FORMATS))
    if of in INTEGER_TYPES:
        if to in INTEGER_TYPES:
            return _between_integers(modifiers, TYPES[to], TYPES[of]), [TYPES[of]]
        return _from_integer(modifiers, FORMATS[to], TYPES[of]), [TYPES[of]]
    source = FORMATS[of]
    if to in INTEGER_TYPES:
        return _to_integer(modifiers, TYPES[to], source), [source.register]
    if to == "tf32" and source is F32:
        return _to_tf32(modifiers), [source.register]
    convert = _between_floats(modifiers, FLOAT_TYPES[to], source)
    if to in PAIRS:
        return lambda high, low: formats.pack(convert(low), convert(high)), [source.register] * 2
    return convert, [source.register]


def _cost(instruction: Instruction) -> Cost:
    result, source = instruction.mods[-2:]
    if "f" not in result + source:
        return {Pipe.INTEGER: 1} if source == "s32" and result.endswith("64") else {}
    if source in HALVES or "sat" in instruction.mods:
        return {Pipe.FLOAT32: 1}
    if result == "tf32":  # it is rounded by hand: a test, a sum and a mask
        return {Pipe.INTEGER: 2, Pipe.SUM: 1}
    is_packing = result in HALVES and source == "f32"
    is_quick = is_packing or (result == "f32" and source in ("s32", "u32"))
    return {Pipe.INTEGER if is_quick else Pipe.SPECIAL: 1}


computes("cvt", _convert, Role.CONVERT, moved=slice(1), cost=_cost, **KEEPS_VALUE)
