"""Run a kernel for a batch of blocks: each instruction once, for all threads that have reached it.

When a branch splits the threads, each part waits at its basic block under a mask, and the
earliest basic block runs next (see `flow`). When none can, the scheduler lets threads go on from a
warp's rendezvous, or else from `__syncthreads`, or else it has those that wait poll again (see
`waits`).
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from ....runtime.launch import Order
from ....runtime.memory import Array
from ....runtime.specs import WARP, WARPGROUP
from ...ptx.flow import BasicBlock
from ...ptx.opcodes import Role
from ...ptx.values import BOOL, U32, U64, reader
from . import rendezvous
from .batch import Batch, Offer
from .events import Mask, Poll, Rule, both
from .executable import Executable
from .loops import OVERHEAD, IterationCounter
from .waits import Spins, Wait, waits_of

Groups = dict[BasicBlock, Mask]


def _join(groups: Groups, block: BasicBlock, mask: Mask) -> None:
    others = groups.get(block)
    if others is not None and mask is not None:
        mask = others | mask
        mask = None if mask.all() else mask
    groups[block] = mask


def _take(groups: Groups, who: Array) -> Groups:
    """Remove these threads from the groups, and return them."""
    taken: Groups = {}
    for block, mask in list(groups.items()):
        if (going := both(mask, who)).any():
            taken[block], groups[block] = going, both(mask, ~who)
            if not np.any(groups[block]):
                del groups[block]
    return taken


def _with_peers(meeting: BasicBlock, mask: Array) -> Array:
    """The whole warps, or warpgroups, that have a thread in the mask."""
    size, lanes = WARPGROUP if rendezvous.WARPGROUP in meeting.ending.mods else WARP, mask.shape[1]
    return np.logical_or.reduceat(mask, range(0, lanes, size), axis=1).repeat(size, 1)[:, :lanes]


class Scheduler:
    """The scheduler of one batch."""

    def __init__(self, batch: Batch, executable: Executable, most_steps: float | None) -> None:
        self.batch, self._code = batch, executable.steps
        self._new_counter = partial(IterationCounter, batch, executable.loops, most_steps)
        self._counter = self._new_counter()
        self.steps = self.work = 0  # instructions; and the same, with the costly ones weighed
        self.block: BasicBlock | None = None  # the one that is running
        self.spins = Spins(batch, executable.loops if executable.polls else ())
        self._at_meeting: Groups = {}
        self._late: Groups = {}  # the warps that the launch's order holds back
        self._named: dict[BasicBlock, Array] = {}  # the lanes that each meeting's masks name
        self._offers: dict[BasicBlock, Offer] = {}  # by the basic block that takes it up
        batch.run.memory.start_batch(batch.shape)
        for watcher in batch.run.watchers:
            watcher.begin(batch)
        self._waiting: Groups = batch.starts or {executable.blocks[0]: batch.mask}
        self._at_barrier: Groups = batch.at_barrier  # by the basic block that it ends
        self._hold_warps_back()

    def execute(self, is_last_resort: bool = False) -> bool:
        """Run until every thread has ended, and return True; or until the batch stalls."""
        batch, spins = self.batch, self.spins
        releases = self._release_late, self._release_meetings, self._release_barriers, self._wake
        spins.idle_rounds, spins.is_last_resort = 0, is_last_resort
        while self._waiting or any(release() for release in releases):
            # A warp operation that has been let go comes first, while its offer is still good.
            block = self.block = min(self._offers or self._waiting, key=lambda block: block.rank)
            if batch.run.in_step and self._release_behind(block):
                continue
            if spins.is_last_resort and block.ending.role is Role.TRAP:
                return False  # a time-out, which is how a careful kernel ends in a deadlock
            batch.mask, batch.offer = self._waiting.pop(block), self._offers.pop(block, None)
            self._run(block)
            self._leave(block)
        if spins.parked:
            return False
        for watcher in batch.run.watchers:
            watcher.end(batch)
        batch.states.clear()  # they are large, and a poll's closure can keep the batch alive
        return True

    def waits(self) -> Iterator[Wait]:
        """Who waits for what, in a batch that has stalled."""
        yield from self.spins.waits()
        for what, groups in (("block", self._at_barrier), ("warp", self._at_meeting)):
            poll = Poll(None, b"", lambda place, what=what: {"what": what})  # type: ignore[misc]
            for block, mask in groups.items():
                yield from waits_of(self.batch, block.ending, self.batch.spread(mask), poll)

    def _hold_warps_back(self) -> None:
        """Let some start when the others have gone as far as they can. A vote is made as one."""
        order, code = self.batch.run.order, (i for block in self._waiting for i in block.body)
        if order is Order.IN_TURN:
            self._count_votes()
            self._next_turn()
        elif order is not Order.LOCKSTEP and not any(i.opcode.is_barrier for i in code):
            is_first = self.batch.threads < WARP
            self._late = _take(self._waiting, is_first == (order is Order.BACKWARD))

    def _count_votes(self) -> None:
        batch, self.batch.votes = self.batch, None
        for block, batch.mask in self._waiting.items():
            for vote in (i for i in block.body if i.opcode.is_barrier):
                batch.votes = batch.tally(reader(vote.args[0], BOOL)(batch.registers))

    def _next_turn(self) -> None:
        """Hold back all but the first warp that can go on. Its loops are not the last one's."""
        first = min(
            (self.batch.spread(mask).argmax() for mask in self._waiting.values()), default=0
        )
        self._late = _take(self._waiting, self.batch.threads // WARP != first // WARP)
        self._counter = self._new_counter()

    def _release_late(self) -> bool:
        if self.batch.run.order is Order.IN_TURN and self._release_meetings():
            return True
        self._waiting, self._late = self._late, {}
        if self.batch.run.order is Order.IN_TURN:
            self._next_turn()
        return bool(self._waiting)

    def _wake(self) -> bool:
        if not self.spins.parked or self.spins.is_stalled:
            return False
        for end in self.spins.parked if not self.spins.idle_rounds else ():
            self._counter.restart(end)
        for end, mask in self.spins.retry().items():
            _join(self._waiting, end.next[0], mask)
        return True

    def _run(self, block: BasicBlock) -> None:
        batch, registers, spins = self.batch, self.batch.registers, self.spins
        parked = [end.next[0] for end in (*self._at_barrier, *self._at_meeting, *spins.parked)]
        kept = batch.kept = frozenset().union(
            *(b.live for b in (*self._waiting, *self._late, *parked))
        )
        if spins.loops:
            spins.enter(block)
        if budget := batch.run.budget:
            budget.charge((len(block.body) + 1) * (batch.count(None) + OVERHEAD))
        for watcher in batch.run.watchers:
            watcher.run(batch, block)
        self.steps += len(block.body) + 1
        self.work += block.work
        batch.run.cycles += len(block.body) + 1
        for step, dying in self._code[block]:
            step(batch)
            for name in dying:
                if name not in kept:
                    registers.pop(name, None)

    def _leave(self, block: BasicBlock) -> None:
        """Send the running threads on from the end of a basic block."""
        batch, ending, role = self.batch, block.ending, block.ending.role
        if block.loop:
            self._counter.count(block, self.steps)
            for watcher in batch.run.watchers:
                watcher.iterate(batch, block, self.steps)
        if block in self.spins.loops and self.spins.must_park(block):
            _join(self.spins.parked, block, batch.mask)
        elif ending.guard:
            self._branch(block, reader(ending.guard, BOOL)(batch.registers))
        elif role is Role.BARRIER:
            _join(self._at_barrier, block, batch.mask)
        elif role is Role.RENDEZVOUS and self._must_wait(block):
            _join(self._at_meeting, block, batch.mask)
        elif role is Role.TRAP:
            batch.report(Rule.ASSERTION, ending.line, batch.active)
        elif block.next:
            _join(self._waiting, block.next[0], batch.mask)
        if self.spins.loops and not block.next:
            batch.ended = batch.ended | batch.active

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
        if block.ending.mods:  # before an aligned instruction
            named = _with_peers(block, batch.active)
        else:
            members = batch.warps(reader(block.ending.args[0], U32)(batch.registers))
            members = np.bitwise_or.reduce(members * batch.warps(batch.mask), axis=1, keepdims=True)
            named = (members >> np.arange(WARP, dtype=U32) & 1).astype(bool).reshape(batch.shape)
        if not (named & batch.exists & ~batch.mask).any():
            return False
        self._named[block] = named | self._named.get(block, False)
        return True

    def _meetings_without(self, missing: Callable[[Array], Array]) -> Groups:
        """Take the warps that name none of the threads that are `missing`, given those present."""
        taken: Groups = {}
        for block, mask in list(self._at_meeting.items()):
            held = _with_peers(block, self._named[block] & missing(self.batch.spread(mask)))
            taken |= _take(group := {block: self._at_meeting.pop(block)}, ~held)
            self._at_meeting |= group
        return taken

    def _release_meetings(self) -> bool:
        """Those whose lanes are all there go first. Then those who have no lane to wait for."""
        batch, spins = self.batch, self.spins
        if not self._at_meeting:
            return False
        going = self._meetings_without(lambda here: ~here & ~batch.ended) if spins.loops else {}
        if not going and spins.parked:
            going = self._meetings_without(lambda here: spins.mask)
        elif not going:
            going, self._at_meeting = self._at_meeting, {}
        alike: dict[str, Groups] = {}
        for block, batch.mask in going.items():
            named = self._named.pop(block)
            if block in self._at_meeting:
                staying = _with_peers(block, batch.spread(self._at_meeting[block]))
                self._named[block], named = named & staying, named & ~staying
            _join(self._waiting, block.next[0], batch.mask)
            if not block.ending.mods:
                for watcher in batch.run.watchers:
                    watcher.warp_waits(batch, block, named, self._at_barrier)
                alike.setdefault(block.ending.target, {})[block] = batch.mask
        for groups in alike.values():
            self._bring_together(groups)
        return bool(going)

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

    def _release_behind(self, block: BasicBlock) -> bool:
        """Open the barriers that come before it, so that no block runs ahead of another's loop."""
        if self._offers or all(end.rank >= block.rank for end in self._at_barrier):
            return False
        groups = self._waiting, self._at_meeting, self.spins.parked
        coming = [self.batch.spread(mask) for group in groups for mask in group.values()]
        return self._release_barriers(np.logical_or.reduce(coming))

    def _release_barriers(self, coming: Array | None = None) -> bool:
        """A block's barrier opens when none of its threads could still come."""
        if coming is not None or self.spins.parked:
            coming = self.spins.mask if coming is None else coming
            going = _take(self._at_barrier, ~coming.max(axis=1, keepdims=True))
        else:
            going, self._at_barrier = self._at_barrier, {}
        for block, mask in going.items():
            _join(self._waiting, block.next[0], mask)
        self._hold_warps_back()
        arrivals = [(block.ending, mask) for block, mask in going.items()]
        for watcher in self.batch.run.watchers if going else ():
            watcher.barrier(self.batch, arrivals)
        return bool(going) and bool(self._waiting or self._release_late())
