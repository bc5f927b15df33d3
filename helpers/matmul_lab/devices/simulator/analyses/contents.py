"""Read a launch's memory as the numbers, pointers and structs that the source declares."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from ....compiler.debug_info import DebugInfo, struct_of
from ....runtime.launch import Launch
from ....runtime.memory import Array
from ...ptx.values import Type
from ..engine.executable import Executable
from ..engine.layout import lay_out
from ..engine.regions import Region, widen
from ..explain.naming import Namer

UNWRITTEN = "(unwritten)"


def _members(name: str, dtype: Type, start: int, wanted: range) -> Iterator[tuple[str, Type, int]]:
    """The numbers of an element that lie in the wanted bytes: name, type and first byte."""
    if start >= wanted.stop or start + dtype.itemsize <= wanted.start:
        return
    if dtype.subdtype:
        inner, shape = dtype.subdtype
        for i, index in enumerate(np.ndindex(shape)):
            subscripts = "".join(f"[{n}]" for n in index)
            yield from _members(name + subscripts, inner, start + i * inner.itemsize, wanted)
    elif dtype.fields is None:
        yield name, dtype, start
    else:
        end = 0  # of a union, only the first member is shown
        for member, (inner, offset, *_) in dtype.fields.items():
            if offset >= end:
                yield from _members(f"{name}.{member}", inner, start + offset, wanted)
                end = offset + inner.itemsize


class Contents:
    """The types of a launch's regions, and the words for what they hold."""

    def __init__(self, launch: Launch, build: Executable, info: DebugInfo) -> None:
        self.layout = layout = lay_out(launch, build, is_checked=True)  # in which it is to run
        self._memory, self._namer = layout.memory, Namer.of(launch)
        self.types: dict[Region | None, Type] = {}
        for symbol in build.symbols:
            variable, address = build.variables.get(symbol.name), layout.registers[symbol.name]
            if variable and (place := (variable.symbol, variable.offset)) in info.elements:
                address = widen(address) if symbol.space == "shared" else address
                self.types.setdefault(self._memory.find(address.item()), info.elements[place])
        structs = {p.name: p for p in launch.program.parameters if p.fields}
        for pointer in launch.pointers():
            struct = structs.get(pointer.name)
            dtype = struct_of(struct) if struct else pointer.buffer.dtype
            self.types.setdefault(self._memory.find(pointer.buffer.address), dtype)
        for region in self._memory.in_space("param"):
            if region.name in structs:
                self.types[region] = struct_of(structs[region.name])

    def element(self, region: Region, offset: int) -> str:
        """The element that holds a byte, as the source would write it."""
        size = self.types[region].itemsize if region in self.types else 0
        return self._namer.element(replace(region, itemsize=size or region.itemsize), offset)

    def spell(self, raw: bytes, dtype: Type) -> str:
        if dtype.kind == "b":
            return str(any(raw[:1])) if self._namer.is_python else str(any(raw[:1])).lower()
        value = np.frombuffer(raw, dtype, 1)[0]
        if not dtype.metadata:
            return str(value) if dtype.kind in "iu" else f"{float(value):.6g}"
        if region := self._memory.find(int(value)):
            return f"&{self.element(region, int(value) - region.address)}"
        return "an address in no array" if value else "nullptr"

    def numbers(
        self, region: Region, copy: int, offset: int, width: int, written: bytes, moved_as: Type
    ) -> Iterator[tuple[str, str]]:
        """The name and the value of each number that an access touches.

        `copy` is where the thread's own copy of the region starts in its data. An array of plain
        bytes, or of an unknown type, is taken to hold what the instruction moves.
        """
        dtype = self.types.get(region)
        is_cast = dtype is None or not dtype.itemsize or (region.is_dynamic and dtype.itemsize == 1)
        element = moved_as if is_cast or dtype is None else dtype
        wanted, size = range(offset, offset + width), element.itemsize
        for start in range(offset - offset % size, wanted.stop, size):
            for name, kind, first in _members(self.element(region, start), element, start, wanted):
                place = slice(copy + first, copy + first + kind.itemsize)
                raw = bytearray(region.data[place].tobytes())
                for byte in range(max(first, offset), min(first + len(raw), offset + len(written))):
                    raw[byte - first] = written[byte - offset]
                is_unwritten = not written and region.shadow and region.shadow.data[place].any()
                if len(raw) == kind.itemsize:
                    yield name, UNWRITTEN if is_unwritten else self.spell(bytes(raw), kind)

    def values(self, regions: Iterable[Region], row: int) -> Iterator[tuple[Region, Array]]:
        """A block's view of each that is an array of numbers, with the unwritten ones masked."""
        for region in (region for region in regions if region in self.types):
            if (dtype := self.types[region]).fields is None and not dtype.metadata:
                start = row * region.stride if region.space == "shared" else 0
                place = slice(start, start + region.size // dtype.itemsize * dtype.itemsize)
                numbers = region.data[place].view(dtype).astype(float)
                bits = region.shadow.data[place] if region.shadow else np.zeros(len(numbers))
                yield region, np.ma.masked_array(numbers, bits.reshape(len(numbers), -1).any(1))
