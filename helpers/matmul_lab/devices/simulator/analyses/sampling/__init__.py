"""Find what a launch of any size would ask of a GPU, by running a small part of it.

A few `blocks` stand for the grid, a few iterations for each long loop (`skipping`), and only what
decides a branch or an address is computed (`skeleton`). `tally` counts what they do, and
`footprints` works out what the caches can spare them. Nothing here knows how fast any GPU is.
"""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .....errors import Fault, KernelFault, Unsupported
from .....runtime.launch import Launch
from .....runtime.memory import Array
from .....runtime.specs import WARP
from ....ptx.flow import BasicBlock
from ....ptx.opcodes import Role
from ...engine.batch import Watcher
from ...engine.events import Finding, Kind
from ...engine.executable import Executable
from ...engine.execution import Execution, execute
from ...explain import diagnose
from ...explain.naming import Namer
from ...loader import load
from ..counts.issue_costs import Assembly
from .blocks import Choice
from .contents import Contents, SampledRegion, lay_out_sample
from .footprints import Footprint, busiest_slice
from .requests import Requests
from .skeleton import Skeleton
from .skipping import Skipper
from .tally import Stream, Tally

_THREADS, _FEWEST_BLOCKS, _MOST_BLOCKS = 4096, 6, 32  # in a sample
_GUESSED = "A loop that can end early was taken to run its course, once it had run long."


class _Size(NamedTuple):
    """Of a sample."""

    blocks: int
    iterations: int = 16  # of each long loop, at most
    effort: int = 1  # that it may take, as a multiple of the usual


_SECOND_TRY = _Size(1, 2, effort=4)  # if the first takes too long


class SampledFault(KernelFault):
    """The faults of a sample, with the findings that they were made from."""

    def __init__(self, diagnoses: Sequence[tuple[Fault, Finding]]) -> None:
        faults, self.findings = zip(*diagnoses, strict=True)
        super().__init__("\n\n".join(fault.message for fault in faults), faults)


def _producers(tally: Tally, shares: Array) -> set[BasicBlock]:
    """The basic blocks that are left to the warps which fetch, if the other warps wait for them."""
    fetched = {
        stream.instruction: Requests(*counts @ shares).bytes
        for stream, counts in tally.requests.items()
        if (stream.kind, stream.region.space) == ("read", "global")
    }
    warps = {block: shares @ counts > 0 for block, counts in tally.runs.items()}
    main = max(fetched, key=fetched.__getitem__, default=None)
    fetching = next((who for block, who in warps.items() if main in block.body), np.array(True))
    waiting = (who for block, who in warps.items() if any(i.opcode.polls for i in block.body))
    if not any(who.any() and not (who & fetching).any() for who in waiting):
        return set()
    return {block for block, who in warps.items() if not (who & ~fetching).any()}


class Sample:
    """What an average block of a launch does."""

    def __init__(
        self, launch: Launch, skeleton: Skeleton, assembly: Assembly, chosen: Choice, tally: Tally
    ) -> None:
        self.executable, self.indirect = skeleton.executable, skeleton.indirect
        self.reads_data, self.caveats = skeleton.reads_data, list[str]()
        self.costs, self.predicated = assembly.costs, assembly.predicated
        self.blocks, self.shares, self.axes = chosen.blocks, chosen.shares, chosen.axes
        self.path, self.producers = tally.path, _producers(tally, chosen.shares)

        # How many times a warp runs each basic block, over all its warps
        by_block = {block: counts.sum(axis=1) for block, counts in tally.runs.items()}
        self.runs = {block: float(counts @ self.shares) for block, counts in by_block.items()}
        self.runs |= {arm: self.runs.get(test, 0) for arm, test in self.predicated.items()}
        # The instructions of a warp in the busiest block, weighed by their work
        steps = np.sum([counts * block.work for block, counts in by_block.items()], 0)
        self.most_steps = float(np.max(steps)) / launch.warps

        # What only the neighbours did has no share of the grid, and is seen in `touched` alone.
        averages = {s: Requests(*counts @ self.shares) for s, counts in tally.requests.items()}
        self.requests = {stream: counts for stream, counts in averages.items() if counts.requests}
        self.touched = [Footprint(touches, chosen) for touches in tally.touches.values()]
        self.footprints = [footprint for footprint in self.touched if footprint.bytes]
        self.contention: dict[Stream, float] = {}  # the steps that the grid asks of a slice of L2
        for updates in tally.updates.values():
            busiest = busiest_slice(updates, self.shares, launch.blocks)
            self.contention |= {s: steps for s, steps in busiest.items() if s in self.requests}
        # For each block that was run: whether it touched no array
        made = [counts[0] for s, counts in tally.requests.items() if s.region.space == "global"]
        rows = enumerate(self.blocks.tolist())
        self.is_idle = {block: not any(each[row] for each in made) for row, block in rows}


def _unknown_data(tally: Tally, skeleton: Skeleton) -> str:
    """A caveat, if the contents of some arrays steer the kernel, and are not known."""
    steering = (s.region for s in tally.requests if s.instruction in skeleton.needed)
    unknown = [r.name for r in steering if isinstance(r, SampledRegion) and r.contents is None]
    return (
        f"The values in {' and '.join(dict.fromkeys(unknown))} decide where the kernel goes, and "
        "are not known. Floats were taken to be random, and integers 0. Pass real data for a true "
        "time."
    ) * bool(unknown)


def sample(launch: Launch, contents: Contents, also: Sequence[int] = ()) -> Sample:
    """Raises Unsupported for a kernel that cannot be followed, and KernelFault for a faulty one.

    The blocks in `also` are run for their faults alone.
    """
    executable = load(launch.program.ptx())
    skeleton, assembly = Skeleton(executable), Assembly(executable)
    refusal = f"no prediction for `{launch.program.name}`"
    if skeleton.unfollowed or executable.is_cooperative:
        line = min((i.line for i in skeleton.unfollowed), default=1)
        raise Unsupported(
            f"line {line}: there is {refusal}, whose threads wait for each other, or reach into "
            "other blocks, in ways that the model lacks."
        )

    def run(build: Executable, *watchers: Watcher) -> tuple[Tally, Execution]:
        skipper = Skipper(build, skeleton.needed, size.iterations, size.effort)
        tally = Tally(assembly.widths, skipper)
        layout = lay_out_sample(launch, build, contents if skeleton.reads_data else lambda _: None)
        start = functools.partial(execute, layout=layout, most_steps=math.inf, is_sample=True)
        return tally, start(launch, build, chosen.blocks, [skipper, tally, *watchers])

    usual = _Size(min(max(_THREADS // (launch.warps * WARP), _FEWEST_BLOCKS), _MOST_BLOCKS))
    if Role.BULK_COPY in executable.roles:  # one thread moves as much as a block otherwise would
        usual = _Size(_FEWEST_BLOCKS, 4)
    for size in (usual, _SECOND_TRY):
        chosen = Choice(launch, executable, size.blocks, also)
        tally, done = run(skeleton.build())
        if not (done.limit or done.is_stalled):
            break
    else:
        raise Unsupported(
            f"line {done.line}: there is {refusal}, because this loop's iterations cannot be "
            "counted in advance, and are too many to run."
        )
    unknown = _unknown_data(tally, skeleton)
    findings = [f for f in done.run.findings.values() if not unknown or f.kind is Kind.ENDLESS]
    if unknown and findings:
        raise Unsupported(f"There is {refusal}. {unknown}")
    namer = Namer.of(launch)
    if diagnoses := diagnose(findings, namer, lambda one: run(skeleton.build(one.wrap), one)):
        raise SampledFault(diagnoses)
    found = Sample(launch, skeleton, assembly, chosen, tally)
    found.caveats += filter(None, [unknown, _GUESSED * tally.skipper.has_guessed])
    return found
