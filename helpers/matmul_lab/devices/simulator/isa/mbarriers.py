"""`mbarrier`: a barrier in shared memory that counts arrivals, and the bytes of copies.

A phase ends when every expected thread has arrived and every expected byte has landed. The whole
state is in the barrier's 8 bytes, so one that is not initialised, or is used before its
initialisation is sure to show, is found like any other such mistake.
"""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from ....runtime.memory import Array
from ...ptx.instruction import Instruction
from ...ptx.opcodes import Effect, Role
from ...ptx.values import I64, U32, uniform
from ..engine.batch import Batch
from ..engine.events import Access, Place, Poll, Rule, at, first, pick
from ..engine.regions import Region
from . import accesses, barriers, runs
from .async_copies import COPIES

WIDTH = 8  # bytes
ROW: dict[str, Any] = {"effect": Effect.UPDATE, "by_unit": True}
_COUNT, _BYTES = (1 << 20) - 1, (1 << 21) - 1  # the bits of each field
_NONE, _ONE = uniform(0, I64), uniform(1, I64)


class _State(NamedTuple):
    pending: Array  # arrivals that this phase still lacks
    expected: Array  # arrivals in each phase
    bytes: Array  # that are expected and have not landed; negative if more have landed
    phase: Array  # modulo 8

    @classmethod
    def of(cls, words: Array) -> "_State":
        return cls(words & _COUNT, words >> 20 & _COUNT, words << 3 >> 43, words >> 61 & 7)

    @property
    def words(self) -> Array:
        counts = self.pending & _COUNT | (self.expected & _COUNT) << 20
        return np.asarray(counts | (self.bytes & _BYTES) << 40 | self.phase << 61)


class _Uses(defaultdict[tuple[Region, int], dict[str, set[int]]]):
    """For a diagnosis: the lines that "init", "arrive" at, "expect" and "fill" each barrier."""

    def __init__(self, batch: Batch) -> None:
        super().__init__(lambda: defaultdict(set))

    def note(self, batch: Batch, target: Access, role: str) -> None:
        offsets = pick(target.offset, target.mask, batch.shape) % target.region.stride
        for offset in set(offsets.tolist()):
            self[target.region, offset][role].add(target.instruction.line)

    def facts(self, target: Access, words: Array, place: Place) -> dict[str, Any]:
        offset = at(target.offset, place) % target.region.stride
        pending, expected, missing, phase = (at(field, place) for field in _State.of(words))
        uses = self[target.region, offset]
        return {
            "what": "mbarrier",
            "region": target.region,
            "offset": offset,
            "arrived": expected - pending,
            "expected": expected,
            "bytes": missing,
            "phase": phase,
            "uses": uses,
            "lines": {line for lines in uses.values() for line in lines},
        }


def _phases(batch: Batch, target: Access, phase: Array) -> Array:
    region = target.region
    rows, offset = np.divmod(region.positions(target.offset, batch.shape), region.stride)
    barrier = barriers.MBARRIERS + (region.start + offset) // WIDTH
    return barriers.phase_numbers(rows, barrier, phase)


def signal(
    batch: Batch,
    targets: list[Access],
    arrivals: Array = _NONE,
    expects: Array = _NONE,
    finished: range = range(0),
) -> Array:
    """Each thread arrives so many times, and `expects` so many more bytes, or fewer.

    Its asynchronous accesses of the times `finished` count as done. Returns the states found.
    """
    running, found, uses = batch.mask, _NONE, batch.state(_Uses)
    for target in targets:
        instruction, region, batch.mask = target.instruction, target.region, target.mask
        accesses.tell(batch, target)
        words = region.gather(target.offset, I64, batch.shape)
        places, which = np.unique(accesses.elements(batch, target, I64), return_inverse=True)
        arriving, more = (
            np.bincount(which, pick(values, target.mask, batch.shape)).astype(I64)
            for values in (arrivals, expects)
        )
        old = _State.of(region.view(I64)[places])
        if (excess := (arriving > old.pending)[which]).any():
            who = batch.only(tuple(np.argwhere(batch.active)[excess].T))
            facts = uses.facts(target, words, first(who))
            facts |= {"arriving": int(arriving[which][excess][0]), "quoted": facts["uses"]["init"]}
            facts["caller"] = instruction.caller
            del facts["region"]
            batch.report(Rule.ARRIVALS, instruction.line, who, region, **facts)
        expected = old.expected - arriving * (instruction.op == "mbarrier.arrive_drop")
        pending, missing = np.maximum(old.pending - arriving, 0), old.bytes + more
        ends = (pending == 0) & (missing == 0)
        new = _State(np.where(ends, expected, pending), expected, missing, old.phase + ends)
        region.view(I64)[places], batch.run.changes = new.words, batch.run.changes + 1
        for role, has in (("arrive", arriving > 0), ("expect", more > 0), ("fill", more < 0)):
            if has.any():
                uses.note(batch, target, role)
        for watcher in batch.run.watchers:
            watcher.arrive(batch, _phases(batch, target, _State.of(words).phase), finished)
        found = np.where(batch.active, words, found)
    batch.mask = running
    return found


def _find(batch: Batch, instruction: Instruction, kind: str = "atomic") -> list[Access]:
    return accesses.only_shared(batch, accesses.find(batch, instruction, kind, WIDTH))


@runs("mbarrier.init", **ROW, role=Role.BARRIER_INIT, takes=[U32])
def initialise(batch: Batch, instruction: Instruction, count: Array) -> None:
    count, targets = count.astype(I64), _find(batch, instruction, "write")
    accesses.put(batch, targets, [_State(count, count, _NONE, _NONE).words])
    for target in targets:
        batch.state(_Uses).note(batch, target, "init")


@runs("mbarrier.arrive mbarrier.arrive_drop", **ROW, role=Role.ARRIVE, takes=U32, has_results=True)
@runs("mbarrier.expect_tx mbarrier.complete_tx", **ROW, role=Role.ARRIVE, takes=U32)
def arrive(batch: Batch, instruction: Instruction, number: Array = _ONE) -> Array:
    """The argument is a number of bytes where the name has `_tx`, and otherwise of arrivals."""
    targets, number = _find(batch, instruction), number.astype(I64)
    if "_tx" not in instruction.name:
        return signal(batch, targets, number)
    expects = -number if instruction.op == "mbarrier.complete_tx" else number
    return signal(batch, targets, _ONE * ("arrive" in instruction.op), expects)


@runs("cp.async.mbarrier.arrive", **ROW, role=Role.COPY_ARRIVE, takes=[], is_async=True)
def arrive_after_copies(batch: Batch, instruction: Instruction) -> None:
    """The thread's copies belong to this phase. With `noinc`, they count as one of its arrivals."""
    started, arrivals = batch.run.time, _ONE * ("noinc" in instruction.mods)
    batch.queues[COPIES].wait(batch.lanes_for(batch.threads, batch.active), -1)
    finished = range(started + 1, batch.run.time + 1)
    signal(batch, _find(batch, instruction), arrivals, finished=finished)


@runs("mbarrier.test_wait mbarrier.try_wait", **ROW, takes=[I64], has_results=True, polls=True)
def test(batch: Batch, instruction: Instruction, given: Array) -> Array:
    """The hardware knows only whether a phase is odd or even."""
    parity = (given if "parity" in instruction.mods else _State.of(given).phase) & 1
    is_open, ended, words = ~batch.spread(None), _NONE, _NONE
    for target in (targets := _find(batch, instruction)):
        accesses.tell(batch, target)
        found = target.region.gather(target.offset, I64, batch.shape)
        here, phase = batch.spread(target.mask), _State.of(found).phase
        is_open, words = is_open | here & (phase & 1 != parity), np.where(here, found, words)
        ended = np.where(here, _phases(batch, target, phase - 1), ended)

    def describe(place: Place) -> dict[str, Any]:
        for target in targets:
            if at(batch.spread(target.mask), place):
                return batch.state(_Uses).facts(target, words, place)
        return {"what": "nothing"}

    seen = b"".join(pick(part, batch.mask, batch.shape).tobytes() for part in (ended, words))
    return barriers.conclude(batch, instruction, is_open, ended, Poll(batch.mask, seen, describe))


@runs("mbarrier.pending_count", Effect.ORDER, takes=[I64], has_results=True)
def pending_count(batch: Batch, instruction: Instruction, words: Array) -> Array:
    return _State.of(words).pending.astype(U32)


@runs("mbarrier.inval", Effect.ORDER, takes=[])
def invalidate(batch: Batch, instruction: Instruction) -> None:
    """A GPU needs this before the bytes are put to another use. Here they are only bytes."""
