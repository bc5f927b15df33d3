"""Run one build of a kernel over some or all of a launch's blocks, a batch at a time."""

import weakref
from collections.abc import Iterator, Sequence

import numpy as np

from ...compiler.program import Ptx
from ...display.progress import Progress
from ...errors import MayNotEnd, TooLarge, interruptible
from ...runtime.launch import Launch
from ...runtime.memory import Array
from ...runtime.specs import WARP
from . import ration
from .batch import Batch, Run, Watcher
from .events import Finding, Rule
from .layout import block_registers
from .loader import Executable
from .loops import MOST_WORK, OVERHEAD, Reason, Stopped, TurnCounter
from .machine import Machine
from .memory import Memory
from .values import Registers

_BATCH_THREADS, _BATCH_BYTES = 1 << 16, 64 << 20
_CONTENDING_THREADS = 1 << 10  # in a loop of atomics, each success costs a turn for all the rest
# Kernels whose blocks run one at a time, because each waits for an earlier one's flag or lock.
IN_TURN = weakref.WeakSet[Ptx]()


class SpinWait(MayNotEnd):
    """Threads wait for something that cannot happen while they do."""


class Pass:
    """When it has gone, its stores have been taken back. `memory.swap` makes them again."""

    def __init__(
        self,
        launch: Launch,
        executable: Executable,
        layout: tuple[Memory, Registers],
        watchers: Sequence[Watcher],
    ) -> None:
        self.launch, self.executable = launch, executable
        self.memory, self._registers = layout
        self.run = Run(self.memory, launch.threads, [*ration.watchers(), *watchers])
        self.lanes = -(-launch.threads // WARP) * WARP
        self.longest = 0  # the most instructions that a batch took
        self.endless: Finding | None = None
        self.limit: MayNotEnd | None = None  # what to say of a loop that it gave up on
        self.stopped_in: Array | None = None  # the blocks that were running then
        self.is_in_turn = launch.program.ptx() in IN_TURN
        self._machine: Machine | None = None

    def work(self, blocks: int) -> int:
        """The instructions times the threads of so many blocks, at the rate seen so far."""
        return self.longest * blocks * max(self.lanes, OVERHEAD if self.is_in_turn else 0)

    def _batches(self, blocks: Array) -> Iterator[Array]:
        if self.is_in_turn:
            yield from blocks[:, None]
            return
        private = sum(r.stride for r in self.memory.in_space("shared"))
        private += sum(r.stride for r in self.memory.in_space("local")) * self.lanes
        contends = any("cas" in instruction.mods for instruction in self.executable.polls)
        threads = _CONTENDING_THREADS if contends else _BATCH_THREADS
        size = max(1, min(threads // self.lanes, _BATCH_BYTES // (private + 1)))
        if len(blocks) * self.lanes > 4 * OVERHEAD:
            # The two ends go alone, to show the cost, or an endless loop, while it is still cheap.
            yield from (blocks[:1], blocks[-1:])
            blocks = blocks[1:-1]
        yield from (blocks[start : start + size] for start in range(0, len(blocks), size))

    def _whereabouts(self) -> str:
        program, block = self.launch.program, self._machine and self._machine.block
        code = [*block.instructions, *block.next[0].instructions] if block and block.next else []
        line = next((instruction.line for instruction in code if instruction.line), 0)
        place = f"on line {line} of" if line else "in"
        quoted = f"\n{line:>5} | {program.source.splitlines()[line - 1].strip()}" if line else ""
        return f"the simulator was {place} `{program.name}`. Its arrays are as they were.{quoted}"

    def go(self, blocks: Array, most_steps: int | None = None, limited: bool = False) -> None:
        """`most_steps` replaces the limits on loops. If `limited`, too much work is refused."""
        try:
            with (
                interruptible(self._whereabouts),
                np.errstate(all="ignore"),
                Progress(f"Simulating {self.launch.program.name}") as bar,
            ):
                done = 0
                for part in self._batches(blocks):
                    if not self._run_batch(part, most_steps):
                        return
                    done += len(part)
                    if limited and done == 1:
                        self._require_affordable(len(blocks))
                    bar.update(done / len(blocks))
        finally:
            self.memory.swap()

    def _run_batch(self, blocks: Array, most_steps: int | None) -> bool:
        """Returns whether it ran to its end."""
        batch = Batch(self.run, blocks, self._registers | block_registers(self.launch, blocks))
        counter = TurnCounter(batch, self.executable.loops, most_steps)
        machine = self._machine = Machine(batch, self.executable.steps, counter.count)
        try:
            machine.execute(self.executable.blocks[0])
        except Stopped as stop:
            self._note_stop(batch, stop)
        self.longest, self._machine = max(self.longest, machine.steps), None
        return self.stopped_in is None

    def _require_affordable(self, blocks: int) -> None:
        if (work := self.work(blocks)) > MOST_WORK:
            raise TooLarge(
                f"This launch of `{self.launch.program.name}` is too large for the simulator, "
                f"which stops at {MOST_WORK:.0e} instructions over all threads: about a product "
                "of two 1500 x 1500 matrices. Use smaller ones, or a GPU.",
                work / MOST_WORK,
                self.longest,
            )

    def _note_stop(self, batch: Batch, stop: Stopped) -> None:
        loop, self.stopped_in = stop.loop, batch.blocks[stop.who.any(axis=1)][:1]
        if loop.polls and stop.reason is Reason.REPEATS:
            raise SpinWait(
                f"line {loop.line}: this loop seems to wait for another thread. The simulator can "
                "run a spin-wait for an earlier block, but not for a later one or for its own."
            )
        if stop.reason is Reason.TOO_LONG:
            self.limit = MayNotEnd(
                f"line {loop.line}: this loop takes at least {stop.turns:,} turns, which is past "
                "the simulator's limit on one thread's work. That is a limit, not a fault: the "
                "loop may well end. If it should have by now, check its condition; otherwise use "
                "smaller inputs, or a GPU."
            )
            return
        stop.report(batch)
        self.endless = self.run.findings[Rule.LOOP_ENDS.kind, loop.line, None]
