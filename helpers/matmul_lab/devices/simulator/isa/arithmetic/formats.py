"""The floating-point formats, and how a result is fitted into one."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..... import bfloat16
from .....runtime.memory import Array
from ....ptx.values import BITS, U32, U64, Type, primitive, same
from . import rounding
from .modifiers import Function

_U16 = BITS[2]
_EXPONENT = 0x7FF << 52  # of a float64


@primitive
def with_nan(values: Array, nan: Array) -> Array:
    """The values, with this NaN in place of any other."""
    is_nan = np.isnan(values)
    return np.where(is_nan, nan, values) if np.count_nonzero(is_nan) else values


@dataclass(frozen=True)
class Format:
    native: Type | None  # NumPy's own type for it, if there is one
    fraction_bits: int
    least_exponent: int  # of a normal number

    @functools.cached_property
    def dtype(self) -> Type:
        return bfloat16.dtype() if self.native is None else self.native

    @functools.cached_property
    def register(self) -> Type:
        """NumPy has no bfloat16 of its own, so a register holds just its bits."""
        return _U16 if self.native is None else self.native

    @functools.cached_property
    def nan(self) -> Array:
        """The canonical NaN: the only one that a GPU's arithmetic makes in 16 or 32 bits."""
        bits = BITS[self.dtype.itemsize]
        return np.array(np.iinfo(bits).max >> 1, bits).view(self.dtype)

    @property
    def tiny(self) -> float:
        return 2.0**self.least_exponent

    @property
    def largest(self) -> float:
        return (2 - 2.0**-self.fraction_bits) * 2.0 ** (1 - self.least_exponent)

    def decode(self, register: Array) -> Array:
        """The numbers in a register, in a type that NumPy computes with."""
        return register.view(self.dtype).astype(np.float32) if self is BF16 else register

    def encode(self, values: Array) -> Array:
        """Numbers that fit this format, as a register."""
        return self.canonical(values.astype(self.dtype, copy=False)).view(self.register)

    def canonical(self, values: Array) -> Array:
        return with_nan(values, self.nan)

    def quiet(self, nans: Array) -> Array:
        """Set the bit that tells a quiet NaN from a signalling one."""
        bits = nans.view(BITS[self.dtype.itemsize]) | 1 << self.fraction_bits - 1
        return same(bits.view(self.dtype))

    def round(self, exact: Array, mode: str, flushes: bool = False) -> Array:
        """Round float64 values to this format. If subnormal ones are to be flushed, they are
        first rounded to as many bits as any other."""
        if mode == "rn" and not flushes and self in (F16, F32):
            return exact.astype(self.dtype)
        power = (exact.view(U64) & _EXPONENT).view(np.float64)  # of two, at or below its size
        least = self.tiny / 2 if flushes else self.tiny
        unit = power.clip(least, 2.0**1023) * 2.0**-self.fraction_bits
        rounded = rounding.TO_WHOLE[mode](exact / unit) * unit
        high = self.largest if mode in ("rz", "rm") else np.inf
        low = -self.largest if mode in ("rz", "rp") else -np.inf
        overflows = (np.abs(rounded) > self.largest) & np.isfinite(exact)
        return np.where(overflows, np.where(exact > 0, high, low), rounded)

    def flush(self, values: Array) -> Array:
        """`ftz`: subnormal numbers become zero, and keep their sign."""
        return np.where(np.abs(values) < self.tiny, values * 0, values)


F16 = Format(np.dtype(np.float16), 10, -14)
BF16 = Format(None, 7, -126)
TF32 = Format(np.dtype(np.float32), 10, -126)  # the tensor cores' float32, with 13 bits fewer
F32 = Format(np.dtype(np.float32), 23, -126)
F64 = Format(np.dtype(np.float64), 52, -1022)

FORMATS = {"f16": F16, "bf16": BF16, "f32": F32, "f64": F64}
PAIRS = {"f16x2": F16, "bf16x2": BF16}  # two numbers in a 32-bit register
FLOAT_TYPES = FORMATS | PAIRS


def saturate(values: Array) -> Array:
    """`sat`: clamp to [+0, 1]. NaN becomes 0."""
    return np.where(values > 0, np.minimum(values, 1), 0)


def rectify(values: Array) -> Array:
    """`relu`: negative numbers become +0."""
    return np.where(values <= 0, 0, values)


def unpack(word: Array, dtype: Type) -> tuple[Array, Array]:
    """The low and the high half of a register."""
    return word.astype(_U16).view(dtype), (word >> 16).astype(_U16).view(dtype)


def pack(low: Array, high: Array) -> Array:
    return same(low.view(_U16) | high.view(_U16).astype(U32) << 16)


def on_both_halves(function: Function, types: Sequence[Type]) -> Function:
    """A function of 32-bit registers that gives both halves' results. Predicates serve both."""

    def compute(*words: Array) -> list[Array]:
        halves = [
            (word, word) if dtype.kind == "b" else unpack(word, dtype)
            for word, dtype in zip(words, types, strict=True)
        ]
        return [function(*operands) for operands in zip(*halves, strict=True)]

    return compute
