"""Strip a kernel down to what decides its branches and its addresses.

Its time depends on how often each instruction runs and where each access goes, not on the sums.
Nor does it wait: every barrier that is polled is found open, so each warp goes its own way.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from .....runtime.memory import Array
from ....ptx.instruction import Instruction, backward_slice, closure, names
from ....ptx.opcodes import Effect, Role
from ....ptx.values import BOOL, I64, TYPES, uniform
from ...engine.batch import Batch, Step, Steps
from ...engine.executable import Executable
from ...isa import accesses, mbarriers
from ...isa.bulk_copies import Copy, Pieces
from ...loader import step_of

_TELLING = (Role.BARRIER_INIT, Role.ARRIVE, Role.COPY_ARRIVE)


@dataclass(frozen=True)
class Skeleton:
    executable: Executable  # with the steps that are left
    needed: set[Instruction]  # those whose results are really computed
    indirect: set[Instruction]  # the accesses whose addresses come from memory
    unfollowed: list[Instruction]  # those that a sample would get wrong


def _is_global(instruction: Instruction) -> bool:
    return not {"global", "const", "param"}.isdisjoint(instruction.mods)


def _is_signal(instruction: Instruction) -> bool:
    """Whether all that it does is to tell other threads something, or to hear from them."""
    return instruction.opcode.polls or instruction.role in _TELLING


def _needed(code: list[Instruction]) -> set[Instruction]:
    # A guard that the assembler turns into a predicate still decides which lanes take part.
    roots = [i for i in code if i.addresses or i.opcode.effect is Effect.CONTROL]
    steering = [name for i in roots for name in i.reads_besides(i.opcode.data)]
    needed = {i for i in backward_slice(code, steering) if not _is_signal(i)}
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


class _BulkProbe(Copy):
    """A bulk copy that finds its addresses and its mbarrier, and moves nothing."""

    def _tell(self, view: Batch, kind: str, address: Array, width: int) -> None:
        if view.active.any():
            for target in accesses.locate(view, self.instruction, kind, address, width):
                accesses.tell(view, self.instruction, kind, target, width)

    def read(self, issuer: Batch, address: Array, pieces: Pieces) -> list[Array]:
        if self.is_load:
            self._tell(
                issuer.lanes_for(issuer.threads, pieces.inside), "read", address, pieces.width
            )
        return []

    def write(
        self, issuer: Batch, address: Array, mask: Array, words: list[Array], pieces: Pieces
    ) -> None:
        self._tell(issuer.lanes_for(issuer.threads, mask), "write", address, pieces.width)

    def deliver(
        self, issuer: Batch, address: Array, pieces: Pieces, words: list[Array], since: int
    ) -> None:
        self.write(issuer, address, pieces.inside, words, pieces)
        self._tell(issuer, "atomic", self.address(issuer, 2), mbarriers.WIDTH)


def _signal(instruction: Instruction) -> Step:
    """It names its mbarrier, if it has one, and finds it open."""
    result = uniform(True, BOOL) if instruction.opcode.polls else uniform(0, I64)
    has_barrier = bool(instruction.addresses)
    find = accesses.locator(instruction, "atomic", mbarriers.WIDTH) if has_barrier else None

    def step(batch: Batch) -> None:
        for target in find(batch) if find else ():
            accesses.tell(batch, instruction, "atomic", target, mbarriers.WIDTH)
        for name in instruction.writes:
            batch.write(name, result)

    return step


def _steps(instruction: Instruction, is_needed: bool) -> list[Step]:
    if _is_signal(instruction):
        return [_signal(instruction)]
    if instruction.role is Role.BULK_COPY:
        return [_BulkProbe(instruction).step]
    if instruction.role is Role.REMOTE_ADDRESS:  # the block's own mbarrier stands for the other's
        instruction = replace(
            instruction, op="mov", mods=instruction.mods[-1:], args=instruction.args[:1]
        )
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


def _hears_from_others(code: list[Instruction], needed: set[Instruction]) -> Iterator[Instruction]:
    """The accesses that depend on another block, or on a warp that a sample would not wait for."""
    edges = [(source, result) for i in code for source in i.reads for result in i.writes]
    remote = closure(
        edges, (name for i in code if i.role is Role.REMOTE_ADDRESS for name in i.writes)
    )
    waits = any(i.opcode.polls or i.opcode.by_unit for i in code)
    for i in (i for i in code if i.addresses and not _is_signal(i)):
        is_fresh = i.role is Role.LOAD and not {"volatile", "acquire", "relaxed"}.isdisjoint(i.mods)
        may_be_early = (waits and not _is_global(i)) or (is_fresh and "shared" not in i.mods)
        steers = i in needed and i.writes and "local" not in i.mods
        is_remote = not remote.isdisjoint(names(a.base for a in i.addresses))
        if (steers and may_be_early) or (is_remote and not _is_global(i)):
            yield i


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
    stripped = replace(executable, steps=steps)
    for loop in stripped.loops:  # a way out that ends the launch, as a time-out does, is not taken
        loop.exits = [
            b for b in loop.exits if all(way.ending.role is not Role.TRAP for way in b.next)
        ]
    return Skeleton(stripped, needed, indirect, list(_hears_from_others(code, needed)))
