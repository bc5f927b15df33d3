"""Predict which shared-memory accesses the assembler will merge into wider ones.

PTX is not the last word. Given four loads of neighbouring floats, the assembler makes one 16-byte
load, provided it can prove the address aligned. The hardware counts what it made.
"""

import math
from collections.abc import Iterator

from ....ptx.instruction import Immediate, Instruction, Operand
from ....ptx.opcodes import Effect, Role
from ...engine.executable import Executable
from ...engine.layout import shared_layout

# What is known of a number: it leaves `remainder` when divided by `modulus`, a power of two that
# is no greater than the widest access.
Known = tuple[int, int]
_WIDEST, _NOTHING = 16, (1, 0)
_ACCESSES = (Effect.LOAD, Effect.STORE, Effect.UPDATE)


def _times(a: Known, b: Known) -> Known:
    return math.gcd(_WIDEST, a[0] * b[0], a[0] * b[1], a[1] * b[0]), a[1] * b[1]


def _either(a: Known, b: Known) -> Known:
    return math.gcd(a[0], b[0], a[1] - b[1]), a[1]


def _result(instruction: Instruction, args: list[Known]) -> Known:
    role, mods = instruction.role, instruction.mods
    if not instruction.is_pure or mods[-1][0] == "f" or "hi" in mods or instruction.results[1:]:
        return _NOTHING
    if role in (Role.COPY, Role.CONVERT, Role.CAST) and len(args) == 1:
        return args[0]
    if role is Role.MULTIPLY_ADD:
        role, args = Role.ADD, [_times(args[0], args[1]), args[2]]
    if role in (Role.ADD, Role.SUBTRACT) or (role in (Role.OR, Role.XOR) and not args[0][1]):
        sign = -1 if role is Role.SUBTRACT else 1
        return min(args[0][0], args[1][0]), args[0][1] + sign * args[1][1]
    if role is Role.MULTIPLY:
        return _times(args[0], args[1])
    if role is Role.SHIFT_LEFT:
        is_known = isinstance(amount := instruction.args[1], Immediate)
        return _times(args[0], (_WIDEST, 1 << int(amount[0])) if is_known else _NOTHING)
    if role is Role.AND:
        return max(math.gcd(*args[0]), math.gcd(*args[1])), 0
    return _either(args[0], args[1]) if role is Role.SELECT else _NOTHING


def _alignments(executable: Executable) -> dict[str, Known]:
    """What can be proved of each register, whatever path leads to it."""
    code = [i for i in executable.instructions if i.results and i.mods]
    starts, _ = shared_layout(executable)
    written = {name for instruction in code for name in instruction.writes}
    known: dict[str, Known] = {name: (_WIDEST, start % _WIDEST) for name, start in starts.items()}

    def of(operand: Operand) -> Known | None:
        if isinstance(operand, Immediate):
            return _WIDEST, operand.value % _WIDEST
        return known.get(operand.name, None if operand.name in written else _NOTHING)

    before = None
    while known != before:
        before = dict(known)
        for instruction in code:
            args = [of(arg) for arg in instruction.args]
            if all(args):
                new = _result(instruction, [arg for arg in args if arg])
                for name in instruction.writes:
                    modulus, remainder = _either(new, known.get(name, new))
                    known[name] = modulus, remainder % modulus
    return known


def _runs(body: list[Instruction]) -> Iterator[dict[int, Instruction]]:
    """Loads, or stores, that have one base register and could be moved together; by offset."""
    runs: dict[tuple[Operand, int], dict[int, Instruction]] = {}
    role = Role.NONE
    for instruction in body:
        if instruction.opcode.effect in _ACCESSES and "shared" in instruction.mods:
            if instruction.role is not role:
                yield from runs.values()
                runs, role = {}, instruction.role
            is_plain = role in (Role.LOAD, Role.STORE) and "volatile" not in instruction.mods
            if is_plain and instruction.width >= 4:
                base, offset = instruction.addresses[0]
                runs.setdefault((base, instruction.width), {}).setdefault(offset, instruction)
    yield from runs.values()


def merged_widths(executable: Executable) -> dict[Instruction, int]:
    """The new width of each access that leads a merged one, and 0 for those that it absorbs."""
    known, widths = _alignments(executable), {}
    for run in (run for block in executable.blocks for run in _runs(block.body)):
        for wide in (16, 8):
            for offset, instruction in sorted(run.items()):
                modulus, remainder = known.get(str(instruction.addresses[0].base[0]), _NOTHING)
                parts = range(offset, offset + wide, instruction.width)
                aligned = modulus >= wide and (remainder + offset) % wide == 0
                if aligned and len(parts) > 1 and all(part in run for part in parts):
                    widths.update({run.pop(part): wide * (part == offset) for part in parts})
    return widths
