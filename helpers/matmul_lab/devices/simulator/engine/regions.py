"""The simulator's memory: every array is a region, alone in a huge window of addresses.

A region starts in the middle of its window. So even `B[-1]`, or an index that is billions too
large, is still an address in B's window, and a diagnosis can say which array was meant. An
allocation keeps its window for life, so a pointer that one launch stores is good in the next.
"""

import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ....runtime.memory import ALIGNMENT, POISON, UNWRITTEN_BYTE, Allocation, Array
from ...ptx.values import I64, U32, Type, same

WINDOW = 40  # bits
SHARED_WINDOW = 24  # bits; `ld.shared` and `st.shared` use 32-bit addresses
MOST_SHARED_REGIONS = (1 << 32 - SHARED_WINDOW) - 1
# Windows whose addresses a host's process can have too, and leaves free: its code is at 0x55...
MAPPABLE = (*range(1, 0x55), *range(0x57, 0x7E))
PRIVATE = 1 << 8  # the windows after it are for a launch's shared and local arrays
FIRST_ALLOCATION = 1 << 16  # and those from here on are for allocations
_MIDDLE, _SHARED_MIDDLE = 1 << WINDOW - 1, 1 << SHARED_WINDOW - 1
RANK_SHIFT = 18  # a block's shared memory fits below this bit of an address
_RANK_BITS = 0x1F << RANK_SHIFT  # one more than the rank of the block that is meant, or 0
# The last launch's room for `original`s. Fresh pages can take longer to get than a kernel to run.
_spares = weakref.WeakKeyDictionary[Allocation, Array]()


def in_block(address: Array, rank: Array) -> Array:
    """The same place in the shared memory of this block of the cluster."""
    return same(address.astype(I64) & ~_RANK_BITS | rank.astype(I64) + 1 << RANK_SHIFT)


def rank_of(address: Array) -> Array:
    """The rank that `in_block` gave an ordinary address; otherwise -1, or a very large number."""
    return same(np.maximum((address & (1 << WINDOW) - 1) - _MIDDLE >> RANK_SHIFT, 0) - 1)


def middle(window: int) -> int:
    return (window << WINDOW) + _MIDDLE


def widen(address: Array) -> Array:
    """A shared-memory address as an ordinary one."""
    address = address.astype(I64) & 0xFFFFFFFF
    inside = (address & (1 << SHARED_WINDOW) - 1) - _SHARED_MIDDLE
    return same((address >> SHARED_WINDOW << WINDOW) + middle(PRIVATE) + inside)


def shorten(address: Array) -> Array:
    """An ordinary address of shared memory as a 32-bit one."""
    inside = np.clip((address & (1 << WINDOW) - 1) - _MIDDLE, -_SHARED_MIDDLE, _SHARED_MIDDLE - 16)
    return same((address >> WINDOW << SHARED_WINDOW) + _SHARED_MIDDLE + inside).astype(U32)


@dataclass(eq=False)
class Region:
    """One array. A shared one has a copy for each block, and a local one for each thread."""

    name: str
    space: str  # "global", "const", "param", "shared" or "local"
    size: int  # bytes in one copy
    itemsize: int = 4
    shape: tuple[int, ...] = ()
    start: int = 0  # how far its first byte is past an aligned address
    is_dynamic: bool = False
    is_struct: bool = False  # whether its elements are, so that parts of one may go unused
    is_temporary: bool = False  # whether it is the compiler's, and not a variable of the source
    number: int = 0  # of its window
    rank: int = 0  # its place among the launch's regions
    data: Array = field(default_factory=lambda: np.zeros(0, np.uint8))
    # Shadow memory: a twin, in which a bit is set until that bit of `data` has been written.
    shadow: "Region | None" = None
    is_examined: bool = False  # whether all of the shadow has been looked at since the last store
    reach: int = 0  # where the furthest faulty access ended
    spans: dict[str, tuple[int, int]] = field(default_factory=dict)  # used, by kind of access
    allocation: Allocation | None = None
    original: Array | None = None  # a global region's bytes before the first store, if any
    _views: dict[Type, Array] = field(default_factory=dict)

    @property
    def address(self) -> int:
        return middle(self.number) + self.start

    @property
    def stride(self) -> int:
        """Bytes from one copy to the next."""
        return -(-max(self.size, 1) // 16) * 16

    def set_shadow(self, bits: Array) -> "Region":
        self.shadow = replace(self, data=bits, shadow=None, original=None, _views={})
        return self.shadow

    def hold(self, data: Array) -> None:
        self.data, self._views, self.is_examined = data, {}, False

    def allocate(self, copies: int, shadowed: bool) -> None:
        """Make each block's or thread's copy. It holds poison, so that a mistake shows."""
        self.hold(np.full(copies * self.stride // 2 + 16, POISON, np.uint16).view(np.uint8))
        if shadowed:
            bits = self.set_shadow(np.zeros_like(self.data)).data
            bits[: copies * self.stride].reshape(copies, -1)[:, : self.size] = UNWRITTEN_BYTE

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
        if self.space == "shared" and len(offset) == 1 < batch_shape[0]:  # all blocks read alike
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

    def note(self, kind: str, span: tuple[int, int]) -> None:
        """Widen the span of a kind of access to hold this one."""
        low, high = self.spans.get(kind, span)
        self.spans[kind] = min(low, span[0]), max(high, span[1])

    def will_change(self) -> None:
        if self.original is None and self.allocation:
            fitting = [key for key, spare in _spares.items() if len(spare) == len(self.data)]
            self.original = _spares.pop(fitting[0]) if fitting else np.empty_like(self.data)
            self.original[:] = self.data


class Memory:
    """The regions of one run of a launch, by window number.

    Stores go straight to the allocations. So each run ends by keeping them, or taking them back.
    """

    def __init__(self, allocations: Mapping[int, Allocation], is_checked: bool) -> None:
        self.regions: dict[int, Region] = {}
        self._allocations, self._is_checked = allocations, is_checked
        self._is_undone = False
        self._private = PRIVATE  # the last window in use

    def add(self, region: Region) -> Region:
        """Give a window to a region that lasts only for the launch."""
        self._private = region.number = self._private + 1
        return self._enter(region)

    def _enter(self, region: Region) -> Region:
        region.rank, self.regions[region.number] = len(self.regions), region
        return region

    def attach(self, region: Region, allocation: Allocation) -> Region:
        """Have a region stand for an allocation, unless another already does."""
        region.number, region.start = allocation.address >> WINDOW, allocation.address % ALIGNMENT
        if region.number not in self.regions:
            region.allocation, region.data = allocation, allocation.data
            if (bits := allocation.unwritten_bits()) is not None:
                region.set_shadow(bits)
            self._enter(region)
        return self.regions[region.number]

    def find(self, address: int) -> Region | None:
        """The region in whose window an address lies. A kernel may have read it from memory."""
        window = address >> WINDOW
        if window not in self.regions and (allocation := self._allocations.get(window)):
            self.attach(
                Region("memory", "global", allocation.size, 1, (allocation.size,)), allocation
            )
        return self.regions.get(window)

    def in_space(self, *spaces: str) -> list[Region]:
        return [region for region in self.regions.values() if region.space in spaces]

    @property
    def changed(self) -> list[Region]:
        return [region for region in self.regions.values() if region.original is not None]

    def start_batch(self, shape: tuple[int, int]) -> None:
        for region in self.in_space("shared", "local"):
            copies = shape[0] * shape[1] if region.space == "local" else shape[0]
            region.allocate(copies, shadowed=self._is_checked)

    def suspend_batch(self) -> Callable[[], None]:
        """Let another batch have the regions. Returns a function that brings this one's back."""
        private = self.in_space("shared", "local")
        saved = [(region, region.data, region.shadow) for region in private]

        def restore() -> None:
            for region, data, shadow in saved:
                region.hold(data)
                region.shadow = shadow

        return restore

    def undo(self) -> None:
        """Take back every store of this run."""
        self._swap(is_undone=True)

    def redo(self) -> None:
        self._swap(is_undone=False)

    def _swap(self, is_undone: bool) -> None:
        for region in self.changed if is_undone != self._is_undone else ():
            assert region.original is not None
            region.original, region.data[:] = region.data.copy(), region.original
        self._is_undone = is_undone

    def commit(self) -> None:
        """Tell the allocations which of their bytes this run has written. This is final."""
        _spares.clear()
        for region in self.changed:
            assert region.allocation and region.original is not None
            _spares[region.allocation], region.original = region.original, np.zeros(0, np.uint8)
            if region.shadow:
                region.allocation.unwritten = (
                    region.shadow.data if region.shadow.data.any() else False
                )
