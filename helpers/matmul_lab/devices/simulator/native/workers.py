"""One core's share of a compiled launch: its frames, its shared memory, and its view of regions."""

import ctypes
import threading
from collections.abc import Callable, Collection
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ....runtime.launch import Launch
from ....runtime.memory import UNWRITTEN_BYTE, Array, aligned_zeros, poison
from ....runtime.specs import WARP
from ...ptx.opcodes import Role
from ...ptx.values import BOOL, UNWRITTEN, as_type
from ..analyses.counts.counting import Counting
from ..analyses.faults.race_rule import is_narrow, is_watched
from ..analyses.faults.unwritten import CARRIES
from ..engine.executable import Executable
from ..engine.layout import Layout
from ..engine.regions import Region, shorten, widen
from .atomics import replayer
from .counting import Tally
from .kernel import Tracer
from .records import (
    CONTEXT,
    COPIES,
    COPY,
    FRAME,
    HALF,
    PATTERN,
    PATTERNS,
    SITE,
    SPACES,
    STAMPS,
    UPDATE,
    UPDATES,
    WAY,
    Mode,
)
from .sites import Site
from .stamps import BLOCK_SHIFT, LINES_IN_STRIPE, LOCK_BYTES, SEVERAL_BLOCKS
from .tracing import Library

_WORD = ctypes.c_uint64
_Blocks = ctypes.CFUNCTYPE(ctypes.c_uint32, _WORD, _WORD, _WORD)
_Callback = ctypes.CFUNCTYPE(ctypes.c_uint32, _WORD, _WORD)


class NoOutline(Exception):
    """What the kernel stores has a say in what it does, so only a whole screen will serve."""


class Restart(Exception):
    """A region is used in a way that this start was not made for."""


@dataclass
class Habits:
    """What earlier starts have shown of the regions, by window."""

    cells: dict[int, int] = field(default_factory=dict)  # the bytes of the smallest piece used
    mixed: set[int] = field(default_factory=set)
    contested: set[int] = field(default_factory=set)  # see `atomics`


def _may_race(region: Region) -> bool:
    return bool(region.allocation and region.allocation.may_race)


class _Stamps:
    """The pages of these arrays take no memory until they are written."""

    def __init__(self, region: Region, cell: int, has_locks: bool) -> None:
        lines = (region.size + 16) // cell // HALF + 1
        self.cell, self.record, self.kinds = cell, aligned_zeros(1, STAMPS), set[str]()
        self._arrays: dict[str, list[Array]] = {
            "cells": [np.zeros(lines * HALF, np.uint64) for _ in range(3)],
            "lines": [np.zeros(lines, np.uint64) for _ in range(3)],
            "is_split": [np.zeros(lines, np.uint8)],
            "locks": [np.zeros((lines // LINES_IN_STRIPE + 1) * LOCK_BYTES, np.uint8)] * has_locks,
        }
        for name, arrays in self._arrays.items():
            self.record[name] = [array.ctypes.data for array in arrays] or 0
        self.record["shift"] = cell.bit_length() - 1
        self.record["is_global"] = region.space == "global"


class Task(NamedTuple):
    """What to run."""

    launch: Launch
    build: Executable
    blocks: Array
    mode: Mode
    fuel: int  # the instructions that the warps of one block may take
    patience: float  # the work of failed blocks, in the interpreter, at which it gives up
    depth: int = 0  # the steps that a block is known to take there
    written: Collection[int] = ()  # the windows of the arrays that a screen watches for races
    counting: Counting | None = None  # which says what each request costs
    layout: Layout | None = None  # to start from


@dataclass
class Job:
    """A start on a task: what its workers share."""

    task: Task
    layout: Layout
    tracer: Tracer
    library: Library
    habits: Habits
    workers: int
    takes_turns: bool  # whether its workers must, at atomics
    is_updated: dict[Region, bool] = field(default_factory=dict)  # by atomics, or else used plainly
    stamps: dict[Region, _Stamps] = field(default_factory=dict)
    lock: threading.Lock = field(default_factory=threading.Lock)


class Worker:
    def __init__(self, job: Job) -> None:
        self.job, self._mode, self._sites = job, job.task.mode, job.tracer.sites.all
        self._launch, counting = job.task.launch, job.task.counting
        self._memory, self._run = job.layout.memory, _Blocks(job.library.entry)
        self._contexts = aligned_zeros(1, CONTEXT)
        self.context = self._contexts[0]
        self._stamps: dict[Region, _Stamps] = {}  # of shared memory
        self._error: BaseException | None = None  # which cannot pass through compiled code
        self.tally = counting and Tally(counting, self._sites, job.task.build.blocks)
        self._records = aligned_zeros(len(self._sites), SITE)
        for record, site in zip(self._records, self._sites, strict=True):
            record["unit"], deltas = site.units
            record["units"], record["deltas"][: len(deltas)] = len(deltas), deltas
            record["shift"], record["loads"] = site.width.bit_length() - 1, len(site.members)
        self._patterns = aligned_zeros(PATTERNS * (self._mode is Mode.COUNTS), PATTERN)
        self._buffers = aligned_zeros(job.tracer.sites.buffer_bytes)
        self._log = aligned_zeros(UPDATES * job.takes_turns + 1, UPDATE)
        self.context["log_end"] = self._log.ctypes.data
        self.context["log_limit"], self.context["has_turn"] = self._log[-1:].ctypes.data, True
        self._last_turn = threading.Event()  # which is set when it is over
        self._callbacks = {"find": self._callback(self._find, job.lock)}
        self._callbacks["take_turn"] = self._callback(lambda *_: self.take_turn(), nullcontext())
        if self.tally:
            self._callbacks["flush"] = self._callback(lambda *_: self._flush(), job.lock)
            self._callbacks["follow"] = self._callback(self.tally.follow, job.lock)
            self.context["runs"] = self.tally.row(0)
        self.frames = self._make_frames()
        self._private, self._fresh, self.places = self._make_private()
        arrays = {"sites": self._records, "buffers": self._buffers, "patterns": self._patterns}
        arrays |= {"private": self._private, "fresh": self._fresh}
        for name, array in (arrays | {"frames": self.frames}).items():
            self.context[name] = array.ctypes.data
        for name, callback in self._callbacks.items():
            self.context[name] = ctypes.cast(callback, ctypes.c_void_p).value
        self.context["frames_end"] = self.frames.ctypes.data + self.frames.size
        self.context["columns"], self.context["rows"] = self._launch.grid[:2]
        self.context["threads"], self.context["fuel"] = self._launch.threads, job.task.fuel
        self.context["private_bytes"] = self._fresh.size
        self.context["has_constants"] = bool(self._memory.in_space("const"))
        for space in ("shared", "local"):
            windows = [region.number for region in self._memory.in_space(space)]
            self.context[space], self.context[f"{space}_count"] = (
                min(windows, default=0),
                len(windows),
            )

    def _make_frames(self) -> Array:
        tracer, threads = self.job.tracer, self._launch.threads
        warps = self._launch.warps
        frames = aligned_zeros(warps * tracer.frame_bytes).reshape(warps, -1)
        heads, numbers = np.zeros(warps, FRAME), np.arange(warps * WARP).reshape(warps, WARP)
        heads["thread"] = numbers[:, 0]
        heads["exists"] = np.packbits(numbers < threads, axis=1, bitorder="little").view("u4")[:, 0]
        if any(site.action == "land" for site in self._sites):
            self._copies = aligned_zeros(warps * COPIES, COPY)
            heads["copies"] = self._copies.ctypes.data + np.arange(warps) * COPIES * COPY.itemsize
        frames[:, : FRAME.itemsize] = heads.view(np.uint8).reshape(warps, -1)
        for name in tracer.first_registers:
            offset, dtype, lanes = tracer.slots[name]
            given = as_type(self.job.layout.registers.get(name, UNWRITTEN), dtype)
            values = np.broadcast_to(given, (1, warps * WARP)).reshape(warps, WARP)[:, :lanes]
            values = values[:, :1] * np.uint32(2**WARP - 1) if dtype == BOOL else values
            raw = np.ascontiguousarray(values).view(np.uint8)
            frames[:, offset : offset + raw.shape[1]] = raw
        return frames

    def _make_private(self) -> tuple[Array, Array, dict[Region, tuple[Array, Array]]]:
        """A block's shared and local memory, what it holds at first, and each region's part."""
        regions, lanes = self._memory.in_space("shared", "local"), len(self.frames) * WARP
        sizes = [-(-r.stride * (lanes if r.space == "local" else 1) // 64) * 64 for r in regions]
        parts = (self._mode is not Mode.OUTLINE) + self._mode.screens  # data, shadows or both
        private, places, start = aligned_zeros(sum(sizes) * parts), {}, 0
        for region, size in zip(regions, sizes, strict=True):
            data, shadow = private[start:][:size], private[start + size * (parts - 1) :][:size]
            poison(data)
            if self._mode.screens:
                shadow[:] = UNWRITTEN_BYTE
            places[region], start = (data, shadow), start + size * parts
        return private, private.copy(), places

    def run(self, blocks: Array) -> int:
        """Returns how many have ended. If that is not all, the next one has been stopped."""
        self.context["has_failed"] = self.context["partner"] = 0
        self.frames[:, slice(*self.job.tracer.masks)] = 0
        ended = self._run(self._contexts.ctypes.data, blocks.ctypes.data, len(blocks))
        if self._error:
            raise self._error
        if window := int(self.context["mixed"]):
            self.job.habits.mixed.add(window)
            raise Restart
        return int(ended)

    def queue_behind(self, last_turn: threading.Event) -> None:
        self._last_turn, self.context["has_turn"] = last_turn, last_turn.is_set()

    def take_turn(self) -> None:
        """Wait for the earlier blocks to end, and make the updates that have been logged."""
        self._last_turn.wait()
        if (end := int(self.context["log_end"])) > (start := self._log.ctypes.data):
            _Callback(replayer().entry)(start, end)
        self.context["log_end"], self.context["has_turn"] = start, True

    @property
    def partner(self) -> list[int]:
        """The block with which the one that has failed may race, if there is one."""
        number = (int(self.context["partner"]) & SEVERAL_BLOCKS - 1) >> BLOCK_SHIFT
        return [number - 1] if number else []

    def _flush(self) -> None:
        """Count the patterns, and so make room for more."""
        if self.tally:
            full = self._patterns[: self.context["pattern_count"]]
            self.tally.add(full, (full["site"] - self._records.ctypes.data) // SITE.itemsize)

    def finish(self) -> None:
        """Count what is left, and tell the regions which of their bytes have been used."""
        self._flush()
        for site, record in zip(self._sites, self._records, strict=True):
            for way in record["ways"]:
                self._note_span(site, way)

    def _note_span(self, site: Site, way: np.void) -> None:
        if way["count"] and not self._mode.screens and not site.is_short:
            region = self._memory.regions[int(way["window"])]
            start = int(way["lowest"]) - region.address
            span = start + int(way["least"]), start + int(way["most"]) + site.span
            if region.allocation and span[0] < span[1]:
                region.note(site.action, span)

    def _callback(self, function: Callable[..., bool | None], lock: Any) -> Any:
        def guarded(*args: int) -> bool:
            try:
                with lock:
                    return bool(function(*args))
            except BaseException as error:
                self._error = error
                return False

        return _Callback(guarded)

    def _find(self, record: int, address: int) -> bool:
        """Give a site a way into the region of this address, if that is a sound one for it."""
        number = (record - self._records.ctypes.data) // SITE.itemsize
        site, ways = self._sites[number], self._records[number]["ways"]
        address = widen(np.array([address])).item() if site.is_short else address
        if not (region := self._memory.find(address)) or not self._may_use(site, region):
            return False
        lowest = region.address + -region.address % site.width
        reach = (region.address + region.size - site.span - lowest) // site.width * site.width
        if not 0 <= address - lowest <= reach or address % site.width:
            return False
        way, skipped = np.zeros((), WAY), lowest - region.address
        if self.job.takes_turns and region.allocation:
            way["is_contested"] = self._is_contested(site, region)
        way["lowest"] = shorten(np.array([lowest])).item() if site.is_short else lowest
        way["count"], way["window"] = reach // site.width + 1, region.number
        way["least"], way["stride"] = 2**32, region.stride * (region.space == "local")
        is_signed = self._mode is Mode.OUTLINE and region.space == "shared"
        way["is_hashed"] = is_signed or self._mode is Mode.COUNTS
        way["first"], way["space"] = skipped + region.start % 128, SPACES.index(region.space)
        if site.action != "read" and site.action != "carry" and self._mode is not Mode.OUTLINE:
            region.will_change()
        own = region.data, region.shadow.data if region.shadow else None
        data, shadow = self.places.get(region, own)
        way["data"] = data.ctypes.data + skipped
        if shadow is not None and (self._mode.screens or region.allocation):
            way["shadow"] = shadow.ctypes.data + skipped
        if self._mode.screens:
            self._watch(site, region, way)
        self._note_span(site, ways[-1])
        ways[1:], ways[0] = ways[:-1].copy(), way
        return True

    def _is_contested(self, site: Site, region: Region) -> bool:
        """The region is, if a load or a store could meet another block's update of it."""
        if site.kind and region.number not in self.job.habits.contested:
            is_updated = site.action == "atomic"
            may_meet = site.action == "write" and (site.kind == "atomic" or _may_race(region))
            if may_meet or self.job.is_updated.setdefault(region, is_updated) != is_updated:
                self.job.habits.contested.add(region.number)
                raise Restart
        return region.number in self.job.habits.contested

    def _may_use(self, site: Site, region: Region) -> bool:
        """Whether such an access could be sound, and is one that compiled code can judge."""
        instruction = site.members[0].instruction
        if site.is_short or instruction.role is Role.SQUARES_LOAD:
            return region.space == "shared"
        if site.action == "mark":
            may_carry = region.is_struct or region.is_dynamic or region.space == "local"
            return may_carry and (region in self.places or region.shadow is not None)
        if site.action == "atomic" and is_narrow(instruction):
            return region.space == "shared" or not self._mode.screens
        return site.action in ("read", "carry") or region.space not in ("const", "param")

    def _watch(self, site: Site, region: Region, way: Array) -> None:
        if region in self.places and self._launch.program.language == "triton":
            way["shadow"] = 0  # its compiler manages this memory: see `explain.is_reported`
            return
        mods = site.members[0].instruction.mods
        is_own = region in self.places or region.number in self.job.task.written
        if self._mode is Mode.OUTLINE and site.steers and is_own:
            raise NoOutline
        if site.action == "carry":
            way["is_strict"] = not (region.is_temporary or region.is_struct)
        elif CARRIES in mods:  # an outline has no loads that carry, so it must be the stricter
            way["is_strict"] = self._mode is Mode.OUTLINE
        else:
            way["is_strict"] = not (region.is_temporary or "exch" in mods)
        if is_watched(region, self.job.task.written) and not _may_race(region):
            way["first"] = way["first"] - region.start % 128 + region.start % 16
            way["stamps"] = self._stamps_of(site, region).record.ctypes.data
        way["is_watched"] = bool(way["shadow"] or way["stamps"])

    def _stamps_of(self, site: Site, region: Region) -> _Stamps:
        job, habits, window = self.job, self.job.habits, region.number
        known = self._stamps if region.space == "shared" else job.stamps
        if not (stamps := known.get(region)):
            usual = max(4, min(each.width for each in self._sites))
            cell = habits.cells.get(window, min(site.width, usual))
            stamps = known[region] = _Stamps(region, cell, job.workers > 1 and known is job.stamps)
            stamps.record["is_mixed"] = window in habits.mixed
        if site.width < stamps.cell:
            habits.cells[window] = site.width
            raise Restart
        stamps.kinds |= {site.kind} - {""}
        if region.space != "shared" and len(stamps.kinds) > 1 and not stamps.record["is_mixed"]:
            habits.mixed.add(window)
            raise Restart
        return stamps
