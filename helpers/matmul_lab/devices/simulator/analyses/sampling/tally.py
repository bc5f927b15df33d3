"""Watch the sampled blocks, and count what each stands for."""

from collections import defaultdict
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
from ...engine.events import Access, Mask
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

    def __init__(self, merged: Mapping[Instruction, int], skipper: Skipper) -> None:
        self._merged, self.skipper = merged, skipper
        self.runs: dict[BasicBlock, Array] = {}  # with a column for each warp
        self.path: list[Visit] = []
        self.requests: dict[Stream, Array] = {}  # a row for each field of `Requests`
        self.touches = defaultdict[tuple[Region, bool], list[Touch]](list)  # true for reads
        self.updates = defaultdict[Region, list[Touch]](list)
        self._source: dict[Instruction, Array] = {}  # the addresses that a copy has just read

    def run(self, batch: Batch, block: BasicBlock) -> None:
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
        stream = Stream(access.instruction, region, kind)
        self._add(stream, addresses, mask, width, self.skipper.weight)
        if region.space == "global" and kind == "atomic":
            # The assembler adds up integers in the warp, if it can see that they share a place.
            is_combined = access.offset.shape[1] == 1 and "f" not in access.instruction.mods[-1]
            steps = atomic_steps(addresses, batch.spread(mask), is_combined)
            self.updates[region].append(Touch(stream, self.path[-1], steps, self.skipper.epoch))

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
            stream = Stream(access.instruction, region, kind)
            self._add(stream, addresses, mask, access.width, visit.weight[:, None])

    def _add(self, stream: Stream, addresses: Array, mask: Mask, width: int, weight: Array) -> None:
        instruction, region, kind = stream
        # Shared memory counts the lanes that add 1 to one address, as if they all read it.
        adds_one = (kind, region.space, instruction.args) == ("atomic", "shared", (Immediate(1),))
        counts, keys = analyse(addresses, mask, width, "read" if adds_one else kind, region.space)
        if kind == "read" and (instruction.role is Role.ASYNC_COPY or instruction.opcode.by_unit):
            self._source[instruction] = addresses
        elif (sources := self._source.pop(instruction, None)) is not None:  # a copy's other end
            parts = parts_of_copy(sources, addresses, np.array(True) if mask is None else mask)
            counts = np.array(np.broadcast_to(counts, (len(counts), *parts.shape)))
            counts[Requests._fields.index("lines")] = parts
        self.requests[stream] = self.requests.get(stream, 0) + (counts * weight).sum(axis=2)
        if region.space == "global":
            touch = Touch(stream, self.path[-1], keys, self.skipper.epoch)
            self.touches[region, kind == "read"].append(touch)
