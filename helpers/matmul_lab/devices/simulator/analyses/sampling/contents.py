"""Global memory for a sample: it can be read, it keeps no store, and it may hold nothing."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .....runtime.memory import Array, Buffer, DType
from ....ptx.values import BITS, Type
from ...engine.regions import Region

_NOISE = np.random.default_rng(0).standard_normal(4093)  # a prime, so that no two rows are alike


class _Sink:
    def __setitem__(self, indices: Any, values: Any) -> None:
        """A prediction writes nothing."""


@dataclass(eq=False)
class SampledRegion(Region):
    """Where it has no contents, floats read as random numbers and integers as zeros."""

    dtype: DType = field(default_factory=lambda: BITS[1])
    contents: Array | None = None

    @classmethod
    def over(cls, name: str, buffer: Buffer, contents: Array | None) -> "SampledRegion":
        itemsize = buffer.dtype.itemsize
        return cls(
            name,
            "global",
            buffer.nbytes,
            itemsize,
            buffer.shape,
            dtype=buffer.dtype,
            contents=contents,
        )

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
