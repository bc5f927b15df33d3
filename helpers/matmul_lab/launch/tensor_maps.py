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
_SWIZZLED_ROW = 128  # bytes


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


def _box(box: Any, itemsize: int, swizzle: bool) -> tuple[int, int]:
    try:
        rows, columns = map(operator.index, box)
    except (TypeError, ValueError):
        raise LaunchError(f"A box is two whole numbers, (rows, columns), not {box!r}.") from None
    if not (0 < rows <= _LONGEST_SIDE and 0 < columns <= _LONGEST_SIDE):
        raise LaunchError(f"Each side of a box must be from 1 to {_LONGEST_SIDE}, unlike {box!r}.")
    if columns * itemsize % _UNIT:
        raise LaunchError(
            f"A row of the box {box!r} takes {counted(columns * itemsize, 'byte')}, and TMA needs "
            f"a multiple of {_UNIT}. Give the box a multiple of {_UNIT // itemsize} columns."
        )
    if swizzle and columns * itemsize > _SWIZZLED_ROW:
        raise LaunchError(
            f"A row of the box {box!r} takes {columns * itemsize} bytes, and a swizzled row takes "
            f"at most {_SWIZZLED_ROW}. Copy several boxes of {_SWIZZLED_ROW // itemsize} columns."
        )
    return rows, columns


def tensor_map(matrix: Any, box: tuple[int, int], swizzle: bool = False) -> TensorMap:
    """The argument for a parameter `const __grid_constant__ TensorMap m`.

    One copy moves a `box` of (rows, columns), with zeros for what lies outside the matrix.
    `swizzle=True` lays the box out in shared memory with the 128-byte swizzle.
    """
    matrix = _matrix(matrix)
    shape, dtype, start = matrix.shape, matrix.dtype, matrix.address
    if len(shape) != 2 or 0 in shape:
        raise LaunchError(f"A tensor map needs a matrix that is not empty, not the shape {shape}.")
    if shape[1] * dtype.itemsize % _UNIT:
        raise LaunchError(
            f"A row of this {shape[0]} x {shape[1]} matrix takes "
            f"{counted(shape[1] * dtype.itemsize, 'byte')}, and TMA needs a multiple of {_UNIT}. "
            f"Pad the rows to a multiple of {_UNIT // dtype.itemsize} elements."
        )
    if start % _UNIT:
        raise LaunchError(
            f"This matrix starts {counted(start % _UNIT, 'byte')} past a multiple of {_UNIT}, and "
            "TMA needs it to start on one. Use a copy, in place of a view."
        )
    if swizzle not in (False, True):
        raise LaunchError(f"swizzle is True, for the 128-byte swizzle, or False; not {swizzle!r}.")
    return TensorMap(matrix, _box(box, dtype.itemsize, swizzle), bool(swizzle))
