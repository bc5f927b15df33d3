"""How far rounding can move a right result, when all that we have is the reference.

No one number serves. A softmax's small entries are known to six digits, while a sum whose terms
cancel may have none. So we ask the reference: we nudge its inputs by about as much as a kernel's
rounding does, and see how far each element of the result moves.
"""

import contextlib
import math
from collections.abc import Callable, Sequence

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


def _precision(inputs: Sequence[Array], got: Array) -> tuple[float, float]:
    """The epsilon that a kernel works with, and the share of a result that it may then lose."""
    floats = [array.dtype for array in (*inputs, got) if is_float(array.dtype)]
    epsilon, _ = _gap(np.dtype("f8" if all(dtype == np.float64 for dtype in floats) else "f4"))
    terms = max((max(*a.shape, a.size // max(got.size, 1), 1) for a in inputs), default=1)
    return epsilon, epsilon * (_FUNCTIONS + _EACH_ROOT_OF_TERMS * math.sqrt(terms))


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
    reference: Reference, inputs: Sequence[Array], plain: Array, expected: Array, got: Array
) -> Array:
    """Which elements of `got` are as near to `expected` as a right kernel's would be."""
    epsilon, relative = _precision(inputs, got)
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
    nudges = [_nudge(a, epsilon, relative) if is_float(a.dtype) else None for a in wide]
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
