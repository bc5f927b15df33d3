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
from ...ptx.opcodes import Effect, Role, implements
from ...ptx.values import I64, U32, reader, uniform
from ..engine.batch import Batch, Step
from ..engine.events import Access, Place, Poll, Rule, at, first, pick
from ..engine.regions import Region
from . import accesses, barriers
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

    def note(self, batch: Batch, target: Access, role: str, line: int) -> None:
        offsets = pick(target.offset, target.mask, batch.shape) % target.region.stride
        for offset in set(offsets.tolist()):
            self[target.region, offset][role].add(line)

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
    instruction: Instruction,
    targets: list[Access],
    arrivals: Array = _NONE,
    expects: Array = _NONE,
    finished: range = range(0),
) -> Array:
    """Each thread arrives so many times, and `expects` so many more bytes, or fewer.

    Its asynchronous accesses of the times `finished` count as done. Returns the states found.
    """
    running, found, uses = batch.mask, _NONE, barriers.state(batch, _Uses)
    for target in accesses.only_shared(batch, targets):
        region, batch.mask = target.region, target.mask
        accesses.tell(batch, target)
        words = region.gather(target.offset, I64, batch.shape)
        places, which = np.unique(accesses.elements(batch, target, I64), return_inverse=True)
        arriving, more = (
            np.bincount(which, pick(values, target.mask, batch.shape)).astype(I64)
            for values in (arrivals, expects)
        )
        old = _State.of(region.view(I64)[places])
        if (excess := (arriving > old.pending)[which]).any():
            who = np.zeros(batch.shape, bool)
            who[batch.active] = excess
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
                uses.note(batch, target, role, instruction.line)
        for watcher in batch.run.watchers:
            watcher.arrive(batch, _phases(batch, target, _State.of(words).phase), finished)
        found = np.where(batch.active, words, found)
    batch.mask = running
    return found


@implements("mbarrier.init", **ROW, role=Role.BARRIER_INIT)
def initialise(instruction: Instruction) -> Step:
    find, read = accesses.locator(instruction, "write", WIDTH), reader(instruction.args[0], U32)

    def step(batch: Batch) -> None:
        count = read(batch.registers).astype(I64)
        targets = accesses.only_shared(batch, find(batch))
        accesses.put(batch, targets, [_State(count, count, _NONE, _NONE).words])
        for target in targets:
            barriers.state(batch, _Uses).note(batch, target, "init", instruction.line)

    return step


@implements("mbarrier.arrive mbarrier.arrive_drop", **ROW, role=Role.ARRIVE, has_results=True)
@implements("mbarrier.expect_tx mbarrier.complete_tx", **ROW, role=Role.ARRIVE)
def arrive(instruction: Instruction) -> Step:
    """The argument is a number of bytes where the name has `_tx`, and otherwise of arrivals."""
    find = accesses.locator(instruction, "atomic", WIDTH)
    read = reader(instruction.args[0], U32) if instruction.args else lambda registers: _ONE
    has_bytes, arrives = "_tx" in instruction.name, "arrive" in instruction.op
    sign = -1 if instruction.op == "mbarrier.complete_tx" else 1

    def step(batch: Batch) -> None:
        number = read(batch.registers).astype(I64)
        arrivals, expects = (_ONE * arrives, sign * number) if has_bytes else (number, _NONE)
        found = signal(batch, instruction, find(batch), arrivals, expects)
        for name in instruction.writes:
            batch.write(name, found)

    return step


@implements("cp.async.mbarrier.arrive", **ROW, role=Role.COPY_ARRIVE, is_async=True)
def arrive_after_copies(instruction: Instruction) -> Step:
    """The thread's copies belong to this phase. With `noinc`, they count as one of its arrivals."""
    find = accesses.locator(instruction, "atomic", WIDTH)
    arrivals = _ONE if "noinc" in instruction.mods else _NONE

    def step(batch: Batch) -> None:
        started = batch.run.time
        batch.queues[COPIES].wait(batch.lanes_for(batch.threads, batch.active), -1)
        finished = range(started + 1, batch.run.time + 1)
        signal(batch, instruction, find(batch), arrivals, finished=finished)

    return step


@implements("mbarrier.test_wait mbarrier.try_wait", **ROW, has_results=True, polls=True)
def test(instruction: Instruction) -> Step:
    """The hardware knows only whether a phase is odd or even."""
    find, read = accesses.locator(instruction, "atomic", WIDTH), reader(instruction.args[0], I64)

    def step(batch: Batch) -> None:
        given, running = read(batch.registers), batch.mask
        parity = (given if "parity" in instruction.mods else _State.of(given).phase) & 1
        is_open, ended, words = ~batch.spread(None), _NONE, _NONE
        targets = accesses.only_shared(batch, find(batch))
        for target in targets:
            accesses.tell(batch, target)
            here, found = (
                batch.spread(target.mask),
                target.region.gather(target.offset, I64, batch.shape),
            )
            phase, words = _State.of(found).phase, np.where(here, found, words)
            is_open = is_open | here & (phase & 1 != parity)
            ended = np.where(here, _phases(batch, target, phase - 1), ended)

        def describe(place: Place) -> dict[str, Any]:
            for target in targets:
                if at(batch.spread(target.mask), place):
                    return barriers.state(batch, _Uses).facts(target, words, place)
            return {"what": "nothing"}

        seen = b"".join(pick(part, running, batch.shape).tobytes() for part in (ended, words))
        barriers.conclude(batch, instruction, is_open, ended, Poll(running, seen, describe))

    return step


@implements("mbarrier.pending_count", Effect.ORDER, has_results=True)
def pending_count(instruction: Instruction) -> Step:
    read, (result,) = reader(instruction.args[0], I64), instruction.writes
    return lambda batch: batch.write(result, _State.of(read(batch.registers)).pending.astype(U32))


@implements("mbarrier.inval", Effect.ORDER)
def invalidate(instruction: Instruction) -> Step:
    """A GPU needs this before the bytes are put to another use. Here they are only bytes."""
    return lambda batch: None
