"""Follow the order that fences and atomics make, even between blocks.

A fence stops nobody. It promises only that whoever sees this thread's later stores also sees its
earlier ones. So order takes three steps: one thread passes a fence, it then *releases* by changing
a flag or a counter, and another *acquires* by reading that. The first's accesses before its fence
then come before the second's from there on. A barrier extends both ends to a whole block.
"""

from dataclasses import dataclass

import numpy as np

from ....runtime.memory import Array
from ....runtime.specs import WARP
from ..batch import Batch
from ..events import Access, pick
from ..instruction import Instruction
from ..loader import RELEASING, Executable
from ..values import I64

_MOST_SIGNALS = 1 << 22  # numbers that are kept about them
_MOST_SEARCHED = 50_000  # signals, over all searches
_THREAD_BITS = 26
_BLOCK, _DEVICE = 0, 1  # how far a fence reaches
ATOMIC_ORDERS = {"relaxed", "acquire", *RELEASING}  # as cuda::atomic's loads and stores have


@dataclass(frozen=True)
class _Signal:
    """One instruction's accesses to flags or counters."""

    time: int
    flags: Array  # the address of each thread's
    threads: Array
    acquires: bool
    releases: bool
    own: Array  # by reach and thread: the accesses before this time are released
    blocks: Array
    published: Array  # the same for each reach, and every thread of those blocks

    @property
    def turns(self) -> Array:
        """Each thread's place in the order in which the launch's signals took effect."""
        return np.asarray(self.time << _THREAD_BITS | self.threads)


class Signals:
    def __init__(self, executable: Executable) -> None:
        self.has_fence = executable.has_fence
        self._is_needed = self.has_fence or executable.has_ticket
        self._signals: list[_Signal] = []
        self._room, self._searched = _MOST_SIGNALS, 0
        self._known: dict[tuple[int, int], tuple[Array, Array]] = {}

    @property
    def is_overwhelmed(self) -> bool:
        return self._room < 0 or self._searched > _MOST_SEARCHED

    def begin(self, batch: Batch) -> None:
        self._lanes = batch.shape[1]
        self._fenced = np.zeros((2, *batch.shape), I64)  # each thread's accesses before this time

    def barrier(self, time: int) -> None:
        self._barrier_time = time
        self._known.clear()

    def _seen_by(self, batch: Batch, mask: Array, warp_synced: Array) -> Array:
        """For every thread, the time before which its accesses are known to some of the mask."""
        met = batch.warps(warp_synced * mask).max(axis=1).repeat(WARP).reshape(batch.shape)
        by_barrier = self._barrier_time * mask.any(axis=1, keepdims=True)
        return np.asarray(np.maximum(by_barrier, np.minimum(met, warp_synced)))

    def fence(self, batch: Batch, instruction: Instruction, warp_synced: Array) -> None:
        seen = np.where(batch.active, batch.tick(), self._seen_by(batch, batch.active, warp_synced))
        reaches = self._fenced[: _BLOCK + 1 if "cta" in instruction.mods else _DEVICE + 1]
        np.maximum(reaches, seen, out=reaches)

    def note(self, batch: Batch, access: Access, numbers: Array, warp_synced: Array) -> None:
        """Keep an access, if it could be a signal."""
        mods, is_atomic = access.instruction.mods, access.kind == "atomic"
        if not self._is_needed or self.is_overwhelmed:
            return
        if not is_atomic and not (self.has_fence and {"volatile", *ATOMIC_ORDERS} & {*mods}):
            return
        if RELEASING.intersection(mods):
            self.fence(batch, access.instruction, warp_synced)
        mask = batch.spread(access.mask)
        flags = access.offset + access.region.address
        if access.region.space == "shared":  # every block has its own
            flags = flags + (batch.blocks[:, None] << 17)
        own = self._fenced[:, mask]
        rows = np.flatnonzero(mask.any(axis=1) & self._fenced[_BLOCK].any(axis=1))
        published = np.minimum(self._fenced[:, rows], self._seen_by(batch, mask, warp_synced)[rows])
        self._signals.append(
            _Signal(
                access.time,
                pick(flags, mask, batch.shape),
                numbers[mask],
                acquires=bool(access.instruction.results),
                releases=access.kind != "read",
                own=own,
                blocks=batch.blocks[rows],
                published=published,
            )
        )
        self._room -= 2 * own.size + published.size + 256
        self._known.clear()

    def _heard(self, block: int, warp: int) -> tuple[Array, Array]:
        """The flags that a warp or its block has read, and the turn at which each last was."""
        flags, turns = [np.zeros(1, I64)], [np.zeros(1, I64)]
        for signal in self._signals:
            if signal.acquires:
                is_shared = signal.time < self._barrier_time
                ours = (
                    signal.threads // self._lanes == block
                    if is_shared
                    else signal.threads // WARP == warp
                )
                flags.append(signal.flags[ours])
                turns.append(signal.turns[ours])
        return _latest(np.concatenate(flags), np.concatenate(turns))

    def _released_to(self, block: int, warp: int) -> tuple[Array, Array]:
        """The threads that a warp has heard from, and up to what time of each."""
        flags, turns = self._heard(block, warp)
        threads, times = [np.full(1, -1)], [np.zeros(1, I64)]
        for signal in self._signals if len(flags) > 1 else ():
            earlier = signal.releases & (signal.turns <= _look_up(flags, turns, signal.flags))
            senders = signal.threads[earlier]
            reach = np.where(senders // self._lanes == block, _BLOCK, _DEVICE)
            rows = np.flatnonzero(np.isin(signal.blocks, senders // self._lanes))
            blocks = signal.blocks[rows]
            threads += [senders, (blocks[:, None] * self._lanes + np.arange(self._lanes)).ravel()]
            times += [
                signal.own[reach, np.flatnonzero(earlier)],
                signal.published[np.where(blocks == block, _BLOCK, _DEVICE), rows].ravel(),
            ]
            # The signal itself is in order too, so the last to count may reset the counter.
            threads.append(senders + (signal.time << _THREAD_BITS))
            times.append(np.ones(len(senders), I64))
        return _latest(np.concatenate(threads), np.concatenate(times))

    def _knowledge(self, thread: int) -> tuple[Array, Array]:
        is_alike = not self._signals or self._signals[-1].time < self._barrier_time
        key = thread // self._lanes, -1 if is_alike else thread // WARP
        if key not in self._known:
            self._searched += len(self._signals)
            self._known[key] = self._released_to(*key)
        return self._known[key]

    def in_order(self, threads: Array, others: Array, times: Array) -> Array:
        """Whether each thread has acquired what another released, after its access at that time."""
        ordered = np.zeros(len(threads), bool)
        if self._searched <= _MOST_SEARCHED and any(signal.acquires for signal in self._signals):
            order = np.argsort(threads // WARP, kind="stable")
            for part in np.split(order, np.flatnonzero(np.diff(threads[order] // WARP)) + 1):
                known = self._knowledge(int(threads[part[0]]))
                is_signal = _look_up(*known, others[part] + (times[part] << _THREAD_BITS)) > 0
                ordered[part] = is_signal | (times[part] < _look_up(*known, others[part]))
                if not ordered[part].all():
                    break  # one race is enough
        return ordered

    def has_heard_from(self, thread: int, other: int) -> bool:
        """Whether a signal of the other's block has reached this thread, fence or no fence."""
        senders = self._knowledge(thread)[0][1:] & (1 << _THREAD_BITS) - 1
        return bool((senders // self._lanes == other // self._lanes).any())


def _latest(keys: Array, values: Array) -> tuple[Array, Array]:
    """A table: the distinct keys in order, and the highest value of each."""
    distinct, places = np.unique(keys, return_inverse=True)
    highest = np.zeros(len(distinct), I64)
    np.maximum.at(highest, places, values)
    return distinct, highest


def _look_up(keys: Array, values: Array, wanted: Array) -> Array:
    """The values of a table; 0 for a key that it lacks."""
    places = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    return np.where(keys[places] == wanted, values[places], 0)
