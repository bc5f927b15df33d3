"""How a tensor core works out D = A @ B + C, bit for bit as an H100's does.

It does not round after each addition. For each element, the products are exact. They and C are
lined up with the largest of them, and cut off 25 bits below it. The terms are added exactly, and
the sum is cut to float32, towards zero, or rounded to the nearest float16.

Every function here takes a matrix for each warp, and takes B transposed.
"""

import numpy as np

from .....runtime.memory import Array
from ....ptx.values import I64, U32, primitive, same
from .. import arithmetic
from ..arithmetic.formats import BF16, F16, F32, TF32, Format
from ..arithmetic.integers import clamp

_KEPT_BITS = 25  # after the point of the largest term
_NO_EXPONENT = -1000  # a zero's, which is below every other
_LOWEST = -133  # the exponent with which terms are lined up when all are below it
_HIGHEST = 128  # what an infinity has, and a NaN
_UNREAD_BITS = F32.fraction_bits - TF32.fraction_bits
_SMALL = 1 << 12  # whole factors up to this have products of at most 25 bits
_OVERFLOW = 2.0**128
_SUMS_AT_ONCE = 2048  # so that their terms fit in the processor's cache
_BAND, _DEPTH = 16, 16  # the rows of a whole product that are done at once; one instruction's K


def _exponents(values: Array, form: Format) -> Array:
    """As they are stored, so that a subnormal number has that of the least normal one."""
    stored = (values.view(I64) >> 52 & 0x7FF).astype(np.int16) - 1023  # they are float64
    return np.where(values == 0, _NO_EXPONENT, stored.clip(form.least_exponent, _HIGHEST))


@primitive
def by_term(a: Array, b: Array) -> tuple[Array, Array]:
    """A and B, shaped to broadcast to (k, warp, row, column)."""
    a, b = (np.ascontiguousarray(matrix.transpose(2, 0, 1)) for matrix in (a, b))
    return a[:, :, :, None], b[:, :, None, :]


def _cut_sums(a: Array, b: Array, c: Array, inputs: Format, sums: Format) -> Array:
    """The exact sum of what is left of each element's terms, once they are lined up."""
    # A product's exponent is the sum of its factors', even where its significand reaches 2.
    top = np.maximum.reduce(np.add(*by_term(_exponents(a, inputs), _exponents(b, inputs))))
    top = np.maximum(np.maximum(top, _exponents(c, sums)), _LOWEST)
    scale = ((1023 + _KEPT_BITS - top).astype(I64) << 52).view(np.float64)
    terms = np.multiply(*by_term(a, b))
    terms *= scale
    return same((np.add.reduce(np.trunc(terms, out=terms)) + np.trunc(c * scale)) / scale)


def _sums(a: Array, b: Array, c: Array, inputs: Format, sums: Format) -> Array:
    if not isinstance(a, np.ndarray):  # it is traced, and what follows only spares NumPy work
        return _cut_sums(a, b, c, inputs, sums)
    if _are_whole(a, _SMALL) and _are_whole(b, _SMALL) and _are_whole(c, _SMALL**2):
        return same(a @ b.transpose(0, 2, 1) + c)  # nothing would be cut off
    count = max(_SUMS_AT_ONCE // c[0].size, 1)
    groups = [slice(first, first + count) for first in range(0, len(a), count)]
    return np.concatenate([_cut_sums(a[g], b[g], c[g], inputs, sums) for g in groups])


def _are_whole(values: Array, limit: int) -> bool:
    return not np.count_nonzero(np.rint(values) != values) and np.abs(values).max() <= limit


def _rounded(exact: Array, sums: Format) -> Array:
    """Too large a sum is infinite, even for float32. None is -0."""
    nearest = exact.astype(sums.dtype)
    if sums is F32:
        sizes = np.abs(exact)
        is_above = (np.abs(nearest) > sizes) & (sizes < _OVERFLOW)
        nearest = (nearest.view(U32) - is_above).view(sums.dtype)
    return sums.canonical(nearest + 0)


def floats(a: Array, b: Array, c: Array, inputs: Format, result: Format, depth: int) -> Array:
    """`depth` products of each element are added at a time, in float32 if C or D is that."""
    sums = F32 if c.dtype == F32.dtype else result
    if inputs is TF32:
        a, b = ((x.view(U32) >> _UNREAD_BITS << _UNREAD_BITS).view(x.dtype) for x in (a, b))
    a, b = (inputs.decode(x).astype(np.float64) for x in (a, b))
    for k in range(0, a.shape[2], depth):
        factors = a[:, :, k : k + depth], b[:, :, k : k + depth]
        c = _rounded(_sums(*factors, c.astype(np.float64), inputs, sums), sums)
    return c if sums is result else result.encode(c)


def matrix_product(a: Array, b: Array) -> Array:
    """Of two whole matrices of 16-bit floats, as a kernel that goes through K in order has it."""
    form = F16 if a.dtype == F16.dtype else BF16
    a, b = (np.ascontiguousarray(matrix).view(form.register)[None] for matrix in (a, b.T))
    bands = (a[:, top : top + _BAND] for top in range(0, a.shape[1], _BAND))
    zeros = np.zeros((1, _BAND, b.shape[1]), F32.dtype)
    with np.errstate(all="ignore"):
        sums = [floats(band, b, zeros[:, : band.shape[1]], form, F32, _DEPTH) for band in bands]
    return np.concatenate(sums, axis=1).reshape(a.shape[1], -1)


def doubles(a: Array, b: Array, c: Array, mode: str) -> Array:
    """Float64 is not treated so: each element is a chain of ordinary fused multiply-adds."""
    fma = arithmetic.function("fma", mode, "f64")
    for column, row in zip(*by_term(a, b), strict=True):
        c = fma(column, row, c)
    return c


def integers(a: Array, b: Array, c: Array, saturates: bool) -> Array:
    products = np.multiply(*by_term(a.astype(np.int32), b.astype(np.int32)))
    exact = np.add.reduce(products).astype(I64) + c
    return same(clamp(exact, 32, is_signed=True) if saturates else exact).astype(c.dtype)
