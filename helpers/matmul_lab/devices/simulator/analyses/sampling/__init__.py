"""Find what a launch of any size would ask of a GPU, by running a small part of it.

A few `blocks` stand for the grid, a few iterations for each long loop (`skipping`), and only what
decides a branch or an address is computed (`skeleton`). `tally` counts what they do, and
`footprints` works out what the caches can spare them. Nothing here knows how fast any GPU is.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from .....errors import Fault, KernelFault, Unsupported
from .....runtime.launch import Launch, Pointer
from .....runtime.memory import ALIGNMENT, HOST, Allocation, Array, Buffer
from .....runtime.specs import WARP
from ....ptx.flow import BasicBlock
from ....ptx.instruction import Instruction
from ....ptx.opcodes import Cost, Role
from ...engine.batch import Batch, Run, Watcher
from ...engine.events import Finding, Kind
from ...engine.executable import Executable
from ...engine.execution import execute
from ...engine.layout import Layout, lay_out, shared_layout
from ...engine.regions import FIRST_ALLOCATION, middle
from ...explain import diagnose
from ...explain.indexing import Follower
from ...explain.naming import Namer
from ...loader import load
from ..counts.issue_costs import costs, predicated
from ..counts.merging import merged_widths
from . import footprints
from .blocks import choose
from .contents import SampledRegion
from .footprints import Footprint
from .requests import Requests
from .skeleton import Skeleton, strip
from .skipping import Skipper
from .tally import Stream, Tally, Touch, Visit

_THREADS, _FEWEST_BLOCKS, _MOST_BLOCKS = 4096, 6, 32  # in a sample
# The effort that a sample may take, in roughly microseconds. A longer one is tried again, smaller.
_MOST_EFFORT, _STEP_EFFORT, _VISIT_EFFORT, _ACCESS_EFFORT = 4_000_000, 3, 50, 120
_SECOND_TRY = 4  # times that effort
_DOUBLING_THREADS = 4096  # so many make each of those take twice as long

Contents = Callable[[Buffer], Array | None]  # what an array holds, if that is known


@dataclass(frozen=True)
class Sample:
    """What an average block of a launch does."""

    executable: Executable
    costs: dict[Instruction, Cost]
    runs: dict[BasicBlock, float]  # how many times a warp runs each, over all its warps
    requests: dict[Stream, Requests]
    touched: list[Footprint]  # by any block that was run, even one that has no share of the grid
    contention: dict[Stream, float]  # the steps that the whole grid asks of one slice of L2
    path: list[Visit]
    producers: set[BasicBlock]  # the part of it that runs beside the rest, in warps of its own
    blocks: Array  # those that were run
    shares: Array  # of the grid, that each stands for
    axes: tuple[float, ...]  # the blocks along each axis of a footprint's `overlaps`
    indirect: set[Instruction]  # the accesses whose addresses come from memory
    reads_data: bool  # whether it would differ for other values in the arrays
    caveats: list[str]
    most_steps: float  # the instructions of a warp in the busiest block, weighed by their work
    is_idle: dict[int, bool]  # for each block that was run: whether it touched no array

    @property
    def footprints(self) -> list[Footprint]:
        return [footprint for footprint in self.touched if footprint.bytes]


class SampledFault(KernelFault):
    """The faults of a sample, with the findings that they were made from."""

    def __init__(self, diagnoses: Sequence[tuple[Fault, Finding]]) -> None:
        faults, self.findings = zip(*diagnoses, strict=True)
        super().__init__("\n\n".join(fault.message for fault in faults), faults)


class _TooLong(Exception):
    def __init__(self, line: int) -> None:
        self.line = line


def _has_bulk_copies(executable: Executable) -> bool:
    """One thread then moves as much as a block otherwise would, so the sample must be smaller."""
    return any(i.role is Role.BULK_COPY for i in executable.instructions)


class _Pace(Watcher):
    """Skips iterations, and gives up on a sample that takes too much effort all the same."""

    def __init__(self, tally: Tally, skeleton: Skeleton, is_frugal: bool) -> None:
        executable = skeleton.executable
        self._tally, self._skeleton, self._is_frugal = tally, skeleton, is_frugal
        self._loops = {loop.end: loop for loop in executable.loops}
        self._most = 2 if is_frugal else 4 if _has_bulk_copies(executable) else 16  # iterations

    def begin(self, batch: Batch) -> None:
        loops, needed = self._loops.values(), self._skeleton.needed
        self._tally.skipper = Skipper(batch, loops, needed, self._most)

    def iterate(self, batch: Batch, end: BasicBlock, steps: int) -> None:
        effort = _STEP_EFFORT * steps + _VISIT_EFFORT * len(self._tally.path)
        effort += _ACCESS_EFFORT * batch.run.time
        scale = 1 + math.prod(batch.shape) / _DOUBLING_THREADS
        if effort * scale > _MOST_EFFORT * (_SECOND_TRY if self._is_frugal else 1):
            raise _TooLong(self._loops[end].line)
        self._tally.skipper.end_iteration(end, steps)


def _lay_out(launch: Launch, executable: Executable, contents: Contents) -> Layout:
    """Memory in which every array has its size and its place, and nothing can be written."""
    sources: dict[int, tuple[Pointer, Array | None]] = {}

    def stand_in(pointer: Pointer) -> Buffer:
        window, real = FIRST_ALLOCATION - 1 - len(sources), pointer.buffer
        start = 0 if real.owner is HOST else real.address % ALIGNMENT
        sources[window] = pointer, contents(real)
        allocation = Allocation(real.owner, middle(window) + start, real.nbytes, None)
        return Buffer(allocation, real.shape, real.dtype, None)

    memory, registers = lay_out(launch.with_buffers(stand_in), executable)
    for window, region in memory.regions.items():
        if window in sources:
            pointer, values = sources[window]
            sampled = SampledRegion.over(region.name, pointer.buffer, values)
        elif region.allocation:  # a variable of the module
            sampled = SampledRegion(region.name, region.space, region.size, contents=region.data)
        else:
            continue
        sampled.number, sampled.start, memory.regions[window] = window, region.start, sampled
    return Layout(memory, registers)


def _run(
    launch: Launch,
    skeleton: Skeleton,
    blocks: Array,
    contents: Contents,
    is_frugal: bool,
    *watchers: Watcher,
) -> tuple[Tally, Run]:
    executable = skeleton.executable
    tally = Tally(merged_widths(executable, shared_layout(executable)[0]))
    done = execute(
        launch,
        executable,
        blocks,
        [_Pace(tally, skeleton, is_frugal), tally, *watchers],
        layout=_lay_out(launch, executable, contents),
        most_steps=math.inf,
        is_sample=True,
    )
    if done.limit or done.is_stalled:
        raise _TooLong(done.line)
    return tally, done.run


def _unknown_data(tally: Tally, skeleton: Skeleton) -> list[str]:
    """The arrays whose contents steer the kernel, and are not known."""
    steering = (s.region for s in tally.requests if s.instruction in skeleton.needed)
    return list(
        dict.fromkeys(
            r.name for r in steering if isinstance(r, SampledRegion) and r.contents is None
        )
    )


def _summarise(
    launch: Launch, tally: Tally, shares: Array, neighbours: list[int]
) -> tuple[list[Footprint], dict[Stream, float]]:
    groups: dict[tuple[int, bool], list[Touch]] = {}
    for touch in tally.touches:
        groups.setdefault((touch.stream.region.number, touch.stream.kind == "read"), []).append(
            touch
        )
    contention: dict[Stream, float] = {}
    for number in {update.stream.region.number for update in tally.updates}:
        updates = [update for update in tally.updates if update.stream.region.number == number]
        contention |= footprints.busiest_slice(updates, shares, launch.blocks)
    return [
        footprints.footprint(group, shares, neighbours) for group in groups.values()
    ], contention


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


def sample(launch: Launch, contents: Contents, also: Sequence[int] = ()) -> Sample:
    """Raises Unsupported for a kernel that cannot be followed, and KernelFault for a faulty one.

    The blocks in `also` are run for their faults alone.
    """
    executable = load(launch.program.ptx())
    skeleton = strip(executable)
    if skeleton.unfollowed or executable.is_cooperative:
        line = min((i.line for i in skeleton.unfollowed), default=1)
        raise Unsupported(
            f"line {line}: there is no prediction for `{launch.program.name}`, whose threads wait "
            "for each other, or reach into other blocks, in ways that the model lacks."
        )
    if not (reads_data := any(i.addresses and "param" not in i.mods for i in skeleton.needed)):
        contents = lambda buffer: None  # noqa: E731
    lanes = launch.warps * WARP
    affordable = 0 if _has_bulk_copies(executable) else _THREADS // lanes
    for count in (min(max(affordable, _FEWEST_BLOCKS), _MOST_BLOCKS), 1):
        chosen = choose(launch, executable, count, also)
        blocks, shares = chosen.blocks, chosen.shares
        try:
            tally, run = _run(launch, skeleton, blocks, contents, count == 1)
            break
        except _TooLong as error:
            line = error.line
    else:
        raise Unsupported(
            f"line {line}: there is no prediction for `{launch.program.name}`, because this "
            "loop's iterations cannot be counted in advance, and are too many to run."
        )
    caveats, unknown = [], _unknown_data(tally, skeleton)
    findings = [f for f in run.findings.values() if not unknown or f.kind is Kind.ENDLESS]
    if unknown:
        caveats.append(
            f"The values in {' and '.join(unknown)} decide where the kernel goes, and are not "
            "known. Floats were taken to be random, and integers 0. Pass real data for a true time."
        )
        if findings:
            raise Unsupported(f"There is no prediction for `{launch.program.name}`. {caveats[0]}")

    def rerun(follower: Follower) -> None:
        followed = strip(executable, follower.wrap)
        _run(launch, followed, blocks, contents, count == 1, follower)

    if diagnoses := diagnose(findings, Namer.of(launch), rerun):
        raise SampledFault(diagnoses)
    if tally.skipper.has_guessed:
        caveats.append(
            "A loop that can end early was taken to run its course, once it had run long."
        )
    prints, contention = _summarise(launch, tally, shares, chosen.neighbours)
    cost = costs(executable, merged_widths(executable, shared_layout(executable)[0]))
    by_block = {block: counts.sum(axis=1) for block, counts in tally.runs.items()}
    runs = {block: float(counts @ shares) for block, counts in by_block.items()}
    runs |= {arm: runs.get(test, 0) for arm, test in predicated(executable, cost).items()}
    # What only the neighbours did has no share of the grid.
    averages = {stream: Requests(*counts @ shares) for stream, counts in tally.requests.items()}
    requests = {stream: counts for stream, counts in averages.items() if counts.requests}
    steps = np.sum([counts * block.work for block, counts in by_block.items()], 0)
    in_arrays = (counts[0] for s, counts in tally.requests.items() if s.region.space == "global")
    busy = [np.zeros(len(blocks)), *in_arrays]
    return Sample(
        executable,
        cost,
        runs,
        requests,
        prints,
        {stream: steps for stream, steps in contention.items() if stream in requests},
        tally.path,
        _producers(tally, shares),
        blocks,
        shares,
        chosen.axes,
        skeleton.indirect,
        reads_data,
        caveats,
        float(np.max(steps)) * WARP / lanes,
        dict(zip(blocks.tolist(), (~np.any(busy, axis=0)).tolist(), strict=True)),
    )
