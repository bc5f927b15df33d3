"""Check the grid and the block of a launch."""

import functools
import operator
from typing import Any

from ..errors import Index3, LaunchError
from ..runtime.specs import MOST_THREADS

LIMITS = {"grid": (2**31 - 1, 65535, 65535), "block": (1024, 1024, 64)}


def _extent(value: Any, what: str) -> Index3:
    axes = value if isinstance(value, tuple | list) else (value,)
    try:
        x, y, z = (*map(operator.index, axes), 1, 1)[: max(3, len(axes))]
    except (TypeError, ValueError):
        raise LaunchError(
            f"The {what} must be a whole number, or a tuple of up to three, not {value!r}. "
            "`/` gives a float; lab.cdiv(n, size) divides and rounds up."
        ) from None
    if min(x, y, z) < 1:
        raise LaunchError(
            f"The {what} {value!r} is empty. `//` rounds down; lab.cdiv(n, size) rounds up."
        )
    if what == "block" and x * y * z > MOST_THREADS:
        raise LaunchError(
            f"A block of {value!r} has {x * y * z:,} threads, and the most is {MOST_THREADS}. "
            f"Use a smaller block, such as {256 if len(axes) == 1 else (16, 16)}, and more blocks."
        )
    if any(map(operator.gt, (x, y, z), LIMITS[what])):
        raise LaunchError(f"The {what} {value!r} is too large: the limits are {LIMITS[what]}.")
    return x, y, z


@functools.lru_cache(maxsize=1024, typed=True)  # typed, or 2.0 would pass once 2 had
def _known_extent(what: str, *axes: Any) -> Index3:
    return _extent(axes, what)


def extent(value: Any, what: str) -> Index3:
    """A grid or a block as (x, y, z)."""
    try:
        return _known_extent(what, *value) if type(value) is tuple else _known_extent(what, value)
    except (TypeError, LaunchError):
        pass  # a list, or a mistake, whose message must quote the value as it was given
    return _extent(value, what)
