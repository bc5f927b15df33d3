"""The second of a launch's two passes: the checking build, for its faults.

The watchers of `analyses.faults` are the only judge. A long launch is first screened by compiled
code, and they see only the blocks that it suspects.
"""

import math
import weakref
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ...compiler.program import Program
from ...errors import CompileError, Unsupported
from ...runtime.memory import Array
from ..ptx.flow import BasicBlock
from ..ptx.opcodes import Role
from . import back_ends, native, turns
from .analyses.faults import repeats
from .analyses.faults.barriers import Barriers
from .analyses.faults.copies import UnawaitedCopies
from .analyses.faults.races import Races
from .analyses.faults.unwritten import UnwrittenMemory
from .engine.batch import Batch, Watcher
from .engine.events import OF_REGISTERS, Finding, Rule
from .engine.executable import Executable
from .engine.execution import Execution, execute
from .engine.layout import Layout, lay_out
from .engine.loops import OVERHEAD, Loop, Reason, Stopped
from .explain import is_reported
from .first_pass import FirstPass
from .loader import load

_SLOWER = 40  # the checking build may take this many times the instructions of the other
_SLOWER_IN_PART = 2  # and this many, where only the start of a long loop is wanted
GLANCE = 300_000  # steps: enough for a second look at a loop that did not end
# Instructions times threads: of a launch that is watched whole, once any block is suspected; and of
# the suspected blocks of a larger one
_SMALL = _JUDGED = 5e7
_COUNTED = 5e8  # and of a launch that is watched whole once it has a fault, to count its threads
_UNKNOWN_DEPTH = 20_000  # the steps that a block is taken to have, if none has run to its end
_ENOUGH = 20_000  # steps of a block that has shown a fault
_RUN_UP = 2_000  # steps before a deep fault, from which the interpreter takes over
# It turns code that it knows to be faulty into a trap, and divides by a loop's step.
_OPTIMISERS_OWN = (Rule.ASSERTION, Rule.DIVISOR)
# The outline of each build's latest launch without a fault, if its numbers decide nothing
_faultless = weakref.WeakKeyDictionary[Executable, object]()


def checking_build(program: Program, unrolled: bool = True) -> Executable:
    """The build to seek faults in; the optimised one if the simulator cannot run the other."""
    try:
        return load(program.ptx(checking=True), checking=True, unrolled=unrolled)
    except (Unsupported, CompileError):
        return load(program.ptx())


class _Enough(Watcher):
    """Stops a long block once it has shown a fault."""

    def iterate(self, batch: Batch, end: BasicBlock, steps: int) -> None:
        if steps > _ENOUGH and batch.run.findings:
            raise Stopped(Loop(end), Reason.TOO_LONG, batch.active, 0)


class Search:
    """The search for faults, from the inputs that the first pass started with."""

    def __init__(self, first: FirstPass) -> None:
        self._first, self._launch, self._ran = first, first.launch, first.execution
        self.caveats: list[str] = []
        self._was_early = first.is_cut_short
        self._written = {region.number for region in self._ran.memory.changed}
        self._blocks = first.blocks if self._ran.stopped_in is None else self._ran.stopped_in
        self._unused: Layout | None = None  # a layout in which nothing has run
        self._is_typical = True  # whether other numbers in the arrays would have fared the same
        if self._ran.limit and self._ran.is_stalled:
            raise self._ran.limit
        is_wanted = not first.part or first.part.seeks_faults or self._ran.run.findings
        self._second = self._second_pass() if is_wanted else None

    def is_outdated(self, has_faults: bool) -> bool:
        """Whether the first pass has since shown more of what there is to watch."""
        written = {region.number for region in self._first.execution.memory.changed}
        return written != self._written or (self._was_early and not has_faults)

    def _watchers(self, build: Executable) -> list[Watcher]:
        self._ran.memory.undo()
        self._races = Races(self._written, build)
        copies = [UnawaitedCopies()] if Role.ASYNC_COPY in build.roles else []
        return [*copies, UnwrittenMemory(), Barriers(), self._races]

    def _lay_out(self, build: Executable) -> Layout:
        layout, self._unused = self._unused, None
        return layout or lay_out(self._launch, build, is_checked=True)

    def _watch(
        self,
        build: Executable,
        blocks: Array,
        most_steps: int,
        run: Callable[..., Execution | None] = execute,
    ) -> Execution | None:
        watchers, layout = self._watchers(build), self._lay_out(build)
        regions = len(layout.memory.regions)
        second = run(self._launch, build, blocks, watchers, layout=layout, most_steps=most_steps)
        # An array that is passed as a number joins the regions later.
        self._is_typical = len(layout.memory.regions) == regions and not self._races.compared_values
        if second and self._races.gave_up:
            self._is_typical = False
            self.caveats.append("there were too many atomics to follow, so a race may be hidden")
        return second

    def _screen(
        self, build: Executable, mode: native.Mode, blocks: Array, fuel: int
    ) -> native.Pass:
        if mode is native.Mode.SCREEN:
            self._ran.memory.undo()
        depth = max(self._ran.longest, _UNKNOWN_DEPTH * self._was_early)
        blocks = turns.in_order(self._launch, build, blocks)
        task = native.Task(self._launch, build, blocks, mode, fuel, _JUDGED, depth, self._written)
        return back_ends.run_compiled(task._replace(layout=self._lay_out(build)))

    def _judge(self, build: Executable, screen: native.Pass) -> Execution | None:
        """Watch the blocks that are suspected: from their start, or from just before the fault."""
        stop = min(screen.stops, key=lambda stop: stop.depth)
        blocks = np.unique([n for each in screen.stops for n in (each.block, *each.partner)])
        if stop.loop:
            return self._watch(build, blocks, GLANCE)
        is_alone = set(stop.partner) <= {stop.block} and Role.ASYNC_COPY not in build.roles
        if is_whole := stop.depth <= _ENOUGH or not is_alone:
            watchers = [*self._watchers(build), _Enough()]
            layout = self._lay_out(build)
            second = execute(
                self._launch, build, blocks, watchers, layout=layout, most_steps=math.inf
            )
            is_whole, second.limit = not second.limit, None
        else:
            fuel = stop.steps * (stop.depth - _RUN_UP) // stop.depth
            again = self._screen(build, native.Mode.SCREEN, np.array([stop.block]), fuel)
            if not again.overdue:
                again.memory.undo()
                return None
            second = back_ends.take_over(again, self._watchers(build), 4 * _RUN_UP)
        for finding in second.run.findings.values():
            finding.has_all_threads = is_whole and not screen.is_cut_short
        return second

    def _screened(self, build: Executable, most_steps: int) -> Execution | None:
        """None if no block is suspected."""
        fuel = max(most_steps * self._launch.warps, back_ends.FIRST_FUEL)
        work = math.inf if self._was_early else self._first.work + self._ran.longest * OVERHEAD
        for mode in (native.Mode.OUTLINE, native.Mode.SCREEN):
            try:
                screen = self._screen(build, mode, self._blocks, fuel)
            except native.NoOutline:
                continue
            screen.memory.undo()
            if not screen.stops:
                self._is_typical = mode is native.Mode.OUTLINE and not screen.has_new_regions
                return None
            if work <= _SMALL:
                break
            second = self._judge(build, screen)
            faults = list(filter(self._is_fault, second.run.findings.values())) if second else []
            if work <= _COUNTED and not all(fault.has_all_threads for fault in faults):
                break
            if faults or (second and second.limit):
                return second
        if self._was_early:
            return None  # there will be another search, once the launch has been interpreted
        if not self._first.is_interpretable:
            raise self._first.too_large()
        return self._watch(build, self._blocks, most_steps)

    def _is_fault(self, finding: Finding) -> bool:
        return is_reported(finding, self._launch.program)

    def _in_every_block(self, build: Executable, most_steps: int) -> Execution | None:
        self._unused = self._lay_out(build)
        outline = repeats.outline(self._launch, self._unused.memory, self._blocks)
        is_clean = self._first.has_results and not self._ran.run.findings
        if is_clean and _faultless.get(build) == outline:
            return None
        second = None
        is_short = self._first.work <= back_ends.compiling_work(self._first.build)
        needs_lockstep = is_short and turns.may_steer(self._launch, build)
        if needs_lockstep or not (
            self._first.compiled and back_ends.can_compile(self._launch, build)
        ):
            second = self._watch(build, self._blocks, most_steps, back_ends.interpret_if_short)
        second = second or self._screened(build, most_steps)
        is_clean = is_clean and not (second and (second.run.findings or second.limit))
        if self._is_typical and is_clean and build.is_oblivious:
            _faultless[build] = outline
        return second

    def _second_pass(self) -> Execution | None:
        program, part, ran = self._launch.program, self._first.part, self._ran
        if part and ran.limit:
            most_steps = _SLOWER_IN_PART * part.most_steps
            return self._watch(checking_build(program), self._blocks, most_steps)
        # An unrolled loop has lost some of its lines, and its counter.
        if ran.stopped_in is not None and not ran.is_stalled:
            return self._watch(checking_build(program, unrolled=False), self._blocks, GLANCE)
        if not (build := checking_build(program)).is_checking:
            self.caveats.append("faults were sought in optimised code, which can hide some")
        most_steps = GLANCE + _SLOWER * ran.longest
        if (second := self._in_every_block(build, most_steps)) and second.endless:
            blocks = self._blocks if second.stopped_in is None else second.stopped_in
            return self._watch(checking_build(program, unrolled=False), blocks, most_steps)
        if second and second.limit and second.is_stalled:  # some blocks wait for the rest
            second = self._watch(build, self._first.blocks, most_steps)
        if second and second.limit:
            self.caveats.append("the search for faults stopped early, in a very long loop")
        return second

    def findings(self) -> list[Finding]:
        """Those of both passes. The first may have found more since this search was made."""
        ran, second = self._first.execution, self._second
        findings = list(second.run.findings.values()) if second else []
        seen = {finding.kind for finding in findings}
        for finding in ran.run.findings.values():
            is_new = finding.kind not in seen or finding.rule in OF_REGISTERS
            if is_new and not (finding.rule in _OPTIMISERS_OWN and findings):
                findings.append(
                    replace(finding, time=finding.time + (second.run.time if second else 0))
                )
        if ran.limit and not findings and not self._first.part:
            raise ran.limit
        return list(filter(self._is_fault, findings))
