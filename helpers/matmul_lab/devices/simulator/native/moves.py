"""Move words between memory and a buffer, for a whole warp.

Most warps read one address, or neighbouring ones, in each half. A processor does either with one
load for each half, where any other pattern takes a load for each lane.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...ptx.values import BITS, U32, U64
from .records import ALIKE, HALF, IN_LINE, LANES, PLANE, SCATTERED, SITE, half_of
from .tracing import Function, Library, Record, Value, joined

_PARTIAL = SCATTERED + 1  # the form of a pattern that has only some of the running lanes


class Move(NamedTuple):
    """The lanes of a site's pattern each move its units, of so many bytes, at their offsets."""

    f: Function
    site: Record
    unit: int

    @property
    def word(self) -> np.dtype[Any]:
        return BITS[min(self.unit, 4)]

    @property
    def words(self) -> int:
        return max(self.unit // 4, 1)

    def entry(self, table: str, index: Any) -> Value:
        """One of the site's `offsets`, `starts` or `deltas`."""
        return self.f.load(self.site.at(table) + 4 * index, U32).astype(U64)

    def planes(self, address: Value) -> list[Value]:
        """Each word of half a warp's units, which lie one after another."""
        whole = self.f.load(address, self.word, HALF * self.words)
        return [whole.shuffle(LANES[:HALF] * self.words + i) for i in range(self.words)]

    def _fetch_halves(self, data: Value, buffer: Value, planes: Callable[..., list[Value]]) -> None:
        with self.f.count(self.site["units"]) as index:
            at, target = data + self.entry("deltas", index), buffer + index * (self.words * PLANE)
            for half in (0, 1):
                for i, plane in enumerate(planes(at + self.entry("starts", half))):
                    self.f.store(target + (i * PLANE + half * HALF * self.word.itemsize), plane)

    def _alike(self, start: Value) -> list[Value]:
        return [self.f.load(start + 4 * i, self.word).spread(HALF) for i in range(self.words)]

    def fetch(self, data: Value, buffer: Value, is_alone: Any) -> None:
        """Unless the pattern `is_alone`, the buffer's other lanes must keep what they hold."""
        f, form = self.f, np.where(is_alone, self.site["form"], _PARTIAL)
        with f.section() as done:
            for known, planes in ((IN_LINE, self.planes), (ALIKE, self._alike)):
                with f.when(form == known):
                    self._fetch_halves(data, buffer, planes)
                    f.jump(done)
            f.call(_gatherer(self.unit).entry, self.site.address, data, buffer, form)

    def _interleaved(self, buffer: Value, half: int) -> Value:
        """Half a warp's units, one after another."""
        start = buffer + half * HALF * self.word.itemsize
        planes = [self.f.load(start + i * PLANE, self.word, HALF) for i in range(self.words)]
        return joined(planes).shuffle(np.arange(HALF * self.words).reshape(self.words, HALF).T)

    def put(self, data: Value, buffer: Value) -> None:
        """A store has one unit. Of lanes that share an address, the last wins."""
        f, mask = self.f, self.site["mask"]
        with f.section() as done:
            with f.when(self.site["form"] == IN_LINE):
                for half in (0, 1):
                    with f.when(half_of(mask, half) != 0):
                        start = data + self.entry("starts", half)
                        f.store(start, self._interleaved(buffer, half))
                f.jump(done)
            with f.each_bit(mask) as lane:
                at, source = data + self.entry("offsets", lane), buffer + lane * self.word.itemsize
                for i in range(self.words):
                    f.store(at + 4 * i, f.load(source + i * PLANE, self.word))


@functools.cache
def _gatherer(unit: int) -> Library:
    """Its function takes a site, the data, a buffer and a form, and loads each lane by itself."""
    f = Function("gather", *[(U64, 1)] * 3, (U32, 1))
    move, (_, data, buffer, form) = Move(f, Record(f, f.args[0], SITE), unit), f.args
    size = move.word.itemsize
    with f.count(move.site["units"]) as index:
        at, target = data + move.entry("deltas", index), buffer + index * (move.words * PLANE)
        with f.when(form == _PARTIAL, is_rare=True), f.each_bit(move.site["mask"]) as lane:
            source = at + move.entry("offsets", lane)
            for i in range(move.words):
                f.store(target + lane * size + i * PLANE, f.load(source + 4 * i, move.word))
        with f.when(form != _PARTIAL), f.count(2) as half:
            table, lined_up = move.site.at("offsets") + half * (4 * HALF), f.scratch(HALF * 16)
            places = (at + f.load(table + 4 * lane, U32) for lane in range(HALF))
            units = [f.load(place, move.word, move.words) for place in places]
            for i, each in enumerate(units if move.words > 1 else ()):
                f.store(lined_up + i * unit, each)
            for i, plane in enumerate(move.planes(lined_up) if move.words > 1 else [joined(units)]):
                f.store(target + half * (HALF * size) + i * PLANE, plane)
    f.leave()
    return Library([f])
