"""Read the names and shapes of a kernel's variables from the debug sections of `-G` PTX.

The sections hold DWARF, written as assembler directives and with symbols in place of addresses,
which is why a reader for ELF files cannot do this.
"""

import functools
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

from .program import Variable


class Tag(IntEnum):
    """What an entry describes."""

    ARRAY, CLASS, ENUM, PARAMETER, MEMBER, POINTER, REFERENCE = 1, 2, 4, 5, 0x0D, 0x0F, 0x10
    STRUCT, TYPEDEF, UNION, BASE_CLASS, BASE, CONST = 0x13, 0x16, 0x17, 0x1C, 0x24, 0x26
    FUNCTION, VARIABLE, VOLATILE, RESTRICT, RVALUE_REFERENCE = 0x2E, 0x34, 0x35, 0x37, 0x42


class Attribute(IntEnum):
    """What an entry may say."""

    LOCATION, NAME, SIZE, BITS, VALUE, UPPER_BOUND = 0x02, 0x03, 0x0B, 0x0D, 0x1C, 0x2F
    BITS_ABOVE, COUNT, OFFSET, ENCODING, TYPE, SYMBOL = 0x0C, 0x37, 0x38, 0x3E, 0x49, 0x2007
    FILE = 0x3A


_ADDRESS_BYTES = 8
_NUMBER_STRUCTS = ("__half", "__nv_bfloat16")  # structs to C++, and numbers to a programmer
_ADDRESS, _PLUS, _REGISTER = 0x03, 0x23, 0x90  # the operations of a location
_NUMBER_FORMS = {0x01: 8, 0x05: 2, 0x06: 4, 0x07: 8, 0x0B: 1, 0x0C: 1, 0x10: 8, 0x13: 4}
_BLOCK_FORMS = {0x0A: 1, 0x03: 2, 0x04: 4}
_STRING_FORM, _SIGNED_FORM = 0x08, 0x0D
# A pointer whose name starts so tells the shape of the shared variable that it points to.
SHARED_POINTER = "__lab_shared_"
# In clang's checking build, this comment and a variable's name follow its register's declaration.
HOLDS = "// holds "


@dataclass
class _Reader:
    """A position in a section. `symbols` names what the linker would put at an offset."""

    data: bytes
    symbols: dict[int, str]
    at: int = 0

    def number(self, size: int) -> int | str:
        start, self.at = self.at, self.at + size
        return self.symbols.get(start, int.from_bytes(self.data[start : self.at], "little"))

    def leb128(self, is_signed: bool = False) -> int:
        value = shift = 0
        while True:
            byte = int(self.number(1))
            value |= (byte & 0x7F) << shift
            shift += 7
            if byte < 0x80:
                return value - (1 << shift) if is_signed and byte & 0x40 else value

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
        return self.leb128(is_signed=form == _SIGNED_FORM)


@dataclass(eq=False)
class Entry:
    """A function, a variable, a type or a part of one."""

    tag: int
    attributes: dict[int, Any]
    function: str  # the symbol of the function that it is or is in
    children: list["Entry"] = field(default_factory=list, repr=False)
    type: "Entry | None" = field(default=None, repr=False)

    @property
    def name(self) -> str:
        return str(self.attributes.get(Attribute.NAME, ""))

    @property
    def is_pointer(self) -> bool:
        return self.tag in (Tag.POINTER, Tag.REFERENCE, Tag.RVALUE_REFERENCE)

    @property
    def is_struct(self) -> bool:
        return self.tag in (Tag.STRUCT, Tag.CLASS, Tag.UNION)

    @property
    def is_alias(self) -> bool:
        return self.tag in (Tag.TYPEDEF, Tag.CONST, Tag.VOLATILE, Tag.RESTRICT)

    @property
    def size(self) -> int:
        return int(self.attributes.get(Attribute.SIZE, _ADDRESS_BYTES if self.is_pointer else 0))

    @property
    def offset(self) -> int | None:
        """Where a member is in its struct; None for one that is `static`."""
        place = self.attributes.get(Attribute.OFFSET)
        if isinstance(place, _Reader):  # the operation "plus", and then the number
            return _Reader(place.data, place.symbols, place.at + 1).leb128()
        return place


def _section(ptx: str, name: str) -> _Reader:
    found = re.search(rf"\.section\s+\.{name}\s*\{{([^}}]*)\}}", ptx)
    data, symbols = bytearray(), {}
    for bits, items in re.findall(r"\.b(\d+)\s+(\S+)", found[1] if found else ""):
        for item in items.split(","):
            if not item.isdigit():
                symbols[len(data)] = item
            data += (int(item) if item.isdigit() else 0).to_bytes(int(bits) // 8, "little")
    return _Reader(bytes(data), symbols)


def entries_of(ptx: str) -> dict[int, Entry]:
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
    entries: dict[int, Entry] = {}
    parents = [Entry(0, {}, "")]
    while info.at < len(info.data) and parents:
        offset = info.at
        if not (code := info.leb128()):
            parents.pop()
            continue
        tag, has_children, forms = layouts[code]
        entry = Entry(tag, {key: info.value(form) for key, form in forms}, parents[-1].function)
        if tag == Tag.FUNCTION:
            entry.function = entry.attributes.get(Attribute.SYMBOL, entry.name)
        parents[-1].children.append(entry)
        entries[offset] = entry
        if has_children:
            parents.append(entry)
    for entry in entries.values():
        entry.type = entries.get(entry.attributes.get(Attribute.TYPE, 0))
    return entries


def unqualified(type_: Entry | None) -> Entry | None:
    """A type without its typedefs and qualifiers."""
    while type_ and type_.is_alias:
        type_ = type_.type
    return type_


def element_of(type_: Entry | None) -> tuple[Entry | None, tuple[int, ...]]:
    """The element and the shape of a type. What is not an array is its own element."""
    shape: list[int] = []
    while (type_ := unqualified(type_)) and type_.tag == Tag.ARRAY:
        for axis in (child.attributes for child in type_.children):
            shape.append(axis.get(Attribute.COUNT, axis.get(Attribute.UPPER_BOUND, -1) + 1))
        type_ = type_.type
    return type_, tuple(shape)


def _variable(name: str, type_: Entry | None, symbol: str, offset: int = 0) -> Variable:
    element, shape = element_of(type_)
    is_struct = element is not None and element.is_struct and element.name not in _NUMBER_STRUCTS
    arrays = tuple(
        _variable(member.name, member.type, symbol, member.offset)
        for member in (element.children if element and is_struct else ())
        if member.tag == Tag.MEMBER and member.offset is not None and element_of(member.type)[1]
    )
    size = element.size if element else 0
    return Variable(name, size, shape, symbol, offset, is_struct, arrays)


def _places(location: _Reader | str, lists: _Reader) -> Iterator[_Reader]:
    """Where a variable lives: one place, or a list of them as the function goes on."""
    if isinstance(location, _Reader):
        yield location
        return
    lists.at = int(location.partition("+")[2] or 0)
    while (lists.number(8), lists.number(8)) != (0, 0):
        yield lists.block(2)


def _shared_variables(ptx: str, pointer: Entry) -> Iterator[Variable]:
    name, owner = pointer.name.removeprefix(SHARED_POINTER), pointer.function
    # C++ spells a function's variable as _ZZ, the function, E, and the name after its length.
    function = owner[2:] if owner[:2] == "_Z" else rf"\d+{owner}"
    for symbol in set(re.findall(rf"\b_ZZ{function}E{len(name)}{name}(?:_\d+)?\b", ptx)):
        yield _variable(name, pointer.type.type if pointer.type else None, symbol)


def noted_registers(ptx: str) -> dict[tuple[str, str], str]:
    """What each `HOLDS` comment says, by function and register."""
    registers, function = {}, ""
    pattern = rf"\.(?:entry|func)\s*(?:\([^)]*\))?\s*([\w$]+)|(%\w+); {HOLDS}(\w+)"
    for heading, register, name in re.findall(pattern, ptx) if HOLDS in ptx else ():
        if heading:
            function = heading
        else:
            registers[function, register] = name
    return registers


def places(
    ptx: str, entries: Iterable[Entry]
) -> Iterator[tuple[Entry, Entry | None, Variable | str]]:
    """Each variable among these entries, with its type and a place: in memory, or a register."""
    lists = _section(ptx, "debug_loc")
    for entry in entries:
        if entry.name.startswith(SHARED_POINTER):
            for variable in _shared_variables(ptx, entry):
                yield entry, entry.type.type if entry.type else None, variable
        elif Attribute.LOCATION in entry.attributes and entry.name:
            for place in _places(entry.attributes[Attribute.LOCATION], lists):
                operation = place.number(1)
                if operation == _REGISTER:  # the register's name, spelt as one number
                    spelt = place.leb128().to_bytes(16, "big").lstrip(b"\0")
                    yield entry, entry.type, spelt.decode("latin-1")
                elif operation == _ADDRESS:
                    symbol = str(place.number(8))
                    in_frame = symbol.startswith("__local_depot") and place.number(1) == _PLUS
                    offset = place.leb128() if in_frame else 0
                    if (found := _variable(entry.name, entry.type, symbol, offset)).itemsize:
                        yield entry, entry.type, found


def _pointees(entries: Iterable[Entry]) -> Iterator[Variable]:
    """For each name that only points to one kind of struct, that struct. It has no symbol."""
    kinds: dict[str, set[Variable]] = {}
    for entry in entries:
        if entry.tag in (Tag.VARIABLE, Tag.PARAMETER) and (type_ := unqualified(entry.type)):
            target = type_.type if type_.is_pointer else None
            kinds.setdefault(entry.name, set()).add(_variable(entry.name, target, ""))
    return (kind for kind, *others in kinds.values() if kind.arrays and not others)


@functools.lru_cache(maxsize=4)  # the kernels of one module ask in turn
def read(ptx: str) -> tuple[tuple[Variable, ...], Mapping[tuple[str, str], str]]:
    """The variables that live in memory or behind pointers, and the one in each register."""
    entries = entries_of(ptx).values()
    variables, registers = list(_pointees(entries)), noted_registers(ptx)
    for entry, _, place in places(ptx, entries):
        if isinstance(place, Variable):
            variables.append(place)
        else:
            registers[entry.function, place] = entry.name
    return tuple(variables), registers
