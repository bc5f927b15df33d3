"""Run a kernel for a batch of blocks: each instruction once, for all threads that have reached it.

When a branch splits the threads, each part waits at its basic block under a mask, and the
earliest basic block runs next (see `flow`). Threads at a barrier wait until nothing else can run.
"""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ...runtime.memory import Array
from ...runtime.specs import WARP
from .batch import Batch, Offer, Step
from .events import Mask, Rule, both
from .flow import BasicBlock
from .values import BOOL, U32, U64, reader

Steps = Mapping[BasicBlock, Sequence[tuple[Step, tuple[str, ...]]]]  # with the registers that die
Groups = dict[BasicBlock, Mask]


def _join(groups: Groups, block: BasicBlock, mask: Mask) -> None:
    others = groups.get(block)
    if others is not None and mask is not None:
        mask = others | mask
        mask = None if mask.all() else mask
    groups[block] = mask


class Machine:
    """The scheduler of one batch."""

    def __init__(
        self, batch: Batch, steps: Steps, on_turn: Callable[[BasicBlock, int], None]
    ) -> None:
        """`on_turn` is called at the end of each turn of a loop, with the steps taken so far."""
        self.batch, self._code, self._on_turn = batch, steps, on_turn
        self.steps = 0
        self.block: BasicBlock | None = None  # the one that is running
        self._waiting: Groups = {}
        self._at_barrier: Groups = {}  # by the basic block that it ends
        self._at_meeting: Groups = {}
        self._named: dict[BasicBlock, Array] = {}  # the lanes that each meeting's masks name
        self._offers: dict[BasicBlock, Offer] = {}  # by the basic block that takes it up

    def execute(self, entry: BasicBlock) -> None:
        """Run until every thread has ended."""
        batch = self.batch
        batch.run.memory.start_batch(batch.shape)
        for watcher in batch.run.watchers:
            watcher.begin(batch)
        self._waiting[entry] = batch.mask
        while self._waiting or self._release_meetings() or self._release_barriers():
            # A warp operation that has been let go comes first, while its offer is still good.
            block = self.block = min(self._offers or self._waiting, key=lambda block: block.rank)
            batch.mask, batch.offer = self._waiting.pop(block), self._offers.pop(block, None)
            self._run(block)
            self._leave(block)

    def _run(self, block: BasicBlock) -> None:
        batch, registers = self.batch, self.batch.registers
        parked = [ended.next[0] for ended in (*self._at_barrier, *self._at_meeting)]
        kept = batch.kept = frozenset().union(*(b.live for b in (*self._waiting, *parked)))
        for watcher in batch.run.watchers:
            watcher.run(batch, block)
        self.steps += len(block.body) + 1
        batch.run.cycles += len(block.body) + 1
        for step, dying in self._code[block]:
            step(batch)
            for name in dying:
                if name not in kept:
                    registers.pop(name, None)

    def _leave(self, block: BasicBlock) -> None:
        """Send the running threads on from the end of a basic block."""
        batch, ending = self.batch, block.ending
        if block.loop:
            self._on_turn(block, self.steps)
        if ending.guard:
            self._branch(block, reader(ending.guard, BOOL)(batch.registers))
        elif ending.op == "bar":
            _join(self._at_barrier, block, batch.mask)
        elif ending.op == "meet" and self._must_wait(block):
            _join(self._at_meeting, block, batch.mask)
        elif ending.op == "trap":
            batch.report(Rule.ASSERTION, ending.line, batch.active)
        elif block.next:
            _join(self._waiting, block.next[0], batch.mask)

    def _branch(self, block: BasicBlock, condition: Array) -> None:
        batch = self.batch
        if condition.size == 1:
            _join(self._waiting, block.next[not condition.item()], batch.mask)
            return
        taken, rest = both(batch.mask, condition), both(batch.mask, ~condition)
        if not (some_take := taken.any()) or not rest.any():
            _join(self._waiting, block.next[not some_take], batch.mask)
            return
        for watcher in batch.run.watchers:
            watcher.fork(batch, block.ending, taken, rest)
        _join(self._waiting, block.next[0], taken)
        _join(self._waiting, block.next[1], rest)

    def _must_wait(self, block: BasicBlock) -> bool:
        """Whether a warp operation's mask names a lane that has not reached it."""
        batch = self.batch
        if batch.mask is None:
            return False
        members = batch.warps(reader(block.ending.args[0], U32)(batch.registers))
        members = np.bitwise_or.reduce(members * batch.warps(batch.mask), axis=1, keepdims=True)
        named = (members >> np.arange(WARP, dtype=U32) & 1).astype(bool).reshape(batch.shape)
        if not (named & batch.exists & ~batch.mask).any():
            return False
        self._named[block] = named | self._named.get(block, False)
        return True

    def _release_meetings(self) -> bool:
        batch = self.batch
        alike: dict[str, Groups] = {}
        for block, batch.mask in self._at_meeting.items():
            for watcher in batch.run.watchers:
                watcher.warp_waits(batch, block, self._named[block], self._at_barrier)
            _join(self._waiting, block.next[0], batch.mask)
            alike.setdefault(block.ending.target, {})[block] = batch.mask
        for groups in alike.values():
            self._bring_together(groups)
        self._at_meeting, self._named = {}, {}
        return bool(self._waiting)

    def _bring_together(self, groups: Groups) -> None:
        """Lanes may meet at different calls of one warp operation, one in each arm of an `if`."""
        batch = self.batch
        batch.mask = np.logical_or.reduce([batch.spread(mask) for mask in groups.values()])
        if len(next(iter(groups)).ending.args) == 1:  # `__syncwarp`, which has only a mask
            for watcher in batch.run.watchers:
                watcher.warp_sync(batch, None)
        elif len(groups) > 1:
            values = np.zeros(batch.shape, U64)
            for block, mask in groups.items():
                offered = block.ending.args[1]
                dtype = BOOL if getattr(offered, "type", "") == "pred" else U64
                values = np.where(
                    batch.spread(mask), reader(offered, dtype)(batch.registers), values
                )
            self._offers |= {block.next[0]: Offer(values, batch.mask) for block in groups}

    def _release_barriers(self) -> bool:
        arrivals = [(block.ending, mask) for block, mask in self._at_barrier.items()]
        for block, mask in self._at_barrier.items():
            _join(self._waiting, block.next[0], mask)
        self._at_barrier = {}
        for watcher in self.batch.run.watchers if arrivals else ():
            watcher.barrier(self.batch, arrivals)
        return bool(self._waiting)
