"""NumPy's operations in LLVM, with NumPy's results where LLVM leaves them undefined."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from .code import Type
from .values import (
    BOOL,
    F32,
    F64,
    OPERATIONS,
    U16,
    U32,
    U64,
    Constant,
    Value,
    is_short_float,
    lanes_of,
    traced,
)

# Each instruction for signed integers, for unsigned ones, and for floats
_PLAIN = {
    "add": "add add fadd",
    "subtract": "sub sub fsub",
    "multiply": "mul mul fmul",
    "divide": "- - fdiv",
    "bitwise_and": "and and -",
    "bitwise_or": "or or -",
    "bitwise_xor": "xor xor -",
}
_COMPARISONS = {
    "equal": "eq eq oeq",
    "not_equal": "ne ne une",
    "less": "slt ult olt",
    "less_equal": "sle ule ole",
    "greater": "sgt ugt ogt",
    "greater_equal": "sge uge oge",
}
_INTRINSICS = {name: name for name in ("sqrt", "rint", "trunc", "floor", "ceil", "copysign")}


def _for_type(choices: str, a: Value) -> str:
    return choices.split()["iuf".index(a.dtype.kind.replace("b", "u"))]


def _binary(instruction: str, a: Value, b: Value) -> Value:
    return a.make(f"{instruction} {a.typed}, {b.name}")


def _plain(choices: str, a: Value, b: Value) -> Value:
    """Most processors have no vectors of truths, so words are combined if either is one."""
    instruction = _for_type(choices, a)
    if a.dtype == BOOL:
        instruction = {"add": "or", "mul": "and"}.get(instruction, instruction)
        if a.word is not None or b.word is not None:
            return _binary(instruction, a.packed(), b.packed()).unpacked()
    elif instruction in ("add", "or", "xor") and {"0", "zeroinitializer"} & {a.name, b.name}:
        return b if a.name in ("0", "zeroinitializer") else a
    return _binary(instruction, a, b)


def _compare(choices: str, a: Value, b: Value) -> Value:
    instruction = "fcmp" if a.dtype.kind == "f" else "icmp"
    return a.make(f"{instruction} {_for_type(choices, a)} {a.typed}, {b.name}", BOOL)


def _where(condition: Any, a: Any, b: Any) -> Any:
    if not isinstance(condition, Value) and np.size(condition) == 1:
        chosen, dtype = a if condition else b, _common_type(a, b)
        return chosen.astype(dtype) if hasattr(chosen, "astype") else np.full((1, 1), chosen, dtype)
    code = next(x.code for x in (condition, a, b) if isinstance(x, Value))
    dtype, size = _common_type(a, b), lanes_of(condition, a, b)
    condition, a, b = traced(code, condition, BOOL), *(traced(code, x, dtype, size) for x in (a, b))
    if dtype == BOOL and condition.size > 1:  # which `_plain` does a word at a time
        return b ^ (a ^ b) & condition
    return a.make(f"select {condition.typed}, {a.typed}, {b.typed}")


def _common_type(*operands: Any) -> Type:
    return np.result_type(*(getattr(operand, "dtype", operand) for operand in operands))


def _extreme(name: str, a: Value, b: Value) -> Any:
    """A NaN wins."""
    if a.dtype.kind == "f":
        return _where((a < b if name == "min" else a > b) | (a != a), a, b)
    return a.intrinsic(("s" if a.dtype.kind == "i" else "u") + name, b)


def _shift(is_left: bool, a: Value, count: Value) -> Any:
    """A count of the type's width or more shifts every bit out."""
    width, bits = 8 * a.itemsize, np.dtype(f"u{a.itemsize}")
    instruction = "shl" if is_left else "ashr" if a.dtype.kind == "i" else "lshr"
    amount = (count.array if isinstance(count, Constant) else count).view(bits)
    limited = traced(a.code, np.minimum(amount, width - 1), bits, a.size)
    shifted = _binary(instruction, a, limited)
    return shifted if instruction == "ashr" else _where(amount < width, shifted, 0)


def _quotient(a: Any, b: Any) -> Any:
    """Of integers, rounded towards zero. Neither dividing by 0 nor an overflow may trap."""
    code, size = (a if isinstance(a, Value) else b).code, lanes_of(a, b)
    is_signed = a.dtype.kind == "i"
    is_special = (b == 0) | (b == -1) if is_signed else b == 0
    x, y = (traced(code, each, a.dtype, size) for each in (a, _where(is_special, 1, b)))
    if size > 1 and a.itemsize < 8 and not isinstance(y, Constant):
        exact = (x.astype(F64) / y.astype(F64)).astype(a.dtype)  # as vectors cannot divide integers
    else:
        exact = _binary("sdiv" if is_signed else "udiv", x, y)
    return _where(is_special, a * b, exact)


def _remainder(a: Value, b: Value) -> Any:
    return _where(b == 0, 0, a - _quotient(a, b) * b)


def _fma(a: Any, b: Any, c: Any) -> Value:
    code, size = next(x.code for x in (a, b, c) if isinstance(x, Value)), lanes_of(a, b, c)
    a, b, c = (traced(code, x, None, size).raw for x in (a, b, c))
    return a.intrinsic("fma", b, c)  # type: ignore[no-any-return]


def _with_nan(values: Value, nan: Any) -> Value:
    """Nearly all arithmetic gives another NaN for a NaN, and so can start from the raw value."""
    replaced: Value = _where(np.isnan(values), nan, values.raw)
    replaced.raw = values.raw
    return replaced


def _from_short(a: Value) -> Any:
    bits = a.view(U16).astype(U32)
    if a.dtype.kind != "f":  # bfloat16
        return (bits << 16).view(F32)
    size = (bits & 0x7FFF) << 13
    is_small = size < 1 << 23  # scaling a subnormal number would be slow
    finite = _where(
        is_small, ((bits & 0x3FF).astype(F32) * 2.0**-24).view(U32), size + (127 - 15 << 23)
    )
    size = _where(size >= 0x7C00 << 13, size | 0x7F80_0000, finite)
    return (size | (bits & 0x8000) << 16).view(F32)


def _to_short(a: Any, dtype: Type) -> Any:
    """Round to nearest, with ties to even. A NaN keeps what fits of its payload."""
    if dtype.kind != "f":  # bfloat16, by way of float32
        bits = a.astype(F32).view(U32)
        rounded = _where(a != a, bits & 1 << 31 | 0x7FC0_0000, bits + 0x7FFF + (bits >> 16 & 1))
        return (rounded >> 16).astype(U16).view(dtype)
    a = a if a.dtype in (F32, F64) else a.astype(F64)
    info, whole = np.finfo(a.dtype), U32 if a.dtype == F32 else U64
    dropped, size = info.nmant - 10, np.abs(a)
    bits = size.view(whole)
    rounded = bits + ((1 << dropped - 1) - 1) + (bits >> dropped & 1) >> dropped
    normal = np.minimum(rounded - (info.maxexp - 16 << 10), 0x7C00)
    magic = a.dtype.type(2.0 ** (info.nmant - 24))  # adding it rounds to the least subnormal number
    result = _where(size < 2.0**-14, (size + magic).view(whole) - magic.view(whole), normal)
    result = _where(a != a, np.maximum(a.view(whole) >> dropped & 0x3FF, 1) | 0x7C00, result)
    return (result | np.signbit(a).astype(whole) << 15).astype(U16).view(dtype)


def astype(a: Value, dtype: Type) -> Any:
    if is_short_float(a.dtype):
        return _from_short(a).astype(dtype)
    if dtype == BOOL:
        return a != 0
    if is_short_float(dtype):
        return _to_short(a, dtype)
    is_signed, grows = a.dtype.kind == "i", dtype.itemsize > a.itemsize or a.dtype == BOOL
    if a.dtype.kind == dtype.kind == "f":
        return a.cast("fpext" if grows else "fptrunc", dtype)
    if dtype.kind == "f":
        return a.cast("sitofp" if is_signed else "uitofp", dtype)
    if a.dtype.kind == "f":  # one that is out of range must give some number, whichever it is
        whole = a.cast("fptosi" if dtype.kind == "i" else "fptoui", dtype)
        return whole.make(f"freeze {whole.typed}")
    if grows:
        return a.cast("sext" if is_signed else "zext", dtype)
    return a.view(dtype) if dtype.itemsize == a.itemsize else a.cast("trunc", dtype)


def _filled(number: int) -> Callable[[Value], Any]:
    return lambda like: np.full((1, 1), number, like.dtype)


OPERATIONS |= {name: functools.partial(_plain, choices) for name, choices in _PLAIN.items()}
OPERATIONS |= {name: functools.partial(_compare, each) for name, each in _COMPARISONS.items()}
OPERATIONS |= {
    name: lambda a, *rest, name=name: a.intrinsic(name, *rest) for name in _INTRINSICS.values()
}
OPERATIONS |= {
    "minimum": functools.partial(_extreme, "min"),
    "maximum": functools.partial(_extreme, "max"),
    "left_shift": functools.partial(_shift, True),
    "right_shift": functools.partial(_shift, False),
    "fmod": _remainder,
    "invert": lambda a: a ^ ~np.zeros((), a.dtype),
    "negative": lambda a: a.make(f"fneg {a.typed}") if a.dtype.kind == "f" else 0 - a,
    "absolute": lambda a: a.intrinsic("fabs") if a.dtype.kind == "f" else np.maximum(a, -a),
    "sign": lambda a: (a > 0).astype(a.dtype) - (a < 0).astype(a.dtype),
    "reciprocal": lambda a: 1 / a,
    "isnan": lambda a: a != a,
    "isinf": lambda a: np.abs(a) == np.inf,
    "isfinite": lambda a: np.abs(a) < np.inf,
    "signbit": lambda a: a.view(f"i{a.itemsize}") < 0,
    "bitwise_count": lambda a: (
        (np.abs(a) if a.dtype.kind == "i" else a).intrinsic("ctpop").astype("u1")
    ),
    "where": _where,
    "clip": Value.clip,
    "zeros_like": _filled(0),
    "ones_like": _filled(1),
    "resize": lambda a, shape: a,
    "count_nonzero": Value.any,
    # The simulator's own, which NumPy lacks
    "quotient": _quotient,
    "fma": _fma,
    "with_nan": _with_nan,
}
