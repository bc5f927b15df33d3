"""Run launches, and write down each instruction that handles a value from memory.

An event covers all the threads that ran the instruction together, and only keeps hold of arrays
that the scheduler made anyway. One thread's story is picked out of it later, if it is asked for.
"""

import bisect
import weakref
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeVar

import numpy as np

from .....runtime.device import UNEVENTFUL, Outcome
from .....runtime.launch import Launch
from .....runtime.memory import Allocation, Array
from .....runtime.specs import WARP
from ....ptx.instruction import Instruction, Operand, forward_slice
from ....ptx.opcodes import Effect, Role
from ....ptx.values import U64, reader
from ...engine.batch import Batch, Step, Watcher
from ...engine.events import Access, Mask, Place, at, both, spread
from ...engine.executable import Executable
from ...engine.execution import execute
from ...engine.regions import Region
from ...explain.naming import Namer
from ...isa import warps
from ...loader import steps_of
from ...search import checking_build

_MOST_EVENTS, _MOST_BYTES = 200_000, 256 << 20
EVERYONE = slice(0, None), slice(0, None)
Entry = TypeVar("Entry", "Event", "Use")


class Lost(Exception):
    """The trail cannot be followed with certainty, so nothing should be said of it."""


@dataclass(eq=False)
class Stage:
    """One batch of one launch."""

    namer: Namer
    launch: int  # counted from 1
    blocks: Array
    shape: tuple[int, int]
    writers: defaultdict[str, list["Event"]] = field(default_factory=lambda: defaultdict(list))
    # Branches, and accesses, at which a value from memory chose the way or the address.
    choices: list[tuple["Event", Operand]] = field(default_factory=list)


@dataclass(eq=False, slots=True)
class Event:
    """One instruction, as some threads ran it."""

    time: int
    instruction: Instruction
    stage: Stage
    mask: Mask
    args: Sequence[Array]  # as bits
    results: Sequence[Array] = ()
    accesses: list[Access] = field(default_factory=list)
    lanes: Array | None = None  # that the lanes of a shuffle read

    def has(self, place: Place) -> bool:
        return self.mask is None or bool(at(self.mask, place))


class Done(NamedTuple):
    """One thread's part in an event."""

    event: Event
    place: Place

    @property
    def instruction(self) -> Instruction:
        return self.event.instruction

    @property
    def line(self) -> int:
        return self.instruction.line

    @property
    def thread(self) -> tuple[Stage, Place]:
        return self.event.stage, self.place

    @property
    def who(self) -> str:
        stage, (row, thread) = self.thread
        return stage.namer.who((int(stage.blocks[row]), thread))

    def accesses(self, is_store: bool) -> list[Access]:
        own = (a for a in self.event.accesses if a.mask is None or at(a.mask, self.place))
        return [access for access in own if (access.kind != "read") == is_store]

    def lane(self, lane: int) -> "Done":
        """The part of another lane of its warp."""
        row, thread = self.place
        return Done(self.event, (row, thread - thread % WARP + lane))


class Hop(NamedTuple):
    """A load, a store or a shuffle that moved a value. A shuffle has no region."""

    done: Done
    is_store: bool = False
    region: Region | None = None
    offset: int = 0
    # For the load of a fragment: its row or column in memory, and the place in that
    cell: tuple[int, int] | None = None


class Use(NamedTuple):
    """An access, with the event that made it."""

    time: int
    event: Event
    access: Access

    def hops(self, low: int, high: int, among: tuple[slice, slice] = EVERYONE) -> Iterator[Hop]:
        """One for each of some rows' and columns' threads that touches a byte between these."""
        access, shape = self.access, self.event.stage.shape
        starts = spread(access.offset, shape)[among]
        mask = None if access.mask is None else spread(access.mask, shape)[among]
        hits = both(mask, (starts < high) & (low < starts + access.width))
        for row, column in np.argwhere(hits).tolist():
            done = Done(self.event, (among[0].start + row, among[1].start + column))
            yield Hop(done, access.kind != "read", access.region, low)


def before(entries: Sequence[Entry], time: int) -> Iterator[Entry]:
    """Those that precede a time, latest first."""
    count = bisect.bisect_left(entries, time, key=lambda entry: entry.time)
    return (entries[i] for i in reversed(range(count)))


def home(region: Region) -> Hashable:
    """What is the same for one array in every launch."""
    return region.allocation or region


def _raw(batch: Batch, operand: Operand) -> Array:
    held = batch.registers.get(getattr(operand, "name", ""))
    return reader(operand, U64)(batch.registers) if held is None else held


class Log(Watcher):
    """All that some launches did with the values in memory."""

    def __init__(self) -> None:
        self.launches: list[Namer] = []
        self.events: list[Event] = []
        self.stores = defaultdict[Hashable, list[Use]](list)  # by `home`
        self.loads = defaultdict[Hashable, list[Use]](list)
        self.initial: dict[Allocation, Array] = {}  # the bytes, when they were first touched
        self._bytes = 0
        self._stages = weakref.WeakKeyDictionary[Batch, Stage]()

    def follow(self, launch: Launch) -> Outcome:
        """Run a launch in the build that keeps to its source, and add it to the log."""
        self.launches.append(Namer.of(launch))
        build = self._logging(checking_build(launch.program))
        going = execute(launch, build, launch.blocks_to_run(), [self])
        if going.run.findings or going.stopped_in is not None:
            raise Lost
        going.memory.redo()
        going.memory.commit()
        return UNEVENTFUL

    def region_of(self, allocation: Allocation) -> Region:
        """An allocation as a kernel that wrote to it saw it."""
        if not self.stores[allocation]:
            raise Lost
        return self.stores[allocation][0].access.region

    def begin(self, batch: Batch) -> None:
        stage = Stage(self.launches[-1], len(self.launches), batch.blocks, batch.shape)
        self._stages[batch] = stage

    def unit_access(self, batch: Batch, access: Access) -> None:
        if batch.is_async:
            raise Lost

    def access(self, batch: Batch, access: Access) -> None:
        if access.kind == "read" or access.instruction.role is not Role.ASYNC_COPY:
            self.copy_starts(batch, access)

    def copy_starts(self, batch: Batch, access: Access) -> None:
        """Note an access. With no race, it makes no difference that a copy lands later."""
        event, region = self.events[-1], access.region
        if region.allocation and region.allocation not in self.initial:
            self.initial[region.allocation] = region.data.copy()
        event.accesses.append(access)
        self._bytes += access.offset.nbytes
        uses = self.loads if access.kind == "read" else self.stores
        uses[home(region)].append(Use(event.time, event, access))

    def _logged(self, instruction: Instruction, step: Step | None, loaded: set[str]) -> Step:
        operands = (*(address.base for address in instruction.addresses), instruction.guard)
        choosers = [operand for operand in operands if operand and operand[0] in loaded]

        def logged(batch: Batch) -> None:
            if len(self.events) > _MOST_EVENTS or self._bytes > _MOST_BYTES:
                raise Lost
            args = [_raw(batch, arg) for arg in instruction.args]
            event = Event(len(self.events), instruction, self._stages[batch], batch.mask, args)
            self.events.append(event)
            event.stage.choices += [(event, operand) for operand in choosers]
            if instruction.role is Role.SHUFFLE and not batch.offer:
                event.lanes = warps.source_lanes(batch, instruction)[0]
            if step:
                step(batch)
            event.results = [batch.registers[name] for name in instruction.writes]
            self._bytes += sum(result.nbytes for result in event.results)
            for name in instruction.writes:
                event.stage.writers[name].append(event)

        return logged

    def _logging(self, build: Executable) -> Executable:
        """The same build, with the logging in and the checks out."""
        code = [i for i in build.instructions if i.opcode.effect is not Effect.OTHER]
        loaded = forward_slice(code, (name for i in code if i.addresses for name in i.writes))

        def wrap(instruction: Instruction, step: Step) -> Step:
            if instruction.opcode.effect is Effect.OTHER:
                return lambda batch: None
            is_logged = instruction.addresses or not loaded.isdisjoint(instruction.writes)
            return self._logged(instruction, step, loaded) if is_logged else step

        steps = {block: steps_of(block, wrap) for block in build.blocks}
        for block in build.blocks:
            if (guard := block.ending.guard) and guard.name in loaded:
                steps[block].append((self._logged(block.ending, None, loaded), ()))
        return replace(build, steps=steps)
