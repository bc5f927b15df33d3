"""Find a `wgmma` whose registers have been written since the last `wgmma.fence`.

The optimiser may move arithmetic past a fence, but keeps fences and waits in their order. So a
write counts as fenced if any fence has come since the last wait. Each product has a shadow
register, with the line of a write that is not fenced.
"""

from collections import defaultdict

import numpy as np

from ....ptx.instruction import Immediate, Instruction, Register, closure
from ....ptx.opcodes import Effect, Role, implements
from ....ptx.values import I64, reader
from ...engine.batch import Batch, Step
from ...engine.events import Rule
from ...isa.matrices.warpgroups import in_registers
from .sums import is_copy

_IS_FENCED = Register("%fenced", "b64")
_IN_ORDER = 1  # a shadow has a line above this bit, and is 0 before the first fence


def _set(register: Register, value: int) -> Instruction:
    return Instruction("mov", ("b64",), (register,), (Immediate(value),))


def instrument(code: list[Instruction]) -> list[Instruction]:
    """Add the shadows, if there is a `wgmma`."""
    products = [i for i in code if i.role is Role.ASYNC_PRODUCT]
    if not products:
        return code
    shadows = {product: Register(f"%unfenced{n}", "b64") for n, product in enumerate(products)}
    sources = [(i.writes[0], name) for i in code if is_copy(i) for name in i.reads]
    feeds = defaultdict[str, list[Register]](list)
    for product, shadow in shadows.items():
        for name in closure(sources, in_registers(product)):
            feeds[name].append(shadow)

    checked = [_set(register, 0) for register in (_IS_FENCED, *shadows.values())]
    noted: set[Register] = set()  # in this run of plain instructions
    for instruction in code:
        role, line = instruction.role, instruction.line
        if role is Role.PRODUCT_FENCE:
            checked += [_set(register, _IN_ORDER) for register in (_IS_FENCED, *shadows.values())]
        elif role is Role.PRODUCT_WAIT:
            checked.append(_set(_IS_FENCED, 0))
        elif instruction in shadows:
            checked.append(Instruction("operands.use", args=(shadows[instruction],), line=line))
        elif not is_copy(instruction):
            fed = {shadow for name in instruction.writes for shadow in feeds.get(name, ())}
            checked += [
                Instruction("operands.write", (), (shadow,), (shadow, _IS_FENCED), line=line)
                for shadow in sorted(fed - noted)
            ]
            noted |= fed
        if role is Role.LABEL or instruction.opcode.effect in (Effect.CONTROL, Effect.ORDER):
            noted.clear()
        checked.append(instruction)
    return checked


@implements("operands.write", Effect.OTHER, cost={})
def write(instruction: Instruction) -> Step:
    read, read_fenced = (reader(arg, I64) for arg in instruction.args)

    def step(batch: Batch) -> None:
        shadow = np.where(read_fenced(batch.registers), read(batch.registers), 2 * instruction.line)
        batch.write(instruction.writes[0], shadow)

    return step


@implements("operands.use", Effect.OTHER, cost={})
def use(instruction: Instruction) -> Step:
    read = reader(instruction.args[0], I64)

    def step(batch: Batch) -> None:
        shadow = read(batch.registers)
        is_unfenced = shadow != _IN_ORDER
        batch.require(Rule.OPERANDS_FENCED, instruction.line, is_unfenced, other_line=shadow // 2)

    return step
