"""The simulator's memory: every array is a region, alone in a huge window of addresses.

A region starts in the middle of its window. So even `B[-1]`, or an index that is billions too
large, is still an address in B's window, and a diagnosis can say which array was meant.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ...runtime.launch import POISON, Array
from .values import I64, U32, Type

WINDOW = 40  # bits
SHARED_WINDOW = 24  # bits; `ld.shared` and `st.shared` use 32-bit addresses
MOST_SHARED_REGIONS = (1 << 32 - SHARED_WINDOW) - 1
_MIDDLE, _SHARED_MIDDLE = 1 << WINDOW - 1, 1 << SHARED_WINDOW - 1


def widen(address: Array) -> Array:
    """A shared-memory address as an ordinary one."""
    address = address.astype(I64) & 0xFFFFFFFF
    inside = (address & (1 << SHARED_WINDOW) - 1) - _SHARED_MIDDLE
    return np.asarray((address >> SHARED_WINDOW << WINDOW) + _MIDDLE + inside)


def shorten(address: Array) -> Array:
    """An ordinary address of shared memory as a 32-bit one."""
    inside = np.clip((address & (1 << WINDOW) - 1) - _MIDDLE, -_SHARED_MIDDLE, _SHARED_MIDDLE - 16)
    return np.asarray((address >> WINDOW << SHARED_WINDOW) + _SHARED_MIDDLE + inside).astype(U32)


@dataclass(eq=False)
class Region:
    """One array. A shared one has a copy for each block, and a local one for each thread."""

    name: str
    space: str  # "global", "const", "shared" or "local"
    size: int  # bytes in one copy
    itemsize: int = 4
    shape: tuple[int, ...] = ()
    start: int = 0  # how far its first byte is past an aligned address
    is_dynamic: bool = False
    watch_unwritten: bool = False
    number: int = 0  # of its window
    data: Array = field(default_factory=lambda: np.zeros(0, np.uint8))
    original: Array | None = None  # a global region's bytes before the first store, if any
    _views: dict[Type, Array] = field(default_factory=dict)

    @property
    def address(self) -> int:
        return (self.number << WINDOW) + _MIDDLE + self.start

    @property
    def stride(self) -> int:
        """Bytes from one copy to the next."""
        return -(-max(self.size, 1) // 16) * 16

    def allocate(self, copies: int) -> None:
        self.data = np.full(copies * self.stride // 2 + 16, POISON, np.uint16).view(np.uint8)
        self._views = {}

    def view(self, dtype: Type) -> Array:
        """The bytes as a flat array, whose element i is the aligned one at offset i * itemsize."""
        if dtype not in self._views:
            lead = -self.start % dtype.itemsize
            count = max(len(self.data) - lead, 0) // dtype.itemsize
            self._views[dtype] = self.data[lead : lead + count * dtype.itemsize].view(dtype)
        return self._views[dtype]

    def positions(self, offset: Array, batch_shape: tuple[int, int]) -> Array:
        """Where in `data` each thread's offset lies, in the copy that the thread sees."""
        blocks, threads = batch_shape
        if self.space == "shared" and blocks > 1:
            return offset + np.arange(blocks)[:, None] * self.stride
        if self.space == "local":
            return offset + np.arange(blocks * threads).reshape(batch_shape) * self.stride
        return offset

    def gather(self, offset: Array, dtype: Type, batch_shape: tuple[int, int]) -> Any:
        """Each thread's element."""
        view, shift = self.view(dtype), dtype.itemsize.bit_length() - 1
        if (
            self.space == "shared" and len(offset) == 1 < batch_shape[0]
        ):  # all read their copies alike
            copies = view[: batch_shape[0] * self.stride >> shift].reshape(batch_shape[0], -1)
            return copies.take(offset[0] >> shift, axis=1, mode="wrap")
        return view.take(self.positions(offset, batch_shape) >> shift, mode="wrap")

    def gather_several(
        self, offset: Array, dtype: Type, count: int, batch_shape: tuple[int, int]
    ) -> list[Array]:
        """Each thread's element and those that follow it, which are aligned as a whole."""
        if count == 1:
            return [self.gather(offset, dtype, batch_shape)]
        wholes = self.gather(offset, np.dtype((np.void, count * dtype.itemsize)), batch_shape)
        return list(wholes[..., None].view(dtype).transpose(2, 0, 1).copy())

    def will_change(self) -> None:
        if self.original is None and self.space in ("global", "const"):
            self.original = self.data.copy()

    def undo(self) -> None:
        """Take back every store of this launch."""
        if self.original is not None:
            self.data[:] = self.original


class Survey(NamedTuple):
    """Where the addresses in a register lie. Accesses at `[register + constant]` share one."""

    base: Array
    mask: Array | None
    region: Region | None  # of the first running thread
    offset: Array
    lowest: int
    highest: int
    varying_bits: int  # those in which any two addresses differ

    def fits(self, extra: int, width: int) -> bool:
        """Whether every address, with this much added, is inside the region and aligned."""
        assert self.region
        start = self.lowest + extra
        aligned = (start + self.region.start | self.varying_bits) % width == 0
        return aligned and start >= 0 and self.highest + extra + width <= self.region.size


class Memory:
    """The regions of one launch, by window number."""

    def __init__(self) -> None:
        self.regions: dict[int, Region] = {}

    def add(self, region: Region) -> Region:
        region.number = len(self.regions) + 1
        self.regions[region.number] = region
        return region

    def in_space(self, *spaces: str) -> list[Region]:
        return [region for region in self.regions.values() if region.space in spaces]
