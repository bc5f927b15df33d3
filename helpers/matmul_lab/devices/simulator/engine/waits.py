"""Tell threads that wait from threads that work.

Every wait is a loop that polls: a flag, a lock, an mbarrier or a named barrier. When an iteration
sees just what the one before it saw, its threads are parked, and the others run. When only parked
threads are left, they poll again. If that brings nothing new, the batch has stalled.
"""

import functools
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ....runtime.memory import Array
from ...ptx.flow import BasicBlock
from ...ptx.instruction import Instruction
from ...ptx.values import BITS
from .batch import Batch, Watcher
from .events import Access, Mask, Place, Poll, Thread, at, both, pick
from .loops import Loop

_TIME_SLICE = 256  # iterations, after which a loop lets others run even if it sees new things
_IDLE_ROUNDS = 3  # of polling, which make a stall
_LAST_ROUND = 48  # the clock doubles its pace in each, so by then every time-out has passed


class Wait(NamedTuple):
    """Some threads of one block that wait in one place."""

    line: int
    caller: int  # the line that called the function that it is in, if any
    thread: Thread  # the first of them
    threads: int
    facts: dict[str, Any]  # "what" says which kind of thing they wait for


def blame(wait: Wait) -> tuple[bool, bool, bool, Thread]:
    """A key that puts first the wait that the others most likely follow from.

    That is one for registers, or for a barrier whose phase has begun and has stopped short.
    """
    facts = wait.facts
    is_bystander = facts["what"] in ("block", "warp", "cluster")
    is_own_cause = facts["what"] == "registers" or facts.get("bytes")
    return is_bystander, not is_own_cause, not facts.get("arrived"), wait.thread


def waits_of(batch: Batch, instruction: Instruction, who: Array, poll: Poll) -> Iterator[Wait]:
    for row in np.flatnonzero(who.any(axis=1)).tolist():
        place = row, int(who[row].argmax())
        thread = int(batch.blocks[row]), place[1]
        caller = instruction.caller * (instruction.caller != instruction.line)
        yield Wait(instruction.line, caller, thread, int(who[row].sum()), poll.describe(place))


class MemoryPolls(Watcher):
    """Notes what the loops that may be waiting find in memory."""

    def __init__(self, loops: Collection[Loop]) -> None:
        self._inputs = {i for loop in loops if loop.polls for i in loop.inputs}

    def access(self, batch: Batch, access: Access) -> None:
        if access.instruction not in self._inputs or batch.is_async:
            return
        region, offset = access.region, access.offset
        values = region.gather(offset, BITS[min(access.width, 8)], batch.shape)
        seen = b"".join(pick(part, access.mask, batch.shape).tobytes() for part in (offset, values))

        def describe(place: Place) -> dict[str, Any]:
            is_lock = not {"cas", "exch"}.isdisjoint(access.instruction.mods)
            facts = {"region": region, "offset": at(offset, place) % region.stride}
            return {"what": "lock" if is_lock else "flag", "value": at(values, place), **facts}

        batch.polls[access.instruction] = Poll(access.mask, seen, describe, region.space == "local")


@dataclass
class _Iteration:
    """The latest iteration of a loop that polls."""

    news: list[bytes]  # who ran it, and what they saw that other threads could change
    state: list[bytes]  # what else its future depends on
    is_repeat: bool  # whether both are as they were, which proves that it cannot end by itself
    count: int


class Spins:
    """The polling loops of one batch."""

    def __init__(self, batch: Batch, loops: Collection[Loop]) -> None:
        self._batch = batch
        self.loops = {loop.end: loop for loop in loops if loop.polls}
        self.parked: dict[BasicBlock, Mask] = {}  # by the end of their loop
        self.advances = 0  # counts the times that something new has happened
        self.idle_rounds = 0  # since then
        self.is_last_resort = False  # whether nothing outside the batch can help it
        self._latest: dict[BasicBlock, _Iteration] = {}
        self._retried: list[Loop] = []  # those that are polling again

    def _advance(self) -> None:
        self.advances, self.idle_rounds, self.is_last_resort = self.advances + 1, 0, False

    def enter(self, block: BasicBlock) -> None:
        if not any(loop.holds(block) for loop in self._retried):
            self._advance()

    def must_park(self, end: BasicBlock) -> bool:
        """Whether the running threads, which have finished an iteration, should let others run."""
        batch, loop = self._batch, self.loops[end]
        polls = [batch.polls[i] for i in loop.inputs if i in batch.polls]
        news = [batch.active.tobytes(), *(poll.seen for poll in polls if not poll.is_private)]
        state = [poll.seen for poll in polls if poll.is_private]
        state += [value.tobytes() for value in loop.carried(batch)]
        last = self._latest.get(end) or _Iteration([], [], False, 0)
        is_repeat = (news, state) == (last.news, last.state) and not loop.is_timed
        self._latest[end] = _Iteration(news, state, is_repeat, last.count + 1)
        if news != last.news:
            self._advance()
        return news == last.news or last.count % _TIME_SLICE == _TIME_SLICE - 1

    @property
    def mask(self) -> Array:
        """All the parked threads."""
        return functools.reduce(np.logical_or, map(self._batch.spread, self.parked.values()))

    @property
    def is_stalled(self) -> bool:
        """As a last resort, a loop that might give up by itself is run until it has."""
        if self.idle_rounds < _IDLE_ROUNDS:
            return False
        is_late = self.idle_rounds >= _LAST_ROUND
        return not self.is_last_resort or all(
            self._latest[end].is_repeat or (is_late and self.loops[end].only_marks_time)
            for end in self.parked
        )

    def retry(self) -> dict[BasicBlock, Mask]:
        """Take all the parked threads, for another round."""
        parked, self.parked = self.parked, {}
        self._retried = [self.loops[end] for end in parked]
        self.idle_rounds += 1
        if self.is_last_resort and self.idle_rounds < _LAST_ROUND:
            self._batch.run.cycles += 1 << self.idle_rounds
        return parked

    def waits(self) -> Iterator[Wait]:
        """What the parked threads wait for."""
        batch = self._batch
        for end, mask in self.parked.items():
            loop, left = self.loops[end], batch.spread(mask)
            polled = (i for i in loop.inputs if i in loop.polls and i in batch.polls)
            for instruction in reversed(list(polled)):
                poll = batch.polls[instruction]
                who = both(poll.mask, left)
                yield from waits_of(batch, instruction, who, poll)
                left = left & ~who
