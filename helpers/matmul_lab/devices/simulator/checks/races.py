"""Find races: two threads touch one place, one of them writes, and nothing puts them in order.

Running in lockstep hides races, since every thread has written before any reads. So we look not
at what happened but at what was promised. Two accesses are in order only if one thread made both,
or their block passed a barrier between them, or both lanes of one warp passed a `__syncwarp`, or
one thread sent the other a signal (see `signals`).
"""

import numpy as np

from ....runtime.memory import Array
from ....runtime.specs import WARP
from ..batch import Batch, Watcher
from ..events import Access, Mask, Rule, Span, pick
from ..instruction import Instruction
from ..loader import Executable
from ..memory import Region
from ..values import I64
from .history import TIME_BITS, History
from .signals import ATOMIC_ORDERS, Signals

LARGEST_REGION = 16 << 20  # bytes; watching a byte takes up to 24 more
_CLASHES = {
    "read": ("write", "atomic"),
    "write": ("read", "write", "atomic"),
    "atomic": ("read", "write"),
}
_MOST_PENDING = 1 << 21  # offsets


class Races(Watcher):
    """Watches shared memory, and those global arrays that the launch writes."""

    def __init__(self, written: set[int], executable: Executable) -> None:
        """`written` has the windows of those arrays."""
        self._written, self._signals = written, Signals(executable)
        self._polls = {poll for poll in executable.polls if poll.op == "ld"}
        self.gave_up = False  # whether a possible race was let go, for want of room for signals
        self.compared_values = False  # whether other numbers might have made a race
        self._histories: dict[Region, dict[str, History]] = {}
        self._cell_sizes: dict[Region, int] = {}
        self._instructions: dict[int, Instruction] = {}  # by time
        self._swaps: set[int] = set()  # the times of those that compare and swap

    def begin(self, batch: Batch) -> None:
        self._numbers = batch.blocks[:, None] * batch.shape[1] + np.arange(batch.shape[1])
        self._warp_synced = np.zeros(batch.shape, I64)  # when each thread last met its whole warp
        self._lanes_synced = np.zeros((*batch.shape, WARP), I64)  # or one lane, by a partial mask
        self._signals.begin(batch)
        self.barrier(batch, [])

    def barrier(self, batch: Batch, arrivals: list[tuple[Instruction, Mask]]) -> None:
        self._barrier_time = batch.tick()
        self._signals.barrier(self._barrier_time)
        self._barrier_line = arrivals[0][0].line if arrivals else 0
        self._histories = {r: h for r, h in self._histories.items() if r.space != "shared"}
        if not self._histories:
            self._instructions.clear()
            self._swaps.clear()

    def warp_sync(self, batch: Batch, members: Array | None) -> None:
        if members is None:
            self._warp_synced[batch.active] = batch.tick()
        else:
            named = members[:, :, None] >> np.arange(WARP) & 1 == 1
            self._lanes_synced[named & batch.active[:, :, None]] = batch.tick()

    def fence(self, batch: Batch, instruction: Instruction) -> None:
        self._signals.fence(batch, instruction, self._warp_synced)

    def copy_starts(self, batch: Batch, access: Access) -> None:
        self._judge(batch, access)

    def access(self, batch: Batch, access: Access) -> None:
        if access.region.space != "shared" and access.region.number not in self._written:
            return
        if not ATOMIC_ORDERS.isdisjoint(access.instruction.mods):
            self._judge(batch, access._replace(kind="atomic"))
        elif access.instruction not in self._polls:  # which are there to see another's store
            self._judge(batch, access)
        self._signals.note(batch, access, self._numbers, self._warp_synced)

    def _judge(self, batch: Batch, access: Access) -> None:
        region = access.region
        if (histories := self._histories.get(region)) is None:
            histories = self._histories[region] = {kind: History() for kind in _CLASHES}
        self._refine(region, access.width)
        self._instructions[access.time] = access.instruction
        if is_swap := "cas" in access.instruction.mods:
            self._swaps.add(access.time)
        for kind in _CLASHES[access.kind]:
            if is_swap and kind == "read":
                continue  # a compare-and-swap loop starts from a plain read, and corrects for it
            if histories[kind].pending:
                self._catch_up(batch, region, histories[kind], access.span)
            if histories[kind].stamps is not None:
                self._compare(batch, access, kind, histories[kind])
        own = histories[access.kind]
        # The values are not needed again, and would keep large arrays alive.
        own.pending.append(Access(*access[:-1]))
        own.backlog += access.offset.size + 256
        if access.kind == "write" or region.space != "shared" or own.backlog > _MOST_PENDING:
            self._catch_up(batch, region, own, (0, region.size))
        if access.kind == "write":
            self._compare_writers(batch, access, own)

    def _refine(self, region: Region, width: int) -> None:
        """Cells are four bytes, until an access is narrower."""
        size = self._cell_sizes.setdefault(region, 4)
        if width < size:
            self._cell_sizes[region] = width
            for history in self._histories[region].values():
                if history.stamps is not None:
                    history.stamps = history.stamps.repeat(size // width, axis=1)

    def _cells(self, batch: Batch, access: Access) -> tuple[Array, Array]:
        """Every cell that an access touches, with the thread that touches it, in thread order."""
        size = self._cell_sizes[access.region]
        starts = access.region.positions(access.offset, batch.shape) // size
        count = access.width // size
        cells = pick(starts, access.mask, batch.shape)[:, None] + np.arange(count)
        return cells.ravel(), pick(self._numbers, access.mask, batch.shape).repeat(count)

    def _catch_up(self, batch: Batch, region: Region, history: History, span: Span) -> None:
        size = len(region.data) // self._cell_sizes[region] + 1
        for access in history.take_pending(span):
            history.add(*self._cells(batch, access), access.time, size)

    def _changes(self, batch: Batch, access: Access) -> tuple[Array, Array]:
        """For each cell of a write, its bits now and the bits about to be stored."""
        cell = np.dtype(f"u{self._cell_sizes[access.region]}")
        new = np.stack([pick(value, access.mask, batch.shape) for value in access.values], axis=1)
        return access.region.view(cell)[self._cells(batch, access)[0]], new.view(cell).ravel()

    def _compare(self, batch: Batch, access: Access, kind: str, history: History) -> None:
        """Look for an earlier access of this kind that is not in order with the new one."""
        cells, threads = self._cells(batch, access)
        others, times = history.look_up(cells)
        slots, where = np.nonzero((times > 0) & (others != threads))
        if not len(where):
            return
        others, times, own = others[slots, where], times[slots, where], threads[where]
        width = batch.shape[1]
        rows = np.searchsorted(batch.blocks, own // width)
        same_block = others // width == own // width
        synced = np.minimum(
            self._warp_synced[rows, own % width], self._warp_synced[rows, others % width]
        )
        synced = np.maximum(synced, self._lanes_synced[rows, own % width, others % WARP])
        in_order = same_block & (times < self._barrier_time)
        in_order |= (others // WARP == own // WARP) & (times < synced)
        if kind == access.kind == "write" and not in_order.all():
            self.compared_values = True  # storing what is already there does no harm
            in_order |= np.equal(*self._changes(batch, access))[where]
        if access.kind == "read" and self._swaps:
            in_order |= np.isin(times, list(self._swaps))
        if not (racing := ~in_order).any():
            return
        if (Rule.ORDERED.kind, access.instruction.line, access.region) not in batch.run.findings:
            racing[racing] = ~self._signals.in_order(own[racing], others[racing], times[racing])
        if racing.any() and self._signals.is_overwhelmed and self._signals.has_fence:
            self.gave_up = True
        elif racing.any():
            self._report(
                batch,
                access,
                kind,
                cells[where[racing]],
                own[racing],
                others[racing],
                times[racing],
            )

    def _compare_writers(self, batch: Batch, access: Access, history: History) -> None:
        """Look for two threads that store different values in one cell, in this instruction."""
        cells, threads = self._cells(batch, access)
        assert history.stamps is not None
        others = history.stamps[2].take(cells) >> TIME_BITS
        if (others == threads).all():
            return
        self.compared_values = True
        _, new = self._changes(batch, access)
        count = len(cells) // len(np.unique(threads))
        theirs = np.searchsorted(threads, others) + np.arange(len(cells)) % count
        racing = new != new[theirs]
        if racing.any():
            times = np.full(len(cells), access.time)
            self._report(
                batch, access, "write", cells[racing], threads[racing], others[racing], times
            )

    def _report(
        self,
        batch: Batch,
        access: Access,
        kind: str,
        cells: Array,
        threads: Array,
        others: Array,
        times: Array,
    ) -> None:
        width, i = batch.shape[1], int(threads.argmin())
        earlier = self._instructions[int(times[i])]
        who = np.zeros(batch.shape, bool)
        who[np.searchsorted(batch.blocks, threads // width), threads % width] = True
        region = access.region
        is_new = (Rule.ORDERED.kind, access.instruction.line, region) not in batch.run.findings
        batch.report(
            Rule.ORDERED,
            access.instruction.line,
            who,
            region,
            time=int(times[i]),
            verb=access.kind,
            barrier_line=self._barrier_line,
            offset=int(cells[i]) * self._cell_sizes[region] % region.stride,
            other=divmod(int(others[i]), width),
            other_verb=kind,
            has_company=bool((threads[cells == cells[i]] != threads[i]).any()),
            other_line=earlier.line,
            crosses_warps=bool((others // WARP != threads // WARP).any()),
            one_warp=batch.warps(batch.active).any(axis=1).sum() <= len(batch.blocks),
            is_partial=bool((batch.exists & ~batch.active)[who.any(axis=1)].any()),
            has_fence=self._signals.has_fence,
            was_signalled=is_new and self._signals.has_heard_from(int(threads[i]), int(others[i])),
            crosses_blocks=bool((others // width != threads // width).any()),
        )
