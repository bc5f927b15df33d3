"""The sizes of an operation, and the shapes and types that its arrays have at each."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError
from ..runtime.memory import DType, Shape


class Layout(NamedTuple):
    """An array without its contents; or a scalar, which has the shape () and keeps its value."""

    shape: Shape
    dtype: DType
    scalar: Any = None

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize if self.shape else 0

    @property
    def lengths(self) -> Shape:
        """What a launcher may size its grid by: an array's shape, or an integer's value."""
        return (int(self.scalar),) if not self.shape and self.dtype.kind in "iu" else self.shape

    def with_lengths(self, lengths: Sequence[int]) -> "Layout":
        if self.shape:
            return self._replace(shape=tuple(lengths))
        return self._replace(scalar=type(self.scalar)(*lengths)) if lengths else self


def is_several(size: Any) -> bool:
    return isinstance(size, tuple | list) or getattr(size, "ndim", 0) == 1


def _is_length(n: Any) -> bool:
    return hasattr(n, "__index__") and np.ndim(n) == 0 and bool(n > 0)


def listed(sizes: Any) -> list[Any]:
    """Several sizes, or one number, as a list."""
    return list(sizes) if np.iterable(sizes) and not isinstance(sizes, str) else [sizes]


def as_shape(size: Any, axes: Sequence[str], name: str) -> Shape:
    """A size as a shape: n stands for n along every axis."""
    lengths = size if is_several(size) else (size,) * len(axes)
    if len(lengths) != len(axes) or not all(map(_is_length, lengths)):
        raise InputError(
            f"A size for {name} is a positive whole number, or ({', '.join(axes)}); not {size!r}."
        )
    return tuple(map(operator.index, lengths))


def extrapolated(
    layouts_at: Callable[[Shape], list[Layout]], base: Shape, shape: Shape
) -> list[Layout] | None:
    """The layouts at a large shape, found by stretching a small one along one axis at a time.

    It is None if some length depends on two axes, so that only the shape itself can tell.
    """
    start = layouts_at(base)
    lengths = [list(layout.lengths) for layout in start]
    for axis, length in enumerate(shape):
        stretched = layouts_at((*base[:axis], length, *base[axis + 1 :]))
        for found, before, after in zip(lengths, start, stretched, strict=True):
            if len(after.shape) != len(before.shape) or after.dtype != before.dtype:
                return None
            for i, (old, new) in enumerate(zip(before.lengths, after.lengths, strict=True)):
                if new != old:
                    if found[i] != old:
                        return None
                    found[i] = new
    return [old.with_lengths(found) for found, old in zip(lengths, start, strict=True)]
