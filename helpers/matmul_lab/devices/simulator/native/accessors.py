"""The functions through which a compiled kernel uses memory. Each is compiled once, when needed.

No address is trusted. A site remembers the regions that it has used, as ranges of the addresses
that are aligned and in bounds. For any other address it asks Python, and if that knows of no
region, the block fails.
"""

import functools
from typing import Any

import numpy as np

from ....runtime.specs import WARP
from ...ptx.values import U32, U64
from .moves import Move
from .records import (
    CONTEXT,
    FRAME,
    PATTERN,
    PATTERNS,
    PLANE,
    SITE,
    SPACES,
    WAY,
    WAYS,
    Mode,
    fail,
)
from .stamps import BLOCK_SHIFT, stamper
from .tracing import Function, Library, Record, Value

_ODD = np.random.default_rng(0).integers(2**64, size=WARP // 2 + 3, dtype=U64) | 1  # for hashing
_GLOBAL, _SHARED = map(SPACES.index, ("global", "shared"))
_BANK_ROW = 128  # bytes. Addresses that differ by a multiple of it are counted alike.
# What a site does. "carry" loads the unwritten bits of a shadow, and "mark" stores them.
_READS, _WRITES = ("read", "atomic"), ("write", "atomic", "land")


def _mixed(bits: Any) -> Any:
    bits = (bits ^ bits >> 32) * _ODD[-1]
    return bits ^ bits >> 29


def digest(lanes: Any) -> Value:
    """A hash of 16 words of 64 bits."""
    return _mixed(lanes + _ODD[: WARP // 2]).reduce("add")  # type: ignore[no-any-return]


def inside(way: Record, address: Value, shift: Any) -> tuple[Value, Value]:
    """Each lane's position, and the lanes for which that is aligned and in bounds."""
    position = address - way["lowest"].astype(address.dtype)
    count = address.code.value(shift, address.dtype, address.size)  # type: ignore[attr-defined]
    rotated = position.intrinsic("fshr", position, count)  # a crooked address becomes huge
    return position.astype(U32), (rotated < way["count"].astype(address.dtype)).packed()


@functools.cache
def _mover(unit: int, is_store: bool) -> Library:
    """For shadows, which few accesses have."""
    f = Function("move", *[(U64, 1)] * 3, (U32, 1), (U32, WARP))
    site, way, buffer, mask, position = f.args
    move = Move(f, Record(f, site, SITE), Record(f, way, WAY), unit, position, mask)
    if is_store:
        move.put(move.way["shadow"], buffer)
    else:
        move.fetch(move.way["shadow"], buffer, True)
    f.leave()
    return Library([f])


class _Accessor:
    def __init__(self, action: str, kind: str, unit: int, is_short: bool, mode: Mode) -> None:
        f = self.f = Function("access", *[(U64, 1)] * 3, (U32, 1), (U32 if is_short else U64, WARP))
        context, site, self.buffer, self.mask, self.address = f.args
        self.context, self.site = Record(f, context, CONTEXT), Record(f, site, SITE)
        self.action, self.kind, self.unit, self.is_short = action, kind, unit, is_short
        self.mode = mode

    def trace(self) -> Function:
        f, site = self.f, self.site
        with f.when(self.mask == 0):
            f.leave()
        search = f.loop(self.mask, site.at("ways"))
        left, way = search.values[0], Record(f, search.values[1], WAY)
        position, here = inside(way, self.address, site["shift"])
        with f.when((here := here & left) != 0):
            if not self.is_short:
                position = (
                    position + Record(f, self.context["frame"], FRAME)["thread"] * way["stride"]
                )
            self._use(Move(f, site, way, self.unit, position, here, not self.is_short))
            with f.when(here == left):
                f.leave()
        left, onward = left & ~here, way.address + WAY.itemsize
        with f.when(is_last := onward == site.at("ways") + WAYS * WAY.itemsize):
            lost = self.address[left.lowest_bit()].astype(U64)
            with f.when(f.call(self.context["find"], site.address, lost) == 0):
                fail(self.context)
                f.leave()
        f.repeat(search, True, left, np.where(is_last, site.at("ways"), onward))
        f.leave()
        return f

    def _use(self, move: Move) -> None:
        f, way, action = self.f, move.way, self.action
        if self.mode.screens:
            with f.when(way["is_watched"] != 0):
                self._screen(move)
        else:
            self._note(move)
        if self.mode is Mode.OUTLINE:
            return
        if action == "read":
            move.fetch(way["data"], self.buffer, move.mask == self.mask)
        elif action in ("write", "land"):
            move.put(way["data"], self.buffer)
        elif action == "atomic":  # the kernel makes the update, at these addresses
            places = way["data"] + move.position.astype(U64) | way["space"].astype(U64) << 62
            f.store(self.buffer, places, move.mask.unpacked())

    def _shadow(self, move: Move, buffer: Any, is_store: bool) -> None:
        operands = self.site.address, move.way.address, buffer, move.mask, move.position
        self.f.call(_mover(self.unit, is_store).entry, *operands)

    def _note(self, move: Move) -> None:
        """What a launch keeps of an access, beside its result."""
        f, way = self.f, move.way
        if not self.is_short:
            chosen = move.mask.unpacked()
            way["least"] = np.where(chosen, np.minimum(way["least"], move.position), way["least"])
            way["most"] = np.where(chosen, np.maximum(way["most"], move.position), way["most"])
            if self.action in _WRITES:
                with f.when(way["shadow"] != 0):
                    self._shadow(move, self.context.at("zeros"), is_store=True)
        if self.mode is Mode.COUNTS:
            self._count(move)

    def _count(self, move: Move) -> None:
        """Note the pattern of addresses, for `Counting` to work out what it costs."""
        f, context, space = self.f, self.context, move.way["space"]
        frame, chosen = Record(f, context["frame"], FRAME), move.mask.unpacked()
        if self.action in _READS:
            frame.add("loads", np.where(chosen & (space <= _SHARED), self.site["loads"], 0))
        if self.action in _WRITES:
            frame.add("stores", chosen & (space == _GLOBAL))
        offsets = move.position + move.way["first"]
        row = move.position[move.mask.lowest_bit()] + move.way["first"] & ~np.uint32(_BANK_ROW - 1)
        offsets = np.where(chosen, offsets - row, 0)
        salt = self.site.address * _ODD[-2] + (space.astype(U64) << 32 | move.mask) * _ODD[-3]
        key = digest(offsets.view(U64)) + _mixed(salt)
        slot = context.at("pattern_index") + (key & 4 * PATTERNS - 1) * 4
        with f.section() as done:
            known = Record(f, context["patterns"] + f.load(slot, U32) * PATTERN.itemsize, PATTERN)
            with f.when(known["key"] == key):
                known.add("times", 1)
                f.jump(done)
            with f.when(context["pattern_count"] == PATTERNS):
                f.call(context["flush"])
                f.fill(context["patterns"], 0, PATTERNS * PATTERN.itemsize)
                context["pattern_count"] = 0
            f.store(slot, number := context["pattern_count"])
            context["pattern_count"] = number + 1
            new = Record(f, context["patterns"] + number * PATTERN.itemsize, PATTERN)
            new["offsets"], new["key"], new["times"] = offsets, key, 1
            new["site"], new["mask"], new["space"] = self.site.address, move.mask, space

    def _screen(self, move: Move) -> None:
        f, way, context = self.f, move.way, self.context
        with f.section() as done:
            if self.mode is Mode.OUTLINE:
                with f.when((context["is_quick"] != 0) & (way["space"] == _SHARED)):
                    self._sign(move)
                    f.jump(done)
            with f.when(way["shadow"] != 0):
                self._check_shadow(move)
            if self.kind:
                with f.when(way["stamps"] != 0):
                    compared = self.unit * (self.mode is Mode.SCREEN and self.kind == "write")
                    records = context.address, self.site.address, way.address, self.buffer
                    f.call(stamper(self.kind, compared).entry, *records, move.mask, move.position)

    def _sign(self, move: Move) -> None:
        """Add the access to a hash of all that decides whether shared memory is used soundly."""
        context, times = self.context, (1 << BLOCK_SHIFT) - 1
        salt = self.site.address * _ODD[-2] + move.way["data"] * _ODD[-3]
        salt = salt + (context["now"] & times) * _ODD[0] + (context["warp_start"] & times) * _ODD[1]
        salt = salt + (context["epoch_start"] & times) * _ODD[2]
        positions = np.where(move.mask.unpacked(), move.position, 2**32 - 1).view(U64)
        context["signature"] = _mixed((context["signature"] ^ positions) + salt)

    def _check_shadow(self, move: Move) -> None:
        f, bits = self.f, self.context.at("bits")
        if self.action in (*_READS, "carry"):
            with f.when((move.way["is_strict"] != 0) | (self.action == "carry")):
                self._shadow(move, bits, is_store=False)
                with f.count(self.site["units"] * move.words) as i:
                    plane = f.load(bits + i * PLANE, move.word, WARP)
                    is_unwritten = (plane != 0).packed() & move.mask != 0
                    with f.when(is_unwritten & (move.way["is_strict"] != 0), is_rare=True):
                        fail(self.context)
                    if self.action == "carry":
                        f.store(self.buffer + i * PLANE, plane, move.mask.unpacked())
        if self.action in (*_WRITES, "mark"):
            written = self.buffer if self.action == "mark" else self.context.at("zeros")
            self._shadow(move, written, is_store=True)


@functools.cache
def accessor(action: str, kind: str, unit: int, is_short: bool, mode: Mode) -> Library:
    """Its function takes a context, a site, a buffer, a mask and the addresses.

    `kind` is what the access is to a race. An address of shared memory may be short, of 32 bits.
    """
    return Library([_Accessor(action, kind, unit, is_short, mode).trace()])
