"""The operations that can be checked and timed, and the shapes that they are tried on."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import InputError

Shape = tuple[int, ...]


def _is_length(n: Any) -> bool:
    return hasattr(n, "__index__") and np.ndim(n) == 0 and bool(n > 0)


@dataclass(frozen=True)
class Problem:
    name: str
    axes: str  # such as "MNK"
    arrays: tuple[tuple[str, str], ...]  # the two inputs and the output: a name, and its axes
    reference: Callable[[Any, Any], Any]
    shapes: tuple[Shape, ...]  # square, rectangular, ragged, 1-wide, long sums, wide and tall
    budget_shape: Shape
    large_shape: Shape  # at which its launches must still be legal, though they are not run

    @property
    def names(self) -> list[str]:
        return [name for name, _ in self.arrays]

    def shape_of(self, size: Any) -> Shape:
        """A size as a shape: n stands for n along every axis."""
        is_several = isinstance(size, tuple | list) or getattr(size, "ndim", 0) == 1
        axes = size if is_several else (size,) * len(self.axes)
        if len(axes) != len(self.axes) or not all(map(_is_length, axes)):
            raise InputError(
                f"A size for {self.name} is a positive whole number, or ({', '.join(self.axes)}); "
                f"not {size!r}."
            )
        return tuple(map(operator.index, axes))

    def shapes_of(self, sizes: Any) -> list[Shape]:
        """Several sizes, or one number, as distinct shapes."""
        several = list(sizes) if np.iterable(sizes) and not isinstance(sizes, str) else [sizes]
        return list(dict.fromkeys(map(self.shape_of, several)))

    def array_shapes(self, shape: Shape) -> list[Shape]:
        return [tuple(shape[self.axes.index(axis)] for axis in axes) for _, axes in self.arrays]

    def describe(self, shape: Shape) -> str:
        return ", ".join(f"{axis} = {n}" for axis, n in zip(self.axes, shape, strict=True))

    def terms(self, shape: Shape) -> int:
        """The length of each sum."""
        return math.prod(shape) // math.prod(self.array_shapes(shape)[2])

    def elements(self, shape: Shape) -> int:
        """The elements that any kernel must move at least once."""
        return sum(map(math.prod, self.array_shapes(shape)))


PROBLEMS = {
    "matmul": Problem(
        "matmul", "MNK", (("A", "MK"), ("B", "KN"), ("C", "MN")), operator.matmul,
        ((1, 1, 1), (4, 4, 4), (5, 7, 3), (1, 40, 9), (40, 1, 9), (20, 35, 1), (19, 37, 45),
         (3, 2, 1100), (64, 64, 64), (135, 20, 70), (34, 261, 33), (1, 4100, 2), (4100, 1, 2)),
        (64, 64, 64), (4096, 4096, 4096),
    ),
    "matvec": Problem(
        "matvec", "MN", (("A", "MN"), ("x", "N"), ("y", "M")), operator.matmul,
        ((1, 1), (4, 4), (5, 7), (1, 70), (70, 1), (37, 45), (64, 64), (3, 4100), (4100, 3),
         (261, 300)),
        (256, 256), (4096, 4096),
    ),
    "add": Problem(
        "add", "n", (("x", "n"), ("y", "n"), ("z", "n")), operator.add,
        ((1,), (10,), (256,), (300,), (1024,), (5001,)),
        (4096,), (4096 * 4096,),
    ),
}  # fmt: skip


def problem(op: str) -> Problem:
    if (found := PROBLEMS.get(str(op).strip().lower())) is None:
        raise InputError(f"op must be one of {', '.join(map(repr, PROBLEMS))}, not {op!r}.")
    return found


@dataclass(frozen=True)
class OnCpu:
    """A function that fills its NumPy output on the CPU, in place of a launcher."""

    function: Callable[..., Any]
    up_to: int | None

    def __call__(self, a: Any, b: Any, out: Any) -> None:
        self.function(a, b, out)


def on_cpu(function: Callable[..., Any], up_to: int | None = None) -> OnCpu:
    """Mark `function(A, B, C)` as CPU code. A benchmark skips its sizes above `up_to`."""
    return OnCpu(function, up_to)
