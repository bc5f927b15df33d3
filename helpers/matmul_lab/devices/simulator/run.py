"""Simulate one launch: once for its results and counts, and once more to find its faults.

Results come from the optimised build, so they are the GPU's, bit for bit. But the optimiser
assumes that a kernel has no faults and may erase the evidence, so faults are sought in a second
build, which keeps every access just as the source has it.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ...display.notebook import aside
from ...display.progress import Progress
from ...errors import CompileError, Fault, KernelFault, Unsupported
from ...results.counts import Counts
from ...runtime.launch import SHARED_BYTES_OF_ANY_GPU, WARP, Array, Launch, unsuited
from .checks import races, repeats
from .checks.barriers import Barriers
from .checks.explain import diagnose
from .checks.undefined import UnwrittenMemory
from .counting import Counting
from .events import Finding, Watcher
from .flow import BasicBlock
from .layout import ALIGNMENT, block_registers, lay_out, shared_layout
from .loader import Executable, load
from .machine import Batch, Endless, Run
from .printf import transcript
from .ptx import Instruction

MOST_BYTES = 256 << 20  # of a launch's arrays together
MOST_THREADS = 1 << 24
MOST_SHARED_BYTES = 64 << 10  # as on a T4
# Work is instructions times threads. A product of two 1024 x 1024 matrices is about 5e9.
MOST_WORK = 2e10
_CHECKED_WORK = 4e8  # past this, only a sample of the blocks is checked
_BATCH_THREADS, _BATCH_BYTES = 1 << 16, 64 << 20
_OVERHEAD = 2048  # an instruction takes as long as this many threads' work, even for one thread
_faultless = repeats.Faultless()


@dataclass(frozen=True)
class Outcome:
    faults: tuple[Fault, ...]
    findings: tuple[Finding, ...]  # what each fault was made from
    printed: str
    counts: Counts
    caveat: str  # what was left unchecked, if anything


def require_room(size: int) -> None:
    if size > MOST_BYTES:
        raise Unsupported(
            f"These arrays take {size / 2**20:,.0f} MB, and the simulator holds at most "
            f"{MOST_BYTES >> 20} MB. Use smaller matrices, or a GPU."
        )


def _most_turns(launch: Launch) -> int:
    """How often the loops of one batch may turn: several times what these inputs could need."""
    arrays = [arg for arg in launch.args if isinstance(arg, np.ndarray)]
    numbers = [abs(int(arg)) for arg in launch.args if isinstance(arg, np.integer)]
    longest = max([0, *numbers, *(axis for a in arrays if a.ndim > 1 for axis in a.shape)])
    product = max((array.size for array in arrays), default=0) ** 1.5
    return 20_000 + 8 * min(longest, 1 << 20) + int(min(2 * product / launch.blocks, 300_000))


class _Pass:
    """One build of the kernel, run over some or all of the blocks."""

    def __init__(self, launch: Launch, executable: Executable, watchers: Sequence[Watcher]) -> None:
        self.launch, self.executable = launch, executable
        self.memory, self.registers = lay_out(launch, executable)
        self.run = Run(self.memory, launch.threads, _most_turns(launch), watchers)
        self.lanes = -(-launch.threads // WARP) * WARP
        self.longest = 0  # the most instructions that a batch took
        self.endless: Finding | None = None

    def _batches(self, blocks: Array) -> Iterator[Array]:
        private = sum(r.stride for r in self.memory.in_space("shared"))
        private += sum(r.stride for r in self.memory.in_space("local")) * self.lanes
        size = max(1, min(_BATCH_THREADS // self.lanes, _BATCH_BYTES // (private + 1)))
        if len(blocks) * self.lanes > 4 * _OVERHEAD:
            # The two ends go alone, to show the cost, or an endless loop, while it is still cheap.
            yield from (blocks[:1], blocks[-1:])
            blocks = blocks[1:-1]
        yield from (blocks[start : start + size] for start in range(0, len(blocks), size))

    def go(self, blocks: Array, limited: bool = False) -> None:
        done = 0
        with np.errstate(all="ignore"), Progress(f"Simulating {self.launch.program.name}") as bar:
            for part in self._batches(blocks):
                batch = Batch(self.run, part, self.registers | block_registers(self.launch, part))
                try:
                    batch.execute(self.executable.blocks[0], self.executable.steps)
                except Endless as stop:
                    self._note_endless(batch, stop)
                    return
                self.longest, done = max(self.longest, batch.steps), done + len(part)
                if limited and done == 1 and batch.steps * len(blocks) * self.lanes > MOST_WORK:
                    raise Unsupported(
                        f"This launch of `{self.launch.program.name}` is too large for the "
                        f"simulator, which stops at {MOST_WORK:.0e} instructions over all threads: "
                        "about a product of two 1500 x 1500 matrices. Use smaller ones, or a GPU."
                    )
                bar.update(done / len(blocks))

    def _note_endless(self, batch: Batch, stop: Endless) -> None:
        inside = [each for block in stop.loop for each in block.instructions]
        lines = sorted({each.line for each in inside if each.line}) or [0]
        exits = [b.ending.line for b in stop.loop if b.ending.guard and _leaves(b, stop)]
        line = min(filter(None, exits), default=lines[0])
        if stop.turns and any(map(_may_wait, inside)):
            raise Unsupported(
                f"line {line}: this loop seems to wait for another thread. The simulator runs "
                "threads in turn, and cannot run a lock or a spin-wait."
            )
        batch.report("endless-loop", "loop", line, batch.active, turns=stop.turns, lines=lines)
        self.endless = self.run.findings["endless-loop", line, None]

    def undo(self) -> None:
        for region in self.memory.regions.values():
            region.undo()


def _leaves(block: BasicBlock, stop: Endless) -> bool:
    return any(onward not in stop.loop and not onward.loop for onward in block.next)


def _may_wait(each: Instruction) -> bool:
    """Whether a loop with this instruction could be watching for another thread's store."""
    polls = each.op == "ld" and "volatile" in each.mods and "shared" not in each.mods
    return polls or (each.op == "atom" and not {"cas", "exch"}.isdisjoint(each.mods))


def _sample(launch: Launch) -> Array:
    """The blocks in which mistakes show: the corners, their neighbours, and one in the middle."""
    across, last = launch.grid[0], launch.blocks - 1
    chosen = np.array([0, 1, across - 1, across, last // 2, last - across + 1, last])
    return np.unique(chosen.clip(0, last))


def checking_build(launch: Launch, unrolled: bool = True) -> Executable:
    """The build to seek faults in; the optimised one if the simulator cannot run the other."""
    try:
        return load(launch.program.ptx(checking=True), checking=True, unrolled=unrolled)
    except (Unsupported, CompileError):
        return load(launch.program.ptx())


def _seek_faults(launch: Launch, first: _Pass) -> tuple[list[Finding], str]:
    """Run the checking build from the same inputs, and leave the first pass's results in place."""
    executable, blocks, caveats = checking_build(launch), np.arange(launch.blocks), []
    if not executable.is_checking:
        caveats.append("faults were sought in optimised code, which can hide some")
    changed = [region for region in first.memory.regions.values() if region.original is not None]
    results = [region.data.copy() for region in changed]
    watched = {region.name for region in changed if region.size <= races.LARGEST_REGION}
    if large := [region.name for region in changed if region.name not in watched]:
        caveats.append(f"{', '.join(large)} is too large to be watched for races")
    # With a fence, blocks can put their accesses in order in ways that are not followed here.
    fenced = any(each.op in ("membar", "fence") for each in executable.instructions)
    if fenced:
        caveats.append("the kernel has a fence, so races between blocks were not sought")
    if first.longest * launch.blocks * first.lanes > _CHECKED_WORK and launch.blocks > 8:
        blocks = _sample(launch)
        caveats.append(
            f"every address was checked, but races and unwritten reads were sought only in a "
            f"sample of {len(blocks)} of the {launch.blocks:,} blocks"
        )
    first.undo()
    outline = repeats.outline(launch, first.memory, blocks)

    def watch(build: Executable) -> _Pass:
        race_watcher = races.Races(watched, not fenced)
        again = _Pass(launch, build, [UnwrittenMemory(), Barriers(), race_watcher])
        if not first.run.findings and _faultless.repeats(build, outline):
            return again
        # The optimiser unrolls loops, so this build may turn for each instruction of the other.
        again.run.most_turns = 1000 if first.endless else again.run.most_turns + 2 * first.longest
        again.go(blocks)
        again.undo()
        if not again.run.findings and not race_watcher.compared_values:
            _faultless.note(build, outline)
        return again

    if first.endless or (second := watch(executable)).endless:
        second = watch(checking_build(launch, unrolled=False))  # with every line of the loop
    for region, result in zip(changed, results, strict=True):
        region.data[:] = result

    findings = list(second.run.findings.values())
    if first.endless and second.endless:  # this pass was cut short, perhaps in an innocent loop
        findings.remove(second.endless)
        if set(second.endless.facts["lines"]) >= set(first.endless.facts["lines"][1:]):
            first.endless.line = second.endless.line
            first.endless.facts["lines"] = second.endless.facts["lines"]
    seen = {finding.kind for finding in findings}
    for finding in first.run.findings.values():
        # The optimiser turns code that it knows to be faulty into a trap.
        if finding.kind not in seen and not (finding.form == "trap" and findings):
            finding.time += second.run.time
            findings.append(finding)
    return findings, "; ".join(caveats)


def simulate(launch: Launch, count: bool = False) -> Outcome:
    """Run a launch on its NumPy buffers. If it is refused or interrupted, they are unchanged."""
    executable = load(launch.program.ptx())
    starts, declared = shared_layout(executable)
    if MOST_SHARED_BYTES < declared + launch.shared_bytes <= SHARED_BYTES_OF_ANY_GPU:
        raise unsuited(
            f"`{launch.program.name}` asks for {declared + launch.shared_bytes:,} bytes of shared "
            f"memory a block. Some GPUs allow that; the simulator allows {MOST_SHARED_BYTES:,}."
        )
    launch.require(
        "the simulator, like a T4,", declared, MOST_SHARED_BYTES, executable.most_threads
    )
    if launch.blocks * max(launch.threads, WARP) > MOST_THREADS:
        raise Unsupported(
            f"This launch has {launch.blocks:,} blocks of {launch.threads:,} threads, and the "
            f"simulator runs at most {MOST_THREADS:,} threads. Use a smaller grid, or a GPU."
        )
    require_room(sum({id(a): a.nbytes for a in launch.args}.values()))
    counting = Counting(executable, starts) if count else None
    first = _Pass(launch, executable, [counting] if counting else [])
    try:
        first.go(np.arange(launch.blocks), limited=True)
        findings, caveat = _seek_faults(launch, first)
    except (Unsupported, KeyboardInterrupt):
        first.undo()
        raise
    diagnoses = diagnose(findings, launch)
    return Outcome(
        tuple(fault for fault, _ in diagnoses),
        tuple(finding for _, finding in diagnoses),
        transcript(first.run.printed),
        counting.result() if counting else Counts(),
        f"In this launch of `{launch.program.name}`, {caveat}." if caveat else "",
    )


def replay(launch: Launch, executable: Executable, watcher: Watcher, blocks: Array) -> None:
    """Run some blocks again for a watcher's sake, and leave the buffers as they were."""
    again = _Pass(launch, executable, [watcher])
    try:
        again.go(blocks)
    finally:
        again.undo()


def allocate(shape: tuple[int, ...], dtype: np.dtype[np.generic], start: int = 0) -> Array:
    """An array that begins `start` bytes past an aligned address."""
    size = math.prod(shape) * dtype.itemsize
    require_room(size)
    raw = np.empty(size + 2 * ALIGNMENT, np.uint8)
    skip = -raw.ctypes.data % ALIGNMENT + start % ALIGNMENT
    return raw[skip : skip + size].view(dtype).reshape(shape)


class Simulator:
    """The simulator as a Device. Its launches raise the faults that they find."""

    name = "the simulator"
    is_gpu = False

    def upload(self, array: Array) -> Array:
        copy = allocate(array.shape, array.dtype)
        copy[...] = array
        return copy

    def filled(self, shape: tuple[int, ...], dtype: np.dtype[np.generic], pattern: int) -> Array:
        array = allocate(shape, dtype)
        halves = array.reshape(-1).view(np.uint8)
        halves[::2], halves[1::2] = pattern & 255, pattern >> 8
        return array

    def run(self, launch: Launch) -> None:
        outcome = simulate(launch)
        print(outcome.printed, end="")
        if outcome.faults:
            raise KernelFault("\n\n".join(f.message for f in outcome.faults), outcome.faults)
        if outcome.caveat:
            aside(outcome.caveat)
