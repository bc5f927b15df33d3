"""The first of a launch's two passes: the optimised build, for its results and its counts."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ...errors import TooLarge
from ...results.counts import Counts
from ...runtime.launch import Launch
from ...runtime.memory import Array
from ...runtime.specs import WARP
from . import back_ends, native
from .analyses.counts.counting import Counting
from .analyses.counts.workload import Workload
from .engine.batch import Run
from .engine.executable import Executable
from .engine.execution import Execution, execute
from .engine.layout import shared_layout
from .engine.loops import MOST_WORK


class Part(NamedTuple):
    """How much of a launch to run, when all of it might take too long."""

    blocks: Array
    most_steps: int  # instructions of one thread. A longer loop is left unfinished.
    seeks_faults: bool = True  # if not, only those that the optimised build shows are found


@dataclass
class FirstPass:
    """Its stores may have been made or taken back. `execution.memory` can do either."""

    launch: Launch
    build: Executable
    blocks: Array
    is_counted: bool
    part: Part | None
    is_compiled: bool = False  # whether the results are those of compiled code
    has_results: bool = True  # or whether blocks failed, and the interpreter could not run so many

    def __post_init__(self) -> None:
        self._options: dict[str, Any] = {"most_steps": self.part and self.part.most_steps}
        short = back_ends.interpret_if_short(
            self.launch, self.build, self.blocks, self._start_counts(), **self._whole_options
        )
        self.execution = short or self._compiled()

    @property
    def _whole_options(self) -> dict[str, Any]:
        return self._options | {"is_whole": not self.part}

    @property
    def work(self) -> int:
        """Instructions times threads, if every block were like the busiest."""
        return self.execution.longest * len(self.blocks) * self.execution.lanes

    def _start_counts(self) -> tuple[Counting, Workload] | tuple[()]:
        self._counters: tuple[Counting, Workload] | tuple[()] = ()
        if self.is_counted:
            self._counters = (
                Counting(self.build, shared_layout(self.build)[0]),
                Workload(self.build),
            )
        return self._counters

    def _run_compiled(self, blocks: Array) -> native.Pass | Execution:
        mode = native.Mode.COUNTS if self.is_counted else native.Mode.RESULTS
        if not self.part:
            return back_ends.run_to_the_end(self.launch, self.build, blocks, mode)
        fuel = self.part.most_steps * math.ceil(self.launch.threads / WARP)
        return back_ends.run_compiled(self.launch, self.build, blocks, mode, fuel)

    def _compiled(self) -> Execution:
        """The blocks that fail as machine code are interpreted after the others."""
        done, left = self._run_compiled(self.blocks), np.zeros(0, int)
        counters = self._start_counts()
        if isinstance(done, Execution):
            return done
        is_shallow = all(stop.depth <= back_ends.DEEP for stop in done.stops)
        if done.stops and is_shallow and not done.is_cut_short:
            done.memory.undo()
            left = np.unique([stop.block for stop in done.stops])
            if len(left) < len(self.blocks):
                done = self._run_compiled(np.setdiff1d(self.blocks, left))
            if isinstance(done, Execution):
                return done
        layout = done.job.layout
        self.execution = Execution(self.launch, self.build, Run(layout.memory, 0, left), {})
        self.execution.longest, self.is_compiled = done.longest, True
        if done.stops:
            self.interpret_instead(is_shallow)
            return self.execution
        if counters:
            native.add_counts(done, self.build, *counters)
        if len(left):
            self.execution = execute(self.launch, self.build, left, counters, layout=layout)
            self.execution.longest = max(self.execution.longest, done.longest)
        return self.execution

    def interpret_instead(self, is_shallow: bool = True) -> None:
        """Drop the results of compiled code, which can differ where there is a fault."""
        self.execution.memory.undo()
        self.has_results, counters = False, self._start_counts()
        is_shallow = is_shallow and self.execution.longest <= back_ends.DEEP
        if self.part or (is_shallow and self.work <= MOST_WORK):
            try:
                options = self._whole_options
                self.execution = execute(self.launch, self.build, self.blocks, counters, **options)
                self.has_results, self.is_compiled = True, False
            except TooLarge:
                self._start_counts()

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
