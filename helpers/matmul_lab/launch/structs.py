"""Match Python's values to the fields of a struct, and NumPy's records to its layout."""

import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from ..compiler.program import Parameter
from ..display.numerals import counted
from ..errors import LaunchError
from ..runtime.memory import DType

_POINTER_BYTES = 8
Members = list[tuple[Parameter, Any]]  # each with its value, its full name and its whole offset


def _itemsize(field: Parameter) -> int:
    if field.is_array:
        return _POINTER_BYTES
    return field.size if field.dtype is None else field.dtype.itemsize


def _overlap(*pair: Parameter) -> bool:
    """Whether two fields share any bits, as the members of a union do."""
    starts, stops = [], []
    for field in pair:
        bits = field.bits or range(8 * _itemsize(field) * math.prod(field.shape))
        starts.append(8 * field.offset + bits.start)
        stops.append(8 * field.offset + bits.stop)
    return max(starts) < min(stops)


def _in_order(fields: Sequence[Parameter]) -> list[Parameter]:
    """Those that a tuple gives values to. Of a union that is the first member, as in C."""
    kept: list[Parameter] = []
    for field in fields:
        if not any(_overlap(field, earlier) for earlier in kept):
            kept.append(field)
    return kept


def _by_name(struct: Parameter, values: Mapping[Any, Any]) -> tuple[Members, list[str]]:
    """The fields that a dict has, and what is wrong with it."""
    given = [field for field in struct.fields if field.name in values]
    for a, b in combinations(given, 2):
        if _overlap(a, b):
            raise LaunchError(
                f"`{a.name}` and `{b.name}` of `{struct.name}` share their bytes, in a union. "
                "Give only one of them."
            )
    unset = [f for f in struct.fields if f not in given and not any(_overlap(f, g) for g in given)]
    faults = [f"lacks {field.name!r}" for field in _in_order(unset)]
    faults += [f"has {key!r} too" for key in values if all(key != field.name for field in given)]
    return [(field, values[field.name]) for field in given], faults


def _match(struct: Parameter, arg: Any) -> Members:
    named = ordered = _in_order(struct.fields)
    if isinstance(arg, np.void) and arg.dtype.names:  # an element of a structured array
        hidden = {field.name for field in struct.fields if field not in ordered}
        arg = {name: arg[name] for name in arg.dtype.names if name not in hidden}
    elif isinstance(arg, np.ndarray) and arg.ndim == 1:  # as for a float4
        is_vector = all(f.dtype is not None and not (f.is_array or f.shape) for f in ordered)
        arg = list(arg) if is_vector else arg
    elif set(getattr(arg, "_fields", ())) == {field.name for field in ordered} != set():
        arg = arg._asdict()  # a named tuple, which may have them in another order
    if isinstance(arg, Mapping):
        found, faults = _by_name(struct, arg)
        if not faults:
            return found
        named, given = list(struct.fields), f"a dict that {' and '.join(faults)}"
    elif isinstance(arg, tuple | list):
        if len(arg) == len(ordered):
            return list(zip(ordered, arg, strict=True))
        given = counted(len(arg), "value")
    else:
        given = type(arg).__name__
    raise LaunchError(
        f"`{struct.name}` is a struct with the fields ({', '.join(f.name for f in named)}), and "
        f"was given {given}. Pass a dict by field name, or a tuple in that order."
    )


def members(struct: Parameter, arg: Any) -> Members:
    """A value for each field, from a dict by name or from a tuple in order."""
    if not struct.size:
        raise LaunchError(
            f"`{struct.name}` has a type that NumPy lacks, such as __int128, so Python cannot pass "
            "it. Declare it as another type, or as two halves."
        )
    return [
        (replace(f, name=f"{struct.name}.{f.name}", offset=struct.offset + f.offset), value)
        for f, value in _match(struct, arg)
    ]


def elements(field: Parameter, arg: Any) -> Members:
    """The items of a field that is an array, along its first axis, each as a field of its own."""
    length, *inner = field.shape
    if (
        not isinstance(arg, tuple | list | np.ndarray)
        or getattr(arg, "ndim", 1) == 0
        or len(arg) != length
    ):
        raise LaunchError(
            f"`{field.name}` needs a list or a NumPy array of {counted(length, 'item')}."
        )
    stride, row = _itemsize(field) * math.prod(inner), replace(field, shape=(*inner,))
    return [
        (replace(row, name=f"{field.name}[{i}]", offset=field.offset + i * stride), item)
        for i, item in enumerate(arg)
    ]


def record_type(fields: Sequence[Parameter], size: int) -> DType:
    """NumPy's type for a struct. It has no place for a bit field, a pointer or an __int128."""
    kept = [f for f in fields if not (f.bits or f.is_array) and _itemsize(f)]
    formats = [
        (record_type(f.fields, f.size) if f.dtype is None else f.dtype, f.shape) for f in kept
    ]
    names, offsets = [f.name for f in kept], [f.offset for f in kept]
    return np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": size})


def _numbers(dtype: DType, start: int = 0) -> Iterator[tuple[int, str]]:
    """The offset and the type of each number in a record. Integers differ only by their size."""
    if dtype.fields is not None:
        for inner, offset, *_ in dtype.fields.values():
            yield from _numbers(inner, start + offset)
    elif dtype.shape:
        for offset in range(0, dtype.itemsize, dtype.base.itemsize or 1):
            yield from _numbers(dtype.base, start + offset)
    else:
        yield start, f"{dtype.byteorder}i{dtype.itemsize}" if dtype.kind in "biu" else dtype.str


@functools.lru_cache(maxsize=256)
def require_layout(pointer: Parameter, given: DType) -> None:
    """Refuse an array whose bytes would mean something else as the structs that are pointed to."""
    wanted = record_type(pointer.fields, pointer.size)
    ours, theirs = set(_numbers(wanted)), set(_numbers(given))
    if given.names:
        fits = given.itemsize == wanted.itemsize and (ours <= theirs or theirs <= ours)
    else:  # integers are raw bits, and floats may stand for a struct that has such floats
        floats = {kind for _, kind in ours if "f" in kind}
        fits = given.kind != "f" or not floats or given.str in floats
    if not fits:
        raise LaunchError(
            f"`{pointer.name}` points to structs, which an array of {given} does not match. Make "
            f"it with the compiler's layout: np.dtype({wanted})."
        )
