"""Estimate the machine instructions that the assembler makes of each PTX instruction.

PTX is not what a GPU runs. Copies vanish, an index becomes an address in one step, a 64-bit sum
takes two, and a division is a small routine. `kernel.show_assembly` shows the real thing.
"""

from collections import Counter
from collections.abc import Mapping

from ....ptx.flow import BasicBlock
from ....ptx.instruction import Immediate, Instruction, writers
from ....ptx.opcodes import Cost, Effect, Pipe
from ...engine.executable import Executable

_FREE: Cost = {}
_F32, _INT, _MUL, _F64, _SFU = Pipe.FLOAT32, Pipe.INTEGER, Pipe.MULTIPLY, Pipe.FLOAT64, Pipe.SPECIAL
_HALVES = {"f16", "f16x2", "bf16", "bf16x2"}
_SPECIAL = {"sqrt", "rcp", "rsqrt", "ex2", "lg2", "sin", "cos", "tanh", "div"}
# The routines that stand for one instruction, by their usual path, as counted in machine code.
_ROUTINES: dict[tuple[str, str], Cost] = {
    ("div", "f32"): {_SFU: 2, _F32: 5, Pipe.CONTROL: 3},
    ("rcp", "f32"): {_SFU: 1, _F32: 3, _INT: 3, Pipe.CONTROL: 3},
    ("sqrt", "f32"): {_SFU: 1, _F32: 4, _INT: 2, Pipe.CONTROL: 3},
    ("div", "f64"): {_SFU: 1, _F64: 8, _F32: 1, _INT: 3, Pipe.CONTROL: 3},
    ("rcp", "f64"): {_SFU: 1, _F64: 5, _INT: 3, Pipe.CONTROL: 3},
    ("sqrt", "f64"): {_SFU: 1, _F64: 8, _INT: 4, Pipe.CONTROL: 3},
    ("div", "32"): {_SFU: 3, _MUL: 6, _INT: 12},
    ("div", "64"): {_SFU: 3, _MUL: 40, _INT: 35},
    ("mul", "64"): {_MUL: 3, _INT: 1},
}
_ROUTINES |= {("rem", bits): _ROUTINES["div", bits] for bits in ("32", "64")}
_ROUTINES["mad", "64"] = _ROUTINES["mul", "64"]
_LONGEST_PREDICATED = 7  # instructions
_BY_A_KNOWN_DIVISOR: Cost = {_MUL: 3, _INT: 7}  # whose reciprocal is worked out before the loop


def _floating(instruction: Instruction, kind: str) -> Cost:
    op, mods = instruction.op, instruction.mods
    if op in _SPECIAL:
        if not {"approx", "full"}.isdisjoint(mods):  # with scaling for subnormal numbers
            return {_SFU: 1, _F32: 1} if "ftz" in mods else {_SFU: 1, _F32: 2, _INT: 1}
        return _ROUTINES.get((op, kind), {_SFU: 1})
    if op in ("neg", "abs"):  # a flag on the instruction that uses the result
        return _FREE
    if kind == "f64":
        return {_INT: 2} if op == "selp" else {_F64: 1}
    if op in ("add", "sub", "mul", "fma", "mad"):
        return {Pipe.HALF if kind in _HALVES else _F32: 1}
    return {_INT: 1}


def _conversion(instruction: Instruction) -> Cost:
    result, source = instruction.mods[-2:]
    if "f" not in result + source:
        return {_INT: 1} if source == "s32" and result.endswith("64") else _FREE
    if source in _HALVES or "sat" in instruction.mods:
        return {_F32: 1}
    is_packing = result in _HALVES and source == "f32"
    return {_INT: 1} if is_packing or (result == "f32" and source in ("s32", "u32")) else {_SFU: 1}


class _Assembler:
    def __init__(self, executable: Executable) -> None:
        code = list(executable.instructions)
        self._writers = writers(code)
        self._users: dict[str, list[Instruction]] = {}
        for instruction in code:
            for name in instruction.reads:
                self._users.setdefault(name, []).append(instruction)
        self._loops = {i: loop for loop in reversed(executable.loops) for i in loop.code}
        self._homes = {i: block for block in executable.blocks for i in block.instructions}
        self._folded = self._fold(code)

    def _fold(self, code: list[Instruction]) -> set[Instruction]:
        """Arithmetic on constants, and arithmetic on halves that can be lifted out of its loop.

        The compiler has done all that it could, but it cannot see into `asm`, in which the
        functions of `cuda_fp16.h` are written. The assembler can.
        """
        constant: set[Instruction] = set()
        lifted: set[Instruction] = set()
        for i in (i for i in code if i.is_pure and not i.guard):
            sources = [self._writers.get(name, []) for name in i.reads]
            if all(len(found) == 1 and found[0] in constant for found in sources):
                constant.add(i)
            elif (loop := self._loops.get(i)) and (i.op == "mov" or _HALVES.intersection(i.mods)):
                inside = (s for found in sources for s in found if loop.holds(self._homes[s]))
                if all(s in constant or s in lifted for s in inside):
                    lifted.add(i)
        return constant | {i for i in lifted if i.op != "mov"}

    def _feeds_only(self, instruction: Instruction, ops: tuple[str, ...]) -> bool:
        return all(user.op in ops for user in self._users.get(instruction.writes[0], ()))

    def _is_invariant(self, instruction: Instruction) -> bool:
        """Whether its last argument is the same on each iteration of the loop that it is in."""
        loop = self._loops.get(instruction)
        sources = self._writers.get(instruction.reads[-1], ())
        return loop is not None and all(self._loops.get(source) is not loop for source in sources)

    def _integer(self, instruction: Instruction) -> Cost:
        op, mods, args = instruction.op, instruction.mods, instruction.args
        is_wide = mods[-1].endswith("64")
        if op in ("div", "rem") and self._is_invariant(instruction) and not is_wide:
            return _BY_A_KNOWN_DIVISOR
        if routine := _ROUTINES.get((op, "64" if is_wide else "32")):
            return routine
        if op in ("mul", "mad"):
            return {_MUL: 1}
        if mods[-1] == "pred":  # joined to the comparison, or to the branch
            return _FREE
        if is_wide and op == "shl" and self._feeds_only(instruction, ("add",)):
            return _FREE  # a sum can shift one of its terms
        if is_wide and op == "add":
            sources = [s for name in instruction.reads for s in self._writers.get(name, ())]
            if any(source.op == "mul" and "wide" in source.mods for source in sources):
                return _FREE  # a wide product can add a base
            is_carried = instruction.writes[0] in instruction.reads
            users = self._users.get(instruction.writes[0], ())
            if (
                isinstance(args[1], Immediate)
                and not is_carried
                and all(u.addresses for u in users)
            ):
                return _FREE  # an access can add a constant
        if op in ("add", "sub", "shl", "neg"):
            return {Pipe.SUM: 1, _INT: 1} if is_wide else {Pipe.SUM: 1}
        return {_INT: 2 if is_wide else 1}

    def cost(self, instruction: Instruction) -> Cost:
        op, mods, effect = instruction.op, instruction.mods, instruction.opcode.effect
        if instruction in self._folded:
            return _FREE
        if op == "mov" and not self._writers.keys() >= {*instruction.reads}:
            return {Pipe.OTHER: 1}  # it fetches a parameter, or the thread's number
        if instruction.opcode.cost is not None:
            return instruction.opcode.cost
        if op == "bra" and (not instruction.guard or "guard" in mods):
            return _FREE
        if instruction.addresses:
            return _FREE if {"param", "const"}.intersection(mods) else {Pipe.MEMORY: 1}
        if effect is not Effect.COMPUTE:
            return {Pipe.CONTROL: 1}
        if op == "cvt":
            return _conversion(instruction)
        return _floating(instruction, mods[-1]) if "f" in mods[-1] else self._integer(instruction)


def costs(executable: Executable, merged: Mapping[Instruction, int]) -> dict[Instruction, Cost]:
    """The cost of each instruction to one warp. `merged` is as `merging.merged_widths` gives it."""
    assembler = _Assembler(executable)
    return {i: _FREE if merged.get(i) == 0 else assembler.cost(i) for i in executable.instructions}


def predicated(
    executable: Executable, cost: Mapping[Instruction, Cost]
) -> dict[BasicBlock, BasicBlock]:
    """The arms of each short `if`, with the basic block that tests it.

    The assembler drops such a branch. Every warp issues the arm, with its idle lanes switched off.
    """
    entries = Counter(onward for block in executable.blocks for onward in block.next)
    return {
        arm: block
        for block in executable.blocks
        if block.ending.guard
        for arm in block.next
        if entries[arm] == 1 and arm.ending.op == "bra" and len(arm.next) == 1 and not arm.loop
        if sum(sum(cost[instruction].values()) for instruction in arm.body) <= _LONGEST_PREDICATED
    }
