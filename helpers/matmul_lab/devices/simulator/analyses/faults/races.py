"""Find races, as `race_rule` defines them.

Running in lockstep hides races, since every thread has written before any reads. So we look not
at what happened but at what was promised. Barriers put most pairs of accesses in order. For any
other pair we ask the vector clocks of `happens_before`. An asynchronous access is in order with
nothing later, even in its own thread, until it has been waited for.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .....runtime.memory import Array
from .....runtime.specs import WARP
from ....ptx.instruction import Instruction
from ....ptx.opcodes import Role
from ....ptx.values import I64
from ...engine.batch import Batch, Watcher
from ...engine.events import Access, Mask, Rule, Span, pick
from ...engine.executable import Executable
from ...engine.regions import Region
from .happens_before import ASYNC, FENCED_FOR_PROXY, KNOWN, HappensBefore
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

    def refine(self, width: int) -> None:
        if width < self.cell:
            for history in self.values():
                history.refine(self.cell // width)
            self.cell = width


class _Blocks:
    """What is kept of one batch. Threads are numbered through all the blocks that run."""

    def __init__(self, batch: Batch) -> None:
        self.lanes, self.ranks = batch.shape[1], np.searchsorted(batch.run.blocks, batch.blocks)
        self.barrier_times, self.barrier_line = np.zeros(len(batch.blocks), I64), 0
        self.warp_synced = np.zeros(batch.shape, I64)  # when each thread last met its whole warp
        self.lanes_synced = np.zeros((*batch.shape, WARP), I64)  # or one lane, by a partial mask
        self.shared = defaultdict[Region, _Histories](_Histories)
        # By row: the uses of its shared memory that could outlast it, each with its actor.
        self.visits = defaultdict[int, dict[tuple[int, object], Access]](dict)

    def numbers(self, batch: Batch) -> Array:
        return np.asarray(self.ranks[:, None] * self.lanes + batch.threads)

    def place(self, numbers: Array) -> tuple[Array, Array]:
        return np.searchsorted(self.ranks, numbers // self.lanes), numbers % self.lanes

    def indices(self, numbers: Array) -> Array:
        rows, threads = self.place(numbers)
        return np.asarray(rows * self.lanes + threads)


class _Pairs(NamedTuple):
    """Cells that an access touches, each with an earlier access to it."""

    cells: Array
    threads: Array
    others: Array
    times: Array

    def where(self, mask: Array) -> "_Pairs":
        return _Pairs(*(column[mask] for column in self))


class Races(Watcher):
    """Watches shared memory, and those global arrays that the launch writes."""

    def __init__(self, written: set[int], executable: Executable) -> None:
        """`written` has the windows of those arrays."""
        self._written, self._executable = written, executable
        self._order = HappensBefore(executable)
        self.gave_up = False  # whether a possible race was let go, for want of room for clocks
        self.compared_values = False  # whether other numbers might have made a race
        self._batches: dict[Batch, _Blocks] = {}
        self._global = defaultdict[Region, _Histories](_Histories)
        self._instructions: dict[int, Instruction] = {}  # by time
        self._has_narrow_atomics = any(map(is_narrow, executable.atomics))

    def begin(self, batch: Batch) -> None:
        self._batches[batch] = _Blocks(batch)
        self._order.begin(batch)

    def end(self, batch: Batch) -> None:
        blocks = self._batches.pop(batch)
        for row, visits in blocks.visits.items():
            actors = np.array([actor for actor, _ in visits])
            accesses = list(visits.values())
            known = self._order.block_knows(
                batch, row, actors, np.array([a.time for a in accesses])
            )
            self.gave_up |= self._order.is_overwhelmed
            for i in np.flatnonzero(~known)[-1:] if not self.gave_up else ():
                who, instruction = np.zeros(batch.shape, bool), accesses[i].instruction
                who[blocks.place(actors[i] % ASYNC)] = True
                facts = {"block": int(batch.blocks[row]), "verb": accesses[i].kind}
                facts |= {"is_async": actors[i] >= ASYNC, "caller": instruction.caller}
                batch.report(
                    Rule.BLOCK_OUTLASTS, instruction.line, who, accesses[i].region, **facts
                )
        self._order.end(batch)

    def barrier(self, batch: Batch, arrivals: list[tuple[Instruction, Mask]]) -> None:
        blocks, rows = self._batches[batch], np.ones(batch.shape[0], bool)
        if self._executable.polls:  # so that some blocks may still be waiting
            rows = np.logical_or.reduce([batch.spread(mask).any(axis=1) for _, mask in arrivals])
        blocks.barrier_times[rows], blocks.barrier_line = batch.tick(), arrivals[0][0].line
        self._order.barrier(batch, rows)
        if rows.all() and not self._executable.has_clusters:
            blocks.shared.clear()
            if not self._global and len(self._batches) == 1:
                self._instructions.clear()

    def warp_sync(self, batch: Batch, members: Array | None) -> None:
        blocks = self._batches[batch]
        if members is None:
            blocks.warp_synced[batch.active] = batch.tick()
        else:
            named = members[:, :, None] >> np.arange(WARP) & 1 == 1
            blocks.lanes_synced[named & batch.active[:, :, None]] = batch.tick()
        self._order.warp_sync(batch, members)

    def fence(self, batch: Batch, instruction: Instruction) -> None:
        self._order.fence(batch, instruction)

    def arrive(self, batch: Batch, phases: Array, finished: range = range(0)) -> None:
        self._order.arrive(batch, phases, finished)

    def depart(self, batch: Batch, phases: Array, mask: Array) -> None:
        self._order.depart(batch, phases, mask)

    def complete(self, batch: Batch, finished: range, mask: Array) -> None:
        self._order.complete(batch, finished, mask)

    def copy_starts(self, batch: Batch, access: Access) -> None:
        self._judge(batch, access)

    def access(self, batch: Batch, access: Access) -> None:
        if not is_watched(access.region, self._written):
            return
        instruction = access.instruction
        if kind_of(instruction, access.kind) == "atomic":
            self._judge(batch, access._replace(kind="atomic"))
        elif instruction.role is not Role.LOAD or instruction not in self._executable.polls:
            self._judge(batch, access)  # a poll is there to see another thread's store
        self._order.access(batch, access)

    def unit_access(self, batch: Batch, access: Access) -> None:
        if is_watched(access.region, self._written):
            self._judge(batch, access)

    def _histories(self, batch: Batch, region: Region) -> _Histories:
        return (self._batches[batch.whole].shared if region.space == "shared" else self._global)[
            region
        ]

    def _judge(self, batch: Batch, access: Access) -> None:
        region, histories = access.region, self._histories(batch, access.region)
        histories.refine(access.width)
        self._instructions[access.time] = access.instruction
        clashes = CLASHES[access.kind]
        if access.kind == "atomic" and region.space == "global" and self._has_narrow_atomics:
            clashes = (*clashes, "atomic")
        for kind in clashes:
            if histories[kind].pending:
                self._catch_up(batch.whole, histories[kind], access.span)
            if histories[kind].stamps is not None:
                self._compare(batch, access, kind, histories[kind])
        own = histories[access.kind]
        if batch.cluster is not None and region.space == "shared":
            self._note_visits(batch, access)
        if batch is not batch.whole:
            self._catch_up(batch.whole, own, access.span)
            return self._stamp(batch, access, own)
        # The values are not needed again, and would keep large arrays alive.
        own.pending.append(access.with_values(()))
        own.backlog += access.offset.size + 256
        if access.kind == "write" or region.space != "shared" or own.backlog > _MOST_PENDING:
            self._catch_up(batch, own, (0, region.size))
        if access.kind == "write":
            self._compare_writers(batch, access, own)
        elif clashes[-1] == access.kind:  # with the other blocks of this very instruction
            self._compare(batch, access, "atomic", own)

    def _note_visits(self, batch: Batch, access: Access) -> None:
        """Keep the uses of shared memory that its block does not wait for by ending."""
        is_copy = batch.is_async and access.instruction.role is Role.BULK_COPY
        away = access.offset // access.region.stride
        if is_copy or away.any():
            blocks, rows = self._batches[batch.whole], np.arange(batch.shape[0])[:, None] + away
            mask = batch.spread(access.mask) & (is_copy | (away != 0))
            actors = blocks.numbers(batch) + ASYNC * batch.is_async
            brief = access._replace(offset=away[:1, :1].copy(), mask=None, values=())
            for pair in np.unique(pick(actors << 16 | rows, mask, batch.shape)).tolist():
                key = pair >> 16, access.time if batch.is_async else None
                blocks.visits[pair & 0xFFFF][key] = brief

    def _cells(self, batch: Batch, access: Access) -> tuple[Array, Array]:
        """Every cell that an access touches, with the thread that touches it, in thread order."""
        size = self._histories(batch, access.region).cell
        starts = access.region.positions(access.offset, batch.shape) // size
        count, numbers = access.width // size, self._batches[batch.whole].numbers(batch)
        cells = pick(starts, access.mask, batch.shape)[:, None] + np.arange(count)
        return cells.ravel(), pick(numbers, access.mask, batch.shape).repeat(count)

    def _stamp(self, batch: Batch, access: Access, history: History) -> None:
        size = len(access.region.data) // self._histories(batch, access.region).cell + 1
        cells, threads = self._cells(batch, access)
        history.add(cells, threads + ASYNC if batch.is_async else threads, access.time, size)

    def _catch_up(self, batch: Batch, history: History, span: Span) -> None:
        for access in history.take_pending(span):
            self._stamp(batch, access, history)

    def _changes(self, batch: Batch, access: Access) -> tuple[Array, Array]:
        """For each cell of a write, its bits now and the bits about to be stored."""
        cell = np.dtype(f"u{self._histories(batch, access.region).cell}")
        new = np.stack([pick(value, access.mask, batch.shape) for value in access.values], axis=1)
        return access.region.view(cell)[self._cells(batch, access)[0]], new.view(cell).ravel()

    def _relation(self, batch: Batch, pairs: _Pairs) -> Relation:
        blocks, (_, own, others, times) = self._batches[batch.whole], pairs
        (rows, threads), theirs = blocks.place(own), others % blocks.lanes
        synced = np.minimum(blocks.warp_synced[rows, threads], blocks.warp_synced[rows, theirs])
        synced = np.maximum(synced, blocks.lanes_synced[rows, threads, others % WARP])
        return Relation(
            same_thread=others == own,
            same_warp=others // WARP == own // WARP,
            same_block=others // blocks.lanes == own // blocks.lanes,
            before_warp_sync=times < synced,
            before_barrier=times < blocks.barrier_times[rows],
            is_async=others >= ASYNC,
        )

    def _of_earlier(self, pairs: _Pairs, function: Callable[[Instruction], int]) -> Array:
        """A function of the instruction that made each earlier access."""
        times, which = np.unique(pairs.times, return_inverse=True)
        return np.array([function(self._instructions[t]) for t in times.tolist()])[which]

    def _knows(self, batch: Batch, clock: int, pairs: _Pairs) -> Array:
        indices = self._batches[batch.whole].indices(pairs.threads)
        tags = self._of_earlier(pairs, self._order.tag_of)
        return self._order.knows(batch, clock, indices, pairs.others, pairs.times, tags)

    def _may_overlap(self, access: Access, kind: str, earlier: Instruction) -> bool:
        """Whether the two instructions are meant to meet in no particular order."""
        both, polls = (access.instruction, earlier), self._executable.polls
        if access.kind == kind == "atomic":
            return not any(map(is_narrow, both))
        if "read" in (access.kind, kind) and any(map(may_meet_reads, both)):
            return not any(map(is_final, both))
        return any(
            a in polls and b.role is Role.STORE and "volatile" in b.mods
            for a, b in (both, both[::-1])
        )

    def _compare(self, batch: Batch, access: Access, kind: str, history: History) -> None:
        """Look for an earlier access of this kind that is not in order with the new one."""
        cells, threads = self._cells(batch, access)
        others, times = history.look_up(cells)
        if batch.is_async and access.kind == "read" and kind == "write":
            self._require_proxy_fence(batch, access, _Pairs(cells, threads, others[2], times[2]))
        slots, where = np.nonzero((times > 0) & (others != threads))
        if not len(where):
            return
        pairs = _Pairs(cells[where], threads[where], others[slots, where], times[slots, where])
        relation = self._relation(batch, pairs)
        in_order = relation.is_ordered
        if kind == access.kind == "atomic":
            in_order |= relation.same_block
        elif kind == access.kind == "write" and not in_order.all():
            self.compared_values = True
            stores_same = np.equal(*self._changes(batch, access))[where]
            is_async = relation.is_async | batch.is_async
            in_order |= is_harmless(stores_same, is_async, access.region.space == "shared")
        if in_order.all():
            return
        pairs = pairs.where(~in_order)
        pairs = pairs.where(~self._of_earlier(pairs, lambda i: self._may_overlap(access, kind, i)))
        if len(pairs.cells):
            self._report(batch, access, kind, pairs.where(~self._knows(batch, KNOWN, pairs)))

    def _require_proxy_fence(self, batch: Batch, access: Access, latest: _Pairs) -> None:
        """TMA and `wgmma` read by another path, on which an ordinary store shows after a fence."""
        pairs = latest.where((latest.times > 0) & (latest.others < ASYNC))
        if len(pairs.cells):
            is_fenced = self._knows(batch, FENCED_FOR_PROXY, pairs)
            is_fenced |= self._of_earlier(pairs, lambda i: i.role is Role.ASYNC_COPY)
            is_ordered = (pairs.others == pairs.threads) | self._knows(batch, KNOWN, pairs)
            self._report(
                batch, access, "write", pairs.where(is_ordered & ~is_fenced), Rule.PROXY_FENCED
            )

    def _compare_writers(self, batch: Batch, access: Access, history: History) -> None:
        """Look for two threads that store different values in one cell, in this instruction."""
        cells, threads = self._cells(batch, access)
        others = history.latest(cells) >> TIME_BITS
        if (others == threads).all():
            return
        self.compared_values = True
        _, new = self._changes(batch, access)
        count = len(cells) // len(np.unique(threads))
        theirs = np.searchsorted(threads, others) + np.arange(len(cells)) % count
        pairs = _Pairs(cells, threads, others, np.full(len(cells), access.time))
        self._report(batch, access, "write", pairs.where(new != new[theirs]))

    def _report(
        self, batch: Batch, access: Access, kind: str, pairs: _Pairs, rule: Rule = Rule.ORDERED
    ) -> None:
        cells, threads, others, times = pairs
        if not len(cells):
            return
        if self._order.is_overwhelmed and self._order.can_order and times[0] != access.time:
            self.gave_up = True
            return
        whole, region, i = batch.whole, access.region, int(threads.argmin())
        blocks, histories = self._batches[whole], self._histories(batch, region)
        earlier, width = self._instructions[int(times[i])], blocks.lanes
        who = np.zeros(whole.shape, bool)
        who[blocks.place(threads)] = True
        if rule is Rule.ORDERED and (batch.is_async or others[i] >= ASYNC):
            rule = Rule.ASYNC_ORDERED
        is_other_async, others = others[i] >= ASYNC, others % ASYNC
        is_new = (rule.kind, access.instruction.line, region) not in batch.run.findings
        index = int(blocks.indices(threads[i]))
        whole.report(
            rule,
            access.instruction.line,
            who,
            region,
            time=int(times[i]),
            verb=access.kind,
            barrier_line=blocks.barrier_line,
            offset=int(cells[i]) * histories.cell % region.stride,
            other=(int(batch.run.blocks[others[i] // width]), int(others[i]) % width),
            other_verb=kind,
            has_company=bool((threads[cells == cells[i]] != threads[i]).any()),
            other_line=earlier.line,
            roles=(earlier.role, access.instruction.role),
            is_async=batch.is_async,
            is_other_async=is_other_async,
            **(
                {}
                if rule is Rule.ORDERED
                else {"caller": access.instruction.caller, "quoted": [earlier.caller]}
            ),
            was_written=bool(histories["write"].latest(cells[i])),
            crosses_warps=bool((others // WARP != threads // WARP).any()),
            one_warp=whole.warps(whole.active).any(axis=1).sum() <= len(batch.blocks),
            is_partial=bool((whole.exists & ~whole.active)[who.any(axis=1)].any()),
            has_fence=self._order.has_fence,
            has_barriers=any(poll.opcode.polls for poll in self._executable.polls),
            was_signalled=is_new and self._order.has_heard_from(batch, index, int(others[i])),
            crosses_blocks=bool((others // width != threads // width).any()),
        )
