"""Find races, as `race_rule` defines them.

Running in lockstep hides races, since every thread has written before any reads. So we look not
at what happened but at what was promised. Barriers put most pairs of accesses in order. For any
other pair we ask the vector clocks of `happens_before`. An asynchronous access is in order with
nothing later, even in its own thread, until it has been waited for.
"""

import functools
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .....runtime.memory import Array
from .....runtime.specs import WARP
from ....ptx.instruction import Instruction
from ....ptx.opcodes import Role
from ....ptx.values import BITS, I64
from ...engine.batch import Batch
from ...engine.events import Access, Mask, Rule, Span, pick
from ...engine.executable import Executable
from ...engine.regions import Region
from .happens_before import ASYNC, FENCED_FOR_PROXY, KNOWN, HappensBefore, Threads
from .history import TIME_BITS, History
from .race_rule import (
    CLASHES,
    Relation,
    is_final,
    is_harmless,
    is_narrow,
    is_watched,
    kind_of,
    may_meet_reads,
)

_MOST_PENDING = 1 << 21  # offsets


class _Histories(dict[str, History]):
    """Those of one region, by the kind of access."""

    def __init__(self) -> None:
        super().__init__({kind: History() for kind in CLASHES})
        self.cell = 4  # bytes, until an access is narrower
        self.instructions: dict[int, Instruction] = {}  # by time

    def admit(self, access: Access) -> None:
        self.instructions[access.time] = access.instruction
        if access.width < self.cell:
            for history in self.values():
                history.refine(self.cell // access.width)
            self.cell = access.width

    def catch_up(self, batch: Batch, kind: str, span: Span) -> None:
        for access in self[kind].take_pending(span):
            _Footprint(batch.whole, access, self).stamp()


class _Footprint:
    """The cells that an access touches, each with the thread that touches it, in thread order."""

    def __init__(self, batch: Batch, access: Access, histories: _Histories) -> None:
        self.batch, self.access, self.histories = batch, access, histories
        self.count = access.width // histories.cell  # for each thread

    def _pick(self, values: Array) -> Array:
        return pick(values, self.access.mask, self.batch.shape)

    @functools.cached_property
    def cells(self) -> Array:
        starts = self.access.region.positions(self.access.offset, self.batch.shape)
        return (self._pick(starts // self.histories.cell)[:, None] + np.arange(self.count)).ravel()

    @functools.cached_property
    def threads(self) -> Array:
        return self._pick(self.batch.state(Threads).numbers(self.batch.threads)).repeat(self.count)

    def stored(self) -> Array:
        """For each cell of a write, the bits that are about to be stored."""
        values = np.stack([self._pick(value) for value in self.access.values], axis=1)
        return values.view(BITS[self.histories.cell]).ravel()

    def stamp(self) -> None:
        access, actors = self.access, self.threads + ASYNC if self.batch.is_async else self.threads
        size = len(access.region.data) // self.histories.cell + 1
        self.histories[access.kind].add(self.cells, actors, access.time, size)

    def of_earlier(self, pairs: "_Pairs", function: Callable[[Instruction], int]) -> Array:
        """A function of the instruction that made each earlier access."""
        times, which = np.unique(pairs.times, return_inverse=True)
        return np.array([function(self.histories.instructions[t]) for t in times.tolist()])[which]


class _Blocks:
    """What is kept of one batch."""

    def __init__(self, batch: Batch) -> None:
        self.barrier_times, self.barrier_line = np.zeros(len(batch.blocks), I64), 0
        self.warp_synced = np.zeros(batch.shape, I64)  # when each thread last met its whole warp
        self.lanes_synced = np.zeros((*batch.shape, WARP), I64)  # or one lane, by a partial mask
        self.shared = defaultdict[Region, _Histories](_Histories)
        # By row: the uses of its shared memory that could outlast it, each with its actor.
        self.visits = defaultdict[int, dict[tuple[int, object], Access]](dict)


class _Pairs(NamedTuple):
    """Cells that an access touches, each with an earlier access to it."""

    cells: Array
    threads: Array
    others: Array
    times: Array

    def where(self, mask: Array) -> "_Pairs":
        return _Pairs(*(column[mask] for column in self))


class Races(HappensBefore):
    """Watches shared memory, and those global arrays that the launch writes."""

    def __init__(self, written: set[int], executable: Executable) -> None:
        """`written` has the windows of those arrays."""
        super().__init__(executable)
        self._written, self._has_clusters = written, executable.has_clusters
        self.gave_up = False  # whether a possible race was let go, for want of room for clocks
        self.compared_values = False  # whether other numbers might have made a race
        self._global = defaultdict[Region, _Histories](_Histories)
        self._has_narrow_atomics = any(map(is_narrow, executable.atomics))

    def end(self, batch: Batch) -> None:
        for row, visits in batch.state(_Blocks).visits.items():
            actors, accesses = np.array([actor for actor, _ in visits]), list(visits.values())
            known = self.block_knows(batch, row, actors, np.array([a.time for a in accesses]))
            self.gave_up |= self.is_overwhelmed
            for i in np.flatnonzero(~known)[-1:] if not self.gave_up else ():
                instruction, verb, region, *_ = accesses[i]
                who = batch.only(batch.state(Threads).place(actors[i] % ASYNC))
                facts = {"block": int(batch.blocks[row]), "verb": verb}
                facts |= {"is_async": actors[i] >= ASYNC, "caller": instruction.caller}
                batch.report(Rule.BLOCK_OUTLASTS, instruction.line, who, region, **facts)

    def barrier(self, batch: Batch, arrivals: list[tuple[Instruction, Mask]]) -> None:
        blocks, rows = batch.state(_Blocks), self.rows_of(batch, arrivals)
        blocks.barrier_times[rows], blocks.barrier_line = batch.tick(), arrivals[0][0].line
        super().barrier(batch, arrivals)
        if rows.all() and not self._has_clusters:
            blocks.shared.clear()

    def warp_sync(self, batch: Batch, members: Array | None) -> None:
        blocks = batch.state(_Blocks)
        if members is None:
            blocks.warp_synced[batch.active] = batch.tick()
        else:
            named = members[:, :, None] >> np.arange(WARP) & 1 == 1
            blocks.lanes_synced[named & batch.active[:, :, None]] = batch.tick()
        super().warp_sync(batch, members)

    def access(self, batch: Batch, access: Access) -> None:
        if not is_watched(access.region, self._written):
            return
        instruction = access.instruction
        if kind_of(instruction, access.kind) == "atomic":
            self._judge(batch, access._replace(kind="atomic"))
        elif instruction.role is not Role.LOAD or instruction not in self._polls:
            self._judge(batch, access)  # a poll is there to see another thread's store
        super().access(batch, access)

    def unit_access(self, batch: Batch, access: Access) -> None:
        if is_watched(access.region, self._written):
            self._judge(batch, access)

    copy_starts = unit_access

    def _judge(self, batch: Batch, access: Access) -> None:
        region, is_shared = access.region, access.region.space == "shared"
        histories = (batch.state(_Blocks).shared if is_shared else self._global)[region]
        histories.admit(access)
        new, clashes = _Footprint(batch, access, histories), CLASHES[access.kind]
        meets_atomics = access.kind == "atomic" and not is_shared and self._has_narrow_atomics
        for kind in (*clashes, "atomic") if meets_atomics else clashes:
            if histories[kind].pending:
                histories.catch_up(batch, kind, access.span)
            if histories[kind].stamps is not None:
                self._compare(new, kind)
        if batch.cluster is not None and is_shared:
            self._note_visits(batch, access)
        is_plain, own = batch is batch.whole, histories[access.kind]
        if is_plain and is_shared and access.kind != "write":
            # The values are not needed again, and would keep large arrays alive.
            own.pending.append(access.with_values(()))
            own.backlog += access.offset.size + 256
            if own.backlog > _MOST_PENDING:
                histories.catch_up(batch, access.kind, (0, region.size))
            return
        histories.catch_up(batch, access.kind, access.span)
        new.stamp()
        if is_plain and access.kind == "write":
            self._compare_writers(new)
        elif is_plain and meets_atomics:  # those of the other blocks, in this very instruction
            self._compare(new, "atomic")

    def _note_visits(self, batch: Batch, access: Access) -> None:
        """Keep the uses of shared memory that its block does not wait for by ending."""
        is_copy = batch.is_async and access.instruction.role is Role.BULK_COPY
        away = access.offset // access.region.stride
        if is_copy or away.any():
            visits, rows = batch.state(_Blocks).visits, np.arange(batch.shape[0])[:, None] + away
            mask = batch.spread(access.mask) & (is_copy | (away != 0))
            actors = batch.state(Threads).numbers(batch.threads) + ASYNC * batch.is_async
            brief = access._replace(offset=away[:1, :1].copy(), mask=None, values=())
            for pair in np.unique(pick(actors << 16 | rows, mask, batch.shape)).tolist():
                visits[pair & 0xFFFF][pair >> 16, access.time if batch.is_async else None] = brief

    def _relation(self, batch: Batch, pairs: _Pairs) -> Relation:
        blocks, (_, own, others, times) = batch.state(_Blocks), pairs
        (rows, threads), theirs = batch.state(Threads).place(own), others % self._lanes
        synced = np.minimum(blocks.warp_synced[rows, threads], blocks.warp_synced[rows, theirs])
        synced = np.maximum(synced, blocks.lanes_synced[rows, threads, others % WARP])
        return Relation(
            same_thread=others == own,
            same_warp=others // WARP == own // WARP,
            same_block=others // self._lanes == own // self._lanes,
            before_warp_sync=times < synced,
            before_barrier=times < blocks.barrier_times[rows],
            is_async=others >= ASYNC,
        )

    def _knows(self, new: _Footprint, clock: int, pairs: _Pairs) -> Array:
        return self.knows(new.batch, clock, *pairs[1:], new.of_earlier(pairs, self.tag_of))

    def _may_overlap(self, access: Access, kind: str, earlier: Instruction) -> bool:
        """Whether the two instructions are meant to meet in no particular order."""
        both = access.instruction, earlier
        if access.kind == kind == "atomic":
            return not any(map(is_narrow, both))
        if "read" in (access.kind, kind) and any(map(may_meet_reads, both)):
            return not any(map(is_final, both))
        return any(
            a in self._polls and b.role is Role.STORE and "volatile" in b.mods
            for a, b in (both, both[::-1])
        )

    def _compare(self, new: _Footprint, kind: str) -> None:
        """Look for an earlier access of this kind that is not in order with the new one."""
        batch, access, cells, threads = new.batch, new.access, new.cells, new.threads
        others, times = new.histories[kind].look_up(cells)
        if batch.is_async and access.kind == "read" and kind == "write":
            self._require_proxy_fence(new, _Pairs(cells, threads, others[2], times[2]))
        slots, where = np.nonzero((times > 0) & (others != threads))
        if not len(where):
            return
        pairs = _Pairs(cells[where], threads[where], others[slots, where], times[slots, where])
        relation = self._relation(batch, pairs)
        in_order = relation.is_ordered
        if kind == access.kind == "atomic":
            in_order |= relation.same_block
        elif kind == access.kind == "write" and not in_order.all():
            self.compared_values, stored = True, new.stored()[where]
            stores_same = access.region.view(stored.dtype)[pairs.cells] == stored
            is_async = relation.is_async | batch.is_async
            in_order |= is_harmless(stores_same, is_async, access.region.space == "shared")
        if in_order.all():
            return
        pairs = pairs.where(~in_order)
        pairs = pairs.where(~new.of_earlier(pairs, lambda i: self._may_overlap(access, kind, i)))
        if len(pairs.cells):
            self._report(new, kind, pairs.where(~self._knows(new, KNOWN, pairs)))

    def _require_proxy_fence(self, new: _Footprint, latest: _Pairs) -> None:
        """TMA and `wgmma` read by another path, on which an ordinary store shows after a fence."""
        pairs = latest.where((latest.times > 0) & (latest.others < ASYNC))
        if len(pairs.cells):
            is_fenced = self._knows(new, FENCED_FOR_PROXY, pairs)
            is_fenced |= new.of_earlier(pairs, lambda i: i.role is Role.ASYNC_COPY)
            is_ordered = (pairs.others == pairs.threads) | self._knows(new, KNOWN, pairs)
            self._report(new, "write", pairs.where(is_ordered & ~is_fenced), Rule.PROXY_FENCED)

    def _compare_writers(self, new: _Footprint) -> None:
        """Look for two threads that store different values in one cell, in this instruction."""
        cells, threads = new.cells, new.threads
        others = new.histories["write"].latest(cells) >> TIME_BITS
        if (others == threads).all():
            return
        self.compared_values, stored = True, new.stored()
        theirs = np.searchsorted(threads, others) + np.arange(len(cells)) % new.count
        pairs = _Pairs(cells, threads, others, np.full(len(cells), new.access.time))
        self._report(new, "write", pairs.where(stored != stored[theirs]))

    def _report(self, new: _Footprint, kind: str, pairs: _Pairs, rule: Rule = Rule.ORDERED) -> None:
        batch, access, (cells, threads, others, times) = new.batch, new.access, pairs
        if not len(cells):
            return
        if self.is_overwhelmed and self.can_order and times[0] != access.time:
            self.gave_up = True
            return
        whole, region, i, width = batch.whole, access.region, int(threads.argmin()), self._lanes
        instruction, earlier = access.instruction, new.histories.instructions[int(times[i])]
        who = whole.only(batch.state(Threads).place(threads))
        is_other_async, others = others[i] >= ASYNC, others % ASYNC
        if rule is Rule.ORDERED and (batch.is_async or is_other_async):
            rule = Rule.ASYNC_ORDERED
        is_first = (rule.kind, instruction.line, region) not in batch.run.findings
        callers = {"caller": instruction.caller, "quoted": [earlier.caller]}
        whole.report(
            rule,
            instruction.line,
            who,
            region,
            time=int(times[i]),
            verb=access.kind,
            barrier_line=batch.state(_Blocks).barrier_line,
            offset=int(cells[i]) * new.histories.cell % region.stride,
            other=(int(batch.run.blocks[others[i] // width]), int(others[i]) % width),
            other_verb=kind,
            has_company=bool((threads[cells == cells[i]] != threads[i]).any()),
            other_line=earlier.line,
            roles=(earlier.role, instruction.role),
            is_async=batch.is_async,
            is_other_async=is_other_async,
            **({} if rule is Rule.ORDERED else callers),
            was_written=bool(new.histories["write"].latest(cells[i])),
            crosses_warps=bool((others // WARP != threads // WARP).any()),
            one_warp=whole.warps(whole.active).any(axis=1).sum() <= len(batch.blocks),
            is_partial=bool((whole.exists & ~whole.active)[who.any(axis=1)].any()),
            has_fence=self.has_fence,
            has_barriers=self.has_barriers,
            was_signalled=is_first and self.has_heard_from(batch, threads[i], int(others[i])),
            crosses_blocks=bool((others // width != threads // width).any()),
        )
