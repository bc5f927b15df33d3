"""Watch the sampled blocks, and count what each stands for."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ....runtime.memory import Array
from ..batch import Batch, Watcher
from ..events import Access
from ..flow import BasicBlock
from ..instruction import Instruction
from ..memory import Region
from .requests import BLOCK_SHIFT, analyse
from .skipping import Skipper


class Stream(NamedTuple):
    """All that one instruction does to one region."""

    instruction: Instruction
    region: Region
    kind: str


@dataclass
class Visit:
    """One run through a basic block."""

    block: BasicBlock
    weight: Array  # how many it stands for, in the busiest warp of each sampled block
    # For each of its loads from global memory: the share of the blocks that it sends beyond L1.
    misses: dict[Instruction, tuple[Region, float]] = field(default_factory=dict)


class Touch(NamedTuple):
    """The sectors, or for an atomic the addresses, that one access touches."""

    stream: Stream
    visit: Visit
    keys: Array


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
        counts, keys = analyse(addresses, mask, width, kind, region.space)
        stream = Stream(access.instruction, region, kind)
        weighed = (counts * self.skipper.weight).sum(axis=2)
        self.requests[stream] = self.requests.get(stream, 0) + weighed
        if region.space == "global":
            self.touches.append(Touch(stream, self.path[-1], keys))
            if kind == "atomic":
                places = (np.arange(shape[0])[:, None] << BLOCK_SHIFT) + addresses
                self.updates.append(Touch(stream, self.path[-1], places[batch.spread(mask)]))
