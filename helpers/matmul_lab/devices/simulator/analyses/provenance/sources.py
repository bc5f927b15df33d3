"""Follow one thread's value back through its copies, to the element or the arithmetic it came from.

A value is followed byte for byte, so it may travel as a part of something wider. At each step
through memory, the bits that were read are compared with those that were written.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, cast

import numpy as np

from .....runtime.memory import Allocation, Array
from ....ptx.instruction import Immediate, Operand
from ....ptx.opcodes import Role
from ....ptx.values import BITS, TYPES
from ...engine.events import Place, at
from ...engine.regions import Region
from . import lanes
from .lanes import Slot
from .log import EVERYONE, Done, Hop, Log, Lost, before, home

_MOST_STEPS = 300_000
_LOW_BYTES = (Immediate(0xFF), Immediate(0xFFFF))
_PACKING = (Role.OR, Role.AND, Role.SHIFT_LEFT, Role.SHIFT_RIGHT, Role.CONVERT)
_LEAST_TELLING = 8  # bytes: a shorter array may look like a copy of an input by chance


class Element(NamedTuple):
    """An element of one of the inputs."""

    array: int
    position: int  # in the flattened array


@dataclass(frozen=True)
class Updated:
    """Memory that atomics have changed: each of them, and what it held before."""

    updates: tuple[Done, ...]
    earlier: "Value" = field(compare=False)


class Value(NamedTuple):
    bits: int
    # Arithmetic is a `Done`, and one sum of a matrix product a `Slot`. None is for no input.
    origin: Element | Done | Slot | Updated | None = None
    route: tuple[Hop, ...] = ()  # from the origin on
    kind: str = "b64"  # the PTX type as which it is used

    @property
    def number(self) -> float:
        """0 if it is not known, as after atomics."""
        bits = _part(max(self.bits, 0), 0, size := size_of(self.kind))
        if self.kind == "bf16":
            return Value(bits << 16, kind="f32").number
        return cast(float, np.array(bits, BITS[size]).view(TYPES[self.kind]).item())

    def used_as(self, kind: str) -> "Value":
        return Value(self.bits, self.origin, self.route, kind)

    def via(self, *hops: Hop) -> "Value":
        return self._replace(route=(*self.route, *hops))


def size_of(kind: str) -> int:
    if kind not in TYPES and kind != "bf16":
        raise Lost  # such as a pair of halves
    return TYPES[kind.replace("bf", "f")].itemsize


def bits_at(values: Array, place: Place) -> int:
    return int(at(values.view(BITS[values.itemsize]), place))


def _part(bits: int, start: int, size: int) -> int:
    return bits >> 8 * start & (1 << 8 * size) - 1


def _last_set(done: Done, operand: Operand, start: int) -> Slot | None:
    """The result that is in a thread's register, if that ever holds a value from memory."""
    name = getattr(operand, "name", "")
    for event in before(done.event.stage.writers.get(name, ()), done.event.time):
        if event.has(done.place):
            return Slot(Done(event, done.place), event.instruction.writes.index(name), start)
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

    def argument(self, slot: Slot, size: int) -> Value:
        """Where some bytes of an instruction's argument came from."""
        done, index, start = slot
        bits = _part(bits_at(done.event.args[index], done.place), start, size)
        return self.register(done, done.instruction.args[index], size, start, bits)

    def register(self, done: Done, operand: Operand, size: int, start: int, bits: int) -> Value:
        shuffles: tuple[Hop, ...] = ()
        while result := _last_set(done, operand, start):
            self.spend()
            if not isinstance(source := self._source(result, size, bits), Slot):
                return Value(bits, source.origin, source.route + shuffles)
            if not result.done.instruction.is_pure:
                shuffles = (Hop(result.done), *shuffles)
            done, index, start = source
            operand = done.instruction.args[index]
        return Value(bits, None, shuffles)

    def _source(self, result: Slot, size: int, bits: int) -> Slot | Value:
        """The argument that some bytes of a result are a plain copy of; or else their value."""
        done, which, start = result
        (event, place), instruction = done, done.instruction
        role, args = instruction.role, instruction.args
        if role is Role.LOAD:
            return self._loaded(result, size)
        if role in lanes.LOADS:
            return self._read(lanes.loaded_from(result, size), size, bits)
        if role is Role.PRODUCT:
            return Value(bits, result)
        if role is Role.TRANSPOSE or event.lanes is not None:
            # A shuffle's second result is whether the lane was in range.
            return Value(bits) if which else lanes.exchanged_from(result)
        if role is Role.COPY:  # which may pack several into one, or unpack one
            whole = TYPES[instruction.mods[-1]].itemsize
            index, start = divmod(start + which * whole // len(event.results), whole // len(args))
            if len(args) > 1 and start + size > whole // len(args):
                raise Lost
            return Slot(done, index, start)
        if role is Role.SELECT:
            self.conditions.append(done)
            is_first = bool(at(event.args[2], place)) != getattr(args[2], "is_negated", False)
            return Slot(done, 0 if is_first else 1, start)
        if role is Role.AND and args[1] in _LOW_BYTES and not start:
            # It may only clear the rest of a narrow number's register.
            is_same = _part(bits_at(event.args[0], place), 0, size) == bits
            return Slot(done, 0) if is_same else Value(bits, done)
        if packed := self._unpacked(done, size, start):
            return packed
        if start or not instruction.is_pure:
            raise Lost
        return Value(bits, done)

    def _unpacked(self, done: Done, size: int, start: int) -> Slot | Value | None:
        """Part of a word that is put together or taken apart by hand, as in `low | high << 16`."""
        event, place = done
        role, kind = event.instruction.role, event.instruction.mods[-1]
        if role not in _PACKING or "f" in "".join(event.instruction.mods) or kind not in TYPES:
            return None
        if (width := event.results[0].itemsize) < 4 or size >= width:
            return None
        if role is Role.OR:
            parts = [self.argument(Slot(done, i, start), size) for i in (0, 1)]
            rest = [part for part in parts if part.origin or part.bits] or parts[:1]
            return rest[0] if len(rest) == 1 else None
        amount = bits_at(event.args[-1], place)  # a shift, or a mask
        if role is Role.AND and (mask := _part(amount, start, size)) != _part(-1, 0, size):
            return None if mask or self.argument(Slot(done, 1, start), size).origin else Value(0)
        if role in (Role.SHIFT_LEFT, Role.SHIFT_RIGHT):
            if amount % (8 * size):
                return None
            start += amount // 8 * (1 if role is Role.SHIFT_RIGHT else -1)
        if 0 <= start <= TYPES[kind].itemsize - size:
            return Slot(done, 0, start)
        is_zero = start % size == 0 and size <= TYPES[kind].itemsize and kind[0] != "s"
        return Value(0) if is_zero else None

    def _loaded(self, result: Slot, size: int) -> Value:
        load, which, start = result
        width = load.instruction.width // load.instruction.vector
        if start >= width or not (reads := load.accesses(is_store=False)):
            raise Lost
        size = min(size, width - start)  # a narrow load fills a wider register
        offset = at(reads[0].offset, load.place) + which * width + start
        bits = _part(bits_at(load.event.results[which], load.place), start, size)
        return self._read(Hop(load, False, reads[0].region, offset), size, bits)

    def _read(self, load: Hop, size: int, bits: int) -> Value:
        assert load.region
        value = self.held(load.region, load.offset, size, load.done)
        if value.bits not in (bits, -1):  # as when the host has written there in between
            raise Lost
        return Value(bits, value.origin, (*value.route, load))

    def stores_to(
        self, region: Region, offset: int, size: int, seen_by: Done | None = None
    ) -> Iterator[Hop]:
        """The stores to these bytes that precede a load, or else the end. The latest is first."""
        time, own = seen_by.event.time if seen_by else len(self.log.events), EVERYONE
        for store in before(self.log.stores[home(region)], time):
            self.spend()
            if seen_by and not region.allocation:  # only its block's, or its thread's, copy
                if store.event.stage is not seen_by.event.stage:
                    return
                row, thread = (slice(i, i + 1) for i in seen_by.place)
                own = (row, thread if region.space == "local" else own[1])
            yield from reversed([*store.hops(offset, offset + size, own)])

    def held(self, region: Region, offset: int, size: int, seen_by: Done | None = None) -> Value:
        """What some bytes of memory hold. After atomics its `bits` are -1, for unknown."""
        updates: list[Done] = []
        for store in self.stores_to(region, offset, size, seen_by):
            instruction = store.done.instruction
            if instruction.role is Role.STORE and instruction.width < size and not updates:
                return self._pieced(region, offset, size, seen_by)
            if instruction.role is not Role.ATOMIC:
                value = self.stored(store, size)
                break
            updates.append(store.done)
        else:
            value = self._initial(region, offset, size)
        return Value(-1, Updated(tuple(updates[::-1]), value)) if updates else value

    def _pieced(self, region: Region, offset: int, size: int, seen_by: Done | None) -> Value:
        """A constant that was written byte by byte, as `INFINITY` is in the checking build."""
        pieces = [self.held(region, offset + i, 1, seen_by) for i in range(size)]
        if any(piece.origin for piece in pieces):
            raise Lost
        return Value(int.from_bytes(bytes(piece.bits for piece in pieces), "little"))

    def stored(self, store: Hop, size: int) -> Value:
        """Where the bytes that a store put at its `offset` came from."""
        done, role = store.done, store.done.instruction.role
        if role is Role.FRAGMENT_STORE:
            return self.argument(lanes.stored_from(store, size), size).via(store)
        if role not in (Role.STORE, Role.ASYNC_COPY):
            raise Lost
        access = done.accesses(is_store=True)[0]
        inside, width = store.offset - at(access.offset, done.place), access.values[0].itemsize
        which, start = divmod(inside, width)
        if inside < 0 or start + size > width:
            raise Lost
        if role is Role.STORE:
            return self.argument(Slot(done, which, start), size).via(store)
        bits = _part(bits_at(access.values[which], done.place), start, size)
        if not (reads := done.accesses(is_store=False)):
            return Value(bits).via(store)  # filled with zeros
        if reads[0].width != access.width:
            raise Lost
        load = Hop(done, False, reads[0].region, at(reads[0].offset, done.place) + inside)
        return self._read(load, size, bits).via(store)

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
        return Value(bits)
