"""Watch the sampled blocks, and count what each stands for."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from .....runtime.memory import Array
from ....ptx.flow import BasicBlock
from ....ptx.instruction import Immediate, Instruction
from ...engine.batch import Batch, Watcher
from ...engine.events import Access
from ...engine.regions import Region
from .requests import analyse, atomic_steps
from .skipping import Skipper


class Stream(NamedTuple):
    """All that one instruction does to one region."""

    instruction: Instruction
    region: Region
    kind: str

    @property
    def line(self) -> int:
        return self.instruction.line


@dataclass
class Visit:
    """One run through a basic block."""

    block: BasicBlock
    weight: Array  # how many it stands for, in the busiest warp of each sampled block
    # For each of its loads from global memory: the share of the blocks that it sends beyond L1.
    misses: dict[Instruction, tuple[Region, float]] = field(default_factory=dict)


class Touch(NamedTuple):
    """The sectors, or for an atomic the slices of L2, that one access touches."""

    stream: Stream
    visit: Visit
    keys: Array
    epoch: int


class Tally(Watcher):
    """Every count is kept for each sampled block."""

    def __init__(self, merged: Mapping[Instruction, int]) -> None:
        self._merged = merged
        self.skipper: Skipper
        self.runs: dict[BasicBlock, Array] = {}  # by warps
        self.path: list[Visit] = []
        self.requests: dict[Stream, Array] = {}  # a row for each field of `Requests`
        self.touches: list[Touch] = []
        self.updates: list[Touch] = []

    def run(self, batch: Batch, block: BasicBlock) -> None:
        self.skipper.enter(block)
        weight = self.skipper.weight
        if batch.mask is not None:
            weight = weight * batch.warps(batch.mask).any(axis=1).reshape(weight.shape)
        self.runs[block] = self.runs.get(block, 0) + weight.sum(axis=1)
        self.path.append(Visit(block, weight.max(axis=1)))

    def access(self, batch: Batch, access: Access) -> None:
        region, kind, mask = access.region, access.kind, access.mask
        if not (width := self._merged.get(access.instruction, access.width)):
            return
        is_alike = len(access.offset) == 1 and (mask is None or len(mask) == 1)
        shape = (1, batch.shape[1]) if is_alike and region.space != "global" else batch.shape
        addresses = np.broadcast_to(access.offset + region.start, shape)
        mask = None if mask is None else np.broadcast_to(mask, shape)
        # Shared memory counts the lanes that add 1 to one address, as if they all read it.
        counts_lanes = access.instruction.args == (Immediate(1),) and region.space == "shared"
        how = "read" if kind == "atomic" and counts_lanes else kind
        counts, keys = analyse(addresses, mask, width, how, region.space)
        stream = Stream(access.instruction, region, kind)
        weighed = (counts * self.skipper.weight).sum(axis=2)
        self.requests[stream] = self.requests.get(stream, 0) + weighed
        if region.space == "global":
            visit, epoch = self.path[-1], self.skipper.epoch
            self.touches.append(Touch(stream, visit, keys, epoch))
            if kind == "atomic":
                # The assembler adds up integers in the warp, if it can see that they share a place.
                is_combined = access.offset.shape[1] == 1 and "f" not in access.instruction.mods[-1]
                steps = atomic_steps(addresses, batch.spread(mask), is_combined)
                self.updates.append(Touch(stream, visit, steps, epoch))
