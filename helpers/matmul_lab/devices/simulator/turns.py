"""The order of atomics and of allowed races, which is the same in both back ends.

Blocks take turns, and from one barrier to the next so do a block's warps. That is how machine code
runs. The interpreter runs many warps side by side, which comes to the same unless a later warp
updates some place before an earlier one does. If that happens, the launch is run again.

A launch that prints or has a fault needs the interpreter, where turns are slow. So its warps run
side by side, in lockstep, whichever back end it began in. So do those of a long launch that does
something else that machine code cannot.
"""

import numpy as np

from ...runtime.launch import Launch
from ...runtime.memory import Array
from ...runtime.specs import WARP
from ..ptx.instruction import Instruction
from .analyses.counts.counting import flops
from .analyses.faults.race_rule import may_meet_reads
from .engine.batch import Batch, Watcher
from .engine.events import Access, Mask, pick
from .engine.executable import Executable
from .engine.execution import FEW_THREADS
from .engine.regions import Region
from .isa import atomic_updates

_WARP_BITS, _EPOCH_BITS = 5, 32


def may_steer(launch: Launch, build: Executable) -> bool:
    """Whether what a thread does, and so a fault, could depend on which threads run first."""
    return build.may_depend_on_order or launch.may_race


def shows_order(launch: Launch, build: Executable) -> bool:
    """Whether the result of a launch that has no fault could."""
    return any(map(flops, build.atomics)) or may_steer(launch, build)


def in_order(launch: Launch, build: Executable, blocks: Array) -> Array:
    """Of many blocks, the last has the second turn, since the interpreter runs it second."""
    if not shows_order(launch, build) or len(blocks) * launch.warps * WARP <= FEW_THREADS:
        return blocks
    return np.concatenate([blocks[:1], blocks[-1:], blocks[1:-1]])


class Turns(Watcher):
    """Sees whether a result of the interpreter may hang on an atomic that was made out of turn."""

    def __init__(self, launch: Launch, build: Executable) -> None:
        meets_loads = build.has_atomic_loads or any(map(may_meet_reads, build.atomics))
        self._is_unsure, self._blocks, self._epoch = meets_loads or launch.may_race, 0, 0
        self._latest: dict[Region, Array] = {}  # for each word, the last turn that updated it
        self._updates: dict[Region, set[Instruction]] = {}
        self._overtaken: set[Region] = set()

    @property
    def were_kept(self) -> bool:
        return not self._is_unsure and all(_commute(self._updates[r]) for r in self._overtaken)

    def begin(self, batch: Batch) -> None:
        rows = self._blocks + np.arange(batch.shape[0])[:, None]
        self._turns = rows << _EPOCH_BITS + _WARP_BITS | batch.threads // WARP
        self._blocks, self._epoch = self._blocks + batch.shape[0], 0
        self._latest = {r: turns for r, turns in self._latest.items() if r.space != "shared"}

    def barrier(self, batch: Batch, arrivals: list[tuple[Instruction, Mask]]) -> None:
        self._epoch += 1

    def access(self, batch: Batch, access: Access) -> None:
        if access.kind != "atomic" or self._is_unsure:
            return
        self._updates.setdefault(region := access.region, set()).add(access.instruction)
        if region in self._overtaken:
            return
        if region not in self._latest:
            self._latest[region] = np.zeros(len(region.data) // 4 + 1, np.int64)
        words = pick(region.positions(access.offset, batch.shape) >> 2, access.mask, batch.shape)
        turns = pick(self._turns, access.mask, batch.shape) + (self._epoch << _WARP_BITS)
        if (self._latest[region][words] > turns).any():
            self._overtaken.add(region)
        self._latest[region][words] = turns


def _commute(atomics: set[Instruction]) -> bool:
    updates = {(u.operation, u.dtype) for u in map(atomic_updates.update, atomics)}
    is_plain = not any(atomic.results or flops(atomic) for atomic in atomics)
    return is_plain and len(updates) == 1 and updates.pop()[0] not in ("exch", "inc", "dec")
