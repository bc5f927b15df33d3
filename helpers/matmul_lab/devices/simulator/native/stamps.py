"""Screen for races. It may suspect a pair that is in order, but never passes one that is not.

A worker runs a block's warps one after another, from barrier to barrier, so time tells who made an
access. A stamp is a block, a time and a lane, which is all that `faults.race_rule` needs to know.
What only the vector clocks could put in order is left to `faults.races`.

Each cell keeps one stamp for each kind of access: the one that is in order with the least. A line
of 16 cells shares a stamp, for as long as it is only used whole, by half a warp in order.

Most arrays are only read between two barriers, or only written. Until a region is seen to be
*mixed*, just its writes are stamped. If it is, the launch starts again.
"""

import functools
from typing import Any

import numpy as np

from ....runtime.specs import WARP
from ...ptx.values import BITS, U32, U64
from ..analyses.faults.race_rule import CLASHES, Relation, is_harmless
from .moves import Move
from .records import CONTEXT, HALF, IN_LINE, LANES, PLANE, SITE, STAMPS, WAY, fail
from .tracing import Function, Library, Record, Value

TICK = 2 * WARP  # from one time to the next. Below it is the lane, or WARP for several.
BLOCK_SHIFT = 37
SEVERAL_BLOCKS = 1 << 63
LINES_IN_STRIPE = 1 << 12  # that one lock guards
LOCK_BYTES = 64
_KINDS = list(CLASHES)
_IN_FLIGHT = (1 << BLOCK_SHIFT) - TICK  # the time of a copy, which is in order with nothing
_LINE_SHIFT = HALF.bit_length() - 1


class _Stamper:
    """`kind` may also be "copy" or "land", for the start and the end of a `cp.async`."""

    def __init__(self, kind: str, compared: int) -> None:
        f = self.f = Function("stamp", *[(U64, 1)] * 4)
        context, site, self.buffer, self.position = f.args
        self.context, self.site = Record(f, context, CONTEXT), Record(f, site, SITE)
        self.way, self.kind, self.compared = Record(f, self.site["way"], WAY), kind, compared
        self.region = Record(f, self.way["stamps"], STAMPS)
        self.block, self.epoch, self.warp, self.now = (
            self.context[name] for name in ("block_start", "epoch_start", "warp_start", "now")
        )
        self.is_global, self.locks = self.region["is_global"] != 0, self.region["locks"]
        self.cells, self.lines = (
            [f.load(self.region.at(name) + 8 * i, U64) for i in range(len(_KINDS))]
            for name in ("cells", "lines")
        )
        self.is_split, self.shift = self.region["is_split"], self.region["shift"].astype(U64)
        f.store(held := f.scratch(8), np.uint64(0))
        self.held = held  # the lock, if any

    def lock(self, line: Value) -> None:
        f = self.f
        with f.when(self.locks != 0):
            wanted = self.locks + (line >> LINES_IN_STRIPE.bit_length() - 1) * LOCK_BYTES
            with f.when(wanted != f.load(self.held, U64)):
                self.unlock()
                spin = f.loop()
                f.repeat(spin, f.exchange(wanted, 1) != 0, is_rare=True)
                f.store(self.held, wanted)

    def unlock(self) -> None:
        with self.f.when((held := self.f.load(self.held, U64)) != 0):
            self.f.release(held)

    def _is_anothers(self, stamp: Value) -> Any:
        """Whether it is of another block, in global memory."""
        return self.is_global & (stamp != 0) & (stamp - self.block >> BLOCK_SHIFT != 0)

    def _relation(self, stamp: Value, own: Value) -> Relation:
        """No stamp, or another block's in shared memory, is as one from before the last barrier."""
        end = self.now + TICK
        return Relation(
            same_thread=stamp == own,
            same_warp=stamp - self.warp < end - self.warp,
            same_block=~self._is_anothers(stamp),
            before_warp_sync=stamp < self.now,
            before_barrier=stamp - self.epoch >= end - self.epoch,
            is_async=stamp == self.block + _IN_FLIGHT,
        )

    def rival(self, tables: list[Value], index: Value, own: Value, is_same: Any = False) -> Any:
        """A stamp that may race with this access, or 0. It may store what `is_same` already."""
        found: Any = self.f.value(0, U64)
        for kind in () if self.kind == "land" else CLASHES.get(self.kind, _KINDS):
            stamp = self.f.load(tables[_KINDS.index(kind)] + 8 * index, U64)
            is_safe = (relation := self._relation(stamp, own)).is_ordered
            if kind == "write" and is_same is not False:
                is_safe = is_safe | is_harmless(is_same, relation.is_async, ~self.is_global)
            found = np.where(is_safe, found, stamp)
        return found

    def stamp(self, tables: list[Value], index: Value, own: Value) -> None:
        place = tables[_KINDS.index(self.kind if self.kind in _KINDS else "write")] + 8 * index
        if self.kind not in _KINDS:
            return self.f.store(place, own if self.kind == "land" else self.block + _IN_FLIGHT)
        relation = self._relation(old := self.f.load(place, U64), own)
        kept = np.where(relation.same_block, old, old | SEVERAL_BLOCKS)
        both = np.where(relation.same_warp, self.now + WARP, kept)
        self.f.store(place, np.where(relation.is_ordered, own, both))

    def split(self, line: Value) -> None:
        """Give each cell of a line its own stamps."""
        f = self.f
        with f.when(f.load(self.is_split + line, "u1") == 0, is_rare=True):
            f.store(self.is_split + line, np.uint8(1))
            for lines, cells in zip(self.lines, self.cells, strict=True):
                with f.when((stamp := f.load(lines + 8 * line, U64)) != 0):
                    lanes = stamp + LANES[:HALF].astype(U64)
                    f.store(cells + 8 * HALF * line, np.where(stamp & WARP, stamp, lanes))

    def _stores_same(self, lane: Value, position: Value) -> Any:
        """Make one lane's store, and tell whether it changed nothing."""
        f, word, is_same = self.f, BITS[min(self.compared, 4)], True
        for i in range(max(self.compared // 4, 1)):
            new = f.load(self.buffer + i * PLANE + lane * word.itemsize, word)
            place = self.way["data"] + position + 4 * i
            is_same = is_same & (f.load(place, word) == new)
            f.store(place, new)
        return is_same

    def _require_one_kind(self) -> None:
        f, latest = self.f, self.region.at("latest")
        own = _KINDS.index(self.kind if self.kind in _KINDS else "write")
        times = [f.load(latest + 8 * i, U64) for i in range(len(_KINDS)) if i != own]
        recent = [time - self.epoch <= self.now - self.epoch for time in times]
        with f.when(recent[0] | recent[1] | (self.kind == "copy"), is_rare=True):
            self.context["mixed"] = self.way["window"]
            fail(self.context)
        f.store(latest + 8 * own, self.now)

    def trace(self) -> Function:
        f, move = self.f, Move(self.f, self.site, 0)
        with f.when(~(is_mixed := self.region["is_mixed"] != 0)):
            with f.when(~self.is_global):
                self._require_one_kind()
            if self.kind in ("read", "atomic"):
                f.leave()
        mask, unit = self.site["mask"], self.site["unit"]
        is_in_line = (self.site["form"] == IN_LINE) & (unit == 1 << self.shift)
        with f.count(self.site["units"]) as index, f.count(2) as half:
            first, lane = self.way["first"] + move.entry("deltas", index), (half * HALF).astype(U32)
            lanes = mask & np.uint32(2**HALF - 1) << lane
            with f.when(lanes != 0), f.section() as done:
                cell = first + self.position + move.entry("starts", half) >> self.shift
                with f.when(is_in_line & (cell & HALF - 1 == 0)):
                    self.lock(line := cell >> _LINE_SHIFT)
                    is_whole = f.load(self.is_split + line, "u1") == 0
                    if self.kind == "write":  # the commonest case: an output, written once
                        place = self.lines[_KINDS.index("write")] + 8 * line
                        with f.when(is_whole & ~is_mixed & (f.load(place, U64) == 0)):
                            f.store(place, self.now + lane)
                            f.jump(done)
                    with f.when(is_whole & (self.rival(self.lines, line, self.now + lane) == 0)):
                        self.stamp(self.lines, line, self.now + lane)
                        f.jump(done)
                with f.each_bit(lanes) as each:
                    self._one_lane(each, self.position + move.entry("offsets", each), first, unit)
        self.unlock()
        f.leave()
        return f

    def _one_lane(self, lane: Value, position: Value, first: Value, unit: Value) -> None:
        f, start, own = self.f, first + position >> self.shift, self.now + lane
        self.lock(start >> _LINE_SHIFT)
        is_same = self._stores_same(lane, position) if self.compared else False
        with f.count(unit >> self.shift) as i:
            self.lock(start + i >> _LINE_SHIFT)
            self.split(start + i >> _LINE_SHIFT)
            with f.when((rival := self.rival(self.cells, start + i, own, is_same)) != 0, True):
                with f.when(self.context["has_failed"] == 0):
                    self.context["partner"] = rival
                fail(self.context)
            self.stamp(self.cells, start + i, own)


@functools.cache
def stamper(kind: str, compared: int) -> Library:
    """Its function takes a context, a site, a buffer, and the lowest position of the pattern.

    If the buffer holds what is to be stored, `compared` is the bytes of one lane's part.
    """
    return Library([_Stamper(kind, compared).trace()])
