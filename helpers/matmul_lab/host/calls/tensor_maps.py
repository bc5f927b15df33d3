"""The driver's calls that make a tensor map, and its documented rules for one."""

from collections.abc import Iterator

import numpy as np

from ...compiler.architectures import HOPPER
from ...devices.driver import MapRefused
from ...errors import Unsupported
from ...runtime.tilings import (
    KINDS,
    KINDS_WITH_ROUNDING,
    LONGEST_SIDE,
    MAP_ALIGNMENT,
    MAP_BYTES,
    MOST_AXES,
    PIECE,
    SPANS,
    Tiling,
)
from ..context import Context, call
from ..report import Code

Flaw = tuple[str, str]  # what is wrong, and the cure
_LONGEST_STEP = 8
_INTERLEAVE_32B = 2
_ORDER = "The contiguous axis comes first, so a row-major matrix is {columns, rows}."


def _outside(name: str, values: tuple[int, ...], most: int, cure: str) -> Iterator[Flaw]:
    for axis, value in enumerate(values):
        if not 0 < value <= most:
            yield f"{name}[{axis}] is {value:,}, and it must be from 1 to {most:,}.", cure


def _flaws(t: Tiling) -> Iterator[Flaw]:
    """The rules that it breaks, in the names that the driver's manual gives the arguments."""
    choices = {
        "tensorDataType": (t.element, len(KINDS) + len(KINDS_WITH_ROUNDING)),
        "interleave": (t.interleave, 3),
        "swizzle": (t.swizzle, len(SPANS)),
        "l2Promotion": (t.l2_promotion, 4),
        "oobFill": (t.fills_with_nan, 2),
    }
    for name, (value, count) in choices.items():
        if value >= count:
            what = f"{name} is {value}, which is not one of the values that Hopper has."
            yield what, "use one of the CU_TENSOR_MAP_ constants for that argument."
            return
    unit, row = 2 * PIECE if t.interleave == _INTERLEAVE_32B else PIECE, t.box[0] * t.itemsize
    if excess := t.address % unit:
        what = f"globalAddress is {excess} bytes past a multiple of {unit}, and must be on one."
        yield what, "map the whole array, and give the offset in each copy's coordinates."
    yield from _outside("globalDim", t.shape, 1 << 32, f"count elements. {_ORDER}")
    for axis, stride in enumerate(t.strides):
        if stride % unit or stride >= 1 << 40:
            yield (
                f"globalStrides[{axis}] is {stride:,}, and it must be a multiple of {unit} bytes, "
                "below 2^40.",
                "give strides in bytes, and none for the contiguous axis: the first is from one "
                f"row to the next. Pad rows whose length is not a multiple of {unit} bytes.",
            )
    yield from _outside("boxDim", t.box, LONGEST_SIDE, "copy a larger tile as several boxes.")
    if not t.interleave and row % PIECE:
        what = f"boxDim[0] takes {row} bytes, and it must take a multiple of {PIECE}."
        yield what, f"make it a multiple of {PIECE // t.itemsize} elements. {_ORDER}"
    yield from _outside("elementStrides", t.steps, _LONGEST_STEP, "give 1 for each axis.")
    if not t.interleave and 0 < (span := SPANS[t.swizzle]) < row:
        what = f"boxDim[0] takes {row} bytes, and it must fit in the swizzle's {span}."
        yield what, f"copy several boxes whose rows have {span // t.itemsize} elements."
    if t.interleave and len(t.shape) < 3:
        yield "an interleaved tensor needs 3 axes or more.", "use CU_TENSOR_MAP_INTERLEAVE_NONE."
    if t.interleave == _INTERLEAVE_32B and SPANS[t.swizzle] != 32:
        yield "an interleave of 32 bytes needs that swizzle.", "use CU_TENSOR_MAP_SWIZZLE_32B."
    if t.fills_with_nan and "f" not in t.kind:
        yield "oobFill asks for NaN, which integers lack.", "use CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE."


def _refuse(c: Context, caller: int, flaw: Flaw, code: int = Code.INVALID_VALUE) -> int:
    """The code is returned, not raised, since cudaGetLastError knows nothing of the driver's."""
    c.place = c.lines.first_known([caller - 1])
    c.refuse(Code.INVALID_VALUE, f"The driver refuses this tensor map: {flaw[0]}", flaw[1])
    return code


def _encode(c: Context, caller: int, result: int, tiling: Tiling) -> int:
    """On a GPU the driver is the judge, and the rules only explain its refusal."""
    flaw = next(_flaws(tiling), None)
    if c.gpu and c.gpu.spec.arch < HOPPER.number:
        raise Unsupported(HOPPER.refusal("CUtensorMap", f"the {c.gpu.name}", c.gpu.spec.arch))
    if c.gpu:
        try:
            raw = c.gpu.encode(tiling).tobytes()
        except MapRefused as error:
            flaw = flaw or ("it breaks none of the documented rules.", "try a smaller box.")
            return _refuse(c, caller, flaw, error.status)
    elif flaw:
        return _refuse(c, caller, flaw)
    elif tiling.unsimulated:
        c.place = c.lines.first_known([caller - 1])
        raise Unsupported(f"this tensor map has {tiling.unsimulated}, which needs a GPU.")
    else:
        raw = tiling.packed()
    c.tensor_maps[raw] = tiling
    c.heap.put(result, raw)
    return Code.SUCCESS


@call
def tensor_map_encode(c: Context, caller: int, result: int, is_on_heap: int, *args: int) -> int:
    element, axes, address, shape, strides, box, steps, *options = args
    # Unoptimised, g++ may misalign a map that a function returns, which is no fault of the program.
    if not result or (is_on_heap and result % MAP_ALIGNMENT):
        what = f"the CUtensorMap itself must lie at a multiple of {MAP_ALIGNMENT} bytes."
        return _refuse(c, caller, (what, "use a plain variable, since `malloc` aligns to only 16."))
    if not 0 < axes <= MOST_AXES:
        what = f"tensorRank is {axes:,}, and it must be from 1 to {MOST_AXES}."
        return _refuse(c, caller, (what, "give the number of axes, which is 2 for a matrix."))
    if not (shape and box and steps and (strides or axes == 1)):
        what = "one of its four lists is a null pointer."
        return _refuse(c, caller, (what, "give them all. elementStrides is usually all ones."))

    def read(start: int, count: int, width: int) -> tuple[int, ...]:
        raw = c.channel.read(start, count * width) if count else np.zeros(0, np.uint8)
        return tuple(raw.view(f"u{width}").tolist())

    lists = read(shape, axes, 8), read(strides, axes - 1, 8), read(box, axes, 4)
    tiling = Tiling(element, address, *lists, read(steps, axes, 4), *options)
    return _encode(c, caller, result, tiling)


@call
def tensor_map_replace(c: Context, caller: int, result: int, address: int) -> int:
    if tiling := c.tensor_maps.get(c.channel.read(result, MAP_BYTES).tobytes() if result else b""):
        return _encode(c, caller, result, tiling._replace(address=address))
    return _refuse(c, caller, ("it was never encoded.", "call cuTensorMapEncodeTiled first."))
