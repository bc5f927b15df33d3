"""A program's allocations, by address, with where each was made and freed.

A program holds the device's own addresses, so a pointer means the same in an argument, in a struct
and inside an array. Managed and pinned memory is also mapped at that address in its process.
"""

import bisect
import contextlib
import enum
import hashlib
import itertools
import mmap
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ..devices.gpu_memory import GPU_MEMORY
from ..devices.simulator import MOST_BYTES, SIMULATOR
from ..errors import LaunchError, Unsupported
from ..runtime.device import Device
from ..runtime.memory import UNWRITTEN_BYTE, Array, Buffer, Fill
from .channel import Channel
from .report import Code, Failure
from .sources import NOWHERE, Place

PAGE = mmap.PAGESIZE
BYTE = np.dtype(np.uint8)
NAMELESS = "an array"
_HOPELESS_BYTES = 16 << 30  # more than a T4 has: asking the simulator for it is out of memory
_KEPT_MAPPABLE = 64  # of the simulator's addresses that a host can have, for managed memory
_NEAR = 1 << 20  # bytes past a small array that are still taken to mean it
_TRIES_TO_MAP = 4


class Space(enum.IntEnum):
    """cudaMemoryType."""

    PINNED = 1
    DEVICE = 2
    MANAGED = 3


# Only Linux is sure to show which pages of a mapped file have been written.
_START_UNWRITTEN = (Space.DEVICE, Space.MANAGED) if sys.platform == "linux" else (Space.DEVICE,)


@dataclass(eq=False)
class Block:
    """An allocation, or a `__device__` or `__constant__` variable."""

    address: int
    size: int
    space: Space
    name: str  # as a message calls it
    place: Place = NOWHERE  # where it was allocated
    held: Buffer | None = None  # None once it is freed
    mirror: Array | None = None  # what the program sees of managed or pinned memory
    file: Path | None = None  # that holds the mirror
    freed_at: Place | None = None
    is_variable: bool = False
    uploads: dict[Place, int] = field(default_factory=dict)  # the bytes of each copy into it
    downloads: dict[Place, set[tuple[int, int]]] = field(default_factory=dict)  # (offset, bytes)
    written_by: Place = NOWHERE  # the last launch to write it
    written_with: str = ""  # that launch's grid and block, in words
    elements: int = 0  # how many it holds, if that launch was told so in an argument
    is_unread: bool = False  # whether no kernel has been given it since that launch
    overwritten_at: Place | None = None  # by an upload, before anything had used its result
    _digest: bytes = b""

    @property
    def buffer(self) -> Buffer:
        assert self.held
        return self.held

    @property
    def mapped_bytes(self) -> int:
        return self.size + -self.size % PAGE

    def pages(self, first: int, last: int) -> range:
        """The addresses to protect, so that the host's use of these bytes traps."""
        if self.mirror is None:
            return range(0)
        return range(self.address + first // PAGE * PAGE, self.address + (last // PAGE + 1) * PAGE)

    def _note_hosts_stores(self) -> None:
        """The mirror's file is sparse, so a page that is still a hole has never been written."""
        allocation, hole = self.buffer.allocation, 0
        if not self.file or (bits := allocation.unwritten_bits()) is None:
            return
        with open(self.file, "rb") as file, contextlib.suppress(OSError):  # after the last data
            while True:
                data = os.lseek(file.fileno(), hole, os.SEEK_DATA)
                hole = os.lseek(file.fileno(), data, os.SEEK_HOLE)
                bits[data:hole] = 0
        allocation.unwritten = bits if bits.any() else False

    def unwritten(self, offset: int, size: int) -> Array | None:
        """A copy of part of its shadow; None if all of that part is written."""
        self._note_hosts_stores()
        bits = self.buffer.allocation.unwritten
        if isinstance(bits, bool):
            return np.full(size, UNWRITTEN_BYTE, BYTE) if bits else None
        return part.copy() if (part := bits[offset : offset + size]).any() else None

    def read(self, offset: int, size: int) -> Array:
        if self.mirror is not None:
            return np.array(self.mirror[offset : offset + size])
        return self.buffer.rows(offset, offset + size).read()

    def write(self, offset: int, data: Array, unwritten: Array | None = None) -> None:
        if self.mirror is not None:
            self.mirror[offset : offset + data.size] = data
        else:
            self.buffer.rows(offset, offset + data.size).write(data, unwritten)
        self.changed()

    def changed(self) -> None:
        self._digest = b""

    def digest(self) -> bytes:
        """Of what the simulator holds for it."""
        if not self._digest:
            digest = hashlib.sha1(self.buffer.array, usedforsecurity=False)
            bits = self.buffer.allocation.unwritten
            digest.update(bytes([bits]) if isinstance(bits, bool) else bits.data)
            self._digest = digest.digest()
        return self._digest

    def bring_to_device(self) -> None:
        """Let a kernel see what the host has written to it."""
        if self.mirror is None:
            return
        # Where temporary files are kept in memory, even a read of a hole would fill it.
        if (bits := self.unwritten(0, self.size)) is None or not bits.all():
            self.buffer.write(self.mirror[: self.size], bits)
            self.changed()

    def bring_to_host(self) -> None:
        """Only what has changed is stored, so that the other pages stay holes."""
        if self.mirror is not None:
            seen, data = self.mirror[: self.size], self.buffer.read()
            np.copyto(seen, data, where=seen != data)


class Heap:
    def __init__(self, device: Device, channel: Channel, folder: Path) -> None:
        self._device, self._channel, self._files = (
            device,
            channel,
            (folder / f"shared{n}" for n in itertools.count()),
        )
        self._blocks: list[Block] = []  # in order of address, the freed ones included

    def __iter__(self) -> Iterator[Block]:
        return (block for block in self._blocks if block.held)

    def _before(self, address: int) -> int:
        return bisect.bisect(self._blocks, address, key=lambda block: block.address)

    def near(self, address: int) -> Block | None:
        """The block that an address lies in, or not far past. It may have been freed."""
        block = self._blocks[index - 1] if (index := self._before(address)) else None
        return block if block and address - block.address < max(8 * block.size, _NEAR) else None

    def at(self, address: int) -> Block | None:
        block = self.near(address)
        return block if block and address < block.address + block.size else None

    def add(self, block: Block) -> Block:
        """It takes the place of any freed ones that it overlaps."""
        start, stop = self._before(block.address), self._before(block.address + block.size - 1)
        self._blocks[start - bool(self.at(block.address)) : stop] = [block]
        return block

    def taken(self, *spaces: Space) -> int:
        return sum(block.size for block in self if block.space in spaces)

    def _require_room(self, size: int, space: Space) -> None:
        if size > _HOPELESS_BYTES:
            raise Failure(Code.MEMORY_ALLOCATION)
        peers = (space,) if space is Space.PINNED else (Space.DEVICE, Space.MANAGED)
        if (total := self.taken(*peers) + size) > MOST_BYTES:
            count = max(3, 1 + sum(b.space in peers and not b.is_variable for b in self))
            raise Unsupported(
                f"with this the program would hold {total / 2**20:,.0f} MB, and the simulator "
                f"holds at most {MOST_BYTES >> 20:,} MB. That is a limit, not a fault. {count} "
                f"arrays of {MOST_BYTES // count // 4:,} floats each would fit."
            )

    def _simulated(self, size: int, space: Space) -> Buffer:
        self._require_room(size, space)
        buffer = SIMULATOR.memory.allocate((size,), BYTE, Fill.ZEROS)
        spare = _KEPT_MAPPABLE if space is Space.DEVICE else 0
        if not SIMULATOR.memory.make_mappable(buffer.allocation, spare) and not spare:
            raise Unsupported(
                f"the simulator has no room for another managed or pinned array. It is sure of "
                f"{_KEPT_MAPPABLE} at a time. Allocate one large array in place of many small ones."
            )
        return buffer

    def _on_gpu(self, size: int, space: Space) -> Buffer:
        padding = 0 if space is Space.DEVICE else 2 * PAGE  # so that its pages are all its own
        try:
            buffer = GPU_MEMORY.allocate((min(size + padding, 2**62),), BYTE, Fill.ZEROS)
        except LaunchError:
            raise Failure(Code.MEMORY_ALLOCATION) from None
        start = -buffer.address % PAGE if padding else 0
        return GPU_MEMORY.adopt(buffer.array[start : start + size])

    def _map(self, block: Block) -> bool:
        block.file = next(self._files)
        with open(block.file, "wb") as file:
            file.truncate(block.mapped_bytes)
        block.mirror = np.memmap(block.file, BYTE, "r+")
        return self._channel.map(block.address, block.mapped_bytes, block.file)

    def allocate(self, size: int, space: Space, name: str, place: Place) -> Block:
        """It holds zeros, as a GPU's fresh memory mostly does, but they count as unwritten."""
        allocate = self._simulated if self._device is SIMULATOR else self._on_gpu
        tried = []  # and held, so that the next try is at another address
        for _ in range(_TRIES_TO_MAP):
            tried.append(buffer := allocate(size, space))
            buffer.allocation.unwritten = space in _START_UNWRITTEN
            block = Block(buffer.address, size, space, name, place, buffer)
            if space is Space.DEVICE or self._map(block):
                return self.add(block)
        raise Unsupported("this system does not let managed or pinned memory be mapped.")

    def free(self, block: Block, place: Place) -> None:
        if block.file:
            self._channel.unmap(block.address, block.mapped_bytes)
            block.file.unlink()
            block.file = None
        self.release(block)
        self.add(
            Block(block.address, block.size, block.space, block.name, block.place, freed_at=place)
        )

    def release(self, block: Block) -> None:
        if self._device is SIMULATOR and not block.is_variable:
            SIMULATOR.memory.release(block.buffer.allocation)

    def put(self, address: int, data: bytes | np.generic) -> None:
        """Give the program a call's result, through the pointer that it passed."""
        raw = np.frombuffer(data if isinstance(data, bytes) else data.tobytes(), BYTE)
        if not address:
            raise Failure(Code.INVALID_VALUE)
        if (block := self.at(address)) and block.mirror is not None:
            block.write(address - block.address, raw)
        else:
            self._channel.write(address, raw)
