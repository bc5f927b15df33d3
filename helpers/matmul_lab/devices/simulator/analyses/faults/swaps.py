"""Tell a read that prepares a compare-and-swap from one that wants the outcome of all of them.

A compare-and-swap loop starts from a plain read, and corrects for a stale one, so that is no race.
But a read that no compare-and-swap can follow must be in order with them, as with any atomic.
"""

from dataclasses import replace

from ....ptx import flow
from ....ptx.instruction import Instruction
from ....ptx.opcodes import Role

FINAL = "final"  # the modifier of such a read


def instrument(code: list[Instruction]) -> list[Instruction]:
    """Mark those reads, if the kernel's atomics are compare-and-swaps."""
    if {"cas" in i.mods for i in code if i.role is Role.ATOMIC} != {True}:
        return code
    blocks, preparing, known = flow.arrange(code), set[Instruction](), -1
    while len(preparing) > known:
        known = len(preparing)
        for block in reversed(blocks):
            is_ahead = any(onward.instructions[0] in preparing for onward in block.next)
            for instruction in reversed(block.instructions):
                if is_ahead := is_ahead or "cas" in instruction.mods:
                    preparing.add(instruction)
    final = {i for i in code if i.role is Role.LOAD} - preparing
    return [replace(i, mods=(FINAL, *i.mods)) if i in final else i for i in code]
