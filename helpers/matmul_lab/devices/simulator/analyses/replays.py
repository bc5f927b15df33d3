"""Watchers that gather what a picture needs, while some blocks of a launch run again."""

from typing import NamedTuple

import numpy as np

from ....runtime.memory import Array
from ....runtime.specs import WARP
from ...ptx.flow import BasicBlock
from ...ptx.instruction import Instruction
from ...ptx.opcodes import Role
from ..engine.batch import Batch, Watcher
from ..engine.events import Access, Mask, both, pick
from ..engine.executable import Executable
from ..engine.regions import Region
from .contents import Contents
from .counts.merging import merged_widths

_MOST_NUMBERS = 256  # of an array whose values are kept
_MARKS = {"read": 1, "write": 2, "atomic": 3}


def for_each_element(region: Region, dtype: type) -> Array:
    return np.zeros(-(-region.size // region.itemsize), dtype)


def _elements(batch: Batch, access: Access, mask: Mask) -> Array:
    """The elements of the region that the threads of the mask touch."""
    size = access.region.itemsize
    starts = pick(access.offset, mask, batch.shape) % access.region.stride // size
    return np.ravel(starts[:, None] + np.arange(max(access.width // size, 1)))


class OfBlock(Watcher):
    """Watches one block. Its cluster runs too, and so do any blocks that it may wait for."""

    def __init__(self, block: int) -> None:
        self.block = block

    def row(self, batch: Batch) -> int | None:
        """The block's row, if it is in this batch."""
        return next(iter(np.flatnonzero(batch.blocks == self.block).tolist()), None)


class Phase(NamedTuple):
    """What a block does from one barrier to the next."""

    marks: dict[Region, Array]  # for each element, 1 if it is read, plus 2 if it is written
    values: dict[Region, Array]  # the numbers in its small arrays at the end


class Touches(OfBlock):
    """Which elements some threads of one block read and write, phase by phase."""

    def __init__(
        self, block: int, threads: range, most_phases: int = 1, contents: Contents | None = None
    ) -> None:
        super().__init__(block)
        self.phases, self.barrier_lines = [Phase({}, {})], list[int]()
        self._threads, self._most_phases, self._contents = threads, most_phases, contents

    def begin(self, batch: Batch) -> None:
        self.regions = [r for r in batch.run.memory.in_space("global", "shared") if r.size]

    def access(self, batch: Batch, access: Access) -> None:
        if (region := access.region) in self.regions:
            marks = self.phases[-1].marks.setdefault(region, for_each_element(region, np.uint8))
            chosen = (self._threads.start <= batch.threads) & (batch.threads < self._threads.stop)
            chosen = chosen & (batch.blocks == self.block)[:, None]
            marks[_elements(batch, access, both(access.mask, chosen))] |= _MARKS[access.kind]

    unit_access = access

    def end(self, batch: Batch) -> None:
        if self._contents and (row := self.row(batch)) is not None:
            small = (r for r in self.regions if r.size <= _MOST_NUMBERS * r.itemsize)
            self.phases[-1].values.update(self._contents.values(small, row))

    def barrier(self, batch: Batch, arrivals: list[tuple[Instruction, Mask]]) -> None:
        """Past the most phases, the rest of the launch is gathered in the last."""
        row = self.row(batch)
        if row is not None and any(batch.spread(mask)[row].any() for _, mask in arrivals):
            self.end(batch)
            self.barrier_lines.append(arrivals[0][0].line)
            if len(self.phases) < self._most_phases:
                self.phases.append(Phase({}, {}))


class Reads(Watcher):
    """How often each element of global memory is read."""

    def __init__(self) -> None:
        self.times: dict[Region, Array] = {}

    def access(self, batch: Batch, access: Access) -> None:
        if access.kind == "read" and (region := access.region).space == "global":
            times = self.times.setdefault(region, for_each_element(region, np.int64))
            np.add.at(times, _elements(batch, access, access.mask), 1)

    unit_access = access


class Request(NamedTuple):
    region: Region
    kind: str
    line: int
    width: int  # once the assembler has merged it with its neighbours
    addresses: Array  # of each lane, counted from an aligned address; -1 for an idle lane


class FirstRequests(OfBlock):
    """One warp's first request to each array of one kind of memory, on each line."""

    def __init__(self, space: str, block: int, warp: int, build: Executable) -> None:
        super().__init__(block)
        self.found: dict[tuple[Region, str, int], Request] = {}
        self._space, self._widths = space, merged_widths(build)
        self._lanes = slice(warp * WARP, (warp + 1) * WARP)

    def access(self, batch: Batch, access: Access) -> None:
        key = (access.region, access.kind, access.instruction.line)
        width = self._widths.get(access.instruction, access.width)
        if access.region.space == self._space and width and key not in self.found:
            addresses = np.where(batch.spread(access.mask), access.offset + access.region.start, -1)
            row = self.row(batch)
            if row is not None and (lanes := addresses[row, self._lanes]).max() >= 0:
                self.found[key] = Request(*key, width, lanes)


class ActiveLanes(OfBlock):
    """The source lines that one warp runs, in order, each with the lanes that take part."""

    def __init__(self, block: int, warp: int) -> None:
        super().__init__(block)
        self.steps: list[tuple[int, Array]] = []
        self._warp = warp

    def run(self, batch: Batch, block: BasicBlock) -> None:
        row = self.row(batch)
        if row is None or not (active := batch.active[row].reshape(-1, WARP)[self._warp]).any():
            return
        # A plain jump belongs to a closing brace, or to a loop's first line, and does no work.
        for instruction in block.instructions if block.ending.role is Role.BARRIER else block.body:
            line, lanes = self.steps[-1] if self.steps else (0, active)
            # More of the latest step is no new one, though some lanes may have finished it early.
            if instruction.line and (instruction.line != line or (active & ~lanes).any()):
                self.steps.append((instruction.line, active))
