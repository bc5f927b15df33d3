"""Vector clocks that share their past, and are worked out only when one is consulted.

A clock maps each actor to the time before which all its accesses are known to have happened. A
launch has too many threads for each to keep such a table. So a clock is only a number, which names
the clocks that it joins and the few entries that it adds.
"""

import heapq
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from .....runtime.memory import Array
from ....ptx.values import I64

EMPTY = 0  # the clock that knows of nothing
_MOST_CLOCKS, _MOST_VISITS, _MOST_CACHED = 1 << 20, 1 << 23, 1 << 22


class Table(NamedTuple):
    actors: Array
    times: Array

    def look_up(self, actors: Array | int) -> Array:
        """The time of each actor, or 0. The table must be sorted, and not empty."""
        places = np.searchsorted(self.actors, actors).clip(max=len(self.actors) - 1)
        return np.where(self.actors[places] == actors, self.times[places], 0)


def _merged(tables: Sequence[Table]) -> Table:
    actors, times = (np.concatenate(column) for column in zip(*tables, strict=True))
    order = np.argsort(actors, kind="stable")
    actors = actors[order]
    starts = np.flatnonzero(np.append(True, actors[1:] != actors[:-1]))
    return Table(actors[starts], np.maximum.reduceat(times[order], starts))


class _Clock(NamedTuple):
    parents: tuple[int, ...]
    entries: Sequence[Table]
    # The clocks of one flag or barrier each extend the last. This is the number of the first.
    chain: int = 0


class VectorClocks:
    def __init__(self) -> None:
        self._clocks = [_Clock((), [Table(*np.zeros((2, 1), I64))])]
        self._cache: dict[int, Table] = {}  # the one that was made first comes first
        self._visits = self._cached = 0

    @property
    def is_overwhelmed(self) -> bool:
        return len(self._clocks) > _MOST_CLOCKS or self._visits > _MOST_VISITS

    def join(self, clocks: Iterable[int], entries: Sequence[Table] = ()) -> int:
        parents = tuple({*clocks} - {EMPTY})
        if not entries and len(parents) <= 1:
            return max(parents, default=EMPTY)
        self._clocks.append(_Clock(parents, entries))
        return len(self._clocks) - 1

    def update(self, held: int, news: int) -> int:
        """The join of two, less any earlier clock of the same flag, so polls do not pile up."""
        chain, (parents, entries, own_chain) = self._clocks[news].chain, self._clocks[held]
        parts = (held,) if entries or own_chain else parents
        kept = [c for c in parts if not (chain and self._clocks[c].chain == chain and c <= news)]
        if news in parts:
            return held
        return self.join((*(kept if len(kept) < len(parts) else (held,)), news))

    def extend(self, last: int, clocks: Iterable[int], entries: Sequence[Table] = ()) -> int:
        """The next clock of a flag or a barrier, which also knows how far along its chain it is."""
        new = len(self._clocks)
        chain = self._clocks[last].chain or new
        self._clocks.append(_Clock(tuple({last, *clocks} - {EMPTY}), entries, chain))
        return new

    def table(self, clock: int) -> Table:
        if clock not in self._cache:
            self._cache[clock] = table = self._evaluate(clock)
            self._cached += len(table.actors)
            while self._cached > _MOST_CACHED and (oldest := next(iter(self._cache))) != clock:
                self._cached -= len(self._cache.pop(oldest).actors)
        return self._cache[clock]

    def _evaluate(self, clock: int) -> Table:
        """Walk back from the newest, as far as the tables that are known already."""
        tables, links, newest = [*self._clocks[EMPTY].entries], dict[int, int](), None
        heap, seen = [-clock], {clock}
        while heap:
            number = -heapq.heappop(heap)
            parents, entries, chain = self._clocks[number]
            if (known := self._cache.get(number)) is not None:
                newest = known if newest is None else newest
                tables.append(known)
            elif not (chain and newest is not None and newest.look_up(-chain) >= number):
                tables += entries
                links.setdefault(-chain, number * bool(chain))
                for parent in parents:
                    if parent not in seen:
                        seen.add(parent)
                        heapq.heappush(heap, -parent)
        self._visits += len(seen)
        return _merged([*tables, Table(np.array([*links], I64), np.array([*links.values()], I64))])
