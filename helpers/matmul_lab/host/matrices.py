"""The matrices that a program gives to cuBLAS, as strided views of its allocations."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ..runtime.memory import Array, DType
from .heap import Block
from .sources import Place

_TOLERANCE = 0.01  # of the range of the elements
_SAMPLE = 8  # rows and columns of a result that are compared


@dataclass(frozen=True)
class Matrix:
    """A batch of them. A vector is a matrix with one row or one column."""

    name: str  # of cuBLAS's parameter
    block: Block
    offset: int  # in bytes, of its lowest address
    dtype: DType
    shape: tuple[int, int, int]  # the batch, the rows and the columns
    steps: tuple[int, int, int]  # in elements. Along a negative one, it starts from the far end.

    @property
    def extent(self) -> int:
        """The bytes from its first element to its last."""
        spans = (abs(step) * (size - 1) for size, step in zip(self.shape, self.steps, strict=True))
        return (1 + sum(spans)) * self.dtype.itemsize

    def view(self, raw: Array) -> Array:
        """Its elements among those bytes, or among their shadow, as unsigned numbers."""
        size = self.dtype.itemsize
        found = as_strided(raw.view(f"u{size}"), self.shape, [abs(s) * size for s in self.steps])
        return np.flip(found, tuple(axis for axis, step in enumerate(self.steps) if step < 0))

    def read(self) -> Array:
        return self.view(self.block.read(self.offset, self.extent)).view(self.dtype)

    def is_written(self) -> bool:
        bits = self.block.unwritten(self.offset, self.extent)
        return bits is None or not self.view(bits).any()

    def write(self, values: Array) -> None:
        data = self.block.read(self.offset, self.extent)
        self.view(data)[...] = values.astype(self.dtype).view(f"u{self.dtype.itemsize}")
        if (bits := self.block.unwritten(self.offset, self.extent)) is not None:
            self.view(bits)[...] = 0
        self.block.write(self.offset, data, bits)


class Product(NamedTuple):
    """The size of one of cuBLAS's products, for its time."""

    batch: int
    m: int
    n: int
    k: int
    precision: str  # NumPy's name for the inputs' type, or "tf32"
    nbytes: int  # that it must move


@dataclass(frozen=True, eq=False)
class RowMajorReading:
    """A corner of what a product would have been, had cuBLAS read its arrays row by row."""

    place: Place
    dtype: DType
    shape: tuple[int, int]
    corner: Array

    @classmethod
    def of(
        cls, place: Place, a: Array, b: Array, alpha: float, result: Array
    ) -> "RowMajorReading | None":
        """From column-major matrices. None if the order makes no difference to the corner."""
        rows, cols = a.T.reshape(a.shape)[:_SAMPLE], b.T.reshape(b.shape)[:, :_SAMPLE]
        corner = alpha * rows.astype(np.float64) @ cols.astype(np.float64)
        reading = cls(place, result.dtype, (len(a), b.shape[1]), corner)
        # A program that means columns, or transposes the result afterwards, has one of these.
        is_harmless = reading._matches(result.T.reshape(result.shape)) or reading._matches(result)
        return None if is_harmless else reading

    def _matches(self, rows: Array) -> bool:
        errors = rows[:_SAMPLE, :_SAMPLE].astype(np.float64) - self.corner
        spread = np.ptp(self.corner) or np.abs(self.corner).max()
        return bool(np.abs(errors).max() <= _TOLERANCE * spread)

    def is_in(self, block: Block) -> bool:
        rows, row_bytes = min(self.shape[0], _SAMPLE), self.shape[1] * self.dtype.itemsize
        if block.size != self.shape[0] * row_bytes:
            return False
        return self._matches(block.read(0, rows * row_bytes).view(self.dtype).reshape(rows, -1))
