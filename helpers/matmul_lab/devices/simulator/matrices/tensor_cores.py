"""How a tensor core works out D = A @ B + C, bit for bit as an H100's does.

It does not round after each addition. For each element, the products are exact. They and C are
lined up with the largest of them, and cut off 25 bits below it. The terms are added exactly, and
the sum is cut to float32, towards zero, or rounded to the nearest float16.

Every function here takes a matrix for each warp, and takes B transposed.
"""

import numpy as np

from ....runtime.memory import Array
from .. import arithmetic
from ..arithmetic.formats import F16, F32, TF32, Format
from ..arithmetic.integers import clamp
from ..values import I64, U32

_KEPT_BITS = 25  # after the point of the largest term
_NO_EXPONENT = -1000  # a zero's, which is below every other
_LOWEST = -133  # the exponent with which terms are lined up when all are below it
_UNREAD_BITS = F32.fraction_bits - TF32.fraction_bits
_WARPS_AT_ONCE = 16  # so that their terms fit in the processor's cache


def _exponents(values: Array, form: Format) -> Array:
    """As they are stored, so that a subnormal number has that of the least normal one."""
    exponents = np.maximum(np.frexp(values)[1] - 1, form.least_exponent)
    return np.where(values == 0, _NO_EXPONENT, exponents).astype(np.int16)


def _by_term(a: Array, b: Array) -> tuple[Array, Array]:
    """A and B, shaped to broadcast to (k, warp, row, column)."""
    a, b = (np.ascontiguousarray(matrix.transpose(2, 0, 1)) for matrix in (a, b))
    return a[:, :, :, None], b[:, :, None, :]


def _fused_sums(a: Array, b: Array, c: Array, inputs: Format, sums: Format) -> Array:
    # A product's exponent is the sum of its factors', even where its significand reaches 2.
    top = np.add(*_by_term(_exponents(a, inputs), _exponents(b, inputs))).max(axis=0)
    scale = np.ldexp(1.0, _KEPT_BITS - np.maximum(np.maximum(top, _exponents(c, sums)), _LOWEST))
    terms = np.multiply(*_by_term(a, b))
    terms *= scale
    exact = (np.trunc(terms, out=terms).sum(axis=0) + np.trunc(c * scale)) / scale
    rounded = sums.round(exact, "rn" if sums is F16 else "rz") + 0.0  # which is never -0
    return np.where(np.abs(exact) >= 2.0 ** (2 - sums.least_exponent), exact * np.inf, rounded)


def floats(a: Array, b: Array, c: Array, inputs: Format, sums: Format, depth: int) -> Array:
    """`depth` products of each element are added at a time."""
    if inputs is TF32:
        a, b = ((x.view(U32) >> _UNREAD_BITS << _UNREAD_BITS).view(x.dtype) for x in (a, b))
    a, b, c = (x.astype(np.float64) for x in (inputs.decode(a), inputs.decode(b), c))
    for first in range(0, len(a), _WARPS_AT_ONCE):
        warps = slice(first, first + _WARPS_AT_ONCE)
        for k in range(0, a.shape[2], depth):
            some = warps, slice(None), slice(k, k + depth)
            c[warps] = _fused_sums(a[some], b[some], c[warps], inputs, sums)
    return sums.encode(c)


def doubles(a: Array, b: Array, c: Array, mode: str) -> Array:
    """Float64 is not treated so: each element is a chain of ordinary fused multiply-adds."""
    fma = arithmetic.function("fma", mode, "f64")
    for column, row in zip(*_by_term(a, b), strict=True):
        c = fma(column, row, c)
    return c


def integers(a: Array, b: Array, c: Array, saturates: bool) -> Array:
    exact = a.astype(I64) @ b.astype(I64).transpose(0, 2, 1) + c
    return np.asarray(clamp(exact, 32, is_signed=True) if saturates else exact).astype(c.dtype)
