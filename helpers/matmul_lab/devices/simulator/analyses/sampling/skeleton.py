"""Strip a kernel down to what decides its branches and its addresses.

Its time depends on how often each instruction runs and where each access goes, not on the sums.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

from ....ptx.instruction import Instruction, backward_slice, closure, names
from ....ptx.opcodes import Effect, Role
from ....ptx.values import TYPES
from ...engine.batch import Batch, Step, Steps
from ...engine.executable import Executable
from ...isa import accesses
from ...loader import step_of


@dataclass(frozen=True)
class Skeleton:
    steps: Steps
    needed: set[Instruction]  # those whose results are really computed
    indirect: set[Instruction]  # the accesses whose addresses come from memory


def _is_global(instruction: Instruction) -> bool:
    return not {"global", "const", "param"}.isdisjoint(instruction.mods)


def _needed(code: list[Instruction]) -> set[Instruction]:
    # A guard that the assembler turns into a predicate still decides which lanes take part.
    roots = [i for i in code if i.addresses or i.opcode.effect is Effect.CONTROL]
    steering = [name for i in roots for name in i.reads_besides(i.opcode.data)]
    needed = backward_slice(code, steering)
    if any(i.addresses and not _is_global(i) for i in needed):  # what it finds there is needed too
        stores = [i for i in code if i.addresses and i.opcode.effect is not Effect.LOAD]
        stores = [i for i in stores if not _is_global(i) or i.role is Role.ASYNC_COPY]
        waits = [i for i in code if i.role in (Role.COPY_COMMIT, Role.COPY_WAIT)]
        needed |= {*stores, *waits} | backward_slice(code, (n for i in stores for n in i.reads))
    return needed


def _probe(instruction: Instruction) -> Step:
    """An access that finds its addresses, and moves nothing. A global atomic only reads."""
    kind = instruction.opcode.access
    width = instruction.vector * (
        4 if instruction.mods[-1].endswith("x2") else int(instruction.mods[-1].lstrip("bfsu")) // 8
    )
    find = accesses.locator(instruction, kind, width)

    def step(batch: Batch) -> None:
        for target in find(batch):
            accesses.tell(batch, instruction, kind, target, width)
            if kind == "atomic" and instruction.results:
                found = target.region.gather(target.offset, TYPES[f"b{8 * width}"], batch.shape)
                batch.write(instruction.writes[0], found)

    return step


def _steps(instruction: Instruction, is_needed: bool) -> list[Step]:
    if instruction.opcode.access:
        is_atomic = instruction.opcode.access == "atomic"
        if not is_needed or (is_atomic and "shared" not in instruction.mods):
            return [_probe(instruction)]
    if instruction.role is Role.ASYNC_COPY and not is_needed:
        wait = replace(
            instruction, op="cp.async.wait_all", args=()
        )  # so that its store is seen now
        return [step_of(i) for i in (instruction, wait)]
    return [step_of(instruction)] if is_needed or instruction.addresses else []


def strip(
    executable: Executable, wrap: Callable[[Instruction, Step], Step] = lambda _, step: step
) -> Skeleton:
    needed = _needed(code := list(executable.instructions))
    loads = (i for i in code if i.addresses and "param" not in i.mods)
    edges = ((source, result) for i in code for source in i.reads for result in i.writes)
    loaded = closure(edges, (name for load in loads for name in load.writes))
    indirect = {i for i in code if loaded.intersection(names(a.base for a in i.addresses))}
    steps: Steps = {
        block: [(wrap(i, step), ()) for i in block.body for step in _steps(i, i in needed)]
        for block in executable.blocks
    }
    return Skeleton(steps, needed, indirect)
