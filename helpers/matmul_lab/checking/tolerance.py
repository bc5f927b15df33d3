"""How far rounding can move a right result, when all that we have is the reference.

No one number serves. A softmax's small entries are known to six digits, while a sum whose terms
cancel may have none. So we ask the reference: we nudge its inputs by about as much as a kernel's
rounding does, and see how far each element of the result moves.
"""

import contextlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from .. import bfloat16
from ..runtime.memory import Array, DType

Reference = Callable[[Sequence[Array]], Array]

# In units of epsilon, the gap between 1 and the next float:
_FUNCTIONS = 128  # __expf(x) is off by up to 2 + 1.16 |x|, and float32 ends at |x| = 88
_EACH_ROOT_OF_TERMS = 2  # a sum of n terms, added one by one, drifts by about sqrt(n) / 8
_INPUTS = 4  # what the first few operations on an input do to it
_OF_A_USUAL_RESULT = 32  # as in 1 + tanh(x), which cancels in a way that no input shows

_OF_ITS_OWN_ERROR = 16  # times what the reference usually loses, in the inputs' own type
_NUDGES = 12  # at most: one nudge may leave an element where it was, by chance
_COARSEST = 2.0**-5  # an error past this share of a result is never put down to rounding


def is_float(dtype: DType) -> bool:
    return dtype.kind == "f" or bfloat16.is_one(dtype)


def _gap(dtype: DType) -> tuple[float, float]:
    """A type's epsilon, and the least difference that it can be relied on to keep."""
    if dtype == np.float16:
        return 2.0**-10, 2.0**-24
    if bfloat16.is_one(dtype):
        return 2.0**-7, 2.0**-126
    return float(np.finfo(dtype).eps), float(np.finfo(dtype).tiny)


def _widened(inputs: Sequence[Array]) -> list[Array]:
    return [array.astype(np.float64) if is_float(array.dtype) else array for array in inputs]


def _evaluated(reference: Reference, inputs: Sequence[Array], plain: Array) -> Array:
    """The reference on altered inputs, or else `plain`: it may insist on their own types."""
    with contextlib.suppress(Exception):
        if (result := reference(inputs)).shape == plain.shape:
            return result.astype(np.float64)
    return plain.astype(np.float64)


def precise(reference: Reference, inputs: Sequence[Array], plain: Array) -> Array:
    """The result in float64, of which `plain` is the reference's own rounding."""
    return _evaluated(reference, _widened(inputs), plain)


def _nudge(array: Array, epsilon: float, relative: float) -> Array:
    """How far to move each input. Data near 1000 that vary by 1 are moved as data near 1 are."""
    size, steps = np.abs(array), np.abs(np.diff(array[np.isfinite(array)]))
    spread = steps.mean() if steps.any() else np.inf
    distance = _INPUTS * epsilon * size + relative * np.minimum(size, spread)
    return np.asarray(np.where(np.isfinite(array), distance, 0))


def _terms(inputs: Sequence[Array], got: Array) -> int:
    """About the length of the longest sum."""
    return max((max(*a.shape, a.size // max(got.size, 1), 1) for a in inputs), default=1)


def _precision(inputs: Sequence[Array], got: Array) -> tuple[float, float]:
    """The epsilon that a kernel works with, and the share of a result that it may then lose."""
    floats = [array.dtype for array in (*inputs, got) if array.ndim and is_float(array.dtype)]
    epsilon, _ = _gap(np.dtype("f8" if all(dtype == np.float64 for dtype in floats) else "f4"))
    return epsilon, epsilon * (_FUNCTIONS + _EACH_ROOT_OF_TERMS * math.sqrt(_terms(inputs, got)))


def are_all_near(inputs: Sequence[Array], plain: Array, got: Array) -> bool:
    """Whether each float is off by no more than that share of itself and of the average one."""
    if not is_float(got.dtype):
        return False
    differs = got != plain
    theirs, ours = plain[differs].astype(np.float64), got[differs].astype(np.float64)
    relative, size = _precision(inputs, got)[1], np.abs(theirs)
    slack = (relative + 2 * _gap(got.dtype)[0]) * size + relative * size.mean()
    return bool(np.isfinite(slack).all() and (np.abs(ours - theirs) <= slack).all())


def within_rounding(
    reference: Reference,
    inputs: Sequence[Array],
    plain: Array,
    expected: Array,
    got: Array,
    coarser: float = 0,
) -> Array:
    """Which elements of `got` are as near to `expected` as a right kernel's would be.

    `coarser` is the epsilon of a narrower type, for a kernel that keeps some values in that.
    """
    epsilon, relative = _precision(inputs, got)
    relative += coarser
    size = np.where(np.isfinite(expected), np.abs(expected), 0)
    stored, least = _gap(got.dtype)
    slack = (relative + 2 * stored) * size + least
    slack += _OF_A_USUAL_RESULT * epsilon * np.quantile(size, 0.75)
    if stored <= epsilon:
        own_error = np.abs(plain - expected)
        slack += _OF_ITS_OWN_ERROR * np.quantile(
            np.where(np.isfinite(own_error), own_error, 0), 0.75
        )
    error = np.abs(got.astype(np.float64) - expected)
    right = np.asarray(error <= slack)
    if right.all():
        return right

    rng, wide = np.random.default_rng(0), _widened(inputs)
    # From 16 bits to 16 bits, a kernel may round to them between its steps: attention must, to
    # give its weights to a tensor core. That moves a result as one step in each input does.
    shares = [relative + stored * (a.itemsize == got.itemsize == 2) for a in inputs]
    nudges = [
        _nudge(array, epsilon, share) if is_float(array.dtype) else None
        for array, share in zip(wide, shares, strict=True)
    ]
    for _ in range(_NUDGES):
        nudged = [
            array if nudge is None else array + nudge * rng.choice([-1.0, 1.0], array.shape)
            for array, nudge in zip(wide, nudges, strict=True)
        ]
        moved = np.abs(_evaluated(reference, nudged, expected) - expected)
        right |= np.isfinite(moved) & (error <= slack + moved)
        if (right | ~np.isfinite(error)).all():
            break
    return right


@dataclass(frozen=True)
class Rounding:
    """Errors that rounding can explain, and a tolerance that lets them pass."""

    rtol: float
    atol: float
    cause: str = ""  # what a kernel does to make them, if it is more than any kernel does

    def __or__(self, other: "Rounding") -> "Rounding":
        rtol, atol = max(self.rtol, other.rtol), max(self.atol, other.atol)
        return Rounding(rtol, atol, self.cause or other.cause)

    def __str__(self) -> str:
        finding = "This is rounding alone, and the operation's tolerance is too tight for it."
        if self.cause:
            finding = f"The errors are small enough to be rounding alone, if {self.cause}."
        return f"{finding} It would pass with the tolerance rtol={self.rtol:g}, atol={self.atol:g}."


def _rounded_up(value: float) -> float:
    """To one digit, with some room for other data."""
    return float(f"{2 * value:.0e}")


def _narrower(inputs: Sequence[Array], got: Array) -> tuple[float, str]:
    """The epsilon of the next cheaper arithmetic, and what it is."""
    if got.itemsize == 2:
        drift = _gap(got.dtype)[0] * math.sqrt(_terms(inputs, got)) / 4
        return min(drift, _COARSEST), f"its sums are kept in {got.dtype}"
    if got.itemsize == 4:
        return _gap(np.dtype("f2"))[0], "some values pass through float16 or TF32"
    return _FUNCTIONS * _gap(np.dtype("f4"))[0], "some values pass through float32"


def rounding_in(reference: Reference, inputs: Sequence[Array], got: Array) -> Rounding | None:
    """None unless rounding, perhaps to a narrower type, can explain every error in `got`."""
    plain = reference(inputs)
    if not is_float(got.dtype):
        return Rounding(0, 0) if np.array_equal(got, plain) else None
    expected = precise(reference, inputs, plain)
    if (is_same := (got == plain) | ((got != got) & (plain != plain))).all():
        return Rounding(0, 0)
    error, size = np.abs(got.astype(np.float64) - expected)[~is_same], np.abs(expected)[~is_same]
    usual = np.abs(expected[np.isfinite(expected)]).mean() or error.max()
    if not (share := float((error / (size + usual)).max())) <= _COARSEST:
        return None
    for coarser, cause in ((0, ""), _narrower(inputs, got)):
        if (is_same | within_rounding(reference, inputs, plain, expected, got, coarser)).all():
            return Rounding(_rounded_up(share), _rounded_up(share * usual), cause)
    return None
