"""Move words between memory and a buffer, for a whole warp.

Most warps read one address, or neighbouring ones, in each half. A processor does either with one
load for each half, where any other pattern takes a load for each lane.
"""

from typing import Any, NamedTuple

import numpy as np

from ....runtime.specs import WARP
from ...ptx.values import BITS, U32, U64
from .records import ALL_LANES, LANES, PLANE
from .tracing import Function, Record, Value

HALF = WARP // 2
_AHEAD = 1024  # bytes: what a later warp is likely to want


class Move(NamedTuple):
    """The lanes of a mask each move a site's units, of so many bytes, at their positions."""

    f: Function
    site: Record
    way: Record
    unit: int
    position: Value
    mask: Value
    is_global: bool = True  # or at least, it may be

    @property
    def word(self) -> np.dtype[Any]:
        return BITS[min(self.unit, 4)]

    @property
    def words(self) -> int:
        return max(self.unit // 4, 1)

    def halves(self, step: int) -> tuple[Value, list[Value]]:
        """Whether the lanes of each half lie `step` bytes apart, and where each half starts."""
        heads = self.position.shuffle(LANES // HALF * HALF)
        agrees = (self.position - heads == LANES % HALF * step).packed()
        last = self.way["reach"].astype("i8") - (HALF - 1) * step  # the highest start
        fits, starts = (last >= 0) & (agrees | ~self.mask == ALL_LANES), []
        for lane in (0, HALF):
            start = self.position[lane].astype("i8")
            fits = fits & ((start <= last) | (self.mask >> lane & 2**HALF - 1 == 0))
            starts.append(np.minimum(start, last).view(U64))
        return fits, starts

    def delta(self, index: Value) -> Value:
        return self.f.load(self.site.at("deltas") + 4 * index, U32).astype(U64)

    def positions(self) -> Value:
        """The address of a table of them, in which an idle lane's is harmless."""
        self.f.store(
            table := self.f.scratch(PLANE), np.where(self.mask.unpacked(), self.position, 0)
        )
        return table

    def _planes(self, address: Value) -> list[Value]:
        """Each word of half a warp's units, which lie one after another."""
        whole = self.f.load(address, self.word, HALF * self.words)
        return [whole.shuffle(LANES[:HALF] * self.words + i) for i in range(self.words)]

    def fetch(self, data: Value, buffer: Value, is_alone: Any) -> None:
        """Unless the mask `is_alone`, the buffer's other lanes must keep what they hold."""
        f, size, units = self.f, self.word.itemsize, self.site["units"]

        def place(index: Value, word: int, half: int) -> Any:
            return buffer + index * (self.words * PLANE) + (word * PLANE + half * HALF * size)

        with f.section() as done:
            for step in (self.unit, 0):
                fits, starts = self.halves(step)
                with f.when(fits & is_alone):
                    for start in starts if step and self.is_global else ():
                        f.prefetch(data + start + _AHEAD)
                    with f.count(units) as index:
                        delta = self.delta(index)
                        for half, start in enumerate(starts):
                            at = data + start + delta
                            words = (f.load(at + 4 * i, self.word) for i in range(self.words))
                            for i, plane in enumerate(self._planes(at) if step else words):
                                f.store(place(index, i, half), plane.spread(HALF))
                    f.jump(done)
            if self.unit in (4, 8):
                with f.count(units) as index:
                    for i in range(self.words):
                        at, old = data + self.delta(index) + 4 * i, place(index, i, 0)
                        others = f.load(old, U32, WARP)
                        f.store(old, f.gather(at, self.position, self.mask.unpacked(), others))
                return
            table, lined_up, chosen = self.positions(), f.scratch(WARP * 16), self.mask.unpacked()
            with f.count(units) as index:
                at = data + self.delta(index)
                for lane in range(WARP):
                    unit = f.load(at + f.load(table + 4 * lane, U32), self.word, self.words)
                    f.store(lined_up + lane * self.unit, unit)
                for half in (0, 1):
                    ours = chosen.shuffle(LANES[:HALF] + half * HALF)
                    for i, plane in enumerate(self._planes(lined_up + half * HALF * self.unit)):
                        old = f.load(place(index, i, half), self.word, HALF)
                        f.store(place(index, i, half), np.where(ours, plane, old))

    def _interleaved(self, buffer: Value, half: int) -> Value:
        """Half a warp's units, one after another."""
        start = buffer + half * HALF * self.word.itemsize
        parts = [self.f.load(start + i * PLANE, self.word, HALF) for i in range(self.words)]
        while len(parts) > 1:
            pairs = zip(parts[::2], parts[1::2], strict=True)
            parts = [a.shuffle(np.arange(2 * a.size), b) for a, b in pairs]
        return parts[0].shuffle(np.arange(HALF * self.words).reshape(self.words, HALF).T)

    def put(self, data: Value, buffer: Value) -> None:
        """A store has one unit. Of lanes that share an address, the last wins."""
        f, halves = self.f, [self._interleaved(buffer, half) for half in (0, 1)]
        with f.section() as done:
            fits, starts = self.halves(self.unit)
            with f.when(fits):
                for half, (start, units) in enumerate(zip(starts, halves, strict=True)):
                    if self.is_global:
                        f.prefetch(data + start + _AHEAD)
                    lanes = np.arange(units.size) // self.words + half * HALF
                    f.store(data + start, units, self.mask.unpacked().shuffle(lanes))
                f.jump(done)
            table, lined_up = self.positions(), f.scratch(WARP * 16)
            for half, units in enumerate(halves):
                f.store(lined_up + half * HALF * self.unit, units)
            with f.each_bit(self.mask) as lane:
                unit = f.load(lined_up + lane * self.unit, self.word, self.words)
                f.store(data + f.load(table + 4 * lane, U32), unit)
