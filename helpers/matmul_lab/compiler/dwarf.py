"""Read the names and shapes of a kernel's variables from the debug sections of `-G` PTX.

The sections hold DWARF, written as assembler directives and with symbols in place of addresses,
which is why a reader for ELF files cannot do this.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from .program import Variable

_ARRAY, _SUBPROGRAM = 0x01, 0x2E  # tags
_POINTERS = (0x0F, 0x10, 0x42)  # `*`, `&` and `&&`: each is stored as an address
_STRUCTS = (0x02, 0x13, 0x17)  # `class`, `struct` and `union`
_LOCATION, _NAME, _SIZE, _UPPER_BOUND, _COUNT, _TYPE = 0x02, 0x03, 0x0B, 0x2F, 0x37, 0x49
_LINKAGE_NAME = 0x2007
_ADDRESS, _PLUS, _REGISTER = 0x03, 0x23, 0x90  # the operations of a location
_NUMBER_FORMS = {0x01: 8, 0x05: 2, 0x06: 4, 0x07: 8, 0x0B: 1, 0x0C: 1, 0x10: 8, 0x13: 4}
_BLOCK_FORMS = {0x0A: 1, 0x03: 2, 0x04: 4}
_STRING_FORM = 0x08
WITNESS = "__lab_shared_"  # a pointer named so tells the shape of the shared variable it points to


@dataclass
class _Reader:
    """A position in a section. `symbols` names what the linker would put at an offset."""

    data: bytes
    symbols: dict[int, str]
    at: int = 0

    def number(self, size: int) -> int | str:
        start, self.at = self.at, self.at + size
        return self.symbols.get(start, int.from_bytes(self.data[start : self.at], "little"))

    def leb128(self) -> int:
        value = shift = 0
        while True:
            byte = int(self.number(1))
            value |= (byte & 0x7F) << shift
            shift += 7
            if byte < 0x80:
                return value

    def block(self, length_size: int) -> "_Reader":
        length = int(self.number(length_size))
        self.at += length
        return _Reader(self.data, self.symbols, self.at - length)

    def value(self, form: int) -> Any:
        if form in _NUMBER_FORMS:
            return self.number(_NUMBER_FORMS[form])
        if form in _BLOCK_FORMS:
            return self.block(_BLOCK_FORMS[form])
        if form == _STRING_FORM:
            start, self.at = self.at, self.data.index(0, self.at) + 1
            return self.data[start : self.at - 1].decode(errors="replace")
        return self.leb128()


@dataclass
class _Entry:
    tag: int
    attributes: dict[int, Any]
    function: str
    children: list["_Entry"] = field(default_factory=list)


def _section(ptx: str, name: str) -> _Reader:
    found = re.search(rf"\.section\s+\.{name}\s*\{{([^}}]*)\}}", ptx)
    data, symbols = bytearray(), {}
    for bits, items in re.findall(r"\.b(\d+)\s+(\S+)", found[1] if found else ""):
        for item in items.split(","):
            if not item.isdigit():
                symbols[len(data)] = item
            data += (int(item) if item.isdigit() else 0).to_bytes(int(bits) // 8, "little")
    return _Reader(bytes(data), symbols)


def _entries(ptx: str) -> dict[int, _Entry]:
    """Every debugging entry, by the offset at which others refer to it."""
    table, layouts = _section(ptx, "debug_abbrev"), {}
    while code := table.leb128():
        tag, has_children = table.leb128(), table.number(1)
        layouts[code] = (
            tag,
            has_children,
            list(iter(lambda: (table.leb128(), table.leb128()), (0, 0))),
        )
    info = _section(ptx, "debug_info")
    info.at = 11  # past the unit's header
    entries: dict[int, _Entry] = {}
    parents = [_Entry(0, {}, "")]
    while info.at < len(info.data) and parents:
        offset = info.at
        if not (code := info.leb128()):
            parents.pop()
            continue
        tag, has_children, forms = layouts[code]
        entry = _Entry(tag, {key: info.value(form) for key, form in forms}, parents[-1].function)
        if tag == _SUBPROGRAM:
            entry.function = entry.attributes.get(_LINKAGE_NAME, "")
        parents[-1].children.append(entry)
        entries[offset] = entry
        if has_children:
            parents.append(entry)
    return entries


def _layout(entries: dict[int, _Entry], offset: Any) -> tuple[int, tuple[int, ...]]:
    """The element size and the shape of a type."""
    entry = entries.get(offset)
    if entry is None:
        return 0, ()
    if entry.tag in _POINTERS or (_SIZE in entry.attributes and entry.tag != _ARRAY):
        return entry.attributes.get(_SIZE, 8), ()
    itemsize, shape = _layout(entries, entry.attributes.get(_TYPE))
    axes = [child.attributes for child in entry.children] if entry.tag == _ARRAY else []
    return itemsize, (*(a.get(_COUNT, a.get(_UPPER_BOUND, -1) + 1) for a in axes), *shape)


def _is_struct(entries: dict[int, _Entry], offset: Any) -> bool:
    """Whether a type is a struct, a class or a union, or an array of them."""
    entry = entries.get(offset)
    if entry is None or entry.tag in _POINTERS:
        return False
    return entry.tag in _STRUCTS or _is_struct(entries, entry.attributes.get(_TYPE))


def _places(location: _Reader | str, lists: _Reader) -> Iterator[_Reader]:
    """Where a variable lives: one place, or a list of them as the function goes on."""
    if isinstance(location, _Reader):
        yield location
        return
    lists.at = int(location.partition("+")[2] or 0)
    while (lists.number(8), lists.number(8)) != (0, 0):
        yield lists.block(2)


def _witnessed(ptx: str, entries: dict[int, _Entry], entry: _Entry) -> Iterator[Variable]:
    name = entry.attributes[_NAME].removeprefix(WITNESS)
    pointer = entries[entry.attributes[_TYPE]]
    itemsize, shape = _layout(entries, pointer.attributes.get(_TYPE))
    # C++ spells a function's variable as _ZZ, the function, E, and the name after its length.
    function = entry.function[2:] if entry.function[:2] == "_Z" else rf"\d+{entry.function}"
    for symbol in set(re.findall(rf"\b_ZZ{function}E{len(name)}{name}(?:_\d+)?\b", ptx)):
        yield Variable(
            name, itemsize, shape, symbol, 0, _is_struct(entries, pointer.attributes.get(_TYPE))
        )


def read(ptx: str) -> tuple[tuple[Variable, ...], dict[tuple[str, str], str]]:
    """The variables that live in memory, and the variable that each register holds."""
    entries, lists = _entries(ptx), _section(ptx, "debug_loc")
    variables: list[Variable] = []
    registers = {}
    for entry in entries.values():
        if entry.attributes.get(_NAME, "").startswith(WITNESS):
            variables += _witnessed(ptx, entries, entry)
            continue
        if _LOCATION not in entry.attributes or _NAME not in entry.attributes:
            continue
        name = entry.attributes[_NAME]
        for place in _places(entry.attributes[_LOCATION], lists):
            operation = place.number(1)
            if operation == _REGISTER:  # the register's name, spelt as one number
                register = place.leb128().to_bytes(16, "big").lstrip(b"\0").decode("latin-1")
                registers[entry.function, register] = name
            elif operation == _ADDRESS:
                symbol = str(place.number(8))
                in_frame = symbol.startswith("__local_depot") and place.number(1) == _PLUS
                itemsize, shape = _layout(entries, entry.attributes.get(_TYPE))
                if itemsize:
                    offset = place.leb128() if in_frame else 0
                    is_struct = _is_struct(entries, entry.attributes.get(_TYPE))
                    variables.append(Variable(name, itemsize, shape, symbol, offset, is_struct))
    return tuple(variables), registers
