"""Memory on a device: allocations, and the buffers that give them a shape and a type."""

import enum
import math
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import numpy.typing as npt

from .. import bfloat16

Array = npt.NDArray[Any]
Shape = tuple[int, ...]
DType = np.dtype[Any]

ALIGNMENT = 256  # bytes: of every allocation, as with cudaMalloc
# Memory that nothing has written holds this, over and over. As a float of any width it is a NaN.
POISON = 0x7FF5
UNWRITTEN_BYTE = 0xFF  # in shadow memory, which has a bit set for each bit that is unwritten


class Fill(enum.Enum):
    ZEROS = "zeros"
    POISON = "poison, and counts as unwritten"
    ANYTHING = "whatever is quickest; poison, in the simulator"


class Allocator(Protocol):
    """The memory of a device, or of the host."""

    sees_stores: bool  # whether it keeps its allocations' `unwritten` up to date

    def allocate(self, shape: Shape, dtype: DType, fill: Fill, start: int = 0) -> "Buffer":
        """A new buffer that begins `start` bytes past an aligned address."""

    def upload(self, array: Array) -> "Buffer":
        """A new buffer with a row-major copy of a host array."""

    def read(self, buffer: "Buffer") -> Array:
        """A host copy of one of its buffers, once the kernels launched so far have finished."""

    def write(self, buffer: "Buffer", array: Array) -> None:
        """Overwrite one of its buffers with a host array of the same shape and type."""


@dataclass(eq=False, slots=True, weakref_slot=True)
class Allocation:
    """Bytes in one device's memory. They outlive a launch, and are freed with the last buffer."""

    owner: Allocator
    address: int  # as a kernel sees it
    size: int
    data: Any  # the owner's own handle on them
    unwritten: Array | bool = False  # their shadow; or True for all of them, False for none
    is_given: bool = False  # whether a check chose its size, which the learner then cannot change
    may_race: bool = False  # whether races on it are harmless by design, and so no fault

    def unwritten_bits(self) -> Array | None:
        """A copy of the shadow; None if every byte is written."""
        if isinstance(self.unwritten, bool):
            return np.full(self.size, UNWRITTEN_BYTE, np.uint8) if self.unwritten else None
        return self.unwritten.copy()


@dataclass(eq=False, slots=True, weakref_slot=True)
class Buffer:
    """A row-major array that begins `offset` bytes into an allocation."""

    allocation: Allocation
    shape: Shape
    dtype: DType
    array: Any  # the same as the owner's library has it: NumPy's, CuPy's, or None in a dry run
    offset: int = 0

    @property
    def owner(self) -> Allocator:
        return self.allocation.owner

    @property
    def address(self) -> int:
        return self.allocation.address + self.offset

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def identity(self) -> int:
        """The same for two buffers that were made of one array."""
        return id(self if self.array is None else self.array)

    def read(self) -> Array:
        return self.owner.read(self)

    def write(self, array: Array, unwritten: Array | None = None) -> None:
        """Overwrite it. Bytes that were unwritten where they came from stay so."""
        self.owner.write(self, array)
        if unwritten is None and self.nbytes == self.allocation.size:
            self.allocation.unwritten = False
        elif unwritten is not None or self.allocation.unwritten is not False:
            if isinstance(bits := self.allocation.unwritten, bool):
                bits = np.full(self.allocation.size, UNWRITTEN_BYTE if bits else 0, np.uint8)
            bits[self.offset : self.offset + self.nbytes] = 0 if unwritten is None else unwritten
            self.allocation.unwritten = bits if bits.any() else False

    def unwritten(self, contents: Array) -> Array | None:
        """Its part of the shadow, given what it now holds; None if all of it is written.

        A GPU does not tell of its stores. There, what no longer holds poison has been written.
        """
        if (bits := self.allocation.unwritten_bits()) is None:
            return None
        bits = bits[self.offset : self.offset + self.nbytes]
        if not self.owner.sees_stores:
            bits = bits * _holds_poison(contents)
        return bits if bits.any() else None

    def rows(self, start: int, stop: int) -> "Buffer":
        """Some of its rows, in the same memory."""
        shape = (len(range(self.shape[0])[start:stop]), *self.shape[1:])
        skipped = start * math.prod(self.shape[1:]) * self.dtype.itemsize
        array = None if self.array is None else self.array[start:stop]
        return Buffer(self.allocation, shape, self.dtype, array, self.offset + skipped)

    def part(self, start: int, shape: Shape) -> "Buffer":
        """Its elements from the `start`-th on, in the same memory and in another shape."""
        stop, array = start + math.prod(shape), self.array
        array = None if array is None else array.reshape(-1)[start:stop].reshape(shape)
        offset = self.offset + start * self.dtype.itemsize
        return Buffer(self.allocation, shape, self.dtype, array, offset)

    def overlaps(self, other: "Buffer") -> bool:
        ours, theirs = self.allocation, other.allocation
        if ours.owner is not theirs.owner or 0 in self.shape or 0 in other.shape:
            return False
        if ours.data is None:  # it has no address
            return ours is theirs
        gap = theirs.address + other.offset - ours.address - self.offset
        return gap < self.nbytes if gap >= 0 else -gap < other.nbytes


def is_numeric(dtype: DType) -> bool:
    return dtype.kind in "biuf" or bfloat16.is_one(dtype)


def is_record(dtype: DType) -> bool:
    """Whether it is that of a structured array, which stands for an array of structs."""
    return bool(dtype.names) and not dtype.hasobject and dtype.isnative


def overwrite(target: Array, source: Array) -> Array:
    """Copy a host array over another. NumPy alone would skip the gaps between a record's fields."""
    if target.dtype.names:
        whole = f"V{target.itemsize}"
        target.view(whole)[...] = source.view(whole)
    else:
        target[...] = source
    return target


def aligned_zeros(count: int, dtype: npt.DTypeLike = np.uint8) -> Array:
    """A host array that starts on an aligned address."""
    size = count * np.dtype(dtype).itemsize
    raw = np.zeros(size + ALIGNMENT, np.uint8)
    return raw[-raw.ctypes.data % ALIGNMENT :][:size].view(dtype)


def host_copy(array: Array) -> Array:
    return overwrite(np.empty(array.shape, array.dtype), array)


def as_bytes(array: Array) -> Array:
    """The bytes of a row-major host array, with no copy."""
    return array.reshape(-1).view(np.uint8)


def poison(raw: Any) -> None:
    """Fill some bytes, of NumPy's or of CuPy's, with the pattern."""
    even = len(raw) // 2 * 2
    raw[:even].view(np.uint16).fill(POISON)
    if even < len(raw):
        raw[even:] = POISON & 0xFF


def _holds_poison(contents: Array) -> Array:
    """For each byte, whether its whole word does. A shorter match is too often a real number."""
    raw, word = as_bytes(contents), max(contents.itemsize, 4)
    poison(pattern := np.empty(word, np.uint8))
    whole = len(raw) // word * word
    kind = f"u{word}" if word in (4, 8) else f"V{word}"
    matches = np.empty(len(raw), bool)
    matches[:whole] = (raw[:whole].view(kind) == pattern.view(kind)).repeat(word)
    matches[whole:] = (raw[whole:] == pattern[: len(raw) - whole]).all()
    return matches


def copy(source: Buffer, target: Buffer) -> None:
    """Copy one buffer over another, wherever each lies."""
    contents = source.read()
    target.write(contents, source.unwritten(contents))


def duplicate(source: Buffer, owner: Allocator) -> Buffer:
    """A copy in this memory, which is aligned as a kernel would see the source."""
    if source.owner is HOST and source.allocation.unwritten is False:
        return owner.upload(source.array)
    target = owner.allocate(source.shape, source.dtype, Fill.ANYTHING, source.address % ALIGNMENT)
    target.allocation.is_given = source.allocation.is_given
    target.allocation.may_race = source.allocation.may_race
    copy(source, target)
    return target


class HostMemory:
    """NumPy's arrays. A kernel cannot reach them, and is given copies."""

    sees_stores = False

    def adopt(self, array: Array) -> Buffer:
        """A buffer that is this very array."""
        allocation = Allocation(self, array.ctypes.data, array.nbytes, array)
        return Buffer(allocation, array.shape, array.dtype, array)

    def allocate(self, shape: Shape, dtype: DType, fill: Fill, start: int = 0) -> Buffer:
        buffer = self.adopt(np.zeros(shape, dtype))
        if fill is Fill.POISON:
            poison(as_bytes(buffer.array))
            buffer.allocation.unwritten = True
        return buffer

    def upload(self, array: Array) -> Buffer:
        return self.adopt(host_copy(array))

    def read(self, buffer: Buffer) -> Array:
        return host_copy(buffer.array)

    def write(self, buffer: Buffer, array: Array) -> None:
        overwrite(buffer.array, array)


HOST = HostMemory()
