"""Floating-point operations that NumPy lacks, rounded exactly as a GPU rounds them.

A rounding mode has PTX's name: `rn` to nearest, with ties to even; `rna` with ties away from
zero; `rz` towards zero; `rm` down, towards minus infinity; and `rp` up.
"""

import math
from collections.abc import Callable
from fractions import Fraction

import numpy as np

from .....runtime.memory import Array
from ....ptx.values import primitive, same

TO_WHOLE: dict[str, Callable[[Array], Array]] = {
    "rn": np.rint,
    "rna": lambda a: np.trunc(a + np.copysign(0.5, a)),
    "rz": np.trunc,
    "rm": np.floor,
    "rp": np.ceil,
}
_BELOW_FLOAT32 = (1 << 29) - 1  # the bits that a float64 loses on becoming a float32
_HALFWAY = 1 << 28
_LEAST_SPLIT_PRODUCT = 2.0**-900  # below this, the error of a float64 product may underflow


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


def to_odd(nearest: Array, error: Array) -> Array:
    """Set an inexact float64's last bit, so that rounding it to a narrower type is safe."""
    nudge = (np.abs(error) > 0) & (nearest.view(np.int64) & 1 == 0)
    step = np.where((error < 0) == (nearest < 0), 1, -1)  # away from zero, or towards it
    return np.where(nudge, nearest.view(np.int64) + step, nearest.view(np.int64)).view(np.float64)


def directed(nearest: Array, error: Array, mode: str) -> Array:
    """Round in this mode, given the nearest value and the sign of what it lacks."""
    down = (error < 0) & ((mode == "rm") | ((mode == "rz") & (nearest > 0)))
    up = (error > 0) & ((mode == "rp") | ((mode == "rz") & (nearest < 0)))
    return np.where(down | up, np.nextafter(nearest, np.where(down, -np.inf, np.inf)), nearest)


def _round_fraction(exact: Fraction, mode: str) -> float:
    if not exact:
        return -0.0 if mode == "rm" else 0.0
    try:
        nearest = float(exact)
        error = exact - Fraction(nearest)
    except OverflowError:
        nearest, error = math.inf if exact > 0 else -math.inf, -exact
    return float(directed(np.array(nearest), np.array((error > 0) - (error < 0)), mode))


def _mend(
    results: Array, doubtful: Array, mode: str, exact: Callable[..., Fraction], *operands: Array
) -> Array:
    """Work out the doubtful results again in exact fractions, which is slow."""
    if not doubtful.any():
        return results
    results, doubtful, *operands_ = map(np.array, np.broadcast_arrays(results, doubtful, *operands))
    rows = zip(*(map(Fraction, operand[doubtful].tolist()) for operand in operands_), strict=True)
    results[doubtful] = [_round_fraction(exact(*row), mode) for row in rows]
    return results


def _is_ordinary(a: Array) -> Array:
    return same(np.isfinite(a) & (a != 0))


def _sign_zeros(results: Array, product: Array, c: Array, mode: str) -> Array:
    """Terms that cancel give +0, except when rounding down."""
    if mode != "rm":
        return results
    return np.where((results == 0) & (np.signbit(product) | np.signbit(c)), -0.0, results)


def fma64(a: Array, b: Array, c: Array, mode: str = "rn") -> Array:
    """`a * b + c` for float64, rounded once."""
    product, product_error = _two_product(a, b)
    total, sum_error = two_sum(c, product)
    rest = to_odd(*two_sum(product_error, sum_error))
    is_finite = np.isfinite(rest)
    results = np.where(is_finite & (rest != 0), total + rest, total)
    if mode != "rn":
        results = _sign_zeros(directed(results, (total - results) + rest, mode), product, c, mode)
    if (doubtful := ~is_finite | (np.abs(product) < _LEAST_SPLIT_PRODUCT)).any():
        has_product = _is_ordinary(a) & _is_ordinary(b)
        results = np.where(has_product & np.isinf(c), c, results)
        doubtful = doubtful & has_product & np.isfinite(c)
        results = _mend(results, doubtful, mode, lambda a, b, c: a * b + c, a, b, c)
    return results


def wide_fma(a: Array, b: Array, c: Array, mode: str = "rn") -> Array:
    """`a * b + c` for narrower types, as a float64 that can safely be rounded again."""
    product = np.multiply(a, b, dtype=np.float64)  # exact
    return _sign_zeros(to_odd(*two_sum(product, c.astype(np.float64))), product, c, mode)


@primitive
def fma(a: Array, b: Array, c: Array) -> Array:
    """`a * b + c` for float32 or float64, with a single rounding: the fused multiply-add."""
    if a.itemsize == 8:
        return fma64(a, b, c)
    # Rounding twice goes wrong only at a halfway point, or among the subnormal numbers.
    total = np.multiply(a, b, dtype=np.float64) + c
    if not np.count_nonzero(total.view(np.int64) & _BELOW_FLOAT32 == _HALFWAY):
        try:
            with np.errstate(under="raise"):
                return same(total.astype(np.float32))
        except FloatingPointError:
            pass
    return wide_fma(a, b, c).astype(np.float32)


def divide64(a: Array, b: Array, mode: str) -> Array:
    return _mend(a / b, _is_ordinary(a) & _is_ordinary(b), mode, Fraction.__truediv__, a, b)


def _near_root(square: Fraction) -> Fraction:
    """A number so near the square root that it rounds in the same way."""
    root = Fraction(math.sqrt(square))
    return (root + square / root) / 2  # a step of Newton's method


def sqrt64(a: Array, mode: str) -> Array:
    return _mend(np.sqrt(a), _is_ordinary(a) & (a > 0), mode, _near_root, a)
