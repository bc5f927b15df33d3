"""Simulate one launch: once for its results and counts, and once more to find its faults.

Results come from the optimised build, so they are the GPU's, bit for bit. But the optimiser
assumes that a kernel has no faults and may erase the evidence, so faults are sought in a second
build, which keeps every access just as the source has it.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ...compiler.program import Program
from ...errors import CompileError, Unsupported
from ...results.counts import Counts
from ...runtime.device import Outcome
from ...runtime.launch import Launch
from ...runtime.memory import Array
from .analyses.counts.counting import Counting
from .analyses.counts.workload import Workload
from .analyses.faults import races, repeats
from .analyses.faults.barriers import Barriers
from .analyses.faults.copies import UnawaitedCopies
from .analyses.faults.unwritten import UnwrittenMemory
from .engine.budget import blocks_to_run
from .engine.events import OF_REGISTERS, Finding, Rule
from .engine.executable import Executable
from .engine.execution import Execution, execute
from .engine.layout import lay_out, shared_layout
from .explain import diagnose
from .explain.indexing import Follower
from .explain.naming import Namer
from .isa.printf import transcript
from .loader import load

_CHECKED_WORK = 4e8  # instructions times threads; past this, only a sample of the blocks is checked
_SAMPLED_BLOCKS = 7
_SLOWER = 40  # the checking build may take this many times the instructions of the other
_SLOWER_IN_PART = 2  # and this many, where only the start of a long loop is wanted
_GLANCE = 300_000  # steps: enough for a second look at a loop that did not end
# It turns code that it knows to be faulty into a trap, and divides by a loop's step.
_OPTIMISERS_OWN = (Rule.ASSERTION, Rule.DIVISOR)
_faultless = repeats.Faultless()


class Use(NamedTuple):
    """The first and the last byte of an allocation that a launch used in one way."""

    kind: str  # "read", "write" or "atomic"
    first: int  # addresses
    last: int


class Part(NamedTuple):
    """How much of a launch to run, when all of it might take too long."""

    blocks: Array
    most_steps: int  # instructions of one thread. A longer loop is left unfinished.
    seeks_faults: bool = True  # if not, only those that the optimised build shows are found


@dataclass(frozen=True, kw_only=True)
class Simulation(Outcome):
    is_finished: bool  # whether every thread that it started came to its end
    unordered_threads: int  # all of the launch's, if their order could change its result; or 0
    findings: tuple[Finding, ...]  # what each fault was made from
    namer: Namer
    counts: Counts
    uses: tuple[Use, ...]


def telling_blocks(launch: Launch) -> Array:
    """The blocks in which mistakes show: the corners, their neighbours, and one in the middle."""
    across, last = launch.grid[0], launch.blocks - 1
    chosen = np.array([0, 1, across - 1, across, last // 2, last - across + 1, last])
    return np.unique(chosen.clip(0, last))


def checking_build(program: Program, unrolled: bool = True) -> Executable:
    """The build to seek faults in; the optimised one if the simulator cannot run the other."""
    try:
        return load(program.ptx(checking=True), checking=True, unrolled=unrolled)
    except (Unsupported, CompileError):
        return load(program.ptx())


class _Search:
    """The search for faults, from the inputs that the first pass started with."""

    def __init__(self, first: Execution, part: Part | None) -> None:
        self.first, self.caveats = first, sorted(first.run.caveats)
        self._part = part
        launch, changed = first.launch, first.memory.changed
        self._watched = {region.number for region in changed if region.size <= races.LARGEST_REGION}
        if large := [region.name for region in changed if region.number not in self._watched]:
            self.caveats.append(f"{', '.join(large)} is too large to be watched for races")
        self._blocks = blocks = first.run.blocks
        if first.stopped_in is not None:
            self._blocks = first.stopped_in
        elif first.work(len(blocks)) > _CHECKED_WORK and len(blocks) > _SAMPLED_BLOCKS + 1:
            self._blocks = telling_blocks(launch)
            if first.executable.may_wait_for_blocks:  # each perhaps for the one before it
                self._blocks = blocks[:_SAMPLED_BLOCKS]

    def _watch(self, build: Executable, most_steps: int) -> Execution:
        race_watcher = races.Races(self._watched, build)
        watchers = [UnwrittenMemory(), Barriers(), race_watcher]
        if "cp.async" in build.ops:
            watchers.insert(0, UnawaitedCopies())
        launch = self.first.launch
        layout = lay_out(launch, build, is_checked=True)
        outline = repeats.outline(launch, layout.memory, self._blocks)
        is_clean = not self.first.run.findings and self.first.stopped_in is None
        if is_clean and _faultless.repeats(build, outline):
            return self.first  # which has found nothing either
        outlined = len(layout.memory.regions)  # an array that is passed as a number joins later
        again = execute(launch, build, self._blocks, watchers, layout=layout, most_steps=most_steps)
        is_outlined = len(layout.memory.regions) == outlined and not race_watcher.compared_values
        if race_watcher.gave_up:
            self.caveats.append("there were too many atomics to follow, so a race may be hidden")
        elif is_outlined and not (again.run.findings or again.limit):
            _faultless.note(build, outline)
        return again

    def _second_pass(self) -> Execution:
        program = self.first.launch.program
        if self._part and self.first.limit:
            return self._watch(checking_build(program), _SLOWER_IN_PART * self._part.most_steps)
        # An unrolled loop has lost some of its lines, and its counter.
        if self.first.stopped_in is not None and not self.first.is_stalled:
            return self._watch(checking_build(program, unrolled=False), _GLANCE)
        if not (build := checking_build(program)).is_checking:
            self.caveats.append("faults were sought in optimised code, which can hide some")
        most_steps = _GLANCE + _SLOWER * self.first.longest
        if (second := self._watch(build, most_steps)).endless:
            return self._watch(checking_build(program, unrolled=False), most_steps)
        if second.limit and second.is_stalled and len(self._blocks) < len(self.first.run.blocks):
            self._blocks = self.first.run.blocks  # the sample waits for the rest
            second = self._watch(build, most_steps)
        if self.first.stopped_in is None and len(self._blocks) < len(self.first.run.blocks):
            self.caveats.append(
                f"every address was checked, but races and unwritten reads were sought only in a "
                f"sample of {len(self._blocks)} of the {self.first.launch.blocks:,} blocks"
            )
        if second.limit:
            self.caveats.append("the search for faults stopped early, in a very long loop")
        return second

    def findings(self) -> list[Finding]:
        if self.first.limit and self.first.is_stalled:
            raise self.first.limit
        if self._part and not self._part.seeks_faults and not self.first.run.findings:
            return []
        first, second = self.first, self._second_pass()
        findings = list(second.run.findings.values())
        seen = {finding.kind for finding in findings}
        for finding in first.run.findings.values():
            is_new = finding.kind not in seen or finding.rule in OF_REGISTERS
            if is_new and not (finding.rule in _OPTIMISERS_OWN and findings):
                finding.time += second.run.time
                findings.append(finding)
        if first.limit and not findings and not self._part:
            raise first.limit
        return findings


def _counts(launch: Launch, executable: Executable, lines: Counting, threads: Workload) -> Counts:
    workload: dict[str, Any] = threads.result() | {
        "launches": 1,
        "blocks": launch.blocks,
        "threads": launch.blocks * math.prod(launch.block),
        "shared_bytes": shared_layout(executable)[1] + launch.shared_bytes,
    }
    return replace(lines.result(), **workload)


def simulate(launch: Launch, count: bool, part: Part | None) -> Simulation:
    """Run a launch, or a part of it. If it is refused or interrupted, its buffers are unchanged."""
    executable = load(launch.program.ptx())
    counters = (
        (Counting(executable, shared_layout(executable)[0]), Workload(executable))
        if count
        else None
    )
    if part and executable.is_cooperative:  # no block gets far without all the others
        steps = part.most_steps * len(part.blocks) // launch.blocks + 1
        part = part._replace(blocks=np.arange(launch.blocks), most_steps=steps)
    if part:
        blocks = part.blocks
    elif count:  # counts need every block
        blocks = np.arange(launch.blocks)
    else:
        blocks = blocks_to_run(launch)
    most_steps = part.most_steps if part else None
    first = execute(
        launch, executable, blocks, counters or (), most_steps=most_steps, is_whole=not part
    )
    search, namer = _Search(first, part), Namer.of(launch)

    def rerun(follower: Follower) -> None:
        build = follower.instrumented(checking_build(launch.program))
        block, layout = np.array(follower.thread[:1]), lay_out(launch, build, is_checked=True)
        execute(launch, build, block, [follower], layout=layout, most_steps=_GLANCE)

    diagnoses = diagnose([f for f in search.findings() if not f.is_allowed], namer, rerun)
    first.memory.swap()
    first.memory.commit()
    caveat = f"In this launch of `{launch.program.name}`, {'; '.join(search.caveats)}."
    return Simulation(
        faults=tuple(fault for fault, _ in diagnoses),
        caveats=(caveat,) if search.caveats else (),
        printed=transcript(first.run.printed),
        is_finished=first.stopped_in is None,
        unordered_threads=launch.blocks * launch.threads * executable.may_depend_on_order,
        findings=tuple(finding for _, finding in diagnoses),
        namer=namer,
        counts=_counts(launch, executable, *counters) if counters else Counts(),
        uses=tuple(
            Use(kind, region.address + low, region.address + high - 1)
            for region in first.memory.in_space("global", "const")
            for kind, (low, high) in region.spans.items()
        ),
    )
