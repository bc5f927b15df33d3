"""Find the shapes at which a launcher changes its ways, by dry runs as the problem grows.

A grid that is capped, or that starts to split a sum, does so at some size. A shape just past that
size is often small enough to simulate whole, since only some of its axes need be long.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

from ..runtime.memory import DType, Shape
from .dry_runs import Launcher, dry_run
from .operations import Operation

_SHORTEST = 128  # of a long axis, and a multiple of any usual tile
_KEEPS_UP = 0.9  # of its earlier growth. Rounding up to whole blocks can cost a grid that much.


@dataclass(frozen=True)
class Path:
    """Shapes that double along some axes up to the full size, while the others stay short."""

    shapes: list[Shape]
    threads: list[int]  # that are launched at each shape, and last at twice the full size
    sizes: list[int]  # the products of those shapes

    @property
    def _growths(self) -> list[float]:
        """From each shape to the next: 1 if the threads grow as the problem does."""
        densities = [threads / size for threads, size in zip(self.threads, self.sizes, strict=True)]
        return [later / earlier for earlier, later in itertools.pairwise(densities)]

    def _at(self, step: int) -> Shape:
        return self.shapes[min(step, len(self.shapes) - 1)]

    @property
    def first_split(self) -> Shape | None:
        """Where the grid starts to grow, if that is later than small shapes would show."""
        step = next((i for i, n in enumerate(self.threads[:-1]) if n > self.threads[0]), 0)
        return self._at(step) if step > 1 else None

    @property
    def lags(self) -> list[Shape]:
        """Where a grid that has been growing first falls behind the problem."""
        growths, found, was_behind = self._growths, [], False
        for step in range(1, len(growths)):
            has_grown = self.threads[step] > self.threads[0]
            is_behind = has_grown and growths[step] < _KEEPS_UP * min(max(growths[:step]), 1)
            found += [self._at(step + 1)] if is_behind and not was_behind else []
            was_behind = is_behind
        return found

    @property
    def is_fixed(self) -> bool:
        return len(set(self.threads)) == 1


def _shapes(task: Operation, full: Shape, axes: tuple[int, ...]) -> list[Shape]:
    steps = range(max(0, math.ceil(math.log2(max(full[axis] for axis in axes) / _SHORTEST))) + 1)
    return [
        tuple(
            min(n, _SHORTEST << step) if axis in axes else min(n, short)
            for axis, (n, short) in enumerate(zip(full, task.smallest, strict=True))
        )
        for step in steps
    ]


def path(
    launcher: Launcher, task: Operation, full: Shape, dtype: DType, axes: tuple[int, ...]
) -> Path | None:
    """None if the launcher, or the operation, does not take such shapes."""
    shapes = _shapes(task, full, axes)
    beyond = tuple(2 * n if axis in axes else n for axis, n in enumerate(shapes[-1]))
    threads = []
    for shape in (*shapes, beyond):
        try:
            launches = dry_run(launcher, task, shape, dtype)
        except Exception:  # the learner's own code
            if shape is not beyond:
                return None
            launches = []
        threads.append(sum(launch.blocks * launch.threads for launch in launches))
    sizes = list(map(math.prod, (*shapes, beyond)))
    if not threads[-1]:
        threads[-1], sizes[-1] = threads[-2], sizes[-2]
    return Path(shapes, threads, sizes) if all(threads) else None


def output_axes(task: Operation, dtype: DType) -> tuple[int, ...]:
    """Those that an output grows with; all of them, if there is none."""

    def outputs(shape: Shape) -> list[Shape]:
        return [task.layouts(shape, dtype)[place].shape for place in task.outputs]

    small = task.smallest
    doubled = (tuple(n << (i == axis) for i, n in enumerate(small)) for axis in range(len(small)))
    found = tuple(axis for axis, shape in enumerate(doubled) if outputs(shape) != outputs(small))
    return found or tuple(range(len(small)))


def paths(launcher: Launcher, task: Operation, full: Shape, dtype: DType) -> Iterator[Path]:
    """One along each axis; then, unless a grid lags already, one along several at once."""
    every = tuple(range(len(full)))
    has_lagged = False
    for axes in dict.fromkeys([*((axis,) for axis in every), output_axes(task, dtype), every]):
        if has_lagged and len(axes) > 1:
            return
        if found := path(launcher, task, full, dtype, axes):
            has_lagged |= bool(found.lags)
            yield found
