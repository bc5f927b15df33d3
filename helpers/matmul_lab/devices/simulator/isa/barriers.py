"""Named barriers, for some of a block's warps, and the barrier of a cluster.

Each is used in two steps: a thread arrives, and then polls until the phase that it joined is over.
"""

from typing import Any, TypeVar

import numpy as np

from ....runtime.memory import Array
from ....runtime.specs import WARP
from ...ptx.instruction import Instruction
from ...ptx.opcodes import Effect, Role, implements
from ...ptx.values import I64, U32, reader
from ..engine.batch import Batch, Step
from ..engine.events import Place, Poll, at, spread

_NAMED = 16  # barriers of a block
_CLUSTER, MBARRIERS = _NAMED, _NAMED + 1  # the numbers of the others
T = TypeVar("T")


def phase_numbers(rows: Array, barrier: Array | int, phase: Array) -> Array:
    """A number for each phase of each barrier of a batch. It comes round after 8 phases."""
    return np.asarray((barrier * (1 << 16) + rows) * 8 + phase % 8)


def state(batch: Batch, kind: type[T]) -> T:
    """The batch's barriers of one kind."""
    if kind not in batch.barriers:
        batch.barriers[kind] = kind(batch.whole)  # type: ignore[call-arg]
    found: T = batch.barriers[kind]
    return found


def conclude(
    batch: Batch, instruction: Instruction, is_open: Array, phases: Array, poll: Poll
) -> None:
    """End a test of a barrier. The threads that find it open have seen these phases end."""
    batch.polls[instruction] = poll
    if (passing := batch.active & is_open).any():
        for watcher in batch.run.watchers:
            watcher.depart(batch, phases, passing)
    batch.write(instruction.writes[0], is_open)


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


@implements("named.arrive", Effect.ORDER, Role.ARRIVE)
def arrive(instruction: Instruction) -> Step:
    """A barrier counts whole warps. Of more than it expects, any may be the ones that meet."""
    readers = [reader(arg, U32) for arg in instruction.args]

    def step(batch: Batch) -> None:
        named, (barrier, expected) = state(batch, _Named), (r(batch.registers) for r in readers)
        barrier, phases = barrier.astype(I64) % _NAMED, np.zeros(batch.shape, I64)
        lanes = batch.active.reshape(batch.shape[0], -1, WARP)
        for row, warp in sorted(np.argwhere(lanes.any(axis=2)).tolist(), key=lambda w: w[1] % 2):
            place = row, warp * WARP + int(lanes[row, warp].argmax())
            phase = named.arrive(row, at(barrier, place), at(expected, place) or batch.shape[1])
            phases[row, warp * WARP : (warp + 1) * WARP] = phase
            named.lines[at(barrier, place)].add(instruction.line)
        for watcher in batch.run.watchers:
            watcher.arrive(batch, phase_numbers(_rows(batch), barrier, phases))
        batch.write(instruction.writes[0], phases)

    return step


@implements("named.wait", Effect.ORDER, polls=True)
def wait(instruction: Instruction) -> Step:
    read_barrier, read_phase = reader(instruction.args[0], U32), reader(instruction.args[1], I64)

    def step(batch: Batch) -> None:
        named, joined = state(batch, _Named), read_phase(batch.registers)
        barrier = spread(read_barrier(batch.registers).astype(I64) % _NAMED, batch.shape)

        def describe(place: Place) -> dict[str, Any]:
            where = place[0], at(barrier, place)
            counts = {"arrived": int(named.arrived[where]), "expected": int(named.expected[where])}
            return {"what": "named", "number": where[1], "lines": named.lines[where[1]], **counts}

        is_open = named.phase[_rows(batch), barrier] > joined
        poll = Poll(batch.mask, named.phase.tobytes(), describe)
        conclude(batch, instruction, is_open, phase_numbers(_rows(batch), barrier, joined), poll)

    return step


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
    return state(batch, _Cluster).has_passed


@implements("barrier.cluster.arrive", Effect.ORDER, Role.ARRIVE, needs_cluster=True)
def arrive_in_cluster(instruction: Instruction) -> Step:
    def step(batch: Batch) -> None:
        cluster = state(batch, _Cluster)
        cluster.arrivals = cluster.arrivals + batch.active
        for watcher in batch.run.watchers:
            watcher.arrive(batch, cluster.phases)

    return step


@implements("barrier.cluster.wait", Effect.ORDER, needs_cluster=True, polls=True)
def wait_for_cluster(instruction: Instruction) -> Step:
    """It does not wait for threads that have ended."""

    def step(batch: Batch) -> None:
        cluster = state(batch, _Cluster)
        arrivals = np.where(batch.ended, np.iinfo(I64).max, cluster.arrivals)
        fewest = arrivals.min(axis=1)[cluster.rows].min(axis=1, keepdims=True)

        def describe(place: Place) -> dict[str, Any]:
            missing = arrivals[cluster.rows[place[0]]] < arrivals[place]
            return {"what": "cluster", "missing": int(missing.sum())}

        poll = Poll(batch.mask, fewest.tobytes(), describe)
        conclude(batch, instruction, is_open := cluster.arrivals <= fewest, cluster.phases, poll)
        cluster.has_passed |= (is_open & batch.active).any(axis=1, keepdims=True)

    return step
