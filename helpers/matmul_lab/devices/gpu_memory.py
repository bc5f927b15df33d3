"""A GPU's memory, as CuPy allocates it."""

import math
import sys
from typing import Any

import numpy as np

from ..runtime.memory import (
    Allocation,
    Array,
    Buffer,
    DType,
    Fill,
    Shape,
    as_bytes,
    host_copy,
    poison,
)
from .driver import explained, translate


class GpuMemory:
    sees_stores = False

    def adopt(self, array: Any) -> Buffer:
        """A buffer that is this very CuPy array."""
        allocation = Allocation(self, array.data.ptr, array.nbytes, array)
        return Buffer(allocation, array.shape, array.dtype, array)

    def allocate(self, shape: Shape, dtype: DType, fill: Fill, start: int = 0) -> Buffer:
        import cupy

        if dtype.names:  # CuPy has no records, so it holds their bytes along one more axis
            held = self.allocate((*shape, dtype.itemsize), np.dtype(np.uint8), fill, start)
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

        if array.dtype.names:
            self.write(buffer := self.allocate(array.shape, array.dtype, Fill.ANYTHING), array)
            return buffer
        with explained():
            return self.adopt(cupy.asarray(array, order="C"))

    def read(self, buffer: Buffer) -> Array:
        with explained():
            held = np.asarray(buffer.array.get())
        return held.view(buffer.dtype).reshape(buffer.shape) if buffer.dtype.names else held

    def write(self, buffer: Buffer, array: Array) -> None:
        if buffer.dtype.names:
            array = as_bytes(host_copy(array)).reshape(buffer.array.shape)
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

    return cupy.asarray(array)
