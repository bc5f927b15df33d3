"""Strip a kernel down to what decides its branches and its addresses.

Its time depends on how often each instruction runs and where each access goes, not on the sums.
Nor does it wait: every barrier that is polled is found open, so each warp goes its own way.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from .....runtime.memory import Array
from ....ptx.instruction import Instruction, backward_slice, forward_slice, names
from ....ptx.opcodes import Effect, Role
from ....ptx.values import BOOL, I64, TYPES, uniform
from ...engine.batch import Batch, Step, Steps
from ...engine.executable import Executable
from ...isa import accesses, mbarriers
from ...isa.bulk_copies import Copy, Pieces
from ...loader import step_of

_TELLING = (Role.BARRIER_INIT, Role.ARRIVE, Role.COPY_ARRIVE)


def _is_global(instruction: Instruction) -> bool:
    return not {"global", "const", "param"}.isdisjoint(instruction.mods)


def _is_signal(instruction: Instruction) -> bool:
    """Whether all that it does is to tell other threads something, or to hear from them."""
    return instruction.opcode.polls or instruction.role in _TELLING


def _led_by(code: list[Instruction], sources: Iterable[Instruction]) -> set[Instruction]:
    """The accesses whose addresses are made of the results of these instructions."""
    made = forward_slice(code, (name for i in sources for name in i.writes))
    return {i for i in code if made.intersection(names(a.base for a in i.addresses))}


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

    def step(batch: Batch) -> None:
        for target in accesses.find(batch, instruction, kind, width):
            accesses.tell(batch, target)
            if kind == "atomic" and instruction.results:
                found = target.region.gather(target.offset, TYPES[f"b{8 * width}"], batch.shape)
                batch.write(instruction.writes[0], found)

    return step


class _BulkProbe(Copy):
    """A bulk copy that finds its addresses and its mbarrier, and moves nothing."""

    def _tell(self, view: Batch, kind: str, address: Array, width: int) -> None:
        if view.active.any():
            for target in accesses.locate(view, self.instruction, kind, address, width):
                accesses.tell(view, target)

    def read(self, issuer: Batch, address: Array, pieces: Pieces) -> list[Array]:
        if self.is_load:
            lanes = issuer.lanes_for(issuer.threads, pieces.inside)
            self._tell(lanes, "read", address, pieces.width)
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

    def step(batch: Batch) -> None:
        if instruction.addresses:
            for target in accesses.find(batch, instruction, "atomic", mbarriers.WIDTH):
                accesses.tell(batch, target)
        for name in instruction.writes:
            batch.write(name, result)

    return step


def _steps(instruction: Instruction, is_needed: bool) -> list[Step]:
    role, mods = instruction.role, instruction.mods
    if _is_signal(instruction):
        return [_signal(instruction)]
    if role is Role.BULK_COPY:
        return [_BulkProbe(instruction).step]
    if role is Role.REMOTE_ADDRESS:  # the block's own mbarrier stands for the other's
        instruction = replace(instruction, op="mov", mods=mods[-1:], args=instruction.args[:1])
    is_global_atomic = role is Role.ATOMIC and "shared" not in mods
    if is_global_atomic or (instruction.opcode.access and not is_needed):
        return [_probe(instruction)]
    if role is Role.ASYNC_COPY and not is_needed:  # it is waited for, so that its store is seen now
        return [step_of(instruction), step_of(Instruction("cp.async.wait_all"))]
    return [step_of(instruction)] if is_needed or instruction.addresses else []


def _hears_from_others(code: list[Instruction], needed: set[Instruction]) -> Iterator[Instruction]:
    """The accesses that depend on another block, or on a warp that a sample would not wait for."""
    remote = _led_by(code, (i for i in code if i.role is Role.REMOTE_ADDRESS))
    waits = any(i.opcode.polls or i.opcode.by_unit for i in code)
    for i in (i for i in code if i.addresses and not _is_signal(i)):
        is_fresh = i.role is Role.LOAD and not {"volatile", "acquire", "relaxed"}.isdisjoint(i.mods)
        may_be_early = (waits and not _is_global(i)) or (is_fresh and "shared" not in i.mods)
        steers = i in needed and i.writes and "local" not in i.mods
        if (steers and may_be_early) or (i in remote and not _is_global(i)):
            yield i


class Skeleton:
    def __init__(self, executable: Executable) -> None:
        self.executable, code = executable, list(executable.instructions)
        self.needed = _needed(code)  # the instructions whose results are really computed
        loads = {i for i in code if i.addresses and "param" not in i.mods}
        self.reads_data = bool(loads & self.needed)  # whether the values in the arrays have a say
        self.indirect = _led_by(code, loads)  # the accesses whose addresses come from memory
        self.unfollowed = list(_hears_from_others(code, self.needed))  # a sample gets these wrong

    def build(self, wrap: Callable[[Instruction, Step], Step] = lambda _, step: step) -> Executable:
        """The kernel, with the steps that are left."""
        steps: Steps = {
            block: [(wrap(i, step), ()) for i in block.body for step in _steps(i, i in self.needed)]
            for block in self.executable.blocks
        }
        stripped = replace(self.executable, steps=steps)
        for loop in stripped.loops:  # a way out that ends the launch, like a time-out, is not taken
            traps = [b for b in loop.exits if any(way.ending.role is Role.TRAP for way in b.next)]
            loop.exits = [b for b in loop.exits if b not in traps]
        return stripped
