"""Trace the instructions that use memory. Each, or each run of loads, is a call to an accessor."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ....runtime.specs import WARP
from ...ptx.instruction import Address, Instruction, names
from ...ptx.opcodes import Effect, Role
from ...ptx.values import BITS, TYPES, U32, U64
from ..analyses.faults.race_rule import is_final, kind_of, may_meet_reads
from .accessors import accessor
from .divergence import keeps_uniform
from .records import MOST_UNITS, PLANE, SITE, Mode
from .tracing import Record, Untraceable, Value
from .warp import Warp

_WIDEST = 16  # bytes of a unit


class Member(NamedTuple):
    instruction: Instruction
    delta: int  # its address, from the site's


@dataclass(frozen=True)
class Site:
    """Accesses of one width, at fixed distances from one address."""

    action: str
    members: Sequence[Member]
    width: int
    is_short: bool  # whether the address is one of shared memory, in 32 bits

    @functools.cached_property
    def units(self) -> tuple[int, list[int]]:
        """The bytes that are moved at a time, and where. Neighbouring words make one unit."""
        deltas = sorted({member.delta for member in self.members})
        for unit in (16, 8) if 4 <= self.width < _WIDEST else ():
            starts = deltas[:: max(unit // self.width, 1)]
            if [d for start in starts for d in range(start, start + unit, self.width)] == deltas:
                return unit, starts
        return self.width, deltas

    @property
    def span(self) -> int:
        return self.units[1][-1] + self.units[0]

    @property
    def kind(self) -> str:
        """What it is to a race. A swap is screened as a read, and a final read as its rival."""
        instruction = self.members[0].instruction
        if self.action in ("carry", "mark"):
            return ""
        if may_meet_reads(instruction):
            return "read"
        return "atomic" if is_final(instruction) else kind_of(instruction, self.action)

    @property
    def steers(self) -> bool:
        """In an outline, whether what it loads is needed."""
        return bool(self.members[0].instruction.results)

    def plane(self, delta: int) -> int:
        """Where in the buffer the word is that lies this far from the site's address."""
        unit, starts = self.units
        number = max(i for i, start in enumerate(starts) if start <= delta)
        return (number * max(unit // 4, 1) + (delta - starts[number]) // 4) * PLANE


def runs_of_loads(body: Sequence[Instruction]) -> dict[Instruction, list[Instruction]]:
    """For the first load of each run, those that can be made with it."""
    runs: dict[Instruction, list[Instruction]] = {}
    open_runs: dict[tuple[Any, ...], list[Instruction]] = {}
    for instruction in body:
        if instruction.role is Role.LOAD:
            base, offset = instruction.addresses[0]
            form = instruction.mods, bool(instruction.results), offset % instruction.width
            key = *names([base]), base, form, offset >> 30
            if len(open_runs.get(key, ())) in (0, MOST_UNITS):
                open_runs[key] = runs[instruction] = []
            open_runs[key].append(instruction)
        elif instruction.opcode.effect in (Effect.STORE, Effect.UPDATE, Effect.ORDER):
            open_runs.clear()
        for key in [key for key in open_runs if key[0] in instruction.writes]:
            del open_runs[key]
    return runs


def to_words(values: Sequence[Any]) -> Iterator[Any]:
    """Neighbouring elements as words of up to 32 bits."""
    size = values[0].itemsize
    bits = [value.view(BITS[size]) for value in values]
    if size == 8:
        yield from ((whole >> shift).astype(U32) for whole in bits for shift in (0, 32))
        return
    word = BITS[min(size * len(bits), 4)]
    for first in range(0, len(bits), 4 // size):
        parts = bits[first : first + 4 // size]
        shifted = [part.astype(word) << 8 * size * i for i, part in enumerate(parts)]
        yield functools.reduce(np.bitwise_or, shifted)


class Sites:
    """Those of one kernel, as they are traced."""

    def __init__(self, mode: Mode, used: set[str]) -> None:
        """`used` has the registers that some instruction reads."""
        self.mode, self.used, self.all = mode, used, list[Site]()
        self.buffer_bytes = 0  # that the most demanding basic block needs
        self._used = 0
        self._runs: dict[Instruction, list[Instruction]] = {}
        self._made: dict[Instruction, tuple[Site, Any, int]] = {}  # with its buffer and delta

    def start(self, body: Sequence[Instruction]) -> None:
        self._used, self._runs = 0, runs_of_loads(body)

    def buffer(self, warp: Warp, planes: int) -> Value:
        start, self._used = self._used, self._used + planes * PLANE
        self.buffer_bytes = max(self.buffer_bytes, self._used)
        return warp.f.args[3] + start  # type: ignore[no-any-return]

    def add(self, warp: Warp, site: Site) -> tuple[Value, int]:
        """The address of a new site's record, and that of its accessor."""
        if site.width > _WIDEST:
            raise Untraceable(f"an access of {site.width} bytes")
        self.all.append(site)
        kind = site.kind if self.mode.screens else ""
        mode = Mode.SCREEN if self.mode is Mode.OUTLINE and site.steers else self.mode
        library = accessor(site.action, kind, site.units[0], site.is_short, mode)
        return warp.f.args[2] + (len(self.all) - 1) * SITE.itemsize, library.entry

    def access(self, warp: Warp, site: Site, address: Any, buffer: Any, bits: Any = None) -> Record:
        f, bits = warp.f, warp.bits if bits is None else bits
        record, function = self.add(warp, site)
        address = f.value(address, U32 if site.is_short else U64)
        warp.call(function, warp.context.address, record, buffer, bits, address.spread(WARP))
        return Record(f, record, SITE)

    def address(self, warp: Warp, address: Address, is_short: bool) -> Any:
        dtype = U32 if is_short else U64
        return warp.read(address.base, dtype) + np.int64(address.offset).astype(dtype)

    def single(self, action: str, instruction: Instruction, width: int) -> Site:
        return Site(action, [Member(instruction, 0)], width, "shared" in instruction.mods)

    def load(self, warp: Warp, load: Instruction) -> None:
        """The first load of a run makes them all."""
        if run := self._runs.get(load):
            lowest = min((each.addresses[0] for each in run), key=lambda address: address.offset)
            members = [Member(each, each.addresses[0].offset - lowest.offset) for each in run]
            site = Site("read", members, load.width, "shared" in load.mods)
            buffer = self.buffer(warp, site.plane(site.span - 1) // PLANE + 1)
            address = self.address(warp, lowest, site.is_short)
            self.access(warp, site, address, buffer)
            lanes = 1 if keeps_uniform(load) and address.size == 1 else WARP
            self._made |= {each: (site, (buffer, lanes), delta) for each, delta in members}
        site, (buffer, lanes), delta = self._made.pop(load)
        self._deliver(warp, load, site, buffer, delta, lanes)

    def _deliver(
        self, warp: Warp, load: Instruction, site: Site, buffer: Any, delta: int, lanes: int
    ) -> None:
        dtype, word = TYPES[load.mods[-1]], BITS[min(site.width, 4)]
        dtype = BITS[dtype.itemsize] if site.action == "carry" else dtype
        if lanes == 1:
            buffer = buffer + warp.bits.lowest_bit() * word.itemsize

        def element(offset: int) -> Any:
            first = warp.f.load(buffer + site.plane(delta + offset), word, lanes)
            if dtype.itemsize < 8:
                return (first >> offset % 4 * 8).astype(BITS[dtype.itemsize]).view(dtype)
            second = warp.f.load(buffer + site.plane(delta + offset + 4), word, lanes)
            return (first.astype(U64) | second.astype(U64) << 32).view(dtype)

        for i, name in enumerate(load.writes):
            warp.defer(name, functools.partial(element, i * dtype.itemsize))

    def carry(self, warp: Warp, load: Instruction) -> None:
        """`unwritten.ld`"""
        site, buffer = self.single("carry", load, load.width), self.buffer(warp, 4)
        warp.f.fill(buffer, 0, max(load.width // 4, 1) * PLANE)
        self.access(warp, site, self.address(warp, load.addresses[0], site.is_short), buffer)
        self._deliver(warp, load, site, buffer, 0, WARP)

    def filled(self, warp: Warp, words: Callable[[], Any]) -> Value:
        """A buffer with the words that are to be stored."""
        buffer = self.buffer(warp, 4)
        self._used -= 4 * PLANE
        for i, word in enumerate(words() if self.mode is not Mode.OUTLINE else ()):
            warp.f.store(buffer + i * PLANE, warp.f.value(word, None, WARP))
        return buffer

    def store(self, warp: Warp, store: Instruction) -> None:
        site = self.single(
            "mark" if store.role is Role.SHADOW_STORE else "write", store, store.width
        )
        dtype, args = TYPES[store.mods[-1]], store.args[: store.vector]
        buffer = self.filled(warp, lambda: to_words([warp.read(arg, dtype) for arg in args]))
        address, bits = self.address(warp, store.addresses[0], site.is_short), warp.bits
        if site.action == "mark":
            marks = [warp.read(arg, BITS[dtype.itemsize]) != 0 for arg in args]
            bits = warp.lanes_of(functools.reduce(np.bitwise_or, marks))
        if site.action == "mark" and self.mode is Mode.OUTLINE:
            return warp.fail_if(bits)
        self.access(warp, site, address, buffer, bits)
