"""cudaMemcpy and cudaMemset, in all their forms."""

import enum
import re
import struct
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ...display.numerals import counted
from ...runtime.memory import Array
from ..context import Context, call, signed
from ..heap import BYTE, Block, Space
from ..jobs import POINTER_BYTES
from ..report import Code, Failure, Mistake
from ..sources import NOWHERE
from ..timeline import Access, Engine

_ELEMENT_SIZES = (2, 4, 8)
_HEAP_REACH = 1 << 22  # bytes from a host array, within which a number is taken for a pointer
_FILLERS = (0, 0x3F, 0x7F, 0x80, 0xFF)  # bytes that programs repeat on purpose, as for "infinity"
_IN_A_PROFILE = {
    Engine.UPLOADS: "[copies to the device]",
    Engine.DOWNLOADS: "[copies to the host]",
    Engine.KERNELS: "[copies on the device]",
}


class Direction(enum.IntEnum):
    """cudaMemcpyKind. Its lower bit says that the target is the device's, its higher the source."""

    HostToHost = 0
    HostToDevice = 1
    DeviceToHost = 2
    DeviceToDevice = 3
    Default = 4


@dataclass
class _End:
    """The source or the target of a copy: `height` rows of `width` bytes, `pitch` apart."""

    address: int
    pitch: int
    width: int
    height: int
    block: Block | None
    heap_block: tuple[int, ...] = (0, 0, 0)  # the start, size and maker of the host's array

    @property
    def extent(self) -> int:
        return self.pitch * (self.height - 1) + self.width

    @property
    def offset(self) -> int:
        return self.address - (self.block.address if self.block else self.heap_block[0])

    @property
    def is_on_device(self) -> bool:
        return self.block is not None and self.block.space is not Space.PINNED

    def rows(self, data: Array) -> Array:
        return as_strided(data, (self.height, self.width), (self.pitch, 1))

    def load(self, c: Context) -> tuple[Array, Array | None]:
        """All the bytes from its first to its last, and their shadow."""
        if not self.block:
            return c.channel.read(self.address, self.extent), None
        return self.block.read(self.offset, self.extent), self.block.unwritten(
            self.offset, self.extent
        )

    def store(self, c: Context, rows: Array, bits: Array | None) -> None:
        if self.extent == rows.size:
            data, shadow = rows.reshape(-1), None if bits is None else bits.reshape(-1)
        else:
            data, shadow = self.load(c)
            shadow = np.zeros_like(data) if shadow is None else shadow
            self.rows(data)[...], self.rows(shadow)[...] = rows, 0 if bits is None else bits
        if self.block:
            self.block.write(self.offset, np.ascontiguousarray(data), shadow)
        else:
            c.channel.write(self.address, data)


def _end(c: Context, address: int, pitch: int, width: int, height: int, *heap_block: int) -> _End:
    block = c.heap.at(address) or c.registered_at(address, pitch * (height - 1) + width)
    block = block or (None if any(heap_block) else c.heap.near(address))
    return _End(address, pitch, width, height, block, heap_block or (0, 0, 0))


def _holds_pointers(c: Context, start: int, size: int) -> bool:
    """Whether a host array is a table of pointers to other host arrays, such as a matrix's rows."""
    if size % POINTER_BYTES or not 0 < size <= 1 << 20:
        return False
    words = c.channel.read(start, size).view(np.int64)
    is_high = (words > 1 << 46) & (words < 1 << 48)  # where Linux puts the heap and the stack
    return bool((is_high | (words > 0) & (abs(words - start) < _HEAP_REACH)).all())


def _report_size_of_pointer(c: Context, target: _End, source: _End) -> None:
    """A copy of 8 bytes between two larger arrays, whose size is `sizeof` one of its pointers."""
    sizes = (e.block.size if e.block else e.heap_block[1] for e in (target, source))
    if target.extent != POINTER_BYTES or min(sizes) <= POINTER_BYTES:
        return
    code = c.report.sources.code(c.place)
    for name in re.findall(r",\s*sizeof\s*\(?\s*(\w+)\s*\)?\s*,", code):
        if re.search(rf"(?<![&\w*])(?<!sizeof\()(?<!sizeof ){name}\s*,", code):
            words = (
                f"This copies only 8 bytes, since `{name}` is a pointer.",
                "`sizeof` a pointer is the size of an address, not of the array that it points to.",
                "give the count times the size of one element, as in `n * sizeof(float)`.",
            )
            c.report.fault(Mistake.SIZE_OF_POINTER, c.place, words)


def _require_inside(
    c: Context, end: _End, does: str, pitch_code: Code = Code.INVALID_PITCH
) -> None:
    """`does` is such as "This copy reads". CUDA refuses a bad device range, and misses a host's."""
    if end.pitch < end.width:
        raise c.refuse(
            pitch_code,
            f"{does} rows of {counted(end.width, 'byte')}, with a pitch of only {end.pitch:,}.",
            "give the pitch and the width in bytes. A plain array's pitch is its row's length.",
        )
    if not end.address:
        what = f"{does} through a null pointer."
        raise c.refuse(Code.INVALID_VALUE, what, "allocate first, and check that that succeeded.")
    block, (start, size, maker) = end.block, end.heap_block
    if block and block.freed_at:
        c.report_freed(block, does)
        raise Failure(Code.INVALID_VALUE)
    size = block.size if block else size
    if not (block or start) or end.offset + end.extent <= size:
        return
    place = block.place if block else c.lines.first_known([maker - 1] if maker else [])
    origin = f", which was allocated on {c.report.where(place)}" if place.line else ""
    name = c.described(block) if block else f"a host {'array' if maker else 'variable'}{origin}"
    what = f"{does} {counted(end.extent, 'byte')} of {name}, but that has only {size:,}"
    what += f", and the copy starts at byte {end.offset:,}." if end.offset else "."
    why = "the call fails and does nothing."
    why = why if block else "nothing checks where the host's memory ends, so the copy runs on."
    is_count = place.line and "sizeof" not in c.report.sources.code(place)
    if not block and _holds_pointers(c, start, size):
        why = "that array holds only pointers to the rows, and each row lies somewhere else."
        cure = "keep the matrix in one flat array, indexed `row * cols + col`, or copy each row."
        c.report.fault(Mistake.PAST_THE_END, c.place, (what, why, cure), place)
    elif is_count and not end.offset and any(size * each == end.extent for each in _ELEMENT_SIZES):
        cure = "an allocation counts bytes, not elements. Multiply by `sizeof` one element."
        what = what.replace(
            "This", f"The size here is too small. On {c.report.where(c.place)}, a", 1
        )
        c.report.fault(Mistake.SIZE_IN_ELEMENTS, place, (what, why, cure), c.place)
    else:
        cure = "work each array's size out once, in bytes, and use it to allocate and to copy."
        c.report.fault(Mistake.PAST_THE_END, c.place, (what, why, cure), place)
    raise Failure(Code.INVALID_VALUE if block else Code.SUCCESS)


def _require_direction(c: Context, target: _End, source: _End, kind: int) -> None:
    if kind not in range(len(Direction)):
        what = f"{kind} is not a direction."
        raise c.refuse(Code.INVALID_DIRECTION, what, "use cudaMemcpyHostToDevice or its kin.")
    said, ends = Direction(kind), ((source, kind & 2), (target, kind & 1))
    true = Direction(2 * source.is_on_device + target.is_on_device)
    names = [c.described(e.block) if e.block else "a host array" for e in (source, target)]
    what = f"This copy is labelled cudaMemcpy{said.name}, but it is from {names[0]}"
    what += f"{',' * ('which' in names[0])} to {names[1]}."
    if said is Direction.Default:
        return
    if strays := [end for end, is_for_device in ends if is_for_device and not end.block]:
        cure = f"label it cudaMemcpy{true.name}"
        if variable := c.modules.twin_at(strays[0].address):
            what = (
                f"`{variable.name}` is a variable of the device, so the host has no pointer to it."
            )
            cure = "use cudaMemcpyToSymbol or cudaMemcpyFromSymbol."
        elif true is Direction.HostToHost:
            cure = (
                "pass the pointer that cudaMalloc filled in, with no `&`. If a function allocated "
                "it, check that the function did not fill in only its own copy of the pointer."
            )
        elif true + said == Direction.DeviceToDevice:
            cure += "; or, if the label is right, swap the pointers. The target comes first."
        words = (what, "the call fails and copies nothing.", cure.removesuffix(".") + ".")
        places = (end.block.place for end in (source, target) if end.block)
        c.report.fault(Mistake.WRONG_DIRECTION, c.place, words, *places)
        raise Failure(Code.INVALID_VALUE)
    if any(e.block and e.block.space is Space.DEVICE and not claim for e, claim in ends):
        text = f"{what} CUDA lets that pass, but cudaMemcpy{true.name} is what it does."
        c.report.warning(Mistake.WRONG_DIRECTION, c.place, text)


def _warn_of_unwritten(c: Context, source: _End, bits: Array) -> None:
    if source.block and (count := np.count_nonzero(bits)) and not c.report.faults:
        block = source.block
        cause = "No kernel and no copy has filled them."
        if block.written_by != NOWHERE:
            cause = (
                f"If the launch on {c.report.where(block.written_by)} was to write them all, check "
                "that its grid covers the whole array, with the columns on x and the rows on y. "
                f"{block.written_with}"
            )
        text = (
            f"{count:,} of the {counted(bits.size, 'byte')} that this copies from {block.name} "
            f"{'has' if count == 1 else 'have'} never been written. {cause}"
        )
        c.report.warning(Mistake.UNWRITTEN_RESULT, c.place, text)


def _transfer(c: Context, target: _End, source: _End | int, handle: int, is_async: bool) -> None:
    """A source that is a number is a byte to fill the target with."""
    stream, size = c.stream(handle), target.width * target.height
    ends = [(source, False), (target, True)] if isinstance(source, _End) else [(target, True)]
    if c.registered:
        c.lift_guards()
    for end, is_write in ends:
        if end.block:
            c.repeats.before_using(end.block, is_write and size == end.block.size)

    def move() -> None:
        if not isinstance(source, _End):
            return target.store(c, np.full((target.height, target.width), source, BYTE), None)
        data, bits = source.load(c)
        bits = None if bits is None else source.rows(bits)
        if bits is not None and not target.is_on_device:
            _warn_of_unwritten(c, source, bits)
        target.store(c, source.rows(data), bits)

    engine = Engine.UPLOADS if target.is_on_device else Engine.DOWNLOADS
    if all(end.is_on_device for end, _ in ends):
        engine = Engine.KERNELS
    seconds = 0.0
    if c.timeline.is_timed and not c.coming_error:
        is_pinned = all(end.block for end, _ in ends)
        seconds = c.stopwatch.copy(size, engine, is_pinned, move)
    elif not c.coming_error:
        move()
    number = c.timeline.issue(stream, engine, seconds, _IN_A_PROFILE[engine])
    for end, is_write in ends:
        if end.block:
            ends_at = end.offset + end.extent - 1
            is_solid = end.extent == size
            c.add_access(
                Access(end.block, end.offset, ends_at, is_write, is_solid, c.place, stream, number)
            )
    if block := target.block:
        is_upload = isinstance(source, _End) and engine is Engine.UPLOADS and size == block.size
        is_first = block.written_by.line and c.place not in block.uploads and block.is_unread
        block.overwritten_at = c.place if is_upload and is_first and block.mirror is None else None
        block.uploads[c.place] = size
    if isinstance(source, _End) and source.block:
        source.block.downloads.setdefault(c.place, set()).add((source.offset, size))
    # Only pinned memory can be copied to behind the host's back.
    is_hosts = isinstance(source, _End) and not (source.is_on_device or target.is_on_device)
    if not target.block or is_hosts or not (is_async or engine is Engine.KERNELS):
        c.wait_for(stream)


@call
def copy(c: Context, *args: int) -> None:
    to, to_pitch, from_, from_pitch, width, height, kind, stream, is_async, *heap_blocks = args
    if width and height:
        target = _end(c, to, to_pitch, width, height, *heap_blocks[:3])
        source = _end(c, from_, from_pitch, width, height, *heap_blocks[3:])
        if to and from_:
            _require_direction(c, target, source, signed(kind))
        _require_inside(c, source, "This copy reads")
        _require_inside(c, target, "This copy writes")
        _report_size_of_pointer(c, target, source)
        _transfer(c, target, source, stream, bool(is_async))


@call
def fill_elements(c: Context, value_bits: int, element_bytes: int) -> None:
    """A cudaMemset is about to be given this value, for an array of numbers of this size."""
    (value,) = struct.unpack("d", struct.pack("Q", value_bits))
    is_filler = (
        value in (*_FILLERS, -1, 2**32 - 1) or "0x" in c.report.sources.code(c.place).lower()
    )
    if element_bytes > 1 and not is_filler:
        text = (
            f"cudaMemset sets each byte, and an element here has {element_bytes}, so the elements "
            f"will not be {value:g}. It is good for 0. For any other value, use a kernel or a copy."
        )
        c.report.warning(Mistake.MEMSET_VALUE, c.place, text)


@call
def fill(
    c: Context, address: int, pitch: int, value: int, width: int, height: int, stream: int
) -> None:
    if not (width and height):
        return
    target = _end(c, address, pitch, width, height)
    if address and not target.block:
        what = "cudaMemset is given a pointer to the host's memory."
        raise c.refuse(Code.INVALID_VALUE, what, "pass the device's array, or use `memset`.")
    _require_inside(c, target, "This cudaMemset writes", Code.INVALID_VALUE)
    _transfer(c, target, value % 256, stream, is_async=target.is_on_device or stream != 0)


def _symbol(c: Context, address: int) -> Block:
    if not (variable := c.modules.twin_at(address)) or variable.address != address:
        raise c.refuse(
            Code.INVALID_SYMBOL,
            "The symbol here is not a `__constant__` or `__device__` variable.",
            "pass the variable itself, with no `&` and no quotes. For an array from cudaMalloc, "
            "use cudaMemcpy.",
        )
    return c.modules.block(variable)


@call
def copy_symbol(c: Context, *args: int) -> None:
    symbol, address, size, offset, kind, stream, is_async, is_to_symbol, *heap_block = args
    block = _symbol(c, symbol)
    own = _End(block.address + offset, size, size, 1, block)
    other = _end(c, address, size, size, 1, *heap_block)
    target, source = (own, other) if is_to_symbol else (other, own)
    if kind != Direction.Default and not kind & (1 if is_to_symbol else 2):
        what = f"A copy {'to' if is_to_symbol else 'from'} a symbol cannot have this direction."
        raise c.refuse(Code.INVALID_DIRECTION, what, "leave the direction out.")
    if size:
        _require_direction(c, target, source, signed(kind))
        _require_inside(c, source, "This copy reads")
        _require_inside(c, target, "This copy writes")
        block.buffer.allocation.unwritten = False  # whatever a copy leaves out holds zeros
        _transfer(c, target, source, stream, bool(is_async))


@call
def symbol_address(c: Context, result: int, symbol: int) -> None:
    c.heap.put(result, np.uint64(_symbol(c, symbol).address))


@call
def symbol_size(c: Context, result: int, symbol: int) -> None:
    c.heap.put(result, np.uint64(_symbol(c, symbol).size))
