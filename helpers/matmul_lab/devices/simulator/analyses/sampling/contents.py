"""Global memory for a sample: it can be read, it keeps no store, and it may hold nothing."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .....runtime.launch import Launch, Pointer
from .....runtime.memory import ALIGNMENT, HOST, Allocation, Array, Buffer, DType
from ....ptx.values import BITS, Type
from ...engine.executable import Executable
from ...engine.layout import Layout, lay_out
from ...engine.regions import FIRST_ALLOCATION, Region, middle

_NOISE = np.random.default_rng(0).standard_normal(4093)  # a prime, so that no two rows are alike

Contents = Callable[[Buffer], Array | None]  # what an array holds, if that is known


class _Sink:
    def __setitem__(self, indices: Any, values: Any) -> None:
        """A prediction writes nothing."""


@dataclass(eq=False)
class SampledRegion(Region):
    """Where it has no contents, floats read as random numbers and integers as zeros."""

    dtype: DType = field(default_factory=lambda: BITS[1])
    contents: Array | None = None

    def _elements(self, indices: Array) -> Array:
        if self.contents is not None:
            return np.asarray(self.contents.flat[indices.clip(0, self.contents.size - 1)])
        if self.dtype.kind in "biu":
            return np.zeros(indices.shape, self.dtype)
        return np.asarray(_NOISE[indices % len(_NOISE)], self.dtype)

    def gather(self, offset: Array, dtype: Type, batch_shape: tuple[int, int]) -> Any:
        size = self.dtype.itemsize
        first, inside = np.divmod(offset, size)
        elements = self._elements(first[..., None] + np.arange(max(dtype.itemsize // size, 1)))
        pieces = np.ascontiguousarray(elements).view(dtype)
        return np.take_along_axis(pieces, inside[..., None] // dtype.itemsize, axis=2)[..., 0]

    def view(self, dtype: Type) -> Any:
        return _Sink()


def lay_out_sample(launch: Launch, executable: Executable, contents: Contents) -> Layout:
    """Memory in which every array has its size and its place, and nothing can be written."""
    sampled: dict[int, SampledRegion] = {}  # by window

    def stand_in(pointer: Pointer) -> Buffer:
        window, real = FIRST_ALLOCATION - 1 - len(sampled), pointer.buffer
        start = 0 if real.owner is HOST else real.address % ALIGNMENT
        region = SampledRegion(pointer.name, "global", real.nbytes, real.dtype.itemsize, real.shape)
        region.dtype, region.contents, sampled[window] = real.dtype, contents(real), region
        allocation = Allocation(real.owner, middle(window) + start, real.nbytes, None)
        return Buffer(allocation, real.shape, real.dtype, None)

    layout = lay_out(launch.with_buffers(stand_in), executable)
    for window, old in layout.memory.regions.items():
        if old.allocation:  # an argument, or else a variable of the module
            variable = SampledRegion(old.name, old.space, old.size, contents=old.data)
            new = sampled.get(window, variable)
            new.number, new.start, layout.memory.regions[window] = window, old.start, new
    return layout
