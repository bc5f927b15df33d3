"""The first of a launch's two passes: the optimised build, for its results and its counts."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ...errors import MayNotEnd, TooLarge
from ...results.counts import Counts
from ...runtime.launch import Launch, Order
from ...runtime.memory import Array
from . import back_ends, native, turns
from .analyses.counts.counting import Counting
from .analyses.counts.workload import Workload
from .engine.batch import Run
from .engine.events import Kind
from .engine.executable import Executable
from .engine.execution import Execution, execute
from .engine.layout import shared_layout
from .engine.loops import MOST_WORK, OVERHEAD

MOST_INTERPRETED_THREADS = 1 << 27
_LEFT_WORK = 2e9  # of the blocks that fail as machine code. With more, all are interpreted.
_Counters = tuple[Counting, Workload] | tuple[()]


class Part(NamedTuple):
    """How much of a launch to run, when all of it might take too long."""

    blocks: Array
    most_steps: int  # instructions of one thread. A longer loop is left unfinished.
    seeks_faults: bool = True  # if not, only those that the optimised build shows are found


class FirstPass:
    """Its stores may have been made or taken back. `execution.memory` can do either.

    Its results are not final until `settle` has been told what faults the launch has.
    """

    def __init__(
        self, launch: Launch, build: Executable, blocks: Array, count: bool, part: Part | None
    ) -> None:
        self.launch, self.build, self.blocks, self.part = launch, build, blocks, part
        self._is_counted, self._order = count, turns.in_order(launch, build, blocks)
        self.compiled: native.Pass | None = None  # if `execution` is of machine code
        self.has_results = True
        self._shows_order = turns.shows_order(launch, build)
        is_ordered = self._shows_order and back_ends.can_compile(launch, build)
        self._turns = turns.Turns(launch, build) if is_ordered and not part else None
        watchers = [*self._start_counts(), *filter(None, [self._turns])]
        options: dict[str, Any] = {"most_steps": part and part.most_steps, "is_whole": not part}
        if short := back_ends.interpret_if_short(launch, build, blocks, watchers, **options):
            self.execution = short
        elif not self._run_compiled(self._order) and part:
            self.execution.memory.undo()
            self._take(execute(launch, build, blocks, self._start_counts(), **options))

    @property
    def is_cut_short(self) -> bool:
        """Whether so many blocks failed as machine code that the others were not begun."""
        return bool(self.compiled and self.compiled.is_cut_short)

    @property
    def work(self) -> int:
        """Instructions times threads, if every block were like the busiest."""
        return self.execution.longest * len(self.blocks) * self.execution.lanes

    @property
    def _work_in_turn(self) -> int:
        return self.execution.longest * self.launch.warps * len(self.blocks) * OVERHEAD

    @property
    def is_interpretable(self) -> bool:
        """Whether all of it is within the interpreter's limits."""
        threads = len(self.blocks) * self.execution.lanes
        return self.work <= MOST_WORK and threads <= MOST_INTERPRETED_THREADS

    def _start_counts(self) -> _Counters:
        self._counters: _Counters = ()
        if self._is_counted:
            self._counters = Counting(self.build), Workload(self.build)
        return self._counters

    def _take(self, execution: Execution) -> None:
        self.execution, self.compiled, self.has_results = execution, None, True
        self._turns = None

    def _run_compiled(self, blocks: Array) -> bool:
        """Returns whether that gave their results."""
        counters = self._start_counts()
        mode, part = native.Mode.COUNTS if counters else native.Mode.RESULTS, self.part
        fuel = part.most_steps * self.launch.warps if part else 0
        task = native.Task(self.launch, self.build, blocks, mode, fuel, _LEFT_WORK)
        task = task._replace(counting=counters[0] if counters else None)
        is_whole = not part and len(blocks) == len(self.blocks)
        if not part and not is_whole:  # each of these has been seen to end
            task = task._replace(fuel=back_ends.MOST_FUEL)
        done = back_ends.run_to_the_end(task) if is_whole else back_ends.run_compiled(task)
        if isinstance(done, Execution):  # which has found an endless loop
            self._take(done)
            return True
        self._take(Execution(self.launch, self.build, Run(done.memory, 0, blocks), {}))
        self.execution.longest, self.compiled = done.longest, done
        self.has_results = not done.stops
        if counters and self.has_results:
            try:
                done.add_counts(counters[1])
            except BaseException:
                done.memory.undo()
                raise
        return self.has_results

    def _interpret(self, order: Order, most_steps: int | None = None) -> None:
        """All the blocks."""
        self.execution.memory.undo()
        if not self.is_interpretable:
            raise self.too_large()
        launch, in_turn = replace(self.launch, order=order), order is Order.IN_TURN
        blocks, counters = self._order if in_turn else self.blocks, self._start_counts()
        ran = execute(
            launch, self.build, blocks, counters, most_steps=most_steps, is_whole=not in_turn
        )
        if ran.limit:
            raise ran.limit
        ran.longest //= launch.warps if in_turn else 1
        self._take(ran)

    def _keep_turns(self) -> None:
        """Run it again, with its atomics in order. A budget has been charged for it once."""
        (first := self.execution).memory.undo()
        self.launch = replace(self.launch, budget=None)
        if back_ends.takes_on(self.launch, self.build, self._work_in_turn, self._is_counted):
            self._interpret(Order.IN_TURN)
        else:
            self._run_compiled(self._order)
        if first.run.printed and self.execution.run.printed:  # in either order
            self._interpret(Order.LOCKSTEP)

    def settle(self, kinds: Collection[Kind]) -> None:
        """Get the results that both back ends agree on, given the kinds of fault. See `turns`.

        A launch that has a fault is not worth a long wait, and may be left with no results.
        """
        has_ended = self.execution.stopped_in is None
        if self._turns and not self._turns.were_kept and has_ended and not kinds:
            self._keep_turns()
        needs_lockstep = Kind.RACE in kinds or (bool(kinds) and self._shows_order)
        if not (done := self.compiled) or (self.has_results and not needs_lockstep):
            return
        self.execution.memory.undo()
        self.has_results, longest = False, self.execution.longest
        most_steps = back_ends.DEEP if kinds else None
        try:
            if not kinds or longest <= back_ends.DEEP:
                needs_all = needs_lockstep or self._shows_order or done.is_cut_short
                if needs_all or not self._interpret_failed(done, most_steps):
                    self._interpret(Order.LOCKSTEP, most_steps)
                run = self.execution.run  # which may only have done what cannot be compiled
                is_short = self._work_in_turn <= back_ends.compiling_work(self.build)
                if self._shows_order and is_short and not (kinds or run.printed or run.findings):
                    self._interpret(Order.IN_TURN)
                self.execution.longest = max(self.execution.longest, longest)
        except (TooLarge, MayNotEnd):
            self.execution.memory.undo()
            self.has_results = False
            if not kinds:
                raise
        if not self.has_results:
            self._start_counts()

    def _interpret_failed(self, done: native.Pass, most_steps: int | None) -> bool:
        """And run the other blocks as machine code. Returns whether none of those failed now."""
        failed = np.unique([stop.block for stop in done.stops])
        others = np.setdiff1d(self.blocks, failed)
        if not len(others) or not self._run_compiled(others):
            return False
        assert self.compiled
        options: dict[str, Any] = {"layout": self.compiled.job.layout, "most_steps": most_steps}
        rest = execute(self.launch, self.build, failed, self._counters, is_whole=True, **options)
        if rest.limit:
            raise rest.limit
        self._take(rest)
        return True

    def too_large(self) -> TooLarge:
        return TooLarge(
            f"This launch of `{self.launch.program.name}` is too large for the simulator. It does "
            "something that only the interpreter can follow, such as passing data between blocks "
            f"or printing from many of them, and that stops at {MOST_WORK:.0e} instructions over "
            "all threads. Use smaller arrays, or a GPU.",
            max(self.work / MOST_WORK, 2),
            self.execution.longest,
        )

    def counts(self) -> Counts:
        if not self._counters:
            return Counts()
        (lines, threads), launch = self._counters, self.launch
        workload: dict[str, Any] = threads.result() | {
            "launches": 1,
            "blocks": launch.blocks,
            "threads": launch.blocks * launch.threads,
            "shared_bytes": shared_layout(self.build)[1] + launch.shared_bytes,
        }
        return replace(lines.result(), **workload)
