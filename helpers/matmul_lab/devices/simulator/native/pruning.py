"""Cut a checking build down to what can break a rule.

In most kernels, nothing that the kernel itself has stored decides a branch or an address. Their
faults can be found from an outline, which stores nothing, and loads and computes only what steers.
"""

from collections.abc import Iterable
from dataclasses import replace

from ...ptx.flow import BasicBlock
from ...ptx.instruction import ZERO, Instruction, backward_slice, closure, names
from ...ptx.opcodes import Effect, Role
from ..engine.executable import Executable

Code = dict[BasicBlock, list[Instruction]]


def _operands(instruction: Instruction) -> list[str]:
    """The registers that decide whether it breaks a rule."""
    return instruction.reads_besides(instruction.opcode.data)


def _without_carrying(code: list[Instruction]) -> dict[Instruction, list[Instruction]]:
    """An outline suspects every read of an unwritten bit, so no load brings one to a shadow."""
    changed = {
        load: [Instruction("mov", ("b64",), (shadow,), (ZERO,)) for shadow in load.results]
        for load in code
        if load.role is Role.SHADOW_LOAD
    }

    def only_moves(instruction: Instruction) -> bool:
        moved = instruction.args[instruction.opcode.moved or slice(0)]
        is_plain = all(arg == ZERO or names([arg]) for arg in moved)
        return instruction.is_pure and bool(moved) and is_plain

    moves = [i for i in code if only_moves(i)]
    edges = [(n, w) for i in moves for n in names(i.args[i.opcode.moved]) for w in i.writes]  # type: ignore[index]
    others = {*code} - {*moves, *changed}
    written = {name for instruction in code for name in instruction.writes}
    seeds = [name for instruction in others for name in instruction.writes]
    nonzero = closure(edges, [*seeds, *(source for source, _ in edges if source not in written)])
    checks = (i for i in code if i.opcode.is_idle([0]) and not i.results)
    idle = (i for i in checks if nonzero.isdisjoint(names(i.args)))
    return changed | {i: [] for i in idle if all(arg == ZERO or names([arg]) for arg in i.args)}


def _only_gives_results(instruction: Instruction) -> bool:
    """As a shuffle or a vote does, once its threads have met."""
    row = instruction.opcode
    return bool(instruction.results) and (row.has_mask or row.is_barrier)


def _pruned(instruction: Instruction, needed: set[Instruction]) -> Iterable[Instruction]:
    if instruction in needed:
        yield instruction
    elif not instruction.is_pure and not _only_gives_results(instruction):
        yield instruction if instruction.opcode.on_shadows else replace(instruction, results=())


def _reads_own_stores(executable: Executable, needed: set[Instruction]) -> bool:
    """As far as the code shows. What is loaded from global memory is looked into as it runs."""
    private = [symbol.name for symbol in executable.symbols if symbol.space in ("shared", "local")]
    edges = ((n, result) for i in needed if i.is_pure for n in i.reads for result in i.writes)
    pointers = closure(edges, private)
    loads = (i for i in needed if i.opcode.effect in (Effect.LOAD, Effect.UPDATE))
    return any(i.role is not Role.LOAD or not pointers.isdisjoint(i.reads) for i in loads)


def outline(executable: Executable) -> Code | None:
    """Each basic block's instructions, if it has one. A load that does not steer has no results."""
    changed = _without_carrying(list(executable.instructions))
    blocks = {
        block: [new for old in block.body for new in changed.get(old, [old])]
        for block in executable.blocks
    }
    code = [i for block, body in blocks.items() for i in (*body, block.ending)]
    steering = (name for i in code if not i.is_pure for name in _operands(i))
    needed = backward_slice(code, steering)
    if _reads_own_stores(executable, needed):
        return None
    return {
        block: [new for i in body for new in _pruned(i, needed)] for block, body in blocks.items()
    }
