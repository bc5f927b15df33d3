"""A stand-in for a NumPy array, which writes an instruction for each operation on it.

NumPy hands an operation over to any argument that asks for it. So the functions of `isa`, which
are written for arrays, run on these unchanged. What needs no `Value` is worked out by NumPy.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from .code import Code, Type, constant, element_type, suffix, vector_of

BOOL, F32, F64 = np.dtype(bool), np.dtype("f4"), np.dtype("f8")
U16, U32, U64 = np.dtype("u2"), np.dtype("u4"), np.dtype("u8")
OPERATIONS: dict[str, Callable[..., Any]] = {}  # by NumPy's name for each; `ufuncs` fills it


class Untraceable(Exception):
    """Some code needs the numbers themselves, or an operation that has no LLVM here."""


def is_short_float(dtype: Type) -> bool:
    return dtype.itemsize == 2 and dtype.kind not in "iu"


def lanes_of(*operands: Any) -> int:
    return max(getattr(operand, "size", 1) for operand in operands)


class Value(NDArrayOperatorsMixin):
    """One number, or a vector of `size` of them."""

    __slots__ = ("code", "dtype", "name", "_raw", "size", "word", "type")

    def __init__(self, code: Code, name: str, dtype: Type, size: int = 1) -> None:
        self.code, self.name, self.dtype, self.size = code, name, dtype, size
        self.type = vector_of(element_type(dtype), size)
        self._raw: Value | None = None
        self.word: Value | None = None  # of 32 truths: the same as bits, if that is at hand

    @property
    def raw(self) -> "Value":
        """The same but for the bits of its NaNs, which may be cheaper."""
        return self if self._raw is None else self._raw

    @raw.setter
    def raw(self, value: "Value") -> None:
        self._raw = value

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def typed(self) -> str:
        return f"{self.type} {self.name}"

    def make(self, text: str, dtype: Type | None = None, size: int = 0) -> "Value":
        """The result of an instruction. Unless told otherwise, it has this value's type."""
        dtype = self.dtype if dtype is None else dtype
        return Value(self.code, self.code.define(text), dtype, size or self.size)

    def cast(self, how: str, dtype: Type, size: int = 0) -> "Value":
        to = vector_of(element_type(dtype), size or self.size)
        return self.make(f"{how} {self.typed} to {to}", dtype, size)

    def intrinsic(self, name: str, *others: "Value") -> "Value":
        args = [(operand.type, operand.name) for operand in (self, *others)]
        name = f"{name}.{suffix(self.dtype, self.size)}"
        return self.make(self.code.intrinsic(name, self.type, args))

    def __bool__(self) -> bool:
        raise Untraceable("a branch on a value")

    def __array__(self, *_: Any, **__: Any) -> Any:
        raise Untraceable("a conversion to an array")

    def __add__(self, other: Any) -> Any:
        """Every field of a record and every register has an address, so those are made quickly."""
        if type(other) is int and self.dtype is U64 and self.size == 1 and 0 <= other < 2**63:
            return self.make(f"add {self.typed}, {other}") if other else self
        return np.add(self, other)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **options: Any) -> Any:
        if not all(isinstance(arg, _OPERANDS) for arg in args):
            return NotImplemented
        if method != "__call__" or options.keys() - {"dtype", "out"}:
            raise Untraceable(f"{ufunc.__name__}.{method}")
        kinds = [getattr(arg, "dtype", _WEAK.get(type(arg))) for arg in args]
        kinds = [np.dtype(options["dtype"])] * len(args) if "dtype" in options else kinds
        *inputs, result = _resolved(ufunc, *kinds)
        size = lanes_of(*args)
        operands = [traced(self.code, *pair, size) for pair in zip(args, inputs, strict=True)]
        if is_short_float(inputs[0]):  # NumPy too computes with these in float32
            return ufunc(*(operand.astype(F32) for operand in operands)).astype(result)
        if inputs[0] == F32:  # which NaN comes of a NaN is not defined
            operands = operands if ufunc is np.copysign else [each.raw for each in operands]
        operation = OPERATIONS.get(ufunc.__name__)
        return operation(*operands) if operation else OPERATIONS["any"](ufunc, *operands)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if not all(issubclass(kind, _OPERANDS) for kind in types):
            return NotImplemented
        if function.__name__ not in OPERATIONS:
            raise Untraceable(function.__name__)
        return OPERATIONS[function.__name__](*args, **options)

    def any(self) -> bool:
        """It may be so. Code asks this only to skip work that would change nothing."""
        return True

    def all(self) -> bool:
        """It may not be so."""
        return False

    def clip(self, lowest: Any, highest: Any) -> Any:
        return np.minimum(np.maximum(self, lowest), highest)

    def view(self, dtype: Any) -> "Value":
        """The same bits. As in NumPy, a narrower type has more elements."""
        dtype = np.dtype(dtype)
        if element_type(dtype) == element_type(self.dtype):
            same = Value(self.code, self.name, dtype, self.size)
            return self if dtype == self.dtype else same
        return self.cast("bitcast", dtype, self.size * self.itemsize // dtype.itemsize)

    def astype(self, dtype: Any, copy: bool = True) -> "Value":
        dtype = np.dtype(dtype)
        return self if dtype == self.dtype else OPERATIONS["astype"](self, dtype)

    def __getitem__(self, lane: Any) -> "Value":
        """One lane, whose number may be a value too."""
        if self.size == 1:
            return self
        index = traced(self.code, lane, U32, 1)
        return self.make(f"extractelement {self.typed}, {index.typed}", size=1)

    def shuffle(self, lanes: Sequence[int] | np.ndarray, other: "Value | None" = None) -> "Value":
        """These lanes, out of its own followed by those of the other."""
        picks = np.array(lanes, "i4").ravel()
        mask = f"<{len(picks)} x i32> {constant(picks, len(picks))}"
        second = self if other is None else other
        return self.make(f"shufflevector {self.typed}, {second.typed}, {mask}", size=len(picks))

    def spread(self, size: int) -> "Value":
        """One number in every lane."""
        if self.size == size:
            return self
        vector = vector_of(self.type, size)
        first = self.make(f"insertelement {vector} undef, {self.typed}, i32 0", size=size)
        spread = first.shuffle([0] * size)
        if self._raw is not None:
            spread.raw = self._raw.spread(size)
        if self.dtype == BOOL and size == 32:
            spread.word = self.packed()
        return spread

    def packed(self) -> "Value":
        """A vector of 32 truths as the bits of a word."""
        if self.size == 1:
            return self.cast("sext", U32)
        return self.cast("bitcast", U32, 1) if self.word is None else self.word

    def unpacked(self) -> "Value":
        """A truth for each bit of a word."""
        truths = self.cast("bitcast", BOOL, 32)
        truths.word = self
        return truths

    def lowest_bit(self) -> "Value":
        """The number of zeros below a whole number's lowest one."""
        return self.intrinsic("cttz", traced(self.code, False, BOOL, 1))

    def reduce(self, how: str) -> "Value":
        """All the lanes of whole numbers combined, as by LLVM's `or`, `add` or `umax`."""
        name, element = f"vector.reduce.{how}.{suffix(self.dtype, self.size)}", self[0].type
        return self.make(self.code.intrinsic(name, element, [(self.type, self.name)]), size=1)


def joined(parts: Sequence[Value]) -> Value:
    """The lanes of these values, one after another. Their number is a power of two."""
    if parts[0].size == 1 < len(parts):
        whole = parts[0].spread(len(parts))
        for lane, part in enumerate(parts[1:], 1):
            whole = whole.make(f"insertelement {whole.typed}, {part.typed}, i32 {lane}")
        return whole
    while len(parts) > 1:
        pairs = zip(parts[::2], parts[1::2], strict=True)
        parts = [a.shuffle(np.arange(2 * a.size), b) for a, b in pairs]
    return parts[0]


class Constant(Value):
    """A number that is known, as an operand."""

    __slots__ = ("array",)

    def __init__(self, code: Code, array: np.ndarray, size: int) -> None:
        super().__init__(code, _spelt(array.tobytes(), array.dtype, size), array.dtype, size)
        self.array = array
        if array.dtype == BOOL and size == 32:
            bits = np.packbits(np.resize(array, 32), bitorder="little")
            self.word = Constant(code, bits.view("<u4"), 1)


_OPERANDS = (Value, np.ndarray, np.generic, int, float)
_WEAK = {int: int, float: float, bool: BOOL}  # Python's numbers take the other operand's type


@functools.lru_cache(maxsize=1 << 12)
def _spelt(raw: bytes, dtype: Type, size: int) -> str:
    return constant(np.frombuffer(raw, dtype), size)


@functools.cache
def _resolved(ufunc: np.ufunc, *kinds: Any) -> tuple[Type, ...]:
    return ufunc.resolve_dtypes((*kinds, None))


def traced(code: Code, operand: Any, dtype: Any = None, size: int = 0) -> Value:
    """A value, an array or a number as a value of this type and size."""
    size = size or lanes_of(operand)
    if isinstance(operand, Constant):
        operand = operand.array
    if isinstance(operand, Value):
        return (operand if dtype is None else operand.astype(dtype)).spread(size)
    if type(operand) is int:
        operand = np.uint64(operand) if operand >= 2**63 else np.int64(operand)
    array = np.asarray(operand)
    return Constant(code, array if dtype is None else array.astype(dtype), size)
