"""Watch the sampled blocks, and count what each stands for."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from .....runtime.memory import Array
from .....runtime.specs import WARP
from ....ptx.flow import BasicBlock
from ....ptx.instruction import Immediate, Instruction
from ....ptx.opcodes import Role
from ...engine.batch import Batch, Watcher
from ...engine.events import Access
from ...engine.regions import Region
from .requests import Requests, analyse, atomic_steps, parts_of_copy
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
    barriers: dict[Instruction, int] = field(default_factory=dict)  # the mbarrier that each uses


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
        self.runs: dict[BasicBlock, Array] = {}  # with a column for each warp
        self.path: list[Visit] = []
        self.requests: dict[Stream, Array] = {}  # a row for each field of `Requests`
        self.touches: list[Touch] = []
        self.updates: list[Touch] = []
        self._source: dict[Instruction, Array] = {}  # the addresses that a copy has just read

    def run(self, batch: Batch, block: BasicBlock) -> None:
        self.skipper.enter(block)
        weight = self.skipper.weight
        if batch.mask is not None:
            weight = weight * batch.warps(batch.mask).any(axis=1).reshape(weight.shape)
        self.runs[block] = self.runs.get(block, 0) + weight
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
        if access.instruction.role is Role.ASYNC_COPY:
            counts = self._copy(stream, counts, addresses, mask)
        self._add(stream, counts * self.skipper.weight, keys)
        if region.space == "global" and kind == "atomic":
            # The assembler adds up integers in the warp, if it can see that they share a place.
            is_combined = access.offset.shape[1] == 1 and "f" not in access.instruction.mods[-1]
            steps = atomic_steps(addresses, batch.spread(mask), is_combined)
            self.updates.append(Touch(stream, self.path[-1], steps, self.skipper.epoch))

    def unit_access(self, batch: Batch, access: Access) -> None:
        """A bulk copy's pieces are counted as if warps had asked for them, 32 at a time."""
        region, visit = access.region, self.path[-1]
        offsets, mask = np.broadcast_to(access.offset, batch.shape), batch.spread(access.mask)
        if (region.space, access.kind) == ("shared", "atomic"):
            visit.barriers[access.instruction] = region.start + offsets[mask][0] % region.stride
        else:
            padding = (0, 0), (0, -batch.shape[1] % WARP)
            addresses, mask = np.pad(offsets + region.start, padding), np.pad(mask, padding)
            kind = "read" if access.kind == "read" else "write"  # a reduction is as quick
            counts, keys = analyse(addresses, mask, access.width, kind, region.space)
            stream = Stream(access.instruction, region, kind)
            counts = self._copy(stream, counts, addresses, mask)
            self._add(stream, counts * visit.weight[:, None], keys)

    def _copy(self, stream: Stream, counts: Array, addresses: Array, mask: Array | None) -> Array:
        """The counts of one end of a copy, with its parts if that is the end in shared memory."""
        if stream.kind == "read":
            self._source[stream.instruction] = addresses
        elif (sources := self._source.pop(stream.instruction, None)) is not None:
            parts = parts_of_copy(sources, addresses, np.array(True) if mask is None else mask)
            counts = np.array(np.broadcast_to(counts, (len(counts), *parts.shape)))
            counts[Requests._fields.index("lines")] = parts
        return counts

    def _add(self, stream: Stream, counts: Array, keys: Array) -> None:
        self.requests[stream] = self.requests.get(stream, 0) + counts.sum(axis=2)
        if stream.region.space == "global":
            self.touches.append(Touch(stream, self.path[-1], keys, self.skipper.epoch))
