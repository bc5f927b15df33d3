"""Simulate one launch: once for its results and counts, and once more to find its faults.

Results come from the optimised build, so they are the GPU's, bit for bit. But the optimiser
assumes that a kernel has no faults and may erase the evidence, so faults are sought in a second
build, which keeps every access just as the source has it.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...results.counts import Counts
from ...runtime.device import Outcome
from ...runtime.launch import Launch
from ...runtime.memory import Array
from .analyses.faults.swaps import unfenced_locks
from .engine.events import Finding
from .engine.execution import execute
from .engine.layout import lay_out
from .explain import diagnose
from .explain.indexing import Follower
from .explain.naming import Namer
from .first_pass import FirstPass, Part
from .isa.printf import transcript
from .loader import load
from .search import GLANCE, Search, checking_build

_NO_RESULTS = (
    "the simulator stopped at the fault, since the rest would take too long, so the arrays are as "
    "they were and nothing was counted"
)


class Use(NamedTuple):
    """The first and the last byte of an allocation that a launch used in one way."""

    kind: str  # "read", "write" or "atomic"
    first: int  # addresses
    last: int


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


def simulate(launch: Launch, count: bool, part: Part | None) -> Simulation:
    """Run a launch, or a part of it. If it is refused or interrupted, its buffers are unchanged."""
    build, namer = load(launch.program.ptx()), Namer.of(launch)
    if part and build.is_cooperative:  # no block gets far without all the others
        steps = part.most_steps * len(part.blocks) // launch.blocks + 1
        part = part._replace(blocks=np.arange(launch.blocks), most_steps=steps)
    if part:
        blocks = part.blocks
    elif count:  # counts need every block
        blocks = np.arange(launch.blocks)
    else:
        blocks = launch.blocks_to_run()

    def rerun(follower: Follower) -> None:
        build = follower.instrumented(checking_build(launch.program))
        block, layout = np.array(follower.thread[:1]), lay_out(launch, build, is_checked=True)
        execute(launch, build, block, [follower], layout=layout, most_steps=GLANCE)

    first = FirstPass(launch, build, blocks, count, part)
    try:
        search = Search(first)
        first.settle(kinds := {finding.kind for finding in search.findings()})
        if first.has_results and search.is_outdated(has_faults=bool(kinds)):
            search = Search(first)
        if findings := search.findings():
            first.execution.memory.undo()
        diagnoses = diagnose(findings, namer, rerun)
    except BaseException:
        first.execution.memory.undo()
        raise
    ran = first.execution
    if first.has_results:
        ran.memory.redo()
        ran.memory.commit()
    caveats = [*sorted(ran.run.caveats), *search.caveats, *[_NO_RESULTS] * (not first.has_results)]
    caveats += () if diagnoses else unfenced_locks(build)
    caveat = f"In this launch of `{launch.program.name}`, {'; '.join(caveats)}."
    return Simulation(
        faults=tuple(fault for fault, _ in diagnoses),
        caveats=(caveat,) if caveats else (),
        printed=transcript(ran.run.printed),
        is_finished=ran.stopped_in is None and first.has_results,
        unordered_threads=launch.blocks * launch.threads * build.may_depend_on_order,
        findings=tuple(finding for _, finding in diagnoses),
        namer=namer,
        counts=first.counts(),
        uses=tuple(
            Use(kind, region.address + low, region.address + high - 1)
            for region in ran.memory.in_space("global", "const")
            for kind, (low, high) in region.spans.items()
        ),
    )
