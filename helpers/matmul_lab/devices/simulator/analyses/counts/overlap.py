"""Find the arithmetic that is done while no load from global memory is under way.

A load does not hold its thread up. It is under way from the instruction that asks for it until
the first that uses its value, and arithmetic in between hides the wait. A kernel that prefetches
does nearly all its arithmetic there. We follow the order of the PTX, for each warp as a whole.
"""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from ....ptx.flow import BasicBlock
from ....ptx.instruction import Instruction
from ....ptx.opcodes import Role

_MOST_GROUPS = 32  # older ones count as one


class UnderWay(NamedTuple):
    """The loads that have been asked for, and not yet waited for."""

    registers: frozenset[str] = frozenset()  # that they will land in
    is_copying: bool = False  # whether a `cp.async` is in no group yet
    groups: tuple[bool, ...] = ()  # of such copies, oldest first: whether each holds any

    @property
    def is_any(self) -> bool:
        return bool(self.registers) or self.is_copying or any(self.groups)


def _after(loads: UnderWay, instruction: Instruction) -> UnderWay:
    registers, is_copying, groups = loads
    is_awaited = not registers.isdisjoint(instruction.reads)
    if instruction.role is Role.ASYNC_COPY:
        is_copying = True
    elif instruction.role is Role.COPY_COMMIT:
        is_copying, groups = False, (*groups, is_copying)
        if len(groups) > _MOST_GROUPS:
            groups = (groups[0] or groups[1], *groups[2:])
    elif instruction.role is Role.COPY_WAIT and not instruction.args:
        is_copying, groups = False, ()
    elif instruction.role is Role.COPY_WAIT:
        newest = getattr(instruction.args[0], "value", 0)
        groups = groups[-newest:] if newest else ()
    elif instruction.role is Role.LOAD and "global" in instruction.mods:
        registers = (frozenset() if is_awaited else registers).union(instruction.writes)
    elif is_awaited and instruction.role is Role.COPY:
        registers = registers.union(instruction.writes)  # a new name, which the assembler removes
    elif is_awaited:
        registers = frozenset()  # a warp's loads come back together, as far as we can tell
    return UnderWay(registers, is_copying, groups)


class Overlap:
    """Follows warps from one basic block to the next. A warp's *state* numbers its `UnderWay`."""

    def __init__(self, flops: Callable[[Instruction], int]) -> None:
        self._flops, self._loads, self._states = flops, [UnderWay()], {UnderWay(): 0}
        self._known: dict[tuple[int, BasicBlock], tuple[int, Counter[int]]] = {}

    def follow(self, state: int, block: BasicBlock) -> tuple[int, Counter[int]]:
        """The state after a block, and a thread's operations that overlap no load, by line."""
        if (state, block) not in self._known:
            loads, alone = self._loads[state], Counter[int]()
            for instruction in block.body:
                loads = _after(loads, instruction)
                if not loads.is_any:
                    alone[instruction.line] += self._flops(instruction)
            if self._states.setdefault(loads, len(self._loads)) == len(self._loads):
                self._loads.append(loads)
            self._known[state, block] = self._states[loads], +alone
        return self._known[state, block]
