"""Follow one thread's value back through its copies, to the element or the arithmetic it came from.

A value is followed byte for byte, so it may travel as a part of something wider. At each step
through memory, the bits that were read are compared with those that were written.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .....runtime.memory import Allocation, Array
from .....runtime.specs import WARP
from ....ptx.instruction import Immediate, Operand
from ....ptx.opcodes import Role
from ....ptx.values import BITS, TYPES
from ...engine.events import Access, Place, at, both, spread
from ...engine.regions import Region
from . import lanes
from .lanes import Cell, Slot
from .log import Event, Log, Lost, Stage, before, home

_MOST_STEPS = 300_000
_LOW_BYTES = (Immediate(0xFF), Immediate(0xFFFF))
_PACKING = (Role.OR, Role.AND, Role.SHIFT_LEFT, Role.SHIFT_RIGHT, Role.CONVERT)
_LEAST_TELLING = 8  # bytes: a shorter array may look like a copy of an input by chance


class Element(NamedTuple):
    """An element of one of the inputs."""

    array: int
    position: int  # in the flattened array


class Done(NamedTuple):
    """One thread's part in an event."""

    event: Event
    place: Place

    @property
    def line(self) -> int:
        return self.event.instruction.line

    @property
    def thread(self) -> tuple[Stage, Place]:
        return self.event.stage, self.place

    @property
    def who(self) -> str:
        return self.event.who(self.place)


class Hop(NamedTuple):
    """A load, a store or a shuffle that moved a value. A shuffle has no region."""

    done: Done
    is_store: bool
    region: Region | None
    offset: int
    cell: Cell | None = None  # for the load of a fragment


class Dot(NamedTuple):
    """One of the sums that a warp's matrix product leaves in a thread's registers."""

    done: Done
    slot: Slot


class Updated(NamedTuple):
    """Memory that atomics have changed: each of them, and the load or the end that saw it."""

    updates: tuple[Hop, ...]
    earlier: "Value"


@dataclass(frozen=True, eq=False)
class Value:
    bits: int
    origin: Element | Done | Dot | Updated | None  # None for a number that came from no input
    route: tuple[Hop, ...] = ()  # from the origin on


def bits_at(values: Array, place: Place) -> int:
    return int(at(values.view(BITS[values.itemsize]), place))


def _part(bits: int, start: int, size: int) -> int:
    return bits >> 8 * start & (1 << 8 * size) - 1


def _access_of(event: Event, place: Place, is_store: bool) -> Access | None:
    for access in event.accesses:
        if (access.kind != "read") == is_store and (access.mask is None or at(access.mask, place)):
            return access
    return None


class Sources:
    """The log, read backwards."""

    def __init__(
        self,
        log: Log,
        inputs: Mapping[Allocation, Array],
        is_constant: Callable[[Allocation], bool],
    ) -> None:
        """`is_constant` says whether some other array starts out the same for any inputs."""
        self._is_constant = is_constant
        self.log, self.inputs = log, list(inputs.values())
        self.numbers = {allocation: number for number, allocation in enumerate(inputs)}
        for allocation, held in log.initial.items():  # such as a mask in constant memory
            copied = [
                number
                for number, array in enumerate(self.inputs)
                if array.nbytes >= _LEAST_TELLING and held.tobytes().startswith(array.tobytes())
            ]
            if len(copied) == 1 and held.any():
                self.numbers.setdefault(allocation, copied[0])
        self.conditions: list[Done] = []  # the selections that have been passed
        self._steps = 0

    def spend(self) -> None:
        self._steps += 1
        if self._steps > _MOST_STEPS:
            raise Lost

    def writer(self, done: Done, operand: Operand) -> Event | None:
        """The event that last set a thread's register, if that ever holds a value from memory."""
        events = done.event.stage.writers.get(getattr(operand, "name", ""), ())
        return next((e for e in before(events, done.event.time) if e.has(done.place)), None)

    def argument(self, done: Done, index: int, size: int, start: int = 0) -> Value:
        """Where some bytes of an instruction's argument came from."""
        bits = _part(bits_at(done.event.args[index], done.place), start, size)
        return self.register(done, done.event.instruction.args[index], size, start, bits)

    def register(self, done: Done, operand: Operand, size: int, start: int, bits: int) -> Value:
        route: tuple[Hop, ...] = ()
        while event := self.writer(done, operand):
            self.spend()
            instruction, done = event.instruction, Done(event, done.place)
            which, args = instruction.writes.index(str(operand[0])), instruction.args
            if instruction.opcode.access == "read":
                loaded = self._loaded(done, which, start, size)
                return Value(bits, loaded.origin, loaded.route + route)
            slot = Slot(done.place, which, start)
            if instruction.role is Role.PRODUCT:
                return Value(bits, Dot(done, slot), route)
            if instruction.role in lanes.LOADS:
                place, access, offset, cell = lanes.loaded_from(event, slot, size)
                load = Hop(Done(event, place), False, access.region, offset, cell)
                loaded = self._read(load, size, bits)
                return Value(bits, loaded.origin, loaded.route + route)
            if instruction.role is Role.TRANSPOSE:
                place, _, start = lanes.transposed_from(slot)
                route, operand = (Hop(done, False, None, 0), *route), args[0]
                done = Done(event, place)
            elif instruction.role is Role.COPY:  # which may pack several into one, or unpack one
                whole = TYPES[instruction.mods[-1]].itemsize
                index, start = divmod(
                    start + which * whole // len(event.results), whole // len(args)
                )
                if len(args) > 1 and start + size > whole // len(args):
                    raise Lost
                operand = args[index]
            elif instruction.role is Role.SELECT:
                self.conditions.append(done)
                is_first = bool(at(event.args[2], done.place)) != getattr(
                    args[2], "is_negated", False
                )
                operand = args[0 if is_first else 1]
            elif instruction.role is Role.SHUFFLE and event.lanes is not None:
                if which:  # whether the lane was in range
                    break
                route, operand = (Hop(done, False, None, 0), *route), args[0]
                done = Done(event, self._lane_read(done, event.lanes))
            elif instruction.role is Role.AND and args[1] in _LOW_BYTES and not start:
                if _part(bits_at(event.args[0], done.place), 0, size) != bits:
                    return Value(bits, done, route)
                operand = args[0]  # it only clears the rest of a narrow number's register
            elif packed := self._unpacked(done, size, start):
                return Value(bits, packed.origin, packed.route + route)
            elif instruction.is_pure and not start:
                return Value(bits, done, route)
            else:
                raise Lost
        return Value(bits, None, route)

    def _unpacked(self, done: Done, size: int, start: int) -> Value | None:
        """Part of a word that is put together or taken apart by hand, as in `low | high << 16`."""
        event, place = done
        role, kind = event.instruction.role, event.instruction.mods[-1]
        if role not in _PACKING or "f" in "".join(event.instruction.mods) or kind not in TYPES:
            return None
        if (width := event.results[0].itemsize) < 4 or size >= width:
            return None
        if role is Role.OR:
            parts = [self.argument(done, i, size, start) for i in (0, 1)]
            rest = [part for part in parts if part.origin or part.bits] or parts[:1]
            return rest[0] if len(rest) == 1 else None
        amount = bits_at(event.args[-1], place)  # a shift, or a mask
        if role is Role.AND and (mask := _part(amount, start, size)) != _part(-1, 0, size):
            return None if mask or self.argument(done, 1, size, start).origin else Value(0, None)
        if role in (Role.SHIFT_LEFT, Role.SHIFT_RIGHT):
            if amount % (8 * size):
                return None
            start += amount // 8 * (1 if role is Role.SHIFT_RIGHT else -1)
        if 0 <= start <= TYPES[kind].itemsize - size:
            return self.argument(done, 0, size, start)
        is_zero = start % size == 0 and size <= TYPES[kind].itemsize and kind[0] != "s"
        return Value(0, None) if is_zero else None

    def _lane_read(self, shuffle: Done, read: Array) -> Place:
        (row, thread), width = shuffle.place, shuffle.event.stage.shape[1]
        lane = at(np.atleast_2d(read), ((row * width + thread) // WARP, thread % WARP))
        if not shuffle.event.has(source := (row, thread - thread % WARP + lane)):
            raise Lost
        return source

    def _loaded(self, load: Done, which: int, start: int, size: int) -> Value:
        event, place = load
        width = event.instruction.width // event.instruction.vector
        if start >= width or not (access := _access_of(event, place, is_store=False)):
            raise Lost
        size = min(size, width - start)  # a narrow load fills a wider register
        offset = at(access.offset, place) + which * width + start
        bits = _part(bits_at(event.results[which], place), start, size)
        return self._read(Hop(load, False, access.region, offset), size, bits)

    def _read(self, load: Hop, size: int, bits: int) -> Value:
        assert load.region
        value = self.held(load.region, load.offset, size, load.done)
        if value.bits not in (bits, -1):  # as when the host has written there in between
            raise Lost
        return Value(bits, value.origin, (*value.route, load))

    def stores_to(
        self, region: Region, offset: int, size: int, seen_by: Done | None
    ) -> Iterator[Hop]:
        """The stores to these bytes that precede a load, or else the end. The latest is first."""
        time = seen_by.event.time if seen_by else len(self.log.events)
        for event in before(self.log.stores[home(region)], time):
            self.spend()
            own: tuple[slice, ...] = (slice(0, None), slice(0, None))
            if seen_by and not region.allocation:  # only its block's, or its thread's, copy
                if event.stage is not seen_by.event.stage:
                    return
                row, thread = (slice(i, i + 1) for i in seen_by.place)
                own = (row, thread if region.space == "local" else own[1])
            for access in event.accesses:
                if access.kind == "read" or home(access.region) is not home(region):
                    continue
                starts = spread(access.offset, event.stage.shape)[own]
                mask = None if access.mask is None else spread(access.mask, event.stage.shape)[own]
                hits = both(mask, (starts < offset + size) & (offset < starts + access.width))
                for i, j in np.argwhere(hits)[::-1].tolist():
                    done = Done(event, (own[0].start + i, own[1].start + j))
                    yield Hop(done, True, access.region, offset)

    def held(self, region: Region, offset: int, size: int, seen_by: Done | None) -> Value:
        """What some bytes of memory hold. After atomics its `bits` are -1, for unknown."""
        updates: list[Hop] = []
        value = None
        for store in self.stores_to(region, offset, size, seen_by):
            instruction = store.done.event.instruction
            if instruction.opcode.access == "write" and instruction.width < size and not updates:
                return self._pieced(region, offset, size, seen_by)
            if instruction.opcode.access != "atomic":
                value = self.stored(store, size)
                break
            updates.append(store)
        value = value or self._initial(region, offset, size)
        return Value(-1, Updated(tuple(updates[::-1]), value)) if updates else value

    def _pieced(self, region: Region, offset: int, size: int, seen_by: Done | None) -> Value:
        """A constant that was written byte by byte, as `INFINITY` is in the checking build."""
        pieces = [self.held(region, offset + i, 1, seen_by) for i in range(size)]
        if any(piece.origin for piece in pieces):
            raise Lost
        return Value(int.from_bytes(bytes(piece.bits for piece in pieces), "little"), None)

    def stored(self, store: Hop, size: int) -> Value:
        """Where the bytes that a store put at its `offset` came from."""
        event, place = store.done
        if event.instruction.role is Role.FRAGMENT_STORE:
            place, register, start = lanes.stored_from(event, place, store.offset, size)
            value = self.argument(Done(event, place), register, size, start)
            return replace(value, route=(*value.route, store))
        access, instruction = _access_of(event, place, is_store=True), event.instruction
        if not access or instruction.role not in (Role.STORE, Role.ASYNC_COPY):
            raise Lost
        inside = store.offset - at(access.offset, place)
        width = access.values[0].itemsize
        which, start = divmod(inside, width)
        if inside < 0 or start + size > width:
            raise Lost
        bits = _part(bits_at(access.values[which], place), start, size)
        if instruction.opcode.access == "write":
            value = self.argument(store.done, which, size, start)
        elif not (read := _access_of(event, place, is_store=False)):
            value = Value(bits, None)  # filled with zeros
        elif read.width == access.width:
            value = self._read(
                Hop(store.done, False, read.region, at(read.offset, place) + inside), size, bits
            )
        else:
            raise Lost
        return replace(value, route=(*value.route, store))

    def _initial(self, region: Region, offset: int, size: int) -> Value:
        """What no kernel wrote: an input, a parameter, a table of constants, or zeros."""
        if not region.allocation and region.space != "param":
            raise Lost
        held = self.log.initial[region.allocation] if region.allocation else region.data
        bits = int.from_bytes(held[offset : offset + size].tobytes(), "little")
        if region.allocation in self.numbers:
            array = self.inputs[number := self.numbers[region.allocation]]
            position, inside = divmod(offset, array.itemsize)
            if inside or size != array.itemsize or position >= array.size:
                raise Lost
            return Value(bits, Element(number, position))
        if region.allocation and held.any() and not self._is_constant(region.allocation):
            raise Lost  # the host may have made it of the inputs
        return Value(bits, None)
