"""Choose between the interpreter and compiled code, which give the same results.

Every launch starts in the interpreter, which needs no time to get ready. As soon as it is seen to
be more work there than compiling would be, it starts again as machine code.
"""

import math
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...errors import MayNotEnd, interruptible
from ...runtime.launch import Launch, Order
from ...runtime.memory import Array
from ..ptx.flow import BasicBlock
from . import native, turns
from .analyses.counts.counting import Counting
from .engine.batch import Batch, Watcher
from .engine.executable import Executable
from .engine.execution import Execution, execute, whereabouts
from .engine.loops import OVERHEAD, Loop

PATIENCE = 1.0  # tests make this 0 or infinite, to get one back end
# Work is instructions times threads. Compiling takes as long as interpreting this much.
_COMPILING = 6e7, 1.6e5  # for any kernel, and for each of its instructions
_BRIEF = 1e7
_HABIT, _EXPECTED = 6, 3  # after so many launches, as in a check, so many more are expected
# Fuel is the instructions of a block's warps. At the first amount, its loop is looked into.
FIRST_FUEL, MOST_FUEL = 10**8, 2 * 10**9
DEEP = 200_000  # steps: the most that a faulty block is interpreted for, to get its results
_LOOK = 20_000  # the steps for which the interpreter goes on with a block that has run out of fuel


@dataclass
class _Record:
    """What the interpreter has done with a build. Its work is infinite once that is compiled."""

    launches: int = 0
    work: float = 0

    def note(self, work: float) -> None:
        self.launches, self.work = self.launches + 1, self.work + work


_records = weakref.WeakKeyDictionary[Executable, dict[bool, _Record]]()


def _record(build: Executable, is_counted: bool) -> _Record:
    """Code that counts is compiled apart from code that does not."""
    return _records.setdefault(build, {}).setdefault(is_counted, _Record())


class _Outgrown(Exception):
    pass


class _Patience(Watcher):
    """It takes the blocks that have yet to start to be like those that are running."""

    def __init__(self, work: float, blocks: int, loops: Sequence[Loop]) -> None:
        self.used, self._work, self._blocks, self._steps = 0, work, blocks, 0
        self._loops = {loop.end: loop for loop in loops}  # that have not been looked at
        self._passed: dict[BasicBlock, int] = {}  # what had been used when each last came round

    def begin(self, batch: Batch) -> None:
        self._blocks, self._steps = self._blocks - batch.shape[0], 0

    def run(self, batch: Batch, block: BasicBlock) -> None:
        self._steps += (work := native.work_of(block))
        self.used += work * batch.shape[0] * batch.shape[1] + (len(block.body) + 1) * OVERHEAD
        if self.used + self._steps * self._blocks * batch.shape[1] > self._work:
            raise _Outgrown

    def iterate(self, batch: Batch, end: BasicBlock, steps: int) -> None:
        """Once the launch is no longer brief, see how many iterations each loop has left."""
        last, self._passed[end] = self._passed.get(end), self.used
        if last and self.used > _BRIEF and (loop := self._loops.pop(end, None)):
            left = loop.iterations_left(batch)[0][batch.active].max()
            if math.isfinite(left) and self.used + left * (self.used - last) > self._work:
                raise _Outgrown


def can_compile(launch: Launch, build: Executable) -> bool:
    return launch.order is Order.LOCKSTEP and not launch.cluster and native.is_traceable(build)


def compiling_work(build: Executable) -> float:
    return _COMPILING[0] + _COMPILING[1] * build.size


def _patience(launch: Launch, build: Executable, record: _Record) -> float:
    """The work that the interpreter may do for a launch, before it had better be compiled.

    Many short launches add up to a long one. But the choice must not hang on earlier launches
    where it could show: in what a budget is charged, or in a fault that only some orders have.
    """
    work = compiling_work(build)
    if not launch.budget and not (build.is_checking and turns.may_steer(launch, build)):
        each = work / _EXPECTED if record.launches >= _HABIT else work
        work = max(min(each, 2 * work - record.work), 0)
    return PATIENCE if math.isinf(PATIENCE) else PATIENCE * work


def takes_on(launch: Launch, build: Executable, work: float, is_counted: bool) -> bool:
    """Whether the interpreter is to do so much more work for a launch."""
    is_short = work <= _patience(launch, build, record := _record(build, is_counted))
    record.note(work if is_short else math.inf)
    return is_short


def interpret_if_short(
    launch: Launch, build: Executable, blocks: Array, watchers: Sequence[Watcher], **options: Any
) -> Execution | None:
    """`execute`, unless the launch had better be compiled."""
    if not can_compile(launch, build):
        return execute(launch, build, blocks, watchers, **options)
    record = _record(build, any(isinstance(watcher, Counting) for watcher in watchers))
    if not (patience := _patience(launch, build, record)):
        return None
    allowance = launch.budget
    spent = allowance.used if allowance else 0
    watcher = _Patience(patience, len(blocks), build.loops)
    try:
        execution = execute(launch, build, blocks, [watcher, *watchers], **options)
    except _Outgrown:
        record.note(math.inf)
        if allowance:
            allowance.used = spent
        return None
    record.note(watcher.used)
    return None if execution.limit and not execution.is_stalled else execution


def run_compiled(task: native.Task) -> native.Pass:
    started: list[native.Pass] = []
    with interruptible(
        lambda: whereabouts(task.launch.program, started[-1].line if started else 0)
    ):
        done = native.run(task, started.append)
    if allowance := task.launch.budget:
        allowance.used += done.longest * OVERHEAD
    return done


def take_over(done: native.Pass, watchers: Sequence[Watcher] = (), steps: int = _LOOK) -> Execution:
    """Interpret so many more steps of the block that has run out of fuel, then restore memory.

    The result has a `limit` only if a loop is seen to need more fuel than any block is given.
    """
    stop, launch, build = done.overdue, done.task.launch, done.task.build
    assert stop
    handover = native.Handover(stop.worker, build, steps)
    most_steps = MOST_FUEL / launch.warps
    options: dict[str, Any] = {"layout": done.job.layout, "most_steps": most_steps}
    look = execute(launch, build, np.array([stop.block]), [handover, *watchers], **options)
    look.limit = None if handover.is_over else look.limit
    return look


def run_to_the_end(task: native.Task) -> native.Pass | Execution:
    """An execution, if a loop turns out to be endless. One that is only too long is refused."""
    for fuel, steps in ((FIRST_FUEL, _LOOK), (MOST_FUEL, DEEP)):
        done = run_compiled(task._replace(fuel=fuel))
        if not done.overdue:
            return done
        if (look := take_over(done, steps=steps)).endless:
            return look
        if look.limit:
            raise look.limit
    raise MayNotEnd.in_loop(done.line, f"over {MOST_FUEL:,} instructions of one block")
