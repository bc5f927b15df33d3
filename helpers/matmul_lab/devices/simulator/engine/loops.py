"""Tell a loop that will never end from one that is only long.

No method can always tell, so a loop is called endless only on proof. Either it comes back to a
state that it has been in, or its counters are seen to lead away from all of its exits. Any other
loop runs until it meets a limit, which is no fault of the kernel's.
"""

import enum
import functools
import math
from collections.abc import Collection
from dataclasses import dataclass, field, replace

import numpy as np

from ....runtime.memory import Array
from ...ptx.flow import BasicBlock
from ...ptx.instruction import (
    Instruction,
    Operand,
    backward_slice,
    forward_slice,
    names,
    writers,
)
from ...ptx.opcodes import Effect, Role
from ...ptx.values import I64, TYPES, UNWRITTEN, Registers, reader
from ..isa import arithmetic
from .batch import Batch
from .events import pick

# Work is instructions times threads. A product of two 1024 x 1024 matrices is about 5e9.
MOST_WORK = 2e10
OVERHEAD = 2048  # an instruction takes as long as this many threads' work, even for one thread
MOST_STEPS = 20_000_000  # instructions for one thread: about a minute
MOST_UNCOUNTED_STEPS = 2_000_000  # in one loop whose end cannot be foreseen
_STEPS_AFTER_A_FAULT = 100_000  # a faulty loop has shown its fault by then
_STEPS_BEFORE_A_FORECAST = 10_000  # of a whole nest of loops, which is only a rough one
_FORECAST_MARGIN = 4  # as an inner loop may grow shorter from iteration to iteration
_ACCESS_STEPS = 4  # an access to memory takes as long as this many other instructions
_INTERVAL = 64  # iterations from one look at a loop to the next
_COUNTERS = {f"{letter}{bits}" for letter in "sub" for bits in (32, 64)}
_OPPOSITES = {"lt": "ge", "ge": "lt", "le": "gt", "gt": "le", "eq": "ne", "ne": "eq"}
_FRESH = {"volatile", "acquire", "relaxed", "cv"}  # loads that the compiler must repeat
_READS_MEMORY = (Effect.LOAD, Effect.UPDATE)


class Reason(enum.Enum):
    REPEATS = "it has come back to a state that it was in"
    RUNS_AWAY = "its counter does not approach its limit"
    TOO_LONG = "it is past a limit of the simulator"


@dataclass(frozen=True)
class _Exit:
    """A way out of a loop, tested once in each iteration, on counters that move in even steps."""

    code: list[Instruction]  # all that the test depends on, in order
    test: Instruction
    stays: str  # the comparison that keeps a thread in the loop
    traps: bool = False  # whether it leads straight to a trap

    def _sides(self, registers: Registers) -> Array:
        """Go through one iteration, and return the two sides of the test."""
        dtype = TYPES[self.test.mods[-1]]
        for instruction in self.code:
            if instruction is self.test:
                sides = [reader(arg, dtype)(registers).astype(I64) for arg in instruction.args]
                continue
            function, types = arithmetic.meaning(instruction)
            args = (reader(*pair)(registers) for pair in zip(instruction.args, types, strict=True))
            registers[instruction.writes[0]] = function(*args)
        return np.array(np.broadcast_arrays(*sides))

    def iterations_left(self, registers: Registers) -> Array:
        """For each thread: infinity if only an overflow could end them, NaN if we cannot tell."""
        registers = dict(registers)
        now, then, later = np.broadcast_arrays(*(self._sides(registers) for _ in range(3)))
        steps, dtype = then - now, TYPES[self.test.mods[-1]]
        gap, closing = now[1] - now[0], steps[0] - steps[1]
        if self.stays in ("gt", "ge"):
            gap, closing = -gap, -closing
        if self.stays == "eq":
            left = np.where((gap == 0) & (closing == 0), np.inf, 0)
        elif self.stays == "ne":
            gap = gap.astype(f"i{dtype.itemsize}")  # the shorter way round
            arrives = (closing != 0) & (gap % closing == 0) & (gap / closing >= 0)
            left = np.where(arrives | (gap == 0), np.nan_to_num(gap / closing), np.inf)
        else:
            left = np.where(closing > 0, gap / closing, np.inf)
            left = np.where(gap < (1 if self.stays in ("lt", "gt") else 0), 0, left)
            if dtype.kind == "u":  # counting down through zero is a fair way to end
                left = np.minimum(left, np.where(steps < 0, now / -steps, np.inf).min(axis=0))
        return np.where((later - then == steps).all(axis=0), left, np.nan)


def _is_linear(instruction: Instruction) -> bool:
    types = [mod for mod in instruction.mods if mod in TYPES or mod in ("hi", "sat")]
    is_single = len(instruction.results) == 1
    return instruction.opcode.is_linear and is_single and _COUNTERS.issuperset(types)


def may_poll(instruction: Instruction) -> bool:
    """Whether it can see what another thread does while this one runs."""
    opcode = instruction.opcode
    if opcode.polls or (opcode.access == "atomic" and opcode.has_results):
        return True
    return opcode.access == "read" and not _FRESH.isdisjoint(instruction.mods)


class Loop:
    """What can be told of a loop from its code."""

    def __init__(self, end: BasicBlock) -> None:
        self.end, self.head = end, end.next[0]
        self.code = [instruction for block in end.loop for instruction in block.instructions]
        self.exits = [b for b in end.loop if not all(map(self.holds, b.next)) or not b.next]
        self.lines = sorted({instruction.line for instruction in self.code} - {0}) or [0]
        self.line = min(filter(None, (b.ending.line for b in self.exits)), default=self.lines[0])

    def holds(self, block: BasicBlock) -> bool:
        return self.head.rank <= block.rank <= self.end.rank

    @functools.cached_property
    def _changing(self) -> frozenset[str]:
        """The registers that take new values from one iteration to the next."""
        return self.head.live.intersection(n for i in self.code for n in i.writes)

    @functools.cached_property
    def _in_each_iteration(self) -> set[Instruction]:
        """The instructions that no branch skips, and that no inner loop repeats."""
        irregular: set[int] = set()
        for block in self.end.loop:
            for onward in filter(self.holds, block.next):
                if onward.loop and onward is not self.end:
                    irregular.update(range(onward.next[0].rank, onward.rank))
                irregular.update(range(block.rank + 1, onward.rank))
        return {i for b in self.end.loop if b.rank not in irregular for i in b.instructions}

    @functools.cached_property
    def conditions(self) -> set[Instruction]:
        """All in the loop that has a say in whether a thread leaves it."""
        tests = [block.ending for block in self.exits]
        found = backward_slice(self.code, (name for test in tests for name in test.reads))
        if not {*found, *tests} <= self._in_each_iteration:  # so other branches have one too
            tests = [block.ending for block in self.end.loop]
            found = backward_slice(self.code, (name for test in tests for name in test.reads))
        return found

    @functools.cached_property
    def polls(self) -> set[Instruction]:
        """The instructions by which it may be waiting for another thread."""
        found = set(filter(may_poll, self.conditions))
        # One thread may look, and tell the rest of its block through shared memory.
        is_relayed = self._reads and any(
            block.ending.role is Role.BARRIER for block in self.end.loop
        )
        if is_relayed and not found and not any(self._counted_exits):
            return set(filter(may_poll, self.code))
        return found

    @functools.cached_property
    def _reads(self) -> set[Instruction]:
        return {i for i in self.conditions if i.opcode.effect in _READS_MEMORY}

    @functools.cached_property
    def inputs(self) -> list[Instruction]:
        """All that brings it news: its polls, and the other loads among its conditions."""
        return [i for i in self.code if i in self.polls or i in self._reads]

    @functools.cached_property
    def is_timed(self) -> bool:
        return any(instruction.role is Role.CLOCK for instruction in self.conditions)

    @functools.cached_property
    def only_marks_time(self) -> bool:
        """Whether its own state just paces its polls, or ends in a trap if they take too long."""
        counted = [way for way in self._counted_exits if way]
        if any(not way.traps for way in counted):
            return False
        return self.is_timed or bool(counted) or any(i.role is Role.SLEEP for i in self.code)

    @functools.cached_property
    def weight(self) -> float:
        """How long its instructions take on average, if arithmetic takes 1."""
        return float(np.mean([_ACCESS_STEPS if i.addresses else 1 for i in self.code]))

    def carried(self, batch: Batch) -> list[Array]:
        """The registers that take its conditions from one iteration to the next."""
        names = sorted({n for i in self.conditions for n in i.writes if n in self.head.live})
        values = [pick(batch.registers.get(n, UNWRITTEN), batch.mask, batch.shape) for n in names]
        return [value.view(f"u{value.itemsize}") for value in values]

    def state(self, batch: Batch) -> list[Array]:
        """All that its future depends on."""
        changes = np.array(batch.run.changes if self._reads else 0)
        return [batch.active, changes, *self.carried(batch)]

    def is_linear(self, code: Collection[Instruction]) -> bool:
        """Whether this code moves its results in even steps. It may do anything to constants."""
        varying = forward_slice(code, self._changing)
        return all(
            _is_linear(i)
            if varying.intersection(i.reads)
            else i.opcode.meaning and len(i.results) == 1
            for i in code
        )

    def _tests(self, guard: Operand, leaves_if: bool) -> list[_Exit | None]:
        """The ways out that a predicate stands for; None for one that is not counted."""
        found = self._writers.get("".join(names([guard])), [])
        if len(found) != 1 or (test := found[0]) not in self._in_each_iteration:
            return [None]
        if test.role in (Role.COPY, Role.NOT):
            return self._tests(test.args[0], leaves_if == (test.role is Role.COPY))
        if test.role is (Role.OR if leaves_if else Role.AND):  # either part is enough
            return [way for arg in test.args for way in self._tests(arg, leaves_if)]
        if test.role is Role.COMPARE and test.mods[0] in _OPPOSITES and test.mods[1] in _COUNTERS:
            needed = backward_slice(self.code, test.reads)
            if needed <= self._in_each_iteration and self.is_linear(needed):
                stays = _OPPOSITES[test.mods[0]] if leaves_if else test.mods[0]
                return [_Exit([i for i in self.code if i in needed or i is test], test, stays)]
        return [None]

    @functools.cached_property
    def _writers(self) -> dict[str, list[Instruction]]:
        """Of each register but those that keep their value from one iteration to the next."""
        return {n: found for n, found in writers(self.code).items() if n not in self.head.live}

    @functools.cached_property
    def _counted_exits(self) -> list[_Exit | None]:
        found: list[_Exit | None] = []
        for block in self.exits:
            if (guard := block.ending.guard) and block.ending in self._in_each_iteration:
                ways = self._tests(guard, self.holds(block.next[0]) == guard.is_negated)
                traps = any(onward.ending.role is Role.TRAP for onward in block.next)
                found += [way and replace(way, traps=traps) for way in ways]
            else:
                found.append(None)
        return found

    def repeats(self, inner: "Loop") -> bool:
        """Whether another loop lies inside it, and is not skipped for the sake of a test."""
        if inner is self or not (self.holds(inner.head) and self.holds(inner.end)):
            return False
        # The tests that enter an inner loop are on its own bounds, which do not change.
        before = [
            b.ending for b in self.end.loop if b.rank < inner.head.rank and b not in self.exits
        ]
        needed = backward_slice(self.code, (name for test in before for name in test.reads))
        return all(self._changing.isdisjoint(i.reads) for i in (*before, *needed))

    def has_counters(self, registers: Registers) -> bool:
        """Whether `iterations_left` can be asked now. Part way, a counter may have been freed."""
        read = {n for way in self._counted_exits if way for i in way.code for n in i.reads}
        return all(name in registers for name in read & self.head.live)

    def iterations_left(self, batch: Batch) -> tuple[Array, Array]:
        """For each thread, the fewest and the most iterations that it may yet take."""
        fewest = most = np.full(batch.shape, np.inf)
        for way_out in self._counted_exits:
            left = way_out.iterations_left(batch.registers) if way_out else np.array(np.nan)
            fewest = np.minimum(fewest, np.where(np.isnan(left), 0, left))
            most = np.fmin(most, left)
        return fewest, most


class Stopped(Exception):
    """Some threads of a batch were stopped in a loop."""

    def __init__(self, loop: Loop, reason: Reason, who: Array, iterations: int) -> None:
        self.loop, self.reason, self.who, self.iterations = loop, reason, who, iterations


@dataclass
class _Visit:
    """One stay in a loop."""

    began: int  # the scheduler's steps at the end of its first iteration
    iterations: int = 0
    is_counted: bool = False
    state: list[Array] = field(default_factory=list)


class IterationCounter:
    """Follows the loops of one batch, and stops it if one will not end in time."""

    def __init__(self, batch: Batch, loops: Collection[Loop], most_steps: float | None) -> None:
        """`most_steps` takes the place of the simulator's limits."""
        threads = batch.shape[0] * batch.shape[1]
        slowdown = max(1, threads / OVERHEAD)  # so that a wide batch is given no longer
        self._batch, self._most_steps = batch, most_steps or min(MOST_STEPS, MOST_WORK / threads)
        self._most_uncounted = math.inf if most_steps else MOST_UNCOUNTED_STEPS / slowdown
        self._most_after_a_fault = _STEPS_AFTER_A_FAULT / slowdown
        self._loops = {loop.end: loop for loop in loops}
        self._visits: dict[BasicBlock, _Visit] = {}
        self._last: BasicBlock | None = None

    def count(self, end: BasicBlock, steps: int) -> None:
        if end is not self._last:
            self._last = end
            for other in list(self._visits):
                if end.next[0].rank < other.next[0].rank and other.rank < end.rank:
                    del self._visits[other]  # an inner loop, which has ended
        visit = self._visits.get(end) or self._visits.setdefault(end, _Visit(steps))
        visit.iterations += 1
        if visit.iterations % _INTERVAL == 0 or steps > self._most_steps:
            self._inspect(self._loops[end], visit, steps)

    def restart(self, end: BasicBlock) -> None:
        """Other threads have run while this loop waited, and their steps are not its own."""
        self._visits.pop(end, None)

    def _visits_left(self, inner: Loop) -> Array:
        """For each thread, how often the loops around this one will come back to it."""
        visits = np.ones(self._batch.shape)
        for outer in self._loops.values():
            if outer.repeats(inner) and outer.has_counters(self._batch.registers):
                fewest, _ = outer.iterations_left(self._batch)
                visits *= np.where(np.isfinite(fewest), np.maximum(fewest, 1), 1)
        return visits

    def _inspect(self, loop: Loop, visit: _Visit, steps: int) -> None:
        batch, spent = self._batch, steps - visit.began
        most_steps = self._most_steps
        batch.run.cycles += loop.is_timed * visit.iterations**3  # so that a long delay soon passes
        state = [] if visit.is_counted or loop.is_timed else loop.state(batch)
        if visit.state and state and all(map(np.array_equal, state, visit.state)):
            raise Stopped(loop, Reason.REPEATS, batch.active, visit.iterations)
        if visit.iterations.bit_count() == 1:  # ever more rarely, which finds a cycle of any length
            fewest, most = loop.iterations_left(batch)
            if (who := batch.active & np.isinf(fewest)).any():
                raise Stopped(loop, Reason.RUNS_AWAY, who, visit.iterations)
            if (who := batch.active & (fewest * spent / visit.iterations > most_steps)).any():
                raise Stopped(loop, Reason.TOO_LONG, who, visit.iterations + int(fewest[who].max()))
            if steps > _STEPS_BEFORE_A_FORECAST:
                iterations = (visit.iterations + fewest) * self._visits_left(loop)
                needed = iterations * spent / visit.iterations
                if (who := batch.active & (needed > _FORECAST_MARGIN * most_steps)).any():
                    raise Stopped(loop, Reason.TOO_LONG, who, int(iterations[who].max()))
            visit.state, visit.is_counted = state, bool(np.isfinite(most[batch.active]).all())
        allowed = self._most_uncounted / loop.weight
        if batch.run.findings:
            allowed = self._most_after_a_fault
        if steps > most_steps or (not visit.is_counted and spent > allowed):
            raise Stopped(loop, Reason.TOO_LONG, batch.active, visit.iterations)
