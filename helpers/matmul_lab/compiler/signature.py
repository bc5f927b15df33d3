"""A kernel's parameters and a module's variables, with the types that the compiler gave them."""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from .. import bfloat16
from .dwarf import Attribute, Entry, Tag, element_of, unqualified
from .program import Global, Parameter

_KINDS = {0x02: "b", 0x04: "f", 0x05: "i", 0x06: "i", 0x07: "u", 0x08: "u", 0x10: "u"}  # DWARF's
_SMALL_FLOATS: dict[str, Callable[[], np.dtype[Any]]] = {
    "__half": lambda: np.dtype("f2"),
    "__nv_bfloat16": bfloat16.dtype,
}
_LANES = {"char": "i1", "short": "i2", "int": "i4", "long": "i8", "longlong": "i8"}
_LANES |= {f"u{name}": code.replace("i", "u") for name, code in _LANES.items()}
_LANES |= {"float": "f4", "double": "f8"}
_VECTORS: dict[str, np.dtype[Any]] = {
    f"{name}{count}": np.dtype(code)
    for name, code in _LANES.items()
    for count in ("1", "2", "3", "4", "4_16a", "4_32a")
}
_PAIRS = {f"{name}2": dtype for name, dtype in _SMALL_FLOATS.items()}
# These are used for wide loads of their own element type, or `int4` of narrower numbers too. The
# others often carry any bytes.
_STRICT_VECTORS = ("float2", "float3", "float4", "int2", "int3", "int4", "double2")
_BASE_CLASS = "__b_"  # how NVRTC starts the name of the member that is one
_TENSOR_MAP_BYTES, _TENSOR_MAP_ALIGNMENT = 128, 64
_UNNAMED_SCOPES = ("_INTERNAL_", "_GLOBAL__N_")


def _enum_dtype(enum: Entry) -> np.dtype[Any]:
    """The integers of an enum, whose underlying type the compiler does not record."""
    values = [child.attributes.get(Attribute.VALUE, 0) for child in enum.children]
    is_plain_int = enum.size == 4 and max(values, default=0) < 2**31
    return np.dtype(f"{'i' if is_plain_int or min(values, default=0) < 0 else 'u'}{enum.size}")


def _dtype(type_: Entry | None) -> np.dtype[Any] | None:
    """NumPy's name for a type that is one number."""
    if type_ is None:
        return None
    if type_.tag == Tag.ENUM:
        return _enum_dtype(type_)
    if type_.tag == Tag.BASE and type_.size in (1, 2, 4, 8):
        return np.dtype(f"{_KINDS[type_.attributes[Attribute.ENCODING]]}{type_.size}")
    return _SMALL_FLOATS[type_.name]() if type_.name in _SMALL_FLOATS else None


def _is_const(type_: Entry | None) -> bool:
    while type_ and type_.tag != Tag.CONST and (type_.is_alias or type_.tag == Tag.ARRAY):
        type_ = type_.type
    return type_ is not None and type_.tag == Tag.CONST


def _pointer(name: str, pointer: Entry, follow: bool) -> Parameter:
    """The pointers in a struct that it points to are not followed, since they may lead back."""
    target, _ = element_of(pointer.type)
    dtype, is_packed, vector = _dtype(target), False, ""
    if target and target.is_struct and target.name in _VECTORS:
        vector = target.name
        dtype, is_packed = _VECTORS[vector], vector not in _STRICT_VECTORS
    elif target and target.name in _PAIRS:
        dtype, is_packed, vector = _PAIRS[target.name](), True, target.name
    elif target and dtype is not None:
        is_packed = target.tag == Tag.ENUM or bfloat16.is_one(dtype)
    elif target and target.is_struct and follow:
        fields = tuple(_fields(target, follow=False))
        return Parameter(name, None, True, _is_const(pointer.type), fields=fields, size=target.size)
    return Parameter(name, dtype, True, _is_const(pointer.type), is_packed=is_packed, vector=vector)


def _bit_field(member: Entry, offset: int) -> Parameter:
    """DWARF places it by the bits that are above it, in a word of the member's size."""
    stop = 8 * member.size - member.attributes[Attribute.BITS_ABOVE]
    bits = range(stop - member.attributes[Attribute.BITS], stop)
    return Parameter(member.name, _dtype(unqualified(member.type)), False, offset=offset, bits=bits)


def _fields(struct: Entry, follow: bool, start: int = 0) -> Iterator[Parameter]:
    """A struct's members in order. Those of a base or of a nameless member count as its own."""
    for member in struct.children:
        if member.tag not in (Tag.MEMBER, Tag.BASE_CLASS) or member.offset is None:
            continue
        offset, inner = start + member.offset, unqualified(member.type)
        if inner and inner.is_struct and (not member.name or member.name.startswith(_BASE_CLASS)):
            yield from _fields(inner, follow, offset)
        elif member.name and Attribute.BITS in member.attributes:
            yield _bit_field(member, offset)
        elif member.name:
            yield replace(describe(member.name, member.type, follow), offset=offset)


def describe(name: str, type_: Entry | None, follow: bool = True) -> Parameter:
    element, shape = element_of(type_)
    if element and element.is_pointer:
        return replace(_pointer(name, element, follow), shape=shape)
    dtype = _dtype(element)
    if element and element.is_struct and dtype is None:
        fields = tuple(_fields(element, follow))
        return Parameter(name, None, False, fields=fields, size=element.size, shape=shape)
    return Parameter(name, dtype, False, shape=shape)


def parameters(entries: Mapping[int, Entry], ptx: str, symbol: str) -> tuple[Parameter, ...]:
    """The parameters of the kernel that has this symbol."""
    functions = (entry for entry in entries.values() if entry.tag == Tag.FUNCTION)
    kernel = next(entry for entry in functions if entry.function == symbol)
    found = []
    for number, entry in enumerate(
        child for child in kernel.children if child.tag == Tag.PARAMETER
    ):
        parameter = describe(entry.name or f"argument {number + 1}", entry.type)
        if parameter.size == _TENSOR_MAP_BYTES:
            aligned = re.search(rf"\.align (\d+) \.b8 {re.escape(symbol)}_param_{number}\[", ptx)
            is_opaque = parameter.is_array and [f.name for f in parameter.fields] == ["opaque"]
            if is_opaque or (aligned and int(aligned[1]) >= _TENSOR_MAP_ALIGNMENT):
                parameter = replace(parameter, is_tensor_map=True)
        found.append(parameter)
    return tuple(found)


def full_name(symbol: str) -> str:
    """A variable's name in the source. C++ spells `a::bc` as `_ZN1a2bcE`."""
    if not symbol.startswith("_Z"):
        return symbol
    rest, parts = symbol[2:].removeprefix("N"), []
    while found := re.match(r"L?(\d+)", rest):
        end = found.end() + int(found[1])
        parts.append(rest[found.end() : end])
        rest = rest[end:]
    return "::".join(part for part in parts if not part.startswith(_UNNAMED_SCOPES))


def variables(
    entries: Mapping[int, Entry], ptx: str, declared: Mapping[str, bool]
) -> dict[str, Global]:
    """The variables of those `declared`, which says of each whether it has an initializer."""
    found = {}
    for entry in entries.values():
        symbol = entry.attributes.get(Attribute.SYMBOL, entry.name)
        if entry.tag != Tag.VARIABLE or entry.function or full_name(symbol) not in declared:
            continue
        pattern = rf"^[.\w ]*?\.(global|const) [^=;\n]* {re.escape(symbol)}(?:\[\d+\])?( =|;)"
        element, shape = element_of(entry.type)
        if element and (defined := re.search(pattern, ptx, re.M)):
            name = full_name(symbol)
            described = describe(name, element)
            found[name] = Global(
                name,
                symbol,
                space=defined[1],
                size=element.size * math.prod(shape),
                dtype=None if described.is_array else described.dtype,
                shape=shape,
                has_initializer=declared[name] or defined[2] != ";",
                fields=() if described.is_array else described.fields,
                is_const=_is_const(entry.type),
            )
    return found
