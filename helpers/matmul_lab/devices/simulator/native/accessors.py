"""The functions through which a compiled kernel uses memory. Each is compiled once, when needed."""

import functools
from typing import Any

import numpy as np

from ....runtime.specs import WARP
from ...ptx.values import U32, U64
from .moves import Move
from .patterns import ODD, learner, mixed, slot
from .records import (
    CONTEXT,
    FRAME,
    PATTERN,
    PATTERNS,
    PLANE,
    SITE,
    SPACES,
    WAY,
    Mode,
    fail,
)
from .stamps import BLOCK_SHIFT, stamper
from .tracing import Function, Library, Record

_GLOBAL, _SHARED = map(SPACES.index, ("global", "shared"))
_BANK_ROW = 128  # bytes. Addresses that differ by a multiple of it are counted alike.
# What a site does. "carry" loads the unwritten bits of a shadow, and "mark" stores them.
_READS, _WRITES = ("read", "atomic"), ("write", "atomic", "land")


@functools.cache
def _mover(unit: int, is_store: bool) -> Library:
    """For shadows, which few accesses have."""
    f = Function("move", *[(U64, 1)] * 3)
    site, shadow, buffer = f.args
    move = Move(f, Record(f, site, SITE), unit)
    if is_store:
        move.put(shadow, buffer)
    else:
        move.fetch(shadow, buffer, True)
    f.leave()
    return Library([f])


class _Accessor:
    def __init__(self, action: str, kind: str, unit: int, is_short: bool, mode: Mode) -> None:
        f = self.f = Function("access", *[(U64, 1)] * 3, (U32, 1), (U32 if is_short else U64, WARP))
        context, site, self.buffer, self.mask, self.address = f.args
        self.context, self.site = Record(f, context, CONTEXT), Record(f, site, SITE)
        self.action, self.kind, self.unit, self.is_short = action, kind, unit, is_short
        self.mode, self.move = mode, Move(f, self.site, unit)

    def trace(self) -> Function:
        """Lanes that are in several regions make a pattern in each, one after another."""
        f, site, head = self.f, self.site, self.address[0]
        with f.when(self.mask == 0, is_rare=True):
            f.leave()
        shape, known = self.address - head, f.load(site.at("shape"), head.dtype, WARP)
        with f.when((shape ^ known).reduce("or") != 0):
            f.store(site.at("shape"), shape)
            site["mask"] = 0
        (left,) = (parts := f.loop(self.mask)).values
        is_outside = slot(head + site["to_position"].astype(head.dtype), site) >= site["count"]
        with f.when((site["mask"] != left) | is_outside, is_rare=True):
            operands = self.context.address, site.address, head, left
            with f.when(f.call(learner(self.is_short).entry, *operands) == 0, is_rare=True):
                fail(self.context)
                f.leave()
        self.way, self.here = Record(f, site["way"], WAY), site["mask"]
        self.position = (head + site["to_position"].astype(head.dtype)).astype(U64)
        self._use()
        f.repeat(parts, left != self.here, left ^ self.here, is_rare=True)
        f.leave()
        return f

    def _at(self, start: str) -> Any:
        """Where the lowest lane's `data` or `shadow` is. Each thread has its own local memory."""
        if self.is_short:
            return self.way[start] + self.position
        thread = Record(self.f, self.context["frame"], FRAME)["thread"]
        return self.way[start] + self.position + thread * self.way["stride"]

    def _use(self) -> None:
        f, way, action = self.f, self.way, self.action
        if not self.is_short:
            with f.when(way["is_contested"] > self.context["has_turn"], is_rare=True):
                f.call(self.context["take_turn"], U64.type(0), U64.type(0))
        if self.mode.screens:
            with f.when(way["is_watched"] != 0):
                self._screen()
        else:
            self._note()
        if self.mode is Mode.OUTLINE:
            return
        if action == "read":
            self.move.fetch(self._at("data"), self.buffer, self.here == self.mask)
        elif action in ("write", "land"):
            self.move.put(self._at("data"), self.buffer)
        elif action == "atomic":  # the update is made later, at these addresses
            lowest = self._at("data") | way["space"].astype(U64) << 62
            places = lowest + self.site["offsets"].astype(U64)
            with f.section() as done:
                with f.when(self.here == self.mask):
                    f.store(self.buffer, places)
                    f.jump(done)
                f.store(self.buffer, places, self.here.unpacked())

    def _shadow(self, buffer: Any, is_store: bool) -> None:
        mover = _mover(self.unit, is_store)
        self.f.call(mover.entry, self.site.address, self._at("shadow"), buffer)

    def _note(self) -> None:
        """What a launch keeps of an access, beside its result."""
        f, way = self.f, self.way
        if not self.is_short:
            way["least"] = np.minimum(way["least"], self.position)
            way["most"] = np.maximum(way["most"], self.position + self.site["extent"])
            if self.action in _WRITES:
                with f.when(way["shadow"] != 0):
                    self._shadow(self.context.at("zeros"), is_store=True)
        if self.mode is Mode.COUNTS:
            self._count()

    def _count(self) -> None:
        """Note the pattern of addresses, for `Counting` to work out what it costs."""
        f, context, site, space = self.f, self.context, self.site, self.way["space"]
        frame = Record(f, context["frame"], FRAME)
        if self.action in _READS:
            loads = np.where(space <= _SHARED, site["loads"], 0)
            frame.add("loads", np.where(self.here.unpacked(), loads, 0))
        if self.action in _WRITES:
            frame["writers"] = frame["writers"] | np.where(space == _GLOBAL, self.here, 0)
        in_row = self.position + self.way["first"] & _BANK_ROW - 1
        key = mixed(site["digest"] + in_row)
        index = context.at("pattern_index") + (key & 4 * PATTERNS - 1) * 4
        with f.section() as done:
            known = Record(f, context["patterns"] + f.load(index, U32) * PATTERN.itemsize, PATTERN)
            with f.when(known["key"] == key):
                known.add("times", 1)
                f.jump(done)
            with f.when(context["pattern_count"] == PATTERNS, is_rare=True):
                f.call(context["flush"], U64.type(0), U64.type(0))
                f.fill(context["patterns"], 0, PATTERNS * PATTERN.itemsize)
                context["pattern_count"] = 0
            f.store(index, number := context["pattern_count"])
            context["pattern_count"] = number + 1
            new = Record(f, context["patterns"] + number * PATTERN.itemsize, PATTERN)
            new["offsets"], new["key"], new["times"] = site["offsets"] + in_row.astype(U32), key, 1
            new["site"], new["mask"], new["space"] = site.address, self.here, space

    def _screen(self) -> None:
        f, way, context = self.f, self.way, self.context
        with f.section() as done:
            if self.mode is Mode.OUTLINE:
                with f.when(way["space"] == _SHARED):
                    self._sign()
                    f.jump_if(context["is_quick"] != 0, done)
            with f.when(way["shadow"] != 0):
                self._check_shadow()
            if self.kind:
                with f.when(way["stamps"] != 0):
                    compared = self.unit * (self.mode is Mode.SCREEN and self.kind == "write")
                    operands = context.address, self.site.address, self.buffer, self.position
                    f.call(stamper(self.kind, compared).entry, *operands)

    def _sign(self) -> None:
        """Add the access to a hash of all that decides whether shared memory is used soundly."""
        context, what = self.context, self.site["digest"] + self.position * ODD[0]
        for odd, time in zip(ODD[1:], ("now", "warp_start", "epoch_start"), strict=False):
            what = what + (context[time] & (1 << BLOCK_SHIFT) - 1) * odd
        context["signature"] = mixed(context["signature"] ^ mixed(what))

    def _check_shadow(self) -> None:
        f, bits, is_strict = self.f, self.context.at("bits"), self.way["is_strict"] != 0
        if self.action in (*_READS, "carry"):
            with f.when(is_strict | (self.action == "carry")):
                self._shadow(bits, is_store=False)
                with f.count(self.site["units"] * self.move.words) as i:
                    plane = f.load(bits + i * PLANE, self.move.word, WARP)
                    with f.when(((plane != 0).packed() & self.here != 0) & is_strict, True):
                        fail(self.context)
                    if self.action == "carry":
                        f.store(self.buffer + i * PLANE, plane, self.here.unpacked())
        if self.action in (*_WRITES, "mark"):
            written = self.buffer if self.action == "mark" else self.context.at("zeros")
            self._shadow(written, is_store=True)


@functools.cache
def accessor(action: str, kind: str, unit: int, is_short: bool, mode: Mode) -> Library:
    """Its function takes a context, a site, a buffer, a mask and the addresses.

    `kind` is what the access is to a race. An address of shared memory may be short, of 32 bits.
    """
    return Library([_Accessor(action, kind, unit, is_short, mode).trace()])
