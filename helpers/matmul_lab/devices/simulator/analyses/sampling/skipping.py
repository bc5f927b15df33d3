"""Skip most iterations of a long loop, and let those that are run stand for the rest.

A loop's first iterations show how its counters and pointers move. We then move them on to the
middle of the loop, run a few iterations that each count for many, and move them on to the last
iteration. The middle is a fair sample even if the iterations grow steadily longer, as in a
triangular matrix.
"""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from .....runtime.memory import Array
from .....runtime.specs import WARP
from ....ptx.flow import BasicBlock
from ....ptx.instruction import Instruction, backward_slice
from ....ptx.values import BITS
from ...engine.batch import Batch
from ...engine.loops import Loop

_OBSERVED = 3  # iterations, from which to tell that the steps are even
_PATIENCE = 256  # iterations, after which a loop that the data could end is taken to run its course
# Iterations in the middle, by the most steps that an iteration has. Sixteen floats fill the 64
# bytes that DRAM delivers at once, so that many show how often a load finds its data at hand.
_SAMPLED = ((60, 16), (300, 8), (3000, 4), (np.inf, 2))


@dataclass
class _Visit:
    """One stay in a loop."""

    began: int  # the scheduler's steps at the end of its first iteration
    iterations: int = 0
    history: list[dict[str, Array]] = field(
        default_factory=list
    )  # its counters, iteration by iteration
    steps: dict[str, Array] = field(default_factory=dict)  # by which each counter moves
    sample: range = range(0)  # the iterations that count for many
    skipped: Array = field(default_factory=lambda: np.zeros(0))  # iterations in all, for each warp


class Skipper:
    """Follows the loops of one batch. `weight` is how many the present iteration stands for."""

    def __init__(
        self, batch: Batch, loops: Collection[Loop], run: Collection[Instruction], most: int
    ) -> None:
        """`run` has the instructions that really run. It samples at `most` so many iterations."""
        self._batch, self._run = batch, run
        self._sampled = [(steps, min(length, most)) for steps, length in _SAMPLED]
        self._loops = {loop.end: loop for loop in loops}
        self._counters: dict[Loop, list[str]] = {}
        self._visits: dict[BasicBlock, _Visit] = {}
        self._ones = self.weight = np.ones((batch.shape[0], batch.shape[1] // WARP))
        self.epoch = 0  # it moves on whenever a long time may have gone by, as the caches see it
        self.has_guessed = False  # that the data would not end some loop early

    def enter(self, block: BasicBlock) -> None:
        """Forget the loops that this basic block lies outside of."""
        if left := [e for e in self._visits if not e.next[0].rank <= block.rank <= e.rank]:
            for end in left:
                del self._visits[end]
            self.epoch += not self._visits
            self._reweigh()

    def _reweigh(self) -> None:
        self.weight = self._ones
        for visit in self._visits.values():
            if visit.iterations in visit.sample:
                self.weight = self.weight * (1 + visit.skipped / len(visit.sample))

    def _counters_of(self, loop: Loop) -> list[str]:
        """The registers that go from iteration to iteration by sums and products alone."""
        if loop not in self._counters:
            carried = {n for i in loop.code if i in self._run for n in i.writes} & loop.head.live
            self._counters[loop] = [
                name for name in carried if loop.is_linear(backward_slice(loop.code, [name]))
            ]
        return self._counters[loop]

    def _by_warp(self, iterations: Array) -> Array:
        """For each warp, the most of any of its running lanes."""
        lanes = self._batch.warps(np.where(self._batch.active, iterations, 0))
        return np.asarray(lanes.max(axis=1).reshape(self._ones.shape))

    def _jump(self, loop: Loop, visit: _Visit, iterations: Array) -> None:
        """Move each warp on by so many iterations, but no lane past its own last."""
        batch = self._batch
        own = np.minimum(iterations.repeat(WARP, axis=1), loop.iterations_left(batch)[1] - 1)
        distance = np.where(batch.active, own.clip(0), 0).astype(np.int64)
        if (distance == distance[:1, :1]).all():
            distance = distance[:1, :1]
        for name, step in visit.steps.items():
            value = batch.registers[name]
            moved = value.view(step.dtype) + step * distance.astype(step.dtype)
            batch.registers[name] = moved.view(value.dtype)

    def _plan(self, loop: Loop, visit: _Visit, steps: int) -> None:
        fewest, most = (
            self._by_warp(iterations) for iterations in loop.iterations_left(self._batch)
        )
        is_certain = np.array_equal(fewest, most)
        if not np.isfinite(most).all() or not (is_certain or visit.iterations >= _PATIENCE):
            return
        each_iteration = (steps - visit.began) / (visit.iterations - 1)
        length = next(
            iterations for most_steps, iterations in self._sampled if each_iteration <= most_steps
        )
        visit.skipped = (np.floor(most) - length - 2).clip(0)
        if visit.skipped.max() < length:
            return
        before, then, now = visit.history
        idle = ~self._batch.active
        visit.steps = {
            name: now[name] - then[name]
            for name in now
            if ((now[name] - then[name] == then[name] - before[name]) | idle).all()
        }
        self.has_guessed |= not is_certain
        self.epoch += 1
        self._jump(loop, visit, visit.skipped // 2)
        # The first iteration after a jump finds the caches cold, so it counts only for itself.
        visit.sample = range(visit.iterations + 1, visit.iterations + 1 + length)

    def end_iteration(self, end: BasicBlock, steps: int) -> None:
        loop = self._loops[end]
        visit = self._visits.get(end) or self._visits.setdefault(end, _Visit(steps))
        visit.iterations += 1
        if visit.iterations == visit.sample.stop:
            self._jump(loop, visit, visit.skipped - visit.skipped // 2)
        elif visit.iterations > visit.sample.stop and visit.iterations % _PATIENCE in range(
            1, _OBSERVED + 1
        ):
            registers = self._batch.registers
            counters = {
                name: registers[name] for name in self._counters_of(loop) if name in registers
            }
            bits = {name: value.view(BITS[value.itemsize]) for name, value in counters.items()}
            visit.history = [*visit.history[1 - _OBSERVED :], bits]
            if visit.iterations % _PATIENCE == _OBSERVED:
                self._plan(loop, visit, steps)
        if visit.iterations in (visit.sample.start, visit.sample.stop):
            self._reweigh()
