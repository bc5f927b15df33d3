"""Floating-point operations that NumPy lacks, rounded exactly as a GPU rounds them."""

import numpy as np

from ...runtime.launch import Array

_BELOW_FLOAT32 = (1 << 29) - 1  # the bits that a float64 loses on becoming a float32
_HALFWAY = 1 << 28


def two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    """The rounded sum, and exactly what rounding took from it."""
    total = a + b
    b_part = total - a
    return total, (a - (total - b_part)) + (b - b_part)


def _two_product(a: Array, b: Array) -> tuple[Array, Array]:
    """The rounded float64 product and its error, from halves whose products are exact."""

    def halves(x: Array) -> tuple[Array, Array]:
        spread = x * (2.0**27 + 1)
        high = spread - (spread - x)
        return high, x - high

    (a1, a2), (b1, b2), product = halves(a), halves(b), a * b
    return product, ((a1 * b1 - product) + a1 * b2 + a2 * b1) + a2 * b2


def _sum_to_odd(a: Array, b: Array) -> Array:
    """A float64 sum whose last bit is set if it is inexact, so that rounding it again is safe."""
    total, error = two_sum(a, b)
    nudge = (np.abs(error) > 0) & (total.view(np.int64) & 1 == 0)
    return np.where(nudge, np.nextafter(total, np.copysign(np.inf, error)), total)


def fma(a: Array, b: Array, c: Array) -> Array:
    """`a * b + c` with a single rounding: the fused multiply-add."""
    if a.dtype == np.float64:
        product, product_error = _two_product(a, b)
        total, sum_error = two_sum(c, product)
        rest = _sum_to_odd(product_error, sum_error)
        return np.where(np.isfinite(rest) & (rest != 0), total + rest, total)
    product = np.multiply(a, b, dtype=np.float64)  # exact
    if a.dtype == np.float32:
        # Rounding twice goes wrong only at a halfway point, or among the subnormal numbers.
        total = product + c
        if not (total.view(np.int64) & _BELOW_FLOAT32 == _HALFWAY).any():
            try:
                with np.errstate(under="raise"):
                    return np.asarray(total.astype(np.float32))
            except FloatingPointError:
                pass
    return _sum_to_odd(product, c.astype(np.float64)).astype(a.dtype)


def directed(nearest: Array, error: Array, mode: str) -> Array:
    """Round down (`rm`), up (`rp`) or to zero (`rz`), from the nearest value and its error."""
    down = (error < 0) & ((mode == "rm") | ((mode == "rz") & (nearest > 0)))
    up = (error > 0) & ((mode == "rp") | ((mode == "rz") & (nearest < 0)))
    towards = np.where(down, -np.inf, np.inf).astype(nearest.dtype)
    return np.where(down | up, np.nextafter(nearest, towards), nearest)


def narrow(exact: Array, dtype: np.dtype[np.floating], mode: str) -> Array:
    """A float64 as a narrower float, rounded in this mode."""
    nearest = exact.astype(dtype)
    return directed(nearest, exact - nearest, mode)


def directed_fma(mode: str, a: Array, b: Array, c: Array) -> Array:
    """`a * b + c`, rounded once in this mode."""
    if a.dtype != np.float64:
        exact = _sum_to_odd(np.multiply(a, b, dtype=np.float64), c.astype(np.float64))
        return narrow(exact, a.dtype, mode)
    nearest = fma(a, b, c)
    product, product_error = _two_product(a, b)
    total, sum_error = two_sum(c, product)
    return directed(nearest, (total - nearest) + sum_error + product_error, mode)
