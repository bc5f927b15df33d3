"""Run one build of a kernel over some or all of a launch's blocks, a batch at a time.

A batch whose threads all wait is suspended, and the next one starts, for as long as a GPU would
have room for its blocks. When no batch can go on, that is a deadlock.
"""

from collections.abc import Callable, Sequence

import numpy as np

from ....compiler.program import Program
from ....display.progress import Progress
from ....errors import MayNotEnd, TooLarge, interruptible
from ....runtime.launch import Launch, Order
from ....runtime.memory import Array
from ....runtime.resources import oldest_for, resources
from ....runtime.specs import H100, WARP
from ...ptx.opcodes import Role
from ...ptx.values import Registers
from .batch import Batch, Run, Watcher
from .events import Finding, Rule
from .executable import Executable
from .layout import Layout, clusters_of, lay_out, start_batch
from .loops import MOST_WORK, OVERHEAD, Reason, Stopped
from .scheduler import Scheduler
from .waits import MemoryPolls, Wait, blame

FEW_THREADS = 4 * OVERHEAD  # so many run as one batch. Of more, the last block runs second.
_BATCH_THREADS, _BATCH_BYTES = 1 << 16, 64 << 20
# Where threads take turns, at a lock or along a chain, each turn costs a step for all the rest.
_CONTENDING_THREADS = 1 << 10
_PRODUCT_THREADS = 1 << 13  # with `wgmma`, whose threads have hundreds of registers each


def whereabouts(program: Program, line: int) -> str:
    """What to say when a launch is interrupted."""
    place = f"on line {line} of" if line else "in"
    quoted = f"\n{line:>5} | {program.source.splitlines()[line - 1].strip()}" if line else ""
    return f"the simulator was {place} `{program.name}`. Its arrays are as they were.{quoted}"


class Execution:
    """What became of one call of `execute`."""

    def __init__(
        self, launch: Launch, executable: Executable, run: Run, registers: Registers
    ) -> None:
        self.launch, self.executable, self.run = launch, executable, run
        self.memory, self._registers = run.memory, registers
        self.lanes = launch.warps * WARP
        self.longest = 0  # the most instructions that a batch took
        self._heaviest = [0, 0]  # the same for two batches, with the costly ones weighed
        self.endless: Finding | None = None
        self.limit: MayNotEnd | None = None  # what to say of a loop that it gave up on
        self.stopped_in: Array | None = None  # the blocks that were running then
        self.line = 0  # of that loop, or of the wait at which it stalled
        self.is_stalled = False  # whether it stopped because all its threads wait
        self._gpu = oldest_for(launch.program)  # whose room for blocks it keeps within
        self._crowding = ""  # the caveat, once that has not been enough
        self._started = 0  # blocks
        self._scheduler: Scheduler | None = None
        self._suspended: dict[Scheduler, Callable[[], None]] = {}  # with what restores its memory

    def _batches(self, clusters: Array) -> list[Array]:
        if self.run.order is Order.IN_TURN:
            return list(clusters[:, None])
        executable = self.executable
        private = sum(r.stride for r in self.memory.in_space("shared"))
        private += sum(r.stride for r in self.memory.in_space("local")) * self.lanes
        threads = _PRODUCT_THREADS if Role.ASYNC_PRODUCT in executable.roles else _BATCH_THREADS
        if executable.may_wait_for_blocks and not executable.is_cooperative:
            threads = _CONTENDING_THREADS
        size = min(threads // self.lanes, _BATCH_BYTES // (private + 1)) // clusters.shape[1] or 1
        # The two ends go alone, to show the cost, or an endless loop, while it is still cheap.
        ahead, rest, behind = [clusters[:1], clusters[-1:]], clusters[1:-1], []
        order, is_small = self.run.order, clusters.size * self.lanes <= FEW_THREADS
        if len(clusters) == 1 or (order is Order.LOCKSTEP and is_small):
            ahead, rest = [], clusters
        elif order is Order.FORWARD:
            behind = [ahead.pop()]
        elif order is Order.BACKWARD and executable.may_wait_for_blocks:
            ahead.reverse()  # no more, or blocks that wait for earlier ones could fill the GPU
        elif order is Order.BACKWARD:
            behind, rest = [ahead.pop(0)], rest[::-1]
        return [*ahead, *(rest[i : i + size] for i in range(0, len(rest), size)), *behind]

    def _whereabouts(self) -> str:
        program, block = self.launch.program, self._scheduler and self._scheduler.block
        code = [*block.instructions, *block.next[0].instructions] if block and block.next else []
        line = next((instruction.line for instruction in code if instruction.line), 0)
        return whereabouts(program, line)

    def _go(self, batches: list[Array], most_steps: float | None, is_whole: bool) -> None:
        with (
            interruptible(self._whereabouts),
            np.errstate(all="ignore"),
            Progress(f"Simulating {self.launch.program.name}") as bar,
        ):
            for part in batches:
                while len(part) and (room := self._make_room(part.shape[1])):
                    self._start(part[:room], most_steps)
                    part = part[room:]
                if self.stopped_in is not None:
                    return
                if is_whole and self._started < len(self.run.blocks):
                    self._require_affordable(len(self.run.blocks))
                bar.update(self._started / len(self.run.blocks))
            while self._suspended and self.stopped_in is None:
                self._resume()

    def _start(self, clusters: Array, most_steps: float | None) -> None:
        executable = self.executable
        batch = start_batch(self.run, self.launch, executable, self._registers, clusters)
        scheduler = Scheduler(batch, executable, most_steps)
        self._started += clusters.size
        self._execute(scheduler)
        if scheduler in self._suspended and not executable.may_wait_for_blocks:
            self._resume()  # no other block could help it

    def _execute(self, scheduler: Scheduler, is_last_resort: bool = False) -> bool:
        """Run a batch as far as it can go. Returns whether anything new happened."""
        self._scheduler, advances = scheduler, scheduler.spins.advances
        if restore := self._suspended.pop(scheduler, None):
            restore()
        try:
            if not scheduler.execute(is_last_resort):
                self._suspended[scheduler] = self.memory.suspend_batch()
        except Stopped as stop:
            self._note_stop(scheduler.batch, stop)
        self.longest, self._scheduler = max(self.longest, scheduler.steps), None
        self._heaviest = sorted([*self._heaviest, scheduler.work])[1:]
        return scheduler not in self._suspended or scheduler.spins.advances > advances

    def _capacity(self) -> int:
        """How many blocks can be resident at once."""
        launch = self.launch
        needs = resources(launch.program, self._gpu, launch.threads, launch.shared_bytes)
        return self._gpu.multiprocessors * needs.blocks_per_sm

    def _resident(self) -> int:
        return sum(int((~m.batch.ended).any(axis=1).sum()) for m in self._suspended)

    def _make_room(self, size: int) -> int:
        """How many clusters of this size may start, once some can. 0 if it has stopped."""
        while self.stopped_in is None:
            if not self._suspended and not self.executable.is_cooperative:
                return _BATCH_THREADS
            if (room := (self._capacity() - self._resident()) // size) > 0:
                return room
            if self._gpu is H100:
                self._resume()
            elif not self._retry():
                self._crowding = (
                    f"blocks wait for more than the {self._capacity():,} that a {self._gpu.name} "
                    "can hold at once, so that it would hang there or be refused"
                )
                self.run.caveats.add(self._crowding)
                self._gpu = H100
        return 0

    def _retry(self) -> bool:
        """Let each suspended batch go on. Returns whether any could."""
        return any([self._execute(m) for m in list(self._suspended) if self.stopped_in is None])

    def _resume(self) -> None:
        """The same, but if none can, that is a deadlock."""
        if not self._retry():
            waits = {scheduler.batch: list(scheduler.waits()) for scheduler in self._suspended}
            if not any(self._execute(m, is_last_resort=True) for m in list(self._suspended)):
                self._note_deadlock(waits)

    def _note_deadlock(self, stalled: dict[Batch, list[Wait]]) -> None:
        batch = min(stalled, key=lambda batch: batch.blocks[0])
        block = min(wait.thread[0] for wait in stalled[batch])
        cluster = clusters_of(self.launch, self.executable, np.array([block]))[0]
        waits = sorted((wait for wait in stalled[batch] if wait.thread[0] in cluster), key=blame)
        needs_others = any(
            w.facts.get("region") and w.facts["region"].space == "global" for w in waits
        )
        self.line = waits[0].line
        self.is_stalled, self.stopped_in = True, self.run.blocks if needs_others else cluster
        if needs_others and self._started == len(self.run.blocks) < self.launch.blocks:
            self.limit = MayNotEnd(
                f"line {waits[0].line}: this loop waits for another block, and only some of the "
                "launch's blocks were simulated. So the simulator cannot tell whether it ends."
            )
            return
        who = batch.only((np.searchsorted(batch.blocks, waits[0].thread[0]), waits[0].thread[1]))
        is_full = needs_others and self._started < len(self.run.blocks)
        if is_full:
            self.run.caveats.discard(self._crowding)
        related = [
            line
            for wait in waits
            for line in (wait.line, wait.caller, *wait.facts.get("lines", ()))
        ]
        facts = {"waits": waits, "quoted": related, "resident": self._resident() * is_full}
        batch.report(Rule.WAIT_ENDS, waits[0].line, who, None, **facts)

    def _require_affordable(self, blocks: int) -> None:
        """The heaviest batch is left out, since it may be the only one of its kind."""
        if (work := self._heaviest[0] * blocks * self.lanes) > MOST_WORK:
            raise TooLarge(
                f"This launch of `{self.launch.program.name}` is too large for the simulator, "
                f"which stops at {MOST_WORK:.0e} instructions over all threads for a kernel that "
                "it cannot compile, such as one that waits. Use smaller arrays, or a GPU.",
                work / MOST_WORK,
                self.longest,
            )

    def _note_stop(self, batch: Batch, stop: Stopped) -> None:
        loop, self.stopped_in = stop.loop, batch.blocks[stop.who.any(axis=1)][:1]
        self.line = loop.line
        if stop.reason is Reason.TOO_LONG:
            self.limit = MayNotEnd.in_loop(loop.line, f"at least {stop.iterations:,} iterations")
            return
        batch.report(Rule.LOOP_ENDS, loop.line, stop.who, reason=stop.reason, lines=loop.lines)
        self.endless = self.run.findings[Rule.LOOP_ENDS.kind, loop.line, None]


def execute(
    launch: Launch,
    build: Executable,
    blocks: Array,
    watchers: Sequence[Watcher] = (),
    *,
    layout: Layout | None = None,
    most_steps: float | None = None,
    is_whole: bool = False,
    is_sample: bool = False,
) -> Execution:
    """Run these blocks, and the rest of their clusters, and tell the watchers of each event.

    It restores memory before it returns, and `memory.redo` of the result makes the stores again.
    `most_steps` replaces the limits on loops. A launch that `is_whole` is refused if its first
    blocks show it to be too much work. A sample runs as one batch.
    """
    memory, registers = layout or lay_out(launch, build)
    clusters = clusters_of(launch, build, blocks)
    own = [MemoryPolls(build.loops)] if build.polls else []
    run = Run(memory, launch.threads, np.sort(clusters, axis=None), [*own, *watchers], launch.order)
    run.budget = launch.budget
    run.in_step = is_sample and launch.order is Order.LOCKSTEP
    execution = Execution(launch, build, run, registers)
    try:
        execution._go(
            [clusters] if is_sample else execution._batches(clusters), most_steps, is_whole
        )
    finally:
        memory.undo()
        execution._suspended.clear()
    return execution
