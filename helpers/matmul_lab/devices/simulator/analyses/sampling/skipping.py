"""Skip most iterations of a long loop, and let those that are run stand for the rest.

A loop's first iterations show how its counters and pointers move. We then move them on to the
middle of the loop, run a few iterations that each count for many, and move them on to the last
iteration. The middle is a fair sample even if the iterations grow steadily longer, as in a
triangular matrix.
"""

import functools
from dataclasses import dataclass, field

import numpy as np

from .....runtime.memory import Array
from .....runtime.specs import WARP
from ....ptx.flow import BasicBlock
from ....ptx.instruction import Instruction, backward_slice
from ....ptx.values import BITS, Registers
from ...engine.batch import Batch, Watcher
from ...engine.executable import Executable
from ...engine.loops import Loop, Reason, Stopped

_OBSERVED = 3  # iterations, from which to tell that the steps are even
_PATIENCE = 256  # iterations, after which a loop that the data could end is taken to run its course
# Iterations in the middle, by the most steps that an iteration has. Sixteen floats fill the 64
# bytes that DRAM delivers at once, so that many show how often a load finds its data at hand.
_SAMPLED = ((60, 16), (300, 8), (3000, 4), (np.inf, 2))
# The effort that a sample may take, in roughly microseconds, and what goes into it
_MOST_EFFORT, _STEP_EFFORT, _VISIT_EFFORT, _ACCESS_EFFORT = 4_000_000, 3, 50, 120
_DOUBLING_THREADS = 4096  # so many make each of those take twice as long


@dataclass
class _Visit:
    """One stay in a loop."""

    began: int  # the scheduler's steps at the end of its first iteration
    iterations: int = 0
    history: list[Registers] = field(default_factory=list)  # its counters, iteration by iteration
    steps: Registers = field(default_factory=dict)  # by which each counter moves
    sample: range = range(0)  # the iterations that count for many
    skipped: Array = field(default_factory=lambda: np.zeros(0))  # iterations in all, for each warp


def _counters(loop: Loop, needed: set[Instruction]) -> list[str]:
    """The registers that go from iteration to iteration by sums and products alone."""
    carried = {name for i in loop.code if i in needed for name in i.writes} & loop.head.live
    return [name for name in carried if loop.is_linear(backward_slice(loop.code, [name]))]


class Skipper(Watcher):
    """Follows the loops of one batch, and stops it if it takes too much effort all the same.

    `weight` is how many iterations the present one stands for.
    """

    def __init__(self, build: Executable, needed: set[Instruction], most: int, effort: int) -> None:
        """It samples at `most` so many iterations, with so many times the usual `effort`."""
        self._loops = {loop.end: loop for loop in build.loops}
        self._most, self._most_effort = most, effort * _MOST_EFFORT
        self._counters_of = functools.cache(functools.partial(_counters, needed=needed))
        self._visits: dict[BasicBlock, _Visit] = {}
        self._runs = 0  # of basic blocks
        self.epoch = 0  # it moves on whenever a long time may have gone by, as the caches see it
        self.has_guessed = False  # that the data would not end some loop early

    def begin(self, batch: Batch) -> None:
        self._batch = batch
        self._ones = self.weight = np.ones((batch.shape[0], batch.shape[1] // WARP))

    def run(self, batch: Batch, block: BasicBlock) -> None:
        """Forget the loops that this basic block lies outside of."""
        self._runs += 1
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
        fewest, most = map(self._by_warp, loop.iterations_left(self._batch))
        is_certain = np.array_equal(fewest, most)
        if not np.isfinite(most).all() or not (is_certain or visit.iterations >= _PATIENCE):
            return
        each_iteration = (steps - visit.began) / (visit.iterations - 1)
        length = min(next(n for limit, n in _SAMPLED if each_iteration <= limit), self._most)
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

    def iterate(self, batch: Batch, end: BasicBlock, steps: int) -> None:
        loop, registers = self._loops[end], batch.registers
        effort = _STEP_EFFORT * steps + _VISIT_EFFORT * self._runs + _ACCESS_EFFORT * batch.run.time
        if effort * (1 + batch.count(None) / _DOUBLING_THREADS) > self._most_effort:
            raise Stopped(loop, Reason.TOO_LONG, batch.active, 0)
        visit = self._visits.get(end) or self._visits.setdefault(end, _Visit(steps))
        visit.iterations += 1
        if visit.iterations == visit.sample.stop:
            self._jump(loop, visit, visit.skipped - visit.skipped // 2)
        elif visit.iterations > visit.sample.stop and 0 < visit.iterations % _PATIENCE <= _OBSERVED:
            counters = {n: registers[n] for n in self._counters_of(loop) if n in registers}
            bits = {name: value.view(BITS[value.itemsize]) for name, value in counters.items()}
            visit.history = [*visit.history[1 - _OBSERVED :], bits]
            if visit.iterations % _PATIENCE == _OBSERVED:
                self._plan(loop, visit, steps)
        if visit.iterations in (visit.sample.start, visit.sample.stop):
            self._reweigh()
