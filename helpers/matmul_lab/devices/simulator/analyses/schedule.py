"""Lay one block's work out in time, as if every warp had a processor of its own.

The simulator runs warps in turn, so each is given a clock. Work moves it on by the instructions
run, and a wait moves it to the time at which the barrier opened. The copy engine makes one copy
after another. The lengths show who waits for whom, and predict nothing.
"""

import itertools
from collections import Counter, defaultdict

import numpy as np

from ....results.schedules import Activity, Span
from ....runtime.memory import Array
from ....runtime.specs import WARP
from ...ptx.flow import BasicBlock
from ...ptx.instruction import Instruction
from ...ptx.opcodes import Role
from ..engine.batch import Batch
from ..engine.events import Access, Mask, pick
from ..engine.executable import Executable
from .replays import OfBlock

_BYTES_A_STEP = 8  # that the copy engine moves


class Schedule(OfBlock):
    def __init__(self, block: int, executable: Executable) -> None:
        super().__init__(block)
        # Polling is not work, however often it is done.
        loops = executable.loops
        inner = [a for a in loops if not any(b is not a and a.holds(b.end) for b in loops)]
        self._polling = {b for loop in inner if loop.polls for b in (loop.end, *loop.end.loop)}
        self._batch: Batch | None = None
        self._spans = defaultdict[int, list[Span]](list)  # by warp; -1 is the copy engine
        self._opened = Counter[int]()  # when each phase of a barrier had its last arrival
        self._landed: dict[tuple[int, int], int] = {}  # when each copy did, by row and access
        self._line = 0  # of the latest wait

    def begin(self, batch: Batch) -> None:
        if (row := self.row(batch)) is not None:
            self._batch, self._row = batch, row
            self._clocks = np.zeros((batch.shape[0], batch.shape[1] // WARP), np.int64)
            self._engines = np.zeros(batch.shape[0], np.int64)

    def _warps(self, batch: Batch, mask: Mask, *values: Array) -> list[tuple[int, ...]]:
        """The row and the warp of the threads in a mask, with any values of theirs, each once."""
        if batch.whole is not self._batch:
            return []
        columns = np.arange(batch.shape[0])[:, None], batch.threads // WARP, *values
        return sorted({*zip(*(pick(c, mask, batch.shape).tolist() for c in columns), strict=True)})

    def _advance(self, row: int, warp: int, until: int, activity: Activity, line: int = 0) -> None:
        if until > (now := int(self._clocks[row, warp])):
            self._clocks[row, warp], spans = until, self._spans[warp]
            if row == self._row:
                if spans and (spans[-1].activity, spans[-1].line) == (activity, line):
                    now = spans.pop().start if activity is not Activity.MULTIPLIES else now
                spans.append(Span(now, until, activity, line))

    def run(self, batch: Batch, block: BasicBlock) -> None:
        waits = (i.line for i in block.body if i.opcode.polls or i.role is Role.BULK_WAIT)
        self._line = next(waits, self._line)
        multiplies = any(i.role in (Role.PRODUCT, Role.ASYNC_PRODUCT) for i in block.body)
        activity = Activity.MULTIPLIES if multiplies else Activity.WORKS
        for row, warp in self._warps(batch, batch.mask) if block not in self._polling else ():
            self._advance(row, warp, int(self._clocks[row, warp]) + block.work, activity)

    def unit_access(self, batch: Batch, access: Access) -> None:
        if access.instruction.role is Role.BULK_COPY and access.kind == "read":
            for row, warp in self._warps(batch, access.mask):
                start = int(max(self._engines[row], self._clocks[row, warp]))
                steps = int(batch.spread(access.mask)[row].sum()) * access.width // _BYTES_A_STEP
                self._engines[row] = self._landed[row, access.time] = start + steps
                if row == self._row:
                    self._spans[-1].append(Span(start, start + steps, Activity.COPIES))

    def arrive(self, batch: Batch, phases: Array, finished: range = range(0)) -> None:
        for row, warp, phase in self._warps(batch, batch.mask, phases):
            landed = self._engines[row] if finished else 0
            self._opened[phase] = int(max(self._opened[phase], self._clocks[row, warp], landed))

    def depart(self, batch: Batch, phases: Array, mask: Array) -> None:
        for row, warp, phase in self._warps(batch, mask, phases):
            self._advance(row, warp, self._opened[phase], Activity.WAITS, self._line)

    def complete(self, batch: Batch, finished: range, mask: Array) -> None:
        for row, warp in self._warps(batch, mask):
            landed = max((self._landed.get((row, time), 0) for time in finished), default=0)
            self._advance(row, warp, landed, Activity.WAITS, self._line)

    def barrier(self, batch: Batch, arrivals: list[tuple[Instruction, Mask]]) -> None:
        for barrier, mask in arrivals:
            for row, warp in self._warps(batch, mask):
                self._advance(row, warp, int(self._clocks[row].max()), Activity.WAITS, barrier.line)

    def rows(self) -> dict[str, list[Span]]:
        """By name. Neighbouring warps that do nearly the same share the row of the first."""
        end, rows = max(int(self._clocks[self._row].max()), 1), {}

        def outline(warp: int) -> list[Activity]:
            visible = (s.activity for s in self._spans[warp] if 50 * (s.stop - s.start) > end)
            return [activity for activity, _ in itertools.groupby(visible)]

        for _, alike in itertools.groupby(range(self._clocks.shape[1]), outline):
            first, *others = alike
            name = f"warps {first} to {others[-1]}" if others else f"warp {first}"
            rows[name] = self._spans[first]
        return rows | ({"copy engine": self._spans[-1]} if self._spans[-1] else {})
