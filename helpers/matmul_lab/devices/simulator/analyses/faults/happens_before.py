"""Follow which accesses happen before which, through barriers, flags and asynchronous operations.

Each thread has a vector clock of what it knows to have happened. A barrier joins the clocks of
those who arrive. A flag is weaker: it passes on only what had been fenced before it was changed.
So a thread also has a clock for each kind of fence, and passing that fence copies its own to it.

Most kernels never need any of this, so events are only queued, until a question is asked.
"""

import functools
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator
from typing import NamedTuple

import numpy as np

from .....runtime.launch import Order
from .....runtime.memory import Array
from .....runtime.specs import WARP, WARPGROUP
from ....ptx.instruction import Instruction
from ....ptx.opcodes import Role
from ....ptx.values import I64
from ...engine.batch import Batch, Watcher
from ...engine.events import Access, Mask, pick
from ...engine.executable import RELEASING, Executable
from ...engine.regions import Region
from ...isa.atomics import is_memory_fence
from .vector_clocks import EMPTY, Table, VectorClocks

# A thread's clocks: all that it knows of, and what has passed each kind of fence.
KNOWN, FENCED_FOR_BLOCK, FENCED_FOR_DEVICE, FENCED_FOR_PROXY = range(4)
# An actor is a thread, by its number; a whole block; or one operation of a thread, by its tag.
_BLOCK, _TAG_SHIFT = 1 << 27, 28
ASYNC = 1 << _TAG_SHIFT  # added to the number of a thread that did not wait for its access
ATOMIC_ORDERS = {"relaxed", "acquire", *RELEASING}  # as cuda::atomic's loads and stores have
_LONGEST_QUEUE = 1 << 24  # numbers that the queued events hold


def _groups(*keys: Array) -> Iterator[Array]:
    """The indices at which all the keys are equal, for each such set, in the order of the keys."""
    order = np.lexsort(keys[::-1])
    changes = np.logical_or.reduce([np.diff(key[order]) != 0 for key in keys])
    yield from np.split(order, np.flatnonzero(changes) + 1) if len(order) else ()


class Threads:
    """One batch's threads. Each has an index in the batch, and a number among all that run."""

    def __init__(self, batch: Batch) -> None:
        self.rows, self.lanes = batch.shape
        self.blocks = np.searchsorted(batch.run.blocks, batch.blocks)
        self.direction = -1 if batch.run.order is Order.BACKWARD else 1  # of atomics
        self.phases: dict[int, int] = {}  # the clock of each

    @functools.cached_property
    def state(self) -> Array:
        """For each kind of clock and each thread: the clock, its own time, and its block's."""
        return np.zeros((4, 3, self.rows * self.lanes), I64)

    def numbers(self, columns: Array) -> Array:
        return self.blocks[:, None] * self.lanes + columns

    def place(self, numbers: Array) -> tuple[Array, Array]:
        return np.searchsorted(self.blocks, numbers // self.lanes), numbers % self.lanes

    def indices(self, numbers: Array) -> Array:
        return np.ravel_multi_index(self.place(numbers), (self.rows, self.lanes))


class _Event:
    """Some threads at one time. It does not keep their batch's registers alive."""

    def __init__(self, batch: Batch, mask: Mask) -> None:
        self.threads, self.time, self._columns = batch.state(Threads), batch.tick(), batch.threads
        self.pick = functools.partial(pick, mask=mask, shape=batch.shape)

    @functools.cached_property
    def indices(self) -> Array:
        return self.pick(np.arange(self.threads.rows)[:, None] * self.threads.lanes + self._columns)

    @functools.cached_property
    def numbers(self) -> Array:
        return self.pick(self.threads.numbers(self._columns))

    def snapshot(self) -> Array:
        """Their clocks, with all that they themselves have done so far."""
        state = self.threads.state[:, :, self.indices]
        state[KNOWN, 1] = self.time
        return state


class _Signal(NamedTuple):
    """One instruction's changes to flags, with what each thread had fenced by then."""

    flags: Array
    numbers: Array
    state: Array
    tag: int
    time: int


class HappensBefore(Watcher):
    def __init__(self, executable: Executable) -> None:
        self.has_fence, self._polls = executable.has_fence, executable.polls
        self.has_barriers = any(instruction.opcode.polls for instruction in executable.polls)
        self.can_order = self.has_fence or self.has_barriers or executable.has_clusters
        self.can_order |= any(opcode.by_unit for opcode in executable.opcodes)
        self._is_needed = self.can_order or executable.has_ticket
        is_narrow = self.has_fence and any("cta" in i.mods for i in executable.instructions)
        in_use = {
            FENCED_FOR_BLOCK: is_narrow,
            FENCED_FOR_DEVICE: self.has_fence,
            FENCED_FOR_PROXY: executable.has_async,
        }
        self._kinds = [KNOWN, *(kind for kind, is_used in in_use.items() if is_used)]
        self._clocks = VectorClocks()
        self._queue = deque[Callable[[], None]]()
        self._backlog = 0
        self._tags: dict[Instruction, int] = {}  # of those that have changed flags
        self._flags: dict[Hashable, int] = {}  # the clock of each, for a block or for the device
        self._unread = defaultdict[Region, list[_Signal]](list)  # not yet in those clocks

    @property
    def is_overwhelmed(self) -> bool:
        return self._clocks.is_overwhelmed or self._backlog > _LONGEST_QUEUE

    def begin(self, batch: Batch) -> None:
        self._lanes = batch.shape[1]

    def _later(self, batch: Batch, mask: Mask, follow: Callable[..., None], *args: object) -> None:
        """Queue a call of `follow(event, *args)`."""
        if self._is_needed and not self.is_overwhelmed:
            self._queue.append(functools.partial(follow, _Event(batch, mask), *args))
            self._backlog += 256 + sum(a.size for a in (mask, *args) if isinstance(a, np.ndarray))
            if self._backlog > _LONGEST_QUEUE and self.can_order:
                self._catch_up()

    def _catch_up(self) -> None:
        while self._queue and not self._clocks.is_overwhelmed:
            self._queue.popleft()()
        self._backlog *= not self.can_order

    # What some threads know, and what they learn

    def _knowledge(self, state: Array, numbers: Array) -> tuple[list[int], list[Table]]:
        """One kind of clock of some threads: the clocks that they hold, and their own entries."""
        clocks, own, block = state
        entries = [Table(numbers, own)] if own.any() else []
        if block.any():
            entries.append(Table(_BLOCK + numbers // self._lanes, block))
        return clocks.tolist(), entries

    def _learn(self, event: _Event, kind: int, indices: Array, clock: int) -> None:
        if clock != EMPTY:
            held = event.threads.state[kind, 0]
            old = held[indices].tolist()
            new = {each: self._clocks.update(each, clock) for each in set(old)}
            held[indices] = [new[each] for each in old]

    def _leaders(self, numbers: Array) -> Array:
        """The first thread of each one's warpgroup, which stands for it in an operation's tag."""
        return np.asarray(numbers - numbers % self._lanes % WARPGROUP)

    def _operations(self, numbers: Array, times: range) -> list[Table]:
        """The entries for the asynchronous accesses that these threads started at these times."""
        leaders = np.unique(self._leaders(numbers))
        tags = np.array(times, I64).repeat(len(leaders))
        return [Table(tags << _TAG_SHIFT | np.tile(leaders, len(times)), tags + 1)] * bool(times)

    # Barriers

    def barrier(self, batch: Batch, arrivals: list[tuple[Instruction, Mask]]) -> None:
        self._later(batch, None, self._barrier, self.rows_of(batch, arrivals))

    def rows_of(self, batch: Batch, arrivals: list[tuple[Instruction, Mask]]) -> Array:
        """The blocks that pass a barrier. Others can be left behind only if they poll."""
        if not self._polls:
            return np.ones(batch.shape[0], bool)
        return np.asarray(sum(batch.spread(mask).any(axis=1) for _, mask in arrivals), bool)

    def _barrier(self, event: _Event, rows: Array) -> None:
        state = event.threads.state.reshape(4, 3, len(rows), -1)
        state[KNOWN, 2, rows] = event.time
        for kind in self._kinds:
            clocks, own, _ = state[kind]
            differs = (clocks != clocks[:, :1]).any(axis=1) | own.any(axis=1)
            for row in np.flatnonzero(rows & differs):
                numbers = event.numbers.reshape(len(rows), -1)[row].copy()
                held, entries = self._knowledge(state[kind, :, row].copy(), numbers)
                clocks[row], own[row] = self._clocks.join(held, entries * (kind != KNOWN)), 0

    def warp_sync(self, batch: Batch, members: Array | None) -> None:
        members = np.zeros((1, 1)) if members is None else members
        self._later(batch, batch.mask, self._warp_sync, members)

    def _warp_sync(self, event: _Event, members: Array) -> None:
        state = event.snapshot()
        for group in _groups(event.indices // WARP, event.pick(members)):
            for kind in self._kinds:
                known = self._knowledge(state[kind][:, group], event.numbers[group])
                event.threads.state[kind, 0, event.indices[group]] = self._clocks.join(*known)

    def arrive(self, batch: Batch, phases: Array, finished: range = range(0)) -> None:
        self._later(batch, batch.mask, self._arrive, phases, finished)

    def _arrive(self, event: _Event, phases: Array, finished: range) -> None:
        state, phases, of_phases = event.snapshot(), event.pick(phases), event.threads.phases
        for group in _groups(phases):
            for kind in self._kinds:
                clocks, entries = self._knowledge(state[kind][:, group], event.numbers[group])
                entries += self._operations(event.numbers[group], finished) if kind == KNOWN else []
                if entries or any(clocks):
                    last = of_phases.get(key := 4 * int(phases[group[0]]) + kind, EMPTY)
                    of_phases[key] = self._clocks.extend(last, clocks, entries)

    def depart(self, batch: Batch, phases: Array, mask: Array) -> None:
        self._later(batch, mask, self._depart, phases)

    def _depart(self, event: _Event, phases: Array) -> None:
        for group in _groups(phases := event.pick(phases)):
            for kind in self._kinds:
                clock = event.threads.phases.get(4 * int(phases[group[0]]) + kind, EMPTY)
                self._learn(event, kind, event.indices[group], clock)

    def complete(self, batch: Batch, finished: range, mask: Array) -> None:
        self._later(batch, mask, self._complete, finished)

    def _complete(self, event: _Event, finished: range) -> None:
        for group in _groups(self._leaders(event.numbers)):
            entries = self._operations(event.numbers[group[:1]], finished)
            self._learn(event, KNOWN, event.indices[group], self._clocks.join((), entries))

    # Fences and flags

    def fence(self, batch: Batch, instruction: Instruction) -> None:
        if instruction.role is Role.FENCE and not is_memory_fence(instruction):
            kinds = [FENCED_FOR_PROXY] * ("async" in instruction.mods)
        else:
            kinds = [FENCED_FOR_BLOCK] + [FENCED_FOR_DEVICE] * ("cta" not in instruction.mods)
        self._later(batch, batch.mask, self._fence, kinds)

    def _fence(self, event: _Event, kinds: list[int]) -> None:
        for kind in kinds:
            event.threads.state[kind][:, event.indices] = event.snapshot()[KNOWN]

    def access(self, batch: Batch, access: Access) -> None:
        """Note an access, if it could change or read a flag."""
        instruction, region = access.instruction, access.region
        is_strong = self.has_fence and not {"volatile", *ATOMIC_ORDERS}.isdisjoint(instruction.mods)
        if not self._is_needed or not (access.kind == "atomic" or is_strong):
            return
        if RELEASING.intersection(instruction.mods):
            self.fence(batch, instruction)
        tag = self._tags.setdefault(instruction, access.time) if access.kind != "read" else 0
        flags = region.positions(access.offset, batch.shape)
        # All who try for a lock try again and again, so a block's tries are taken together.
        is_lock = instruction in self._polls and "cas" in instruction.mods
        unit = (self._lanes if is_lock else WARP) * bool(instruction.results)
        self._later(batch, access.mask, self._signal, region, flags, tag, unit)

    def _signal(self, event: _Event, region: Region, flags: Array, tag: int, unit: int) -> None:
        """Threads that use one flag do so in order. What one lane reads, its warp knows.

        They are taken in groups of `unit` threads, which is 0 if they do not read the flag.
        """
        threads, indices, flags = event.threads, event.indices, event.pick(flags)
        if region.space == "shared":  # every block has its own
            flags = threads.blocks[flags // region.stride] * region.stride + flags % region.stride
        signal = _Signal(flags, event.numbers, threads.state[:, :, indices], tag, event.time)
        if not unit:
            self._unread[region].append(signal)
            return
        for earlier in self._unread.pop(region, ()):
            for group in _groups(earlier.flags, earlier.numbers // threads.lanes):
                self._release(region, earlier, group)
        for group in _groups(indices // unit * threads.direction, flags):
            if tag:
                self._release(region, signal, group)
            flag, block = int(flags[group[0]]), int(signal.numbers[group[0]]) // threads.lanes
            for_all, for_block = (self._flags.get((region, flag, b), EMPTY) for b in (None, block))
            warps = np.ravel(np.unique(indices[group] // WARP)[:, None] * WARP + np.arange(WARP))
            for kind in {*self._kinds} - {FENCED_FOR_PROXY}:
                self._learn(event, kind, warps, for_all)
                self._learn(event, kind, warps, EMPTY if kind == FENCED_FOR_DEVICE else for_block)

    def _release(self, region: Region, signal: _Signal, group: Array) -> None:
        numbers, flag = signal.numbers[group], int(signal.flags[group[0]])
        # The change itself is in order too, so the last thread to count may reset the counter.
        itself = Table(signal.tag << _TAG_SHIFT | numbers, np.full(len(group), signal.time))
        own_block = int(numbers[0]) // self._lanes
        for kind, block in ((FENCED_FOR_DEVICE, None), (FENCED_FOR_BLOCK, own_block)):
            if block is None or kind in self._kinds:
                clocks, entries = self._knowledge(signal.state[kind][:, group], numbers)
                last = self._flags.get(key := (region, flag, block), EMPTY)
                self._flags[key] = self._clocks.extend(last, clocks, [*entries, itself])

    # Questions

    def tag_of(self, instruction: Instruction) -> int:
        return self._tags.get(instruction, 0)

    def _covers(self, clock: int, others: Array, times: Array, tags: Array) -> Array:
        table, is_async, numbers = self._clocks.table(clock), others >= ASYNC, others % ASYNC
        leaders = self._leaders(numbers)
        operation = np.where(is_async, times << _TAG_SHIFT | leaders, tags << _TAG_SHIFT | numbers)
        own = np.maximum(table.look_up(numbers), table.look_up(_BLOCK + numbers // self._lanes))
        return np.asarray(times < np.maximum(table.look_up(operation), own * ~is_async))

    def knows(
        self, batch: Batch, kind: int, numbers: Array, others: Array, times: Array, tags: Array
    ) -> Array:
        """Whether this clock of each thread has an access that another made at a time."""
        if not self._is_needed:
            return np.zeros(len(numbers), bool)
        self._catch_up()
        threads = batch.state(Threads)
        clocks, own, block = threads.state[kind][:, threads.indices(numbers)]
        same_block = (others // self._lanes == numbers // self._lanes) & (others < ASYNC)
        known = (others == numbers) & (times < own) | same_block & (times < block)
        # Neighbouring cells mostly ask the same question.
        is_new = np.append(True, (np.diff(clocks) | np.diff(others) | np.diff(times)) != 0)
        asked = np.flatnonzero(is_new)
        answers = np.zeros(len(asked), bool)
        for group in _groups(clocks[asked]):
            if not self.is_overwhelmed and (clock := int(clocks[asked[group[0]]])) != EMPTY:
                questions = (column[asked[group]] for column in (others, times, tags))
                answers[group] = self._covers(clock, *questions)
        return np.asarray(known | answers[np.cumsum(is_new) - 1])

    def block_knows(self, batch: Batch, row: int, others: Array, times: Array) -> Array:
        """Whether any thread of a block knows of each of these accesses."""
        self._catch_up()
        clocks = batch.state(Threads).state[KNOWN, 0].reshape(batch.shape)[row]
        return self._covers(self._clocks.join(clocks.tolist()), others, times, np.zeros_like(times))

    def has_heard_from(self, batch: Batch, number: Array, other: int) -> bool:
        """Whether a change to a flag by the other's block has reached a thread, fenced or not."""
        if not self._is_needed:
            return False
        threads = batch.state(Threads)
        actors = self._clocks.table(int(threads.state[KNOWN, 0, threads.indices(number)])).actors
        return bool((actors[actors >= ASYNC] % ASYNC // self._lanes == other // self._lanes).any())
