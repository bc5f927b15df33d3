"""Count what a launch asks of the memory system, as the GPU's own counters do.

A request is one memory instruction of one warp. Global memory serves it in 32-byte sectors.
Shared memory serves it in wavefronts, each of which takes one word from each of its 32 banks.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from .....results.counts import Counts, total
from .....runtime.memory import Array
from .....runtime.specs import WARP
from ....ptx.flow import BasicBlock
from ....ptx.instruction import Instruction
from ....ptx.opcodes import Role
from ...engine.batch import Batch, Watcher
from ...engine.events import Access
from ...engine.executable import Executable
from .issue_costs import Assembly
from .overlap import Overlap

SECTOR = 32  # bytes
BANKS = 32
_FLOATS = {"f16": 1, "f16x2": 2, "bf16": 1, "bf16x2": 2, "f32": 1, "f64": 1}  # in a register


def flops(instruction: Instruction) -> int:
    """The floating-point operations of one thread."""
    if callable(each := instruction.opcode.flops):
        return each(instruction)
    return each * _FLOATS.get("".join(instruction.mods[-1:]), 0)


def _sorted(rows: Array) -> tuple[Array, Array]:
    """Each row sorted, and which of its entries are new. An idle lane's entry is -1."""
    rows = np.sort(rows, axis=1)
    fresh = rows >= 0
    fresh[:, 1:] &= rows[:, 1:] != rows[:, :-1]
    return rows, fresh


def distinct(rows: Array) -> Array:
    """How many different entries each row has. A row is a warp, and an idle lane holds -1."""
    return np.asarray(np.count_nonzero(_sorted(rows)[1], axis=1))


def deepest(banks: Array, taking_part: Array) -> Array:
    """For each row, the most lanes that use one bank."""
    places = (np.arange(len(banks))[:, None] * BANKS + banks)[taking_part]
    return np.asarray(np.bincount(places, minlength=len(banks) * BANKS).reshape(-1, BANKS).max(1))


def wavefronts_by_warp(addresses: Array, width: int, is_load: bool) -> tuple[Array, Array]:
    """The wavefronts that each of these requests needs, and the phases that it is served in.

    Wide accesses are served in phases: half a warp at a time for 8 bytes, a quarter for 16.
    A load needs half as many phases if its lanes read in pairs.
    """
    width = max(width, 4)
    items, lanes = addresses // width, WARP * 4 // width
    paired = np.zeros(len(items), bool)
    for distance in (1, 2) if width > 4 and is_load else ():
        partners = items[:, np.arange(WARP) ^ distance]
        paired |= ((items == partners) | (items < 0) | (partners < 0)).all(axis=1)
    needed, phases = np.zeros((2, len(items)), np.int64)
    for which, group in ((~paired, lanes), (paired, 2 * lanes)):
        if which.any():
            rows, fresh = _sorted(items[which].reshape(-1, group))
            depths = deepest(rows % (4 * BANKS // width), fresh).reshape(which.sum(), -1)
            needed[which], phases[which] = depths.sum(axis=1), (depths > 0).sum(axis=1)
    return needed, phases


class Counting(Watcher):
    """Adds up the counts of each source line."""

    def __init__(self, executable: Executable) -> None:
        self._lines: defaultdict[int, Counter[str]] = defaultdict(Counter)
        self._assembly = Assembly(executable)
        self._warps: Counter[BasicBlock] = Counter()  # that have run each
        self.overlap = Overlap(flops)
        self._states: dict[Batch, int | Array] = {}  # of its warps; one number if they are alike
        self._arithmetic = {block: Counter[tuple[int, str]]() for block in executable.blocks}
        for block, counts in self._arithmetic.items():
            for instruction in filter(flops, block.body):
                counts[instruction.line, "flops"] += flops(instruction)
                if "f64" in instruction.mods:
                    counts[instruction.line, "float64_flops"] += flops(instruction)

    def begin(self, batch: Batch) -> None:
        self._states[batch] = 0

    def end(self, batch: Batch) -> None:
        del self._states[batch]

    def run(self, batch: Batch, block: BasicBlock) -> None:
        before = self._states[batch]
        if batch.mask is None and isinstance(before, int):
            threads = batch.count(None)
            self._states[batch] = self.add_runs(block, before, threads // WARP, threads)
            return
        lanes = np.bitwise_count(np.packbits(batch.active).view(np.uint32))
        after = np.full(len(lanes), before)
        running = np.where(lanes > 0, after, -1)
        for state in np.flatnonzero(np.bincount(running + 1)[1:]).tolist():
            threads = int((theirs := lanes[running == state]).sum())
            after[running == state] = self.add_runs(block, state, len(theirs), threads)
        self._states[batch] = int(after[0]) if (after == after[0]).all() else after

    def add_runs(self, block: BasicBlock, state: int, warps: int, threads: int) -> int:
        """So many have run a basic block from a state of `overlap`. Returns their next state."""
        self._warps[block] += warps
        for (line, name), count in self._arithmetic[block].items():
            self._lines[line][name] += count * threads
        state, alone = self.overlap.follow(state, block)
        for line, count in alone.items():
            self._lines[line]["unoverlapped_flops"] += count * threads
        return state

    def fork(self, batch: Batch, branch: Instruction, taken: Array, rest: Array) -> None:
        split = batch.warps(taken).any(axis=1) & batch.warps(rest).any(axis=1)
        self.add_forks(branch, int(split.sum()))

    def add_forks(self, branch: Instruction, warps: int) -> None:
        if "guard" not in branch.mods:
            self._lines[branch.line]["divergent_branches"] += warps

    def access(self, batch: Batch, access: Access) -> None:
        if (space := access.region.space) in ("global", "shared") or access.kind == "atomic":
            addresses = (access.offset + access.region.start).astype(np.int32)
            if access.mask is not None:
                addresses = np.where(access.mask, addresses, np.int32(-1))
            rows = np.broadcast_to(addresses, (len(addresses), batch.shape[1])).reshape(-1, WARP)
            copies = batch.shape[0] // len(addresses)  # the blocks that share these very rows
            asked = access.instruction, access.kind, space, access.width
            self.add(access.instruction.line, self.of_requests(*asked, rows, copies))

    def add(self, line: int, counts: Mapping[str, int]) -> None:
        self._lines[line].update(counts)

    def of_requests(
        self, instruction: Instruction, kind: str, space: str, width: int, rows: Array, times: Any
    ) -> dict[str, int]:
        """Each row has a warp's addresses, with -1 for an idle lane, and came so many times."""
        width = self._assembly.widths.get(instruction, width)
        lanes = np.count_nonzero(rows >= 0, axis=1)
        ways = {"read": ["load"], "write": ["store"], "atomic": ["load", "store"]}[kind]
        each = {f"global_{way}_bytes": width * lanes for way in ways if space == "global"}
        if instruction.role is Role.ASYNC_COPY and space == "global":
            each["async_copy_bytes"] = width * lanes
        if kind == "atomic":
            each["atomic_requests"] = lanes > 0
        elif width and space in ("global", "shared"):
            name = f"{space}_{ways[0]}"
            each[f"{name}_requests"] = lanes > 0
            if space == "global":
                each[f"{name}_sectors"] = distinct(rows // SECTOR)
            else:
                needed, phases = wavefronts_by_warp(rows, width, kind == "read")
                each |= {f"{name}_wavefronts": needed, f"{name}_conflicts": needed - phases}
        return {name: int((counts * times).sum()) for name, counts in each.items()}

    def unit_access(self, batch: Batch, access: Access) -> None:
        if access.region.space == "global":
            names = {"read": ("global_load", "async_copy"), "write": ("global_store",)}
            for name in names.get(access.kind, ("global_load", "global_store")):
                moved = access.width * batch.count(access.mask)
                self._lines[access.instruction.line][f"{name}_bytes"] += moved

    def result(self) -> Counts:
        issuers = {arm: self._warps[test] for arm, test in self._assembly.predicated.items()}
        everyone = self._warps[next(iter(self._arithmetic))]
        for block, warps in {**self._warps, **issuers}.items():
            warps = warps if block.next or block.body else min(warps, everyone)  # a warp ends once
            for instruction in block.instructions:
                issued = round(warps * sum(self._assembly.costs[instruction].values()))
                self._lines[instruction.line]["instructions"] += issued
        lines = {n: Counts(**counts, by_line={}) for n, counts in self._lines.items() if +counts}
        return total(Counts(**{**vars(c), "by_line": {n: c}}) for n, c in lines.items())
