"""Run a kernel for a batch of blocks: each instruction once, for all threads that have reached it.

When a branch splits the threads, each part waits at its basic block under a mask, and the
earliest basic block runs next (see `flow`). Threads at a barrier wait until nothing else can run.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...runtime.launch import WARP, Array
from .events import Finding, Mask, Watcher, both, first, pick
from .flow import BasicBlock
from .memory import Memory, Region, Survey
from .ptx import Instruction
from .values import BOOL, U32, UNWRITTEN, Registers, as_type, reader

Step = Callable[["Batch"], None]
Steps = Mapping[BasicBlock, Sequence[tuple[Step, tuple[str, ...]]]]  # with the registers that die


class Endless(Exception):
    """A batch is stuck in a loop, or has used up its turns."""

    def __init__(self, loop: list[BasicBlock], turns: int | None) -> None:
        self.loop, self.turns = loop, turns  # no count, if it was seen to be stuck


@dataclass
class Run:
    """What the batches of one launch share."""

    memory: Memory
    threads: int  # in a block
    most_turns: int
    watchers: Sequence[Watcher] = ()
    findings: dict[tuple[Any, ...], Finding] = field(default_factory=dict)
    printed: list[tuple[int, str]] = field(default_factory=list)  # by block
    time: int = 0  # counts accesses and barriers


class Batch:
    """Some blocks of a launch. Arrays have a row for each block and a column for each thread."""

    def __init__(self, run: Run, blocks: Array, registers: Registers) -> None:
        self.run, self.blocks, self.registers = run, blocks, registers
        self.shape = (len(blocks), -(-run.threads // WARP) * WARP)  # whole warps
        self.exists: Array = np.arange(self.shape[1])[None, :] < run.threads
        self.mask: Mask = None if self.exists.all() else self.exists
        self.steps = 0
        self.waiting: dict[BasicBlock, Mask] = {}
        self.at_barrier: dict[BasicBlock, Mask] = {}  # by the basic block that it ends
        self.at_meeting: dict[BasicBlock, Mask] = {}
        self.surveys: dict[str, Survey] = {}  # by register
        self._named: dict[BasicBlock, Array] = {}
        self._kept: frozenset[str] = frozenset()  # registers that waiting threads still need
        self._turns: Counter[BasicBlock] = Counter()
        self._total_turns = 0
        self._states: dict[BasicBlock, list[Array]] = {}
        self._culprits: dict[tuple[Any, ...], Array] = {}

    @property
    def active(self) -> Array:
        """The mask, spelt out for every thread."""
        return self.spread(self.mask)

    def spread(self, mask: Mask) -> Array:
        return np.broadcast_to(True if mask is None else mask, self.shape)

    def count(self, mask: Mask) -> int:
        """The number of threads in a mask."""
        everyone = self.shape[0] * self.shape[1]
        return everyone if mask is None else int(np.count_nonzero(mask)) * everyone // mask.size

    def warps(self, values: Array) -> Array:
        """Values with a row for each warp and a column for each lane."""
        return np.broadcast_to(values, self.shape).reshape(-1, WARP)

    def tick(self) -> int:
        self.run.time += 1
        return self.run.time

    def write(self, name: str, value: Array) -> None:
        """Set a register for the running threads, leaving it as it is for any that wait."""
        if name in self._kept and self.mask is not None:
            old = self.registers.get(name)
            if old is None:
                old = reader(name, value.dtype)(self.registers)
            dtype = old.dtype if old.itemsize > value.itemsize else value.dtype
            value = np.where(self.mask, as_type(value, dtype), as_type(old, dtype))
        self.registers[name] = value

    def write_all(self, names: Sequence[str], values: Sequence[Array]) -> None:
        if self.mask is None:
            self.registers.update(zip(names, values, strict=True))
        else:
            for name, value in zip(names, values, strict=True):
                self.write(name, value)

    def report(
        self,
        kind: str,
        form: str,
        line: int,
        who: Array,
        region: Region | None = None,
        **facts: Any,
    ) -> None:
        """Note that the threads of the mask `who` broke a rule."""
        key, (row, thread) = (kind, line, region), first(who)
        example = (int(self.blocks[row]), thread)
        finding = self.run.findings.get(key)
        if finding is None or (key not in self._culprits and example < finding.thread):
            counted = finding.threads if finding else 0
            time = finding.time if finding else facts.pop("time", self.tick())
            finding = Finding(kind, form, line, example, time, region, facts, counted)
            self.run.findings[key] = finding
        before = self._culprits.get(key, np.zeros(self.shape, bool))
        self._culprits[key] = before | who
        finding.threads += int(np.count_nonzero(who & ~before))

    def execute(self, entry: BasicBlock, steps: Steps) -> None:
        """Run until every thread has ended."""
        for region in self.run.memory.in_space("shared", "local"):
            region.allocate(self.shape[0] * (self.shape[1] if region.space == "local" else 1))
        for watcher in self.run.watchers:
            watcher.begin(self)
        self.waiting[entry] = self.mask
        while self.waiting or self._release_meetings() or self._release_barriers():
            block = min(self.waiting, key=lambda each: each.rank)
            self.mask = self.waiting.pop(block)
            self._run(block, steps[block])
            self._leave(block)

    def _run(self, block: BasicBlock, steps: Sequence[tuple[Step, tuple[str, ...]]]) -> None:
        parked = [each.next[0] for each in (*self.at_barrier, *self.at_meeting)]
        kept = self._kept = frozenset().union(*(each.live for each in (*self.waiting, *parked)))
        for watcher in self.run.watchers:
            watcher.run(self, block)
        self.steps += len(block.body) + 1
        registers = self.registers
        for step, dying in steps:
            step(self)
            for name in dying:
                if name not in kept:
                    registers.pop(name, None)

    def _join(self, places: dict[BasicBlock, Mask], block: BasicBlock, mask: Mask) -> None:
        others = places.get(block)
        if others is not None and mask is not None:
            mask = others | mask
            mask = None if mask.all() else mask
        places[block] = mask

    def _leave(self, block: BasicBlock) -> None:
        """Send the running threads on from the end of a basic block."""
        ending = block.ending
        if block.loop:
            self._count_turn(block)
        if ending.guard:
            self._branch(block)
        elif ending.op == "bar":
            self._join(self.at_barrier, block, self.mask)
        elif ending.op == "meet" and self._lanes_are_missing(block):
            self._join(self.at_meeting, block, self.mask)
        elif ending.op == "trap":
            self.report("failed-assert", "trap", ending.line, self.active)
        elif block.next:
            self._join(self.waiting, block.next[0], self.mask)

    def _branch(self, block: BasicBlock) -> None:
        condition = reader(block.ending.guard, BOOL)(self.registers)
        if condition.size == 1:
            self._join(self.waiting, block.next[not condition.item()], self.mask)
            return
        taken, rest = both(self.mask, condition), both(self.mask, ~condition)
        if not (some_take := taken.any()) or not rest.any():
            self._join(self.waiting, block.next[not some_take], self.mask)
            return
        for watcher in self.run.watchers:
            watcher.fork(self, block.ending, taken, rest)
        self._join(self.waiting, block.next[0], taken)
        self._join(self.waiting, block.next[1], rest)

    def _count_turn(self, end: BasicBlock) -> None:
        self._turns[end] += 1
        for other in self._turns:
            if end.next[0].rank < other.next[0].rank and other.rank < end.rank:
                self._turns[other] = 0  # an inner loop, which has ended
        self._total_turns += 1
        if self._total_turns > self.run.most_turns:
            around = [e for e in self._turns if e.next[0].rank <= end.rank <= e.rank]
            raise Endless(max(around, key=self._turns.__getitem__).loop, self.run.most_turns)
        if end.deciders is not None and self._turns[end] > 1 and self._turns[end] % 64 < 2:
            # Now and then, compare two turns. If nothing that matters changed, nothing ever will.
            values = [self.registers.get(name, UNWRITTEN) for name in end.deciders]
            state = [self.active, *(pick(value, self.mask, self.shape) for value in values)]
            before = self._states.get(end) if self._turns[end] % 64 else None
            if before and all(map(np.array_equal, state, before)):
                raise Endless(end.loop, None)
            self._states[end] = state

    def _lanes_are_missing(self, block: BasicBlock) -> bool:
        """Whether a warp operation's mask names a lane that has not reached it."""
        if self.mask is None:
            return False
        members = self.warps(reader(block.ending.args[0], U32)(self.registers))
        members = np.bitwise_or.reduce(members * self.warps(self.mask), axis=1, keepdims=True)
        named = (members >> np.arange(WARP, dtype=U32) & 1).astype(bool).reshape(self.shape)
        if not (named & self.exists & ~self.mask).any():
            return False
        self._named[block] = named | self._named.get(block, False)
        return True

    def _release_meetings(self) -> bool:
        for block, mask in self.at_meeting.items():
            self.mask = mask
            for watcher in self.run.watchers:
                watcher.warp_waits(self, block, self._named[block])
            self._join(self.waiting, block.next[0], self.mask)
        if any(block.ending.mods == ("syncwarp",) for block in self.at_meeting):
            self._sync_together()
        self.at_meeting, self._named = {}, {}
        return bool(self.waiting)

    def _sync_together(self) -> None:
        """Lanes may meet at different `__syncwarp` calls, one in each arm of an `if`."""
        masks = [m for block, m in self.at_meeting.items() if block.ending.mods == ("syncwarp",)]
        self.mask = np.logical_or.reduce([self.spread(mask) for mask in masks])
        for watcher in self.run.watchers:
            watcher.warp_sync(self, None)

    def _release_barriers(self) -> bool:
        arrivals: list[tuple[Instruction, Mask]] = []
        for block, mask in self.at_barrier.items():
            arrivals.append((block.ending, mask))
            self._join(self.waiting, block.next[0], mask)
        self.at_barrier = {}
        for watcher in self.run.watchers if arrivals else ():
            watcher.barrier(self, arrivals)
        return bool(self.waiting)
