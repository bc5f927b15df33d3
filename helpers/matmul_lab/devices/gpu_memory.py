"""A GPU's memory, as CuPy allocates it."""

import math
import sys
from typing import Any

import numpy as np

from .. import bfloat16
from ..errors import LaunchError
from ..runtime.memory import (
    Allocation,
    Array,
    Buffer,
    DType,
    Fill,
    Shape,
    host_copy,
    poison,
)
from .driver import explained, translate


def _stand_in(dtype: DType) -> DType | None:
    """The integers in which CuPy holds a type that it lacks, or has only in its newest versions.

    A record's bytes lie along one more axis.
    """
    if dtype.names:
        return np.dtype((np.uint8, (dtype.itemsize,)))
    return np.dtype(np.uint16) if bfloat16.is_one(dtype) else None


class GpuMemory:
    sees_stores = False

    def adopt(self, array: Any) -> Buffer:
        """A buffer that is this very CuPy array."""
        allocation = Allocation(self, array.data.ptr, array.nbytes, array)
        return Buffer(allocation, array.shape, array.dtype, array)

    def allocate(self, shape: Shape, dtype: DType, fill: Fill, start: int = 0) -> Buffer:
        import cupy

        if (bits := _stand_in(dtype)) is not None:
            held = self.allocate((*shape, *bits.shape), bits.base, fill, start)
            return Buffer(held.allocation, shape, dtype, held.array)
        try:  # a launcher may call this each time, and `explained` takes a microsecond
            if start:
                raw = cupy.empty(start + math.prod(shape) * dtype.itemsize, np.uint8)
                buffer = self.adopt(cupy.ndarray(shape, dtype, raw.data + start))
            else:
                buffer = self.adopt(cupy.empty(shape, dtype))
            if fill is not Fill.ANYTHING and buffer.allocation.size:
                raw = buffer.array.reshape(-1).view(np.uint8)
                if fill is Fill.POISON:
                    poison(raw)
                else:
                    raw.fill(0)
        except (RuntimeError, MemoryError) as error:
            raise translate(error) from None
        buffer.allocation.unwritten = fill is Fill.POISON
        return buffer

    def upload(self, array: Array) -> Buffer:
        import cupy

        if _stand_in(array.dtype) is not None:
            self.write(buffer := self.allocate(array.shape, array.dtype, Fill.ANYTHING), array)
            return buffer
        with explained():
            return self.adopt(cupy.asarray(array, order="C"))

    def read(self, buffer: Buffer) -> Array:
        with explained():
            held = np.asarray(buffer.array.get())
        if _stand_in(buffer.dtype) is None:
            return held
        return held.view(buffer.dtype).reshape(buffer.shape)

    def write(self, buffer: Buffer, array: Array) -> None:
        if _stand_in(buffer.dtype) is not None:
            array = (
                host_copy(array).reshape(-1).view(buffer.array.dtype).reshape(buffer.array.shape)
            )
        with explained():
            buffer.array.set(array)


GPU_MEMORY = GpuMemory()


def as_cupy(array: Any) -> Any:
    """Any library's array in GPU memory as a CuPy array, with no copy; None for anything else."""
    if type(array) is getattr(sys.modules.get("cupy"), "ndarray", None):
        return array
    if not hasattr(array, "__cuda_array_interface__"):
        return None
    import cupy

    view = cupy.asarray(array)
    if view.size and view.data.ptr != array.__cuda_array_interface__["data"][0]:  # CuPy moved it
        raise LaunchError(
            f"This {type(array).__name__} is on another GPU than the one in use, which is GPU "
            f"{cupy.cuda.Device().id}. Copy it there."
        )
    return view
