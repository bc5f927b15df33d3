"""Estimate the machine instructions that the assembler makes of each PTX instruction.

PTX is not what a GPU runs. Copies vanish, an index becomes an address in one step, a 64-bit sum
takes two, and a division is a small routine. The instruction table has what each costs alone, and
this allows for what surrounds it. `kernel.show_assembly` shows the real thing.
"""

from collections import Counter, defaultdict

from ....ptx.flow import BasicBlock
from ....ptx.instruction import Immediate, Instruction, writers
from ....ptx.opcodes import Cost, Pipe, Role
from ...engine.executable import Executable
from ...isa.arithmetic.rows import HALVES
from .merging import merged_widths

_FREE: Cost = {}
_LONGEST_PREDICATED = 7  # instructions
_BY_A_KNOWN_DIVISOR: Cost = {Pipe.MULTIPLY: 3, Pipe.INTEGER: 7}  # with its reciprocal at hand


class Assembly:
    """What the assembler is expected to make of a kernel."""

    def __init__(self, executable: Executable) -> None:
        code = list(executable.instructions)
        self._writers, self._users = writers(code), defaultdict[str, list[Instruction]](list)
        for instruction in code:
            for name in instruction.reads:
                self._users[name].append(instruction)
        self._loops = {i: loop for loop in reversed(executable.loops) for i in loop.code}
        self._homes = {i: block for block in executable.blocks for i in block.instructions}
        self.widths = merged_widths(executable)
        free = self._fold(code) | {i for i, width in self.widths.items() if not width}
        self.costs = {i: _FREE if i in free else self._cost(i) for i in code}  # to one warp
        # The arms of each short `if`, with the basic block that tests it. The assembler drops such
        # a branch. Every warp issues the arm, with its idle lanes switched off.
        entries = Counter(onward for block in executable.blocks for onward in block.next)
        arms = {arm: test for test in executable.blocks if test.ending.guard for arm in test.next}
        self.predicated = {a: t for a, t in arms.items() if entries[a] == 1 and self._is_short(a)}

    def _is_short(self, arm: BasicBlock) -> bool:
        is_straight = arm.ending.role is Role.JUMP and len(arm.next) == 1 and not arm.loop
        length = sum(sum(self.costs[instruction].values()) for instruction in arm.body)
        return is_straight and length <= _LONGEST_PREDICATED

    def _fold(self, code: list[Instruction]) -> set[Instruction]:
        """Arithmetic on constants, and arithmetic on halves that can be lifted out of its loop.

        The compiler has done all that it could, but it cannot see into `asm`, in which the
        functions of `cuda_fp16.h` are written. The assembler can.
        """
        constant: set[Instruction] = set()
        lifted: set[Instruction] = set()
        for i in (i for i in code if i.is_pure and not i.guard):
            sources = [self._writers.get(name, []) for name in i.reads]
            is_movable = i.role is Role.COPY or HALVES.intersection(i.mods)
            if all(len(found) == 1 and found[0] in constant for found in sources):
                constant.add(i)
            elif is_movable and (loop := self._loops.get(i)):
                inside = (s for found in sources for s in found if loop.holds(self._homes[s]))
                if all(s in constant or s in lifted for s in inside):
                    lifted.add(i)
        return constant | {i for i in lifted if i.role is not Role.COPY}

    def _is_invariant(self, instruction: Instruction) -> bool:
        """Whether its last argument is the same on each iteration of the loop that it is in."""
        loop = self._loops.get(instruction)
        sources = self._writers.get(instruction.reads[-1], ())
        return loop is not None and all(self._loops.get(source) is not loop for source in sources)

    def _integer(self, instruction: Instruction) -> Cost | None:
        """Its cost, if the instructions around it make that less."""
        role = instruction.role
        users = [user for name in instruction.writes for user in self._users[name]]
        if not instruction.mods[-1].endswith("64"):
            divides = role in (Role.DIVIDE, Role.REMAINDER)
            return _BY_A_KNOWN_DIVISOR if divides and self._is_invariant(instruction) else None
        if role is Role.SHIFT_LEFT and all(user.role is Role.ADD for user in users):
            return _FREE  # a sum can shift one of its terms
        if role is Role.ADD:
            sources = [s for name in instruction.reads for s in self._writers.get(name, ())]
            if any(source.role is Role.MULTIPLY and "wide" in source.mods for source in sources):
                return _FREE  # a wide product can add a base
            is_carried = instruction.writes[0] in instruction.reads
            is_constant = isinstance(instruction.args[1], Immediate)
            if is_constant and not is_carried and all(user.addresses for user in users):
                return _FREE  # an access can add a constant
        return None

    def _cost(self, instruction: Instruction) -> Cost:
        role, mods, own = instruction.role, instruction.mods, instruction.opcode.cost
        if role is Role.COPY and not self._writers.keys() >= {*instruction.reads}:
            return {Pipe.OTHER: 1}  # it fetches a parameter, or the thread's number
        if callable(own):
            less = None if "f" in mods[-1] else self._integer(instruction)
            return own(instruction) if less is None else less
        if own is not None:
            return own
        if role is Role.JUMP and (not instruction.guard or "guard" in mods):
            return _FREE
        if instruction.addresses:
            return _FREE if {"param", "const"}.intersection(mods) else {Pipe.MEMORY: 1}
        return {Pipe.CONTROL: 1}
