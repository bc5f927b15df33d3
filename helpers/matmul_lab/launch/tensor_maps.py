"""`lab.tensor_map`: describe a matrix to Hopper's Tensor Memory Accelerator (TMA)."""

import operator
from typing import Any

import numpy as np

from ..devices.gpu_memory import GPU_MEMORY, as_cupy
from ..display.numerals import counted
from ..errors import LaunchError
from ..runtime.launch import TensorMap
from ..runtime.memory import Buffer, is_numeric
from .arrays import DeviceArray, as_buffer

_UNIT = 16  # bytes: TMA moves nothing smaller
_LONGEST_SIDE = 256  # elements
_MOST_AXES = 5


def _matrix(matrix: Any) -> Buffer:
    if isinstance(matrix, DeviceArray):
        return as_buffer(matrix)
    if isinstance(matrix, np.ndarray):
        raise LaunchError(
            "A tensor map holds an address in device memory, and a NumPy array has none. "
            "Copy the array there first, with lab.to_device."
        )
    if (array := as_cupy(matrix)) is None:
        raise LaunchError(f"A tensor map needs a device array, not {type(matrix).__name__}.")
    if not array.flags.c_contiguous or not is_numeric(array.dtype):
        raise LaunchError(
            "A tensor map needs a row-major matrix of real numbers, whose rows lie end to end. "
            "Copy a transposed or sliced view with cupy.ascontiguousarray."
        )
    return GPU_MEMORY.adopt(array)


def _box(box: Any, axes: int, itemsize: int, span: int) -> tuple[int, ...]:
    try:
        sides = tuple(map(operator.index, box))
    except TypeError:
        sides = ()
    if len(sides) != axes:
        form = "two whole numbers, (rows, columns)" if axes == 2 else "a whole number for each axis"
        raise LaunchError(f"A box is {form}, not {box!r}.")
    if not all(0 < side <= _LONGEST_SIDE for side in sides):
        raise LaunchError(f"Each side of a box must be from 1 to {_LONGEST_SIDE}, unlike {box!r}.")
    if (row := sides[-1] * itemsize) % _UNIT:
        raise LaunchError(
            f"A row of the box {box!r} takes {counted(row, 'byte')}, and TMA needs "
            f"a multiple of {_UNIT}. Give the box a multiple of {_UNIT // itemsize} columns."
        )
    if 0 < span < row:
        raise LaunchError(
            f"A row of the box {box!r} takes {row} bytes, and a swizzled row takes "
            f"at most {span}. Copy several boxes of {span // itemsize} columns."
        )
    return sides


def tensor_map(matrix: Any, box: tuple[int, ...], swizzle: int = False) -> TensorMap:
    """The argument for a parameter `const __grid_constant__ TensorMap m`.

    One copy moves a `box` of (rows, columns), with zeros for what lies outside the matrix. An
    array may have up to five axes. `swizzle` lays the box out in shared memory with the swizzle of
    32, 64 or 128 bytes; True is 128.
    """
    matrix = _matrix(matrix)
    shape, dtype, start = matrix.shape, matrix.dtype, matrix.address
    if not 0 < len(shape) <= _MOST_AXES or 0 in shape:
        raise LaunchError(
            f"A tensor map needs a matrix that is not empty, with 1 to {_MOST_AXES} axes, not the "
            f"shape {shape}."
        )
    if shape[-1] * dtype.itemsize % _UNIT:
        raise LaunchError(
            f"A row of this {' x '.join(map(str, shape))} matrix takes "
            f"{counted(shape[-1] * dtype.itemsize, 'byte')}, and TMA needs a multiple of {_UNIT}. "
            f"Pad the rows to a multiple of {_UNIT // dtype.itemsize} elements."
        )
    if start % _UNIT:
        raise LaunchError(
            f"This matrix starts {counted(start % _UNIT, 'byte')} past a multiple of {_UNIT}, and "
            "TMA needs it to start on one. Use a copy, in place of a view."
        )
    if swizzle not in (False, True, 32, 64, 128):
        raise LaunchError(
            f"swizzle is 32, 64 or 128 bytes, True for 128, or False; not {swizzle!r}."
        )
    made = TensorMap(matrix, (), int(swizzle) if swizzle in (32, 64) else bool(swizzle))
    return made._replace(box=_box(box, len(shape), dtype.itemsize, made.span))
