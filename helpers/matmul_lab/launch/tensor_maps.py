"""`lab.tensor_map`: describe a matrix to Hopper's Tensor Memory Accelerator (TMA)."""

import operator
from typing import Any

import numpy as np

from ..devices.gpu_memory import GPU_MEMORY, as_cupy
from ..display.numerals import counted
from ..errors import LaunchError
from ..runtime.launch import TensorMap, View
from ..runtime.memory import Buffer, Shape, is_numeric
from ..runtime.tilings import LONGEST_SIDE, MOST_AXES, PIECE, row_major_strides
from .arrays import DeviceArray, as_buffer


def _matrix(matrix: Any) -> tuple[Buffer, Shape, Shape]:
    """Its memory, its shape, and its strides in elements."""
    if isinstance(matrix, DeviceArray):
        return as_buffer(matrix), matrix.shape, row_major_strides(matrix.shape)
    if isinstance(matrix, np.ndarray):
        raise LaunchError(
            "A tensor map holds an address in device memory, and a NumPy array has none. "
            "Copy the array there first, with lab.to_device."
        )
    if (array := as_cupy(matrix)) is None:
        raise LaunchError(f"A tensor map needs a device array, not {type(matrix).__name__}.")
    shape, itemsize = array.shape, array.dtype.itemsize
    if not is_numeric(array.dtype):
        raise LaunchError(f"A tensor map needs a matrix of real numbers, not of {array.dtype}.")
    if array.flags.c_contiguous:
        return GPU_MEMORY.adopt(array), shape, row_major_strides(shape)
    strides = tuple(stride // itemsize for stride in array.strides)
    _require_rows(shape, strides, itemsize)
    flat = type(array)((_extent(shape, strides),), array.dtype, array.data)
    return GPU_MEMORY.adopt(flat), shape, strides


def _extent(shape: Shape, strides: Shape) -> int:
    """How many elements lie from the first of a view to its last."""
    return 1 + sum((side - 1) * stride for side, stride in zip(shape, strides, strict=True))


def _whole_numbers(name: str, values: Any) -> Shape:
    try:
        return tuple(map(operator.index, values))
    except TypeError:
        raise LaunchError(f"A tensor map's {name}, unlike {values!r}.") from None


def _require_rows(shape: Shape, strides: Shape, itemsize: int) -> None:
    if not 0 < len(shape) <= MOST_AXES or min(shape) < 1:
        raise LaunchError(
            f"A tensor map needs a matrix that is not empty, with 1 to {MOST_AXES} axes, not the "
            f"shape {shape}."
        )
    if len(strides) != len(shape) or strides[-1] != 1 or min(strides) < 0:
        raise LaunchError(
            f"The shape {shape} has the strides {strides}. TMA needs one for each axis, in "
            "elements, with none negative, and 1 for the last. Copy a transposed or reversed view."
        )
    for stride in reversed(strides[:-1]):
        if stride * itemsize % PIECE:
            raise LaunchError(
                f"A row of this {' x '.join(map(str, shape))} matrix takes "
                f"{counted(stride * itemsize, 'byte')}, and TMA needs a multiple of {PIECE}. "
                f"Pad the rows to a multiple of {PIECE // itemsize} elements."
            )


def _box(box: Any, axes: int, itemsize: int, span: int) -> tuple[int, ...]:
    try:
        sides = tuple(map(operator.index, box))
    except TypeError:
        sides = ()
    if len(sides) != axes:
        form = "two whole numbers, (rows, columns)" if axes == 2 else "a whole number for each axis"
        raise LaunchError(f"A box is {form}, not {box!r}.")
    if not all(0 < side <= LONGEST_SIDE for side in sides):
        raise LaunchError(f"Each side of a box must be from 1 to {LONGEST_SIDE}, unlike {box!r}.")
    if (row := sides[-1] * itemsize) % PIECE:
        raise LaunchError(
            f"A row of the box {box!r} takes {counted(row, 'byte')}, and TMA needs "
            f"a multiple of {PIECE}. Give the box a multiple of {PIECE // itemsize} columns."
        )
    if 0 < span < row:
        raise LaunchError(
            f"A row of the box {box!r} takes {row} bytes, and a swizzled row takes "
            f"at most {span}. Copy several boxes of {span // itemsize} columns."
        )
    return sides


def tensor_map(
    matrix: Any,
    box: tuple[int, ...],
    swizzle: int = False,
    shape: Shape | None = None,
    strides: Shape | None = None,
    offset: int = 0,
) -> TensorMap:
    """The argument for a parameter `const __grid_constant__ TensorMap m`.

    One copy moves a `box` of (rows, columns), with zeros for what lies outside the matrix. An
    array may have up to five axes. `swizzle` lays the box out in shared memory with the swizzle of
    32, 64 or 128 bytes; True is 128. `shape`, `strides` and `offset`, in elements, describe a part
    of the array, such as a matrix whose rows are padded. The strides are the array's unless given.
    """
    matrix, own_shape, own_strides = _matrix(matrix)
    shape = _whole_numbers(
        "shape is a tuple of whole numbers", own_shape if shape is None else shape
    )
    strides = own_strides if strides is None else strides
    strides = _whole_numbers("strides are a tuple of whole numbers", strides)
    (offset,), dtype = _whole_numbers("offset is a whole number", [offset]), matrix.dtype
    _require_rows(shape, strides, dtype.itemsize)
    if not 0 <= offset <= matrix.size - _extent(shape, strides):
        raise LaunchError(
            f"The shape {shape} with the strides {strides} covers elements {offset:,} to "
            f"{offset + _extent(shape, strides) - 1:,}, and the array has {matrix.size:,}."
        )
    start = matrix.address + offset * dtype.itemsize
    if start % PIECE:
        raise LaunchError(
            f"This matrix starts {counted(start % PIECE, 'byte')} past a multiple of {PIECE}, and "
            "TMA needs it to start on one. Use a copy, in place of a view."
        )
    if swizzle not in (False, True, 32, 64, 128):
        raise LaunchError(
            f"swizzle is 32, 64 or 128 bytes, True for 128, or False; not {swizzle!r}."
        )
    made = TensorMap(matrix, (), int(swizzle) if swizzle in (32, 64) else bool(swizzle))
    view = View(shape, strides, offset)
    is_whole = view == (matrix.shape, row_major_strides(shape), 0)
    box = _box(box, len(shape), dtype.itemsize, made.span)
    return made._replace(box=box, view=None if is_whole else view)
