"""Predict which shared-memory accesses the assembler will merge into wider ones.

PTX is not the last word. Given four loads of neighbouring floats, the assembler makes one 16-byte
load, provided it can prove the address aligned. The hardware counts what it made.
"""

from collections.abc import Iterator, Mapping

from .loader import Executable
from .ptx import Instruction, is_number

# What is known of a number: it leaves `remainder` when divided by `modulus`, a power of two.
Known = tuple[int, int]
_WIDEST = 16


def _modulus(*numbers: int) -> int:
    """The largest power of two, up to the widest access, that divides them all."""
    bits = _WIDEST
    for number in numbers:
        bits |= number
    return bits & -bits


def _times(a: Known, b: Known) -> Known:
    return _modulus(a[0] * b[0], a[0] * b[1], a[1] * b[0]), a[1] * b[1]


def _either(a: Known, b: Known) -> Known:
    return _modulus(a[0], b[0], a[1] - b[1]), a[1]


def _result(each: Instruction, args: list[Known]) -> Known:
    if each.mods[-1][0] == "f" or "hi" in each.mods or len(each.results) > 1:
        return 1, 0
    if each.op in ("mov", "cvt", "cvta") and len(args) == 1:
        return args[0]
    if each.op == "mad":
        args = [_times(args[0], args[1]), args[2]]
    if each.op in ("add", "sub", "mad") or (each.op in ("or", "xor") and not args[0][1]):
        sign = -1 if each.op == "sub" else 1
        return min(args[0][0], args[1][0]), args[0][1] + sign * args[1][1]
    if each.op == "mul":
        return _times(args[0], args[1])
    if each.op == "shl":
        return _times(
            args[0], (_WIDEST, 1 << int(each.args[1])) if each.args[1].isdigit() else (1, 0)
        )
    if each.op == "and":
        return max(_modulus(*args[0]), _modulus(*args[1])), 0
    return _either(args[0], args[1]) if each.op == "selp" else (1, 0)


def _alignments(executable: Executable, starts: Mapping[str, int]) -> dict[str, Known]:
    """What can be proved of each register, whatever path leads to it."""
    code = [each for each in executable.instructions if each.results and each.mods]
    written = {name for each in code for name in each.results}
    known: dict[str, Known] = {name: (_WIDEST, start % _WIDEST) for name, start in starts.items()}

    def of(operand: str) -> Known | None:
        if is_number(operand):
            return (_WIDEST, int(operand) % _WIDEST) if operand.lstrip("-").isdigit() else (1, 0)
        return known.get(operand, None if operand in written else (1, 0))

    before = None
    while known != before:
        before = dict(known)
        for each in code:
            args = [of(arg) for arg in each.args]
            if all(args):
                new = _result(each, [arg for arg in args if arg])
                for name in each.results:
                    modulus, remainder = _either(new, known.get(name, new))
                    known[name] = modulus, remainder % modulus
    return known


def _runs(body: list[Instruction]) -> Iterator[dict[int, Instruction]]:
    """Loads, or stores, that have one base register and could be moved together; by offset."""
    runs: dict[tuple[str, int], dict[int, Instruction]] = {}
    op = ""
    for each in body:
        if each.op in ("ld", "st", "atom") and "shared" in each.mods:
            if each.op != op:
                yield from runs.values()
                runs, op = {}, each.op
            if op != "atom" and "volatile" not in each.mods and each.width >= 4:
                runs.setdefault((each.args[0], each.width), {}).setdefault(each.offset, each)
    yield from runs.values()


def merged_widths(executable: Executable, starts: Mapping[str, int]) -> dict[Instruction, int]:
    """The new width of each access that leads a merged one, and 0 for those that it absorbs."""
    known, widths = _alignments(executable, starts), {}
    for run in (run for block in executable.blocks for run in _runs(block.body)):
        for wide in (16, 8):
            for offset, each in sorted(run.items()):
                modulus, remainder = known.get(each.args[0], (1, 0))
                parts = range(offset, offset + wide, each.width)
                aligned = modulus >= wide and (remainder + offset) % wide == 0
                if aligned and len(parts) > 1 and all(part in run for part in parts):
                    widths.update({run.pop(part): wide * (part == offset) for part in parts})
    return widths
