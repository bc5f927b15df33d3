"""Named barriers, for some of a block's warps, and the barrier of a cluster.

Each is used in two steps: a thread arrives, and then polls until the phase that it joined is over.
"""

from typing import Any

import numpy as np

from ....runtime.memory import Array
from ....runtime.specs import WARP
from ...ptx.instruction import Instruction
from ...ptx.opcodes import Effect, Role
from ...ptx.values import I64, U32
from ..engine.batch import Batch
from ..engine.events import Place, Poll, at, spread
from . import runs

_NAMED = 16  # barriers of a block
_CLUSTER, MBARRIERS = _NAMED, _NAMED + 1  # the numbers of the others


def phase_numbers(rows: Array, barrier: Array | int, phase: Array) -> Array:
    """A number for each phase of each barrier of a batch. It comes round after 8 phases."""
    return np.asarray((barrier * (1 << 16) + rows) * 8 + phase % 8)


def conclude(
    batch: Batch, instruction: Instruction, is_open: Array, phases: Array, poll: Poll
) -> Array:
    """End a test of a barrier. The threads that find it open have seen these phases end."""
    batch.polls[instruction] = poll
    if (passing := batch.active & is_open).any():
        for watcher in batch.run.watchers:
            watcher.depart(batch, phases, passing)
    return is_open


def _rows(batch: Batch) -> Array:
    return np.arange(batch.shape[0])[:, None]


class _Named:
    def __init__(self, batch: Batch) -> None:
        self.phase, self.arrived, self.expected = np.zeros((3, batch.shape[0], _NAMED), I64)
        self.lines: list[set[int]] = [set() for _ in range(_NAMED)]  # on which threads arrive

    def arrive(self, row: int, barrier: int, expected: int) -> int:
        """One warp arrives. Returns the phase that it joins."""
        place = row, barrier
        phase, self.expected[place] = int(self.phase[place]), expected
        self.arrived[place] += WARP
        if self.arrived[place] >= expected:
            self.arrived[place], self.phase[place] = 0, phase + 1
        return phase


@runs("named.arrive", Effect.ORDER, Role.ARRIVE, takes=[U32, U32])
def arrive(batch: Batch, instruction: Instruction, barrier: Array, expected: Array) -> Array:
    """A barrier counts whole warps. Of more than it expects, any may be the ones that meet."""
    barrier, phases = barrier.astype(I64) % _NAMED, np.zeros(batch.shape, I64)
    named, lanes = batch.state(_Named), batch.active.reshape(batch.shape[0], -1, WARP)
    for row, warp in sorted(np.argwhere(lanes.any(axis=2)).tolist(), key=lambda w: w[1] % 2):
        place = row, warp * WARP + int(lanes[row, warp].argmax())
        phase = named.arrive(row, at(barrier, place), at(expected, place) or batch.shape[1])
        phases[row, warp * WARP : (warp + 1) * WARP] = phase
        named.lines[at(barrier, place)].add(instruction.line)
    for watcher in batch.run.watchers:
        watcher.arrive(batch, phase_numbers(_rows(batch), barrier, phases))
    return phases


@runs("named.wait", Effect.ORDER, takes=[U32, I64], polls=True)
def wait(batch: Batch, instruction: Instruction, barrier: Array, joined: Array) -> Array:
    named, barrier = batch.state(_Named), spread(barrier.astype(I64) % _NAMED, batch.shape)

    def describe(place: Place) -> dict[str, Any]:
        where = place[0], at(barrier, place)
        counts = {"arrived": int(named.arrived[where]), "expected": int(named.expected[where])}
        return {"what": "named", "number": where[1], "lines": named.lines[where[1]], **counts}

    is_open = named.phase[_rows(batch), barrier] > joined
    poll = Poll(batch.mask, named.phase.tobytes(), describe)
    return conclude(batch, instruction, is_open, phase_numbers(_rows(batch), barrier, joined), poll)


class _Cluster:
    def __init__(self, batch: Batch) -> None:
        assert batch.cluster is not None
        self.rows = batch.cluster
        self.arrivals = np.zeros(batch.shape, I64)  # of each thread
        self.has_passed = np.zeros((batch.shape[0], 1), bool)  # whether any of a block's has

    @property
    def phases(self) -> Array:
        """The one that each thread last joined."""
        return phase_numbers(self.rows[:, :1], _CLUSTER, self.arrivals)


def knows_neighbours(batch: Batch) -> Array:
    """For each block: whether it has passed the cluster's barrier, so the rest have started."""
    return batch.state(_Cluster).has_passed


@runs("barrier.cluster.arrive", Effect.ORDER, Role.ARRIVE, takes=[], needs_cluster=True)
def arrive_in_cluster(batch: Batch, instruction: Instruction) -> None:
    cluster = batch.state(_Cluster)
    cluster.arrivals = cluster.arrivals + batch.active
    for watcher in batch.run.watchers:
        watcher.arrive(batch, cluster.phases)


@runs("barrier.cluster.wait", Effect.ORDER, takes=[], needs_cluster=True, polls=True)
def wait_for_cluster(batch: Batch, instruction: Instruction) -> Array:
    """It does not wait for threads that have ended."""
    cluster = batch.state(_Cluster)
    arrivals = np.where(batch.ended, np.iinfo(I64).max, cluster.arrivals)
    fewest = arrivals.min(axis=1)[cluster.rows].min(axis=1, keepdims=True)

    def describe(place: Place) -> dict[str, Any]:
        missing = arrivals[cluster.rows[place[0]]] < arrivals[place]
        return {"what": "cluster", "missing": int(missing.sum())}

    is_open, poll = cluster.arrivals <= fewest, Poll(batch.mask, fewest.tobytes(), describe)
    cluster.has_passed |= (is_open & batch.active).any(axis=1, keepdims=True)
    return conclude(batch, instruction, is_open, cluster.phases, poll)
