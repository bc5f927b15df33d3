"""Convert to and from 16-bit floats by a call, in a function that may do so hundreds of times.

A conversion takes dozens of instructions, and LLVM would spend longer on them than on all the rest.
"""

import functools

from .code import Type
from .function import Function
from .jit import Library
from .ufuncs import astype
from .values import OPERATIONS, U64, Value, is_short_float


@functools.cache
def _converter(source: Type, result: Type, size: int) -> Library:
    """Its function takes an address, and converts what is there."""
    f = Function("convert", (U64, 1))
    f.store(f.args[0], astype(f.load(f.args[0], source, size), result))
    f.leave()
    return Library([f])


def _astype(a: Value, dtype: Type) -> Value:
    f, is_long = a.code, a.size > 1 and (is_short_float(a.dtype) or is_short_float(dtype))
    if not (
        isinstance(f, Function) and f.is_large and is_long and "b" not in a.dtype.kind + dtype.kind
    ):
        return astype(a, dtype)  # type: ignore[no-any-return]
    f.store(place := f.scratch(8 * a.size, "converted"), a)
    f.call(_converter(a.dtype, dtype, a.size).entry, place)
    return f.load(place, dtype, a.size)


OPERATIONS["astype"] = _astype
