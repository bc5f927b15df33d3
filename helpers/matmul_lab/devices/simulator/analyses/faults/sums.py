"""Find sums that are used while a `wgmma` may still be adding to them.

Each register that may hold such a sum gets a shadow register, which says how many groups its thread
must have waited for. This is done in the optimised build, where the sums are in registers.
"""

from ....ptx.instruction import ZERO, Instruction, Operand, Register, forward_slice, names
from ....ptx.opcodes import Effect, Role, implements
from ....ptx.values import I64, reader
from ...engine.batch import Batch, Step
from ...engine.events import Rule
from ...isa.async_copies import PRODUCTS

_LINE_BITS = 24  # a shadow has the product's line below its number of groups


def _shadow(name: str) -> Register:
    return Register(name + "!", "b64")


def is_copy(instruction: Instruction) -> bool:
    return instruction.role is Role.COPY and len(instruction.args) == len(instruction.results)


def instrument(code: list[Instruction]) -> list[Instruction]:
    """Add the shadows, if there is a `wgmma`."""
    sums = [name for i in code if i.role is Role.ASYNC_PRODUCT for name in i.writes]
    if not sums:
        return code
    watched = forward_slice(filter(is_copy, code), sums)

    def shadows(registers: list[str]) -> tuple[Register, ...]:
        return tuple(_shadow(name) for name in registers if name in watched)

    checked = []
    for instruction in code:
        line, results = instruction.line, shadows(instruction.writes)
        used: tuple[Operand, ...] = shadows(names(instruction.args))
        if instruction.role is Role.ASYNC_PRODUCT:
            checked.append(Instruction("sums.start", (), results, line=line))
        elif is_copy(instruction):
            checked += [Instruction("mov", ("b64",), results, used or (ZERO,))] * len(results)
        else:
            checked += [Instruction("sums.use", args=(shadow,), line=line) for shadow in used]
            checked += [Instruction("mov", ("b64",), (shadow,), (ZERO,)) for shadow in results]
        checked.append(instruction)
    return checked


@implements("sums.start", Effect.OTHER, cost={})
def start(instruction: Instruction) -> Step:
    def step(batch: Batch) -> None:
        needed = batch.queues[PRODUCTS].committed + 1 << _LINE_BITS | instruction.line
        batch.write_all(instruction.writes, [needed] * len(instruction.writes))

    return step


@implements("sums.use", Effect.OTHER, cost={})
def use(instruction: Instruction) -> Step:
    read = reader(instruction.args[0], I64)

    def step(batch: Batch) -> None:
        shadow, queue = read(batch.registers), batch.queues[PRODUCTS]
        needed = shadow >> _LINE_BITS
        is_early = (queue.awaited < needed) & (needed <= queue.committed + 1)  # or never set
        if is_early.any():
            facts = {
                "other_line": shadow % 2**_LINE_BITS,
                "is_committed": needed <= queue.committed,
            }
            batch.require(Rule.SUMS_AWAITED, instruction.line, is_early, **facts)

    return step
