"""The name and the type of each of the learner's variables, so that its values can be shown."""

import re
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import PureWindowsPath
from typing import Any, NamedTuple

import numpy as np

from . import dwarf
from .dwarf import Attribute, Entry, Tag
from .program import Parameter, Ptx, Variable
from .signature import describe

POINTER = np.dtype(np.uint64, metadata={"is_pointer": True})


class Local(NamedTuple):
    name: str
    dtype: np.dtype[Any]


@dataclass(frozen=True)
class DebugInfo:
    """A checking build whose `registers` give a key of `held`, in place of a name."""

    ptx: Ptx
    held: dict[str, list[Local]] = field(default_factory=dict)  # the variables in a register
    elements: dict[tuple[str, int], np.dtype[Any]] = field(
        default_factory=dict
    )  # by symbol, offset
    flags: frozenset[str] = frozenset()  # NVRTC seldom says where it keeps a `bool`
    # Whether the optimiser has moved code about, so that only a register of `held` marks a line.
    is_marked: bool = False


def dtype_of(element: Parameter) -> np.dtype[Any]:
    """NumPy's type for a number, a pointer or a struct. Bit fields are left out."""
    if element.is_array:
        return POINTER
    return struct_of(element) if element.dtype is None else element.dtype


def struct_of(struct: Parameter) -> np.dtype[Any]:
    members = {member.name: member for member in struct.fields if not member.bits}
    layout: Any = {
        "names": list(members),
        "formats": [(dtype_of(member), member.shape) for member in members.values()],
        "offsets": [member.offset for member in members.values()],
        "itemsize": struct.size,
    }
    dtype: np.dtype[Any] = np.dtype(layout)
    return dtype


def _local(entry: Entry) -> Local:
    return Local(entry.name, dtype_of(describe(entry.name, entry.type)))


def of_cuda(ptx: Ptx) -> DebugInfo:
    """Read from the debug sections. The variables of headers' functions are left out."""
    own_files = {
        int(number)
        for number, path in re.findall(r'\.file\s+(\d+)\s+"([^"]*)"', ptx.text)
        if PureWindowsPath(path).name == PureWindowsPath(ptx.file).name
    }
    own = [
        entry
        for entry in dwarf.entries_of(ptx.text).values()
        if entry.tag in (Tag.VARIABLE, Tag.PARAMETER)
        and entry.attributes.get(Attribute.FILE) in own_files
    ]
    in_registers: dict[tuple[str, str], list[Local]] = {}
    elements = {}
    for entry, type_, place in dwarf.places(ptx.text, own):
        if isinstance(place, Variable):
            elements[place.symbol, place.offset] = dtype_of(describe(place.name, type_))
        elif _local(entry) not in (known := in_registers.setdefault((entry.function, place), [])):
            known.append(_local(entry))
    seen = Counter[tuple[str, str]]()
    for (function, register), name in dwarf.noted_registers(ptx.text).items():
        named = [entry for entry in own if entry.name == name]
        # Variables of one name, in different scopes, are described in the order of their registers.
        if named := [entry for entry in named if entry.function == function] or named:
            in_registers[function, register] = [_local(named[seen[function, name] % len(named)])]
            seen[function, name] += 1
    flags = (e for e in own if _local(e).dtype == bool)
    keys = {place: " ".join(place) for place in in_registers}
    return DebugInfo(
        replace(ptx, registers=keys),
        {keys[place]: variables for place, variables in in_registers.items()},
        elements,
        frozenset(entry.name for entry in flags),
    )
