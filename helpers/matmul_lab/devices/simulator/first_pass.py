"""The first of a launch's two passes: the optimised build, for its results and its counts."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ...errors import MayNotEnd, TooLarge
from ...results.counts import Counts
from ...runtime.launch import Launch
from ...runtime.memory import Array
from . import back_ends, native
from .analyses.counts.counting import Counting
from .analyses.counts.workload import Workload
from .engine.batch import Run
from .engine.events import Kind
from .engine.executable import Executable
from .engine.execution import Execution, execute
from .engine.layout import shared_layout
from .engine.loops import MOST_WORK

MOST_INTERPRETED_THREADS = 1 << 27
_LEFT_WORK = 2e9  # of the blocks that fail as machine code. With more, all are interpreted.


class Part(NamedTuple):
    """How much of a launch to run, when all of it might take too long."""

    blocks: Array
    most_steps: int  # instructions of one thread. A longer loop is left unfinished.
    seeks_faults: bool = True  # if not, only those that the optimised build shows are found


class FirstPass:
    """Its stores may have been made or taken back. `execution.memory` can do either.

    If some blocks fail as machine code, it has no results until `interpret_the_rest` is called.
    """

    def __init__(
        self, launch: Launch, build: Executable, blocks: Array, count: bool, part: Part | None
    ) -> None:
        self.launch, self.build, self.blocks, self.part = launch, build, blocks, part
        self._is_counted, self._failed = count, np.zeros(0, int)
        self.is_compiled, self.has_results, self.is_cut_short = False, True, False
        options: dict[str, Any] = {"most_steps": part and part.most_steps, "is_whole": not part}
        if short := back_ends.interpret_if_short(
            launch, build, blocks, self._start_counts(), **options
        ):
            self.execution = short
        elif not self._run_compiled(blocks) and part:
            self.execution.memory.undo()
            self._take(execute(launch, build, blocks, self._start_counts(), **options))

    @property
    def work(self) -> int:
        """Instructions times threads, if every block were like the busiest."""
        return self.execution.longest * len(self.blocks) * self.execution.lanes

    @property
    def is_interpretable(self) -> bool:
        """Whether all of it is within the interpreter's limits."""
        threads = len(self.blocks) * self.execution.lanes
        return self.work <= MOST_WORK and threads <= MOST_INTERPRETED_THREADS

    def _start_counts(self) -> tuple[Counting, Workload] | tuple[()]:
        self._counters: tuple[Counting, Workload] | tuple[()] = ()
        if self._is_counted:
            starts, _ = shared_layout(self.build)
            self._counters = Counting(self.build, starts), Workload(self.build)
        return self._counters

    def _take(self, execution: Execution) -> None:
        self.execution = execution
        self.is_compiled, self.has_results, self.is_cut_short = False, True, False

    def _run_compiled(self, blocks: Array) -> bool:
        """Returns whether that gave their results."""
        counters, part = self._start_counts(), self.part
        mode = native.Mode.COUNTS if counters else native.Mode.RESULTS
        fuel = part.most_steps * self.launch.warps if part else 0
        task = native.Task(self.launch, self.build, blocks, mode, fuel, _LEFT_WORK)
        task = task._replace(counting=counters[0] if counters else None)
        done = back_ends.run_compiled(task) if part else back_ends.run_to_the_end(task)
        if isinstance(done, Execution):  # which has found an endless loop
            self._take(done)
            return True
        self._layout, self._failed = done.job.layout, np.unique([s.block for s in done.stops])
        self.execution = Execution(self.launch, self.build, Run(done.memory, 0, blocks), {})
        self.execution.longest, self.is_cut_short = done.longest, done.is_cut_short
        self.is_compiled, self.has_results = True, not done.stops
        try:
            if counters and self.has_results:
                done.add_counts(*counters)
        except BaseException:
            done.memory.undo()
            raise
        return self.has_results

    def interpret_the_rest(self, kinds: Collection[Kind]) -> None:
        """Get the interpreter's results wherever they could differ, given the kinds of fault.

        A launch that has a fault is not worth a long wait, and may be left with no results.
        """
        if not self.is_compiled or (self.has_results and Kind.RACE not in kinds):
            return
        self.execution.memory.undo()
        self.has_results, longest = False, self.execution.longest
        try:
            if not kinds or longest <= back_ends.DEEP:
                self._interpret(Kind.RACE in kinds, back_ends.DEEP if kinds else None)
        except (TooLarge, MayNotEnd):
            if not kinds:
                raise
        if not self.has_results:
            self._start_counts()

    def _interpret(self, has_race: bool, most_steps: int | None) -> None:
        options: dict[str, Any] = {"most_steps": most_steps, "is_whole": True}
        failed, others = self._failed, np.setdiff1d(self.blocks, self._failed)
        if not has_race and not self.is_cut_short and len(others) and self._run_compiled(others):
            self.has_results, options["layout"] = False, self._layout
            rest = execute(self.launch, self.build, failed, self._counters, **options)
        else:
            self.execution.memory.undo()
            if not self.is_interpretable:
                raise self.too_large()
            rest = execute(self.launch, self.build, self.blocks, self._start_counts(), **options)
        if rest.limit:
            raise rest.limit
        rest.longest = max(rest.longest, self.execution.longest)
        self._take(rest)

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
