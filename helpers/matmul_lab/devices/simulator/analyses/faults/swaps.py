"""Look at the plain reads around a compare-and-swap.

A compare-and-swap loop starts from a plain read, and corrects for a stale one, so that is no race.
But a read that no compare-and-swap can follow must be in order with them, as with any atomic. And
where a swap takes a lock, a fence should lie between it and a read of what the lock guards.
"""

import itertools
from collections.abc import Iterator
from dataclasses import replace

from ....ptx import flow
from ....ptx.flow import BasicBlock
from ....ptx.instruction import Instruction, backward_slice, closure, names
from ....ptx.opcodes import Role
from ...engine.executable import Executable
from ...engine.loops import may_poll
from ...isa.atomics import is_memory_fence

FINAL = "final"  # the modifier of such a read


def _successions(blocks: list[BasicBlock]) -> Iterator[tuple[Instruction, Instruction]]:
    """Each instruction, with each that can run straight after it."""
    for block in blocks:
        yield from itertools.pairwise(block.instructions)
        yield from ((block.ending, onward.instructions[0]) for onward in block.next)


def instrument(code: list[Instruction]) -> list[Instruction]:
    """Mark those reads, if the kernel's atomics are compare-and-swaps."""
    atomics = [i for i in code if i.role is Role.ATOMIC]
    if {"cas" in i.mods for i in atomics} != {True}:
        return code
    preparing = closure(((b, a) for a, b in _successions(flow.arrange(code))), atomics)
    final = {i for i in code if i.role is Role.LOAD} - preparing
    return [replace(i, mods=(FINAL, *i.mods)) if i in final else i for i in code]


def unfenced_locks(build: Executable) -> Iterator[str]:
    """A caveat, and no fault: much working code does without that fence."""
    for lock in (i for i in build.atomics if i in build.polls and {"cas", "exch"} & {*i.mods}):
        code = list(build.instructions)
        is_update = any(i.addresses for i in backward_slice(code, names(lock.args)))
        if is_update or {"acquire", "acq_rel"} & {*lock.mods}:
            continue
        stored = {i.addresses for i in code if i.role is Role.STORE and "global" in i.mods}
        steps = (pair for pair in _successions(build.blocks) if not is_memory_fence(pair[1]))
        unfenced, onward = closure(steps, [lock]), code[code.index(lock) :] + code
        reads = (i for i in onward if i in unfenced and i.role is Role.LOAD and not may_poll(i))
        if read := next((i for i in reads if i.addresses in stored), None):
            yield (
                f"line {read.line} may read a stale value on a GPU: put a fence straight after "
                f"taking the lock, on line {lock.line}"
            )
