"""Watchers that gather what a picture needs, while some blocks of a launch run again."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ....compiler.debug_info import DebugInfo
from ....runtime.launch import Launch
from ....runtime.memory import Array
from ....runtime.specs import WARP
from ...ptx.flow import BasicBlock
from ...ptx.instruction import Instruction
from ...ptx.opcodes import Role
from ..engine.batch import Batch, Watcher
from ..engine.events import Access, Mask, pick
from ..engine.executable import Executable
from ..engine.layout import lay_out
from ..engine.regions import Region
from .contents import Contents

_MOST_NUMBERS = 256  # of an array whose values are kept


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


class Touches(OfBlock):
    """Which elements some threads of one block read and write, from each barrier to the next."""

    READ, WRITE = 1, 2

    def __init__(self, block: int, threads: range, most_steps: int) -> None:
        super().__init__(block)
        self.steps: list[dict[Region, Array]] = [{}]
        self.barrier_lines: list[int] = []
        self.regions: list[Region] = []
        self._threads, self._most_steps = threads, most_steps

    def begin(self, batch: Batch) -> None:
        self.regions = [r for r in batch.run.memory.in_space("global", "shared") if r.size]

    def access(self, batch: Batch, access: Access) -> None:
        region = access.region
        if region in self.regions:
            count = -(-region.size // region.itemsize)
            marks = self.steps[-1].setdefault(region, np.zeros(count, np.uint8))
            how = {"read": self.READ, "write": self.WRITE}.get(access.kind, self.READ | self.WRITE)
            chosen = (self._threads.start <= batch.threads) & (batch.threads < self._threads.stop)
            chosen = chosen & (batch.blocks == self.block)[:, None]
            marks[_elements(batch, access, batch.spread(access.mask) & chosen)] |= how

    unit_access = access

    def barrier(self, batch: Batch, arrivals: list[tuple[Instruction, Mask]]) -> None:
        """Past the most steps, the rest of the launch is gathered in the last."""
        row = self.row(batch)
        if row is None or not any(batch.spread(mask)[row].any() for _, mask in arrivals):
            return
        self.barrier_lines.append(arrivals[0][0].line)
        if len(self.steps) < self._most_steps:
            self.steps.append({})


class Phases(Touches):
    """The same for a whole block, with the numbers in its arrays at the end of each step."""

    def __init__(
        self, block: int, launch: Launch, build: Executable, info: DebugInfo, most_steps: int
    ) -> None:
        super().__init__(block, range(launch.threads), most_steps)
        self.layout = lay_out(launch, build, is_checked=True)
        self._contents = Contents(launch, build, info, self.layout)
        self._values: dict[int, dict[Region, Array]] = {}  # by step

    def end(self, batch: Batch) -> None:
        if (row := self.row(batch)) is not None:
            small = (r for r in self.regions if r.size <= _MOST_NUMBERS * r.itemsize)
            found = {region: self._contents.values(region, row) for region in small}
            self._values[len(self.steps) - 1] = {r: v for r, v in found.items() if v is not None}

    def barrier(self, batch: Batch, arrivals: list[tuple[Instruction, Mask]]) -> None:
        self.end(batch)
        super().barrier(batch, arrivals)

    def values(self) -> list[dict[Region, Array]]:
        return [self._values.get(step, {}) for step in range(len(self.steps))]


class Reads(Watcher):
    """How often each element of global memory is read."""

    def __init__(self) -> None:
        self.times: dict[Region, Array] = {}

    def access(self, batch: Batch, access: Access) -> None:
        region = access.region
        if access.kind == "read" and region.space == "global":
            count = -(-region.size // region.itemsize)
            times = self.times.setdefault(region, np.zeros(count, np.int64))
            np.add.at(times, _elements(batch, access, access.mask), 1)

    unit_access = access


@dataclass(frozen=True)
class Request:
    region: Region
    kind: str
    line: int
    width: int
    addresses: Array  # of each lane, counted from an aligned address; -1 for an idle lane


class FirstRequests(OfBlock):
    """One warp's first request to each array of one kind of memory, on each line."""

    def __init__(
        self, space: str, block: int, warp: int, widths: Mapping[Instruction, int]
    ) -> None:
        super().__init__(block)
        self.found: dict[tuple[Region, str, int], Request] = {}
        self._space, self._widths = space, widths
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
            if instruction.line and not self._continues(instruction.line, active):
                self.steps.append((instruction.line, active))

    def _continues(self, line: int, active: Array) -> bool:
        """Whether this is more of the latest step, which some lanes may have finished early."""
        if not self.steps:
            return False
        latest, lanes = self.steps[-1]
        return line == latest and not (active & ~lanes).any()
