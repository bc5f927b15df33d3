"""Follow one thread's integer arithmetic: how it computes an index, and which guards it meets.

The thread's block runs again. Beside each register we keep the value that it would have if no
integer could overflow, so an overflow is blamed only where a wider type would mend the access.
"""

import contextlib
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ....errors import Unsupported
from ...ptx.flow import BasicBlock
from ...ptx.instruction import Instruction, Operand, names
from ...ptx.opcodes import Role
from ...ptx.values import TYPES, reader
from ..engine.batch import Batch, Step, Watcher
from ..engine.events import Thread, at
from ..engine.executable import Executable
from ..loader import steps_of

_MOST_STEPS = 200_000
_MOST_COMPARISONS = 4  # that are kept for one line
_INDICES = ("%tid.", "%ctaid.", "%laneid")


class Overflow(NamedTuple):
    line: int
    expression: str  # with numbers in place of the variables
    bits: int  # of the type that could not hold it


class Origin(NamedTuple):
    """What is known of how a register got its value."""

    indices: frozenset[str] = frozenset()  # the thread's and the block's, that it depends on
    lines: frozenset[int] = frozenset()  # on which it was computed from those
    tests: frozenset[int] = frozenset()  # the lines of the comparisons that it is the outcome of
    overflow: Overflow | None = None  # the first that has changed it
    excess: int = 0  # its exact value, less the signed value that the register holds


class Comparison(NamedTuple):
    values: tuple[int, ...]
    origin: Origin  # of both together
    is_below: bool  # whether the one that varies between threads is the smaller


class Decision(NamedTuple):
    """A conditional branch, as the thread took it."""

    block: BasicBlock
    taken: BasicBlock
    comparisons: list[Comparison]

    @property
    def line(self) -> int:
        return self.block.ending.line

    def could_reach(self, targets: Collection[BasicBlock], is_as_taken: bool) -> bool:
        """Whether one of its ways leads to any of these, without coming back here."""
        way = self.taken if is_as_taken else self.block.next[self.block.next[0] is self.taken]
        return not _reachable(way, self.block).isdisjoint(targets)

    @property
    def indices(self) -> frozenset[str]:
        return frozenset().union(*(each.origin.indices for each in self.comparisons))


class _Stop(Exception):
    """The thread need be followed no further."""


def _joined(origins: Collection[Origin]) -> Origin:
    return Origin(
        frozenset().union(*(origin.indices for origin in origins)),
        frozenset().union(*(origin.lines for origin in origins)),
        frozenset().union(*(origin.tests for origin in origins)),
        next((origin.overflow for origin in origins if origin.overflow), None),
    )


def _reachable(start: BasicBlock, avoiding: BasicBlock | None = None) -> set[BasicBlock]:
    found, pending = set(), [start]
    while pending:
        if (block := pending.pop()) not in found and block is not avoiding:
            found.add(block)
            pending += block.next
    return found


def _is_integer(kind: str) -> bool:
    return kind in TYPES and kind[0] in "sub"


class Follower(Watcher):
    """Watches one thread until an access of its own is the one that `is_wanted` looks for."""

    def __init__(self, thread: Thread, is_wanted: Callable[[Batch], bool]) -> None:
        self.thread, self._is_wanted = thread, is_wanted
        self.operands: list[Origin] | None = None  # that access's addresses, or its subscripts
        self.line = 0  # of that access
        self.is_complete = True  # false if the thread ran for too long to be followed
        self._origins: dict[str, Origin] = {}
        self._comparisons: dict[int, dict[Instruction, Comparison]] = {}  # by line
        self._decisions: dict[BasicBlock, Decision] = {}  # the latest at each branch
        self._path: list[BasicBlock] = []
        self.place = (0, thread[1])  # its row and column in the batch
        self._steps, self._is_running = 0, False

    def follow(self, rerun: "Rerun") -> "Follower":
        with contextlib.suppress(_Stop, Unsupported):
            rerun(self)
        return self

    def instrumented(self, build: Executable) -> Executable:
        return replace(build, steps={block: steps_of(block, self.wrap) for block in build.blocks})

    def run(self, batch: Batch, block: BasicBlock) -> None:
        self.place = int(np.argmax(batch.blocks == self.thread[0])), self.thread[1]
        self._is_running = batch.mask is None or at(batch.mask, self.place)
        if not self._is_running:
            return
        if self._path and (guard := (ending := self._path[-1].ending).guard):
            lines = sorted({ending.line, *self._origin(guard).tests})
            made = [each for line in lines for each in self._comparisons.get(line, {}).values()]
            self._decisions[self._path[-1]] = Decision(self._path[-1], block, made)
        self._path.append(block)

    def wrap(self, instruction: Instruction, step: Step) -> Step:
        """The same step, with what it does to this thread's registers noted."""

        def followed(batch: Batch) -> None:
            if not self._is_running:
                return step(batch)
            self._steps += 1
            if self._steps > _MOST_STEPS:
                self.is_complete = False
                raise _Stop
            if instruction.is_pure:
                return self._compute(batch, instruction, step)
            step(batch)
            operands = [address.base for address in instruction.addresses]
            operands += instruction.args[1::2] if instruction.role is Role.INDEX_CHECK else ()
            if operands and self._is_wanted(batch):
                self.operands, self.line = list(map(self._origin, operands)), instruction.line
                raise _Stop
            for name in instruction.writes:
                self._origins.pop(name, None)

        return followed

    def _origin(self, operand: Operand) -> Origin:
        name = "".join(names([operand]))
        if name.startswith(_INDICES):
            return Origin(frozenset([name]))
        return self._origins.get(name, Origin())

    def _value(self, batch: Batch, operand: Operand, kind: str) -> int:
        """Its exact value. Plain bits are taken to be signed."""
        excess = self._origin(operand).excess
        dtype = TYPES["s" + kind[1:] if excess or kind[0] == "b" else kind]
        return int(at(reader(operand, dtype)(batch.registers), self.place)) + excess

    def _compute(self, batch: Batch, instruction: Instruction, step: Step) -> None:
        role, mods, line = instruction.role, instruction.mods, instruction.line
        origin = _joined([self._origin(arg) for arg in instruction.args])
        kinds = [mods[-1]] * len(instruction.args)
        result = mods[-2] if role is Role.CONVERT else mods[-1]
        if "wide" in mods:
            result = f"s{2 * int(result[1:])}"
            kinds[2:] = [result] * len(kinds[2:])
        values: list[int] = []
        if all(map(_is_integer, (*kinds, result))):
            values = [self._value(batch, *p) for p in zip(instruction.args, kinds, strict=True)]
        step(batch)
        if origin.indices and line:
            origin = origin._replace(lines=origin.lines | {line})
        if role is Role.COMPARE and not origin.tests:
            self._note_comparison(instruction, values[:2], origin)
            origin = origin._replace(tests=frozenset([line]))
        is_packing = role is Role.COPY and len(values) + len(instruction.results) > 2
        if values and instruction.opcode.exact and not is_packing and "sat" not in mods:
            origin = self._with_excess(batch, instruction, origin, values, result)
        else:
            origin = origin._replace(overflow=None)
        self._origins.update(dict.fromkeys(instruction.writes, origin))

    def _note_comparison(self, instruction: Instruction, values: list[int], origin: Origin) -> None:
        if not values:  # they are floats
            return
        index, limit = values if self._origin(instruction.args[0]).indices else values[::-1]
        latest = self._comparisons.setdefault(instruction.line, {})
        latest[instruction] = Comparison(tuple(values), origin, index < limit)
        if len(latest) > _MOST_COMPARISONS:  # as in an unrolled loop
            del latest[next(iter(latest))]

    def _with_excess(
        self, batch: Batch, instruction: Instruction, origin: Origin, values: list[int], kind: str
    ) -> Origin:
        assert instruction.opcode.exact
        function, form = instruction.opcode.exact
        bits, exact = int(kind[1:]), function(*values)
        if "hi" in instruction.mods:  # the compiler's way to divide by a constant
            exact = (values[0] * values[1] >> bits) + sum(values[2:])
        held = at(reader(instruction.results[0], TYPES[f"s{bits}"])(batch.registers), self.place)
        if exact == held or abs(exact) >> 64 or (bits == 64 and not origin.overflow):
            return origin._replace(overflow=None)
        expression = form.format(*(f"{value:,}" for value in values))
        first = origin.overflow or Overflow(instruction.line, expression, bits)
        return origin._replace(overflow=first, excess=exact - held)

    def guards(self) -> list[Decision]:
        """The branches that would have kept the thread from the access, had they gone otherwise."""
        here = self._path[-1]
        loops = [block.loop for block in _reachable(self._path[0]) if block.loop]
        return [
            decision
            for branch, decision in self._decisions.items()
            if not decision.could_reach([here], is_as_taken=False)
            and all(here in loop for loop in loops if branch in loop)
        ]

    def turned_away(self, targets: Collection[BasicBlock]) -> Decision | None:
        """The branch at which the thread left the way to all of these basic blocks."""
        for decision in self._decisions.values():
            if decision.could_reach(targets, False) and not decision.could_reach(targets, True):
                return decision
        return None


Rerun = Callable[[Follower], object]  # runs the thread's block again, with the follower's steps
