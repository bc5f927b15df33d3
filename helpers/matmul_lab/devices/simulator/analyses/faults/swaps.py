"""Look at the plain reads around a compare-and-swap.

A compare-and-swap loop starts from a plain read, and corrects for a stale one, so that is no race.
But a read that no compare-and-swap can follow must be in order with them, as with any atomic. And
where a swap takes a lock, a fence should lie between it and a read of what the lock guards.
"""

import itertools
from collections.abc import Iterator
from dataclasses import replace

from ....ptx import flow
from ....ptx.instruction import Instruction, backward_slice, names
from ....ptx.opcodes import Role
from ...engine.executable import Executable
from ...engine.loops import may_poll
from ...isa.atomics import is_memory_fence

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


def _up_to_a_fence(build: Executable, start: Instruction) -> Iterator[Instruction]:
    home = next(block for block in build.blocks if start in block.body)
    pending, seen = [(home, home.body.index(start))], set()
    while pending:
        block, first = pending.pop()
        yield from itertools.takewhile(lambda i: not is_memory_fence(i), block.body[first:])
        if not any(map(is_memory_fence, block.body[first:])):
            pending += [(onward, 0) for onward in block.next if onward not in seen]
            seen.update(block.next)


def unfenced_locks(build: Executable) -> Iterator[str]:
    """A caveat, and no fault: much working code does without that fence."""
    for lock in (i for i in build.atomics if i in build.polls and {"cas", "exch"} & {*i.mods}):
        code = list(build.instructions)
        is_update = any(i.addresses for i in backward_slice(code, names(lock.args)))
        if is_update or {"acquire", "acq_rel"} & {*lock.mods}:
            continue
        stored = {i.addresses for i in code if i.role is Role.STORE and "global" in i.mods}
        reads = (i for i in _up_to_a_fence(build, lock) if i.role is Role.LOAD and not may_poll(i))
        if read := next((i for i in reads if i.addresses in stored), None):
            yield (
                f"line {read.line} may read a stale value on a GPU: put a fence straight after "
                f"taking the lock, on line {lock.line}"
            )
