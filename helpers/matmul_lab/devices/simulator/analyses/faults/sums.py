"""Find misuses of the registers of a `wgmma`. Only the optimised build keeps its sums in those.

Sums may not be used while a product could still be adding to them. Each register that may hold one
gets a shadow register, which says how many groups its thread must have waited for.

Nor may a product's registers have been written since the last `wgmma.fence`. The optimiser may move
arithmetic past a fence, but keeps fences and waits in their order. So a write counts as fenced if
any fence has come since the last wait. Each product has a shadow register too, with the line of a
write that is not fenced.
"""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from .....runtime.memory import Array
from ....ptx.instruction import (
    ZERO,
    Immediate,
    Instruction,
    Register,
    closure,
    forward_slice,
    names,
)
from ....ptx.opcodes import Effect, Role
from ....ptx.values import I64, same
from ...engine.batch import Batch
from ...engine.events import Rule
from ...isa import runs
from ...isa.async_copies import PRODUCTS
from ...isa.matrices.warpgroups import in_registers

_LINE_BITS = 24  # a sum's shadow has the product's line below its number of groups
_IN_ORDER = 1  # a product's has a line above this bit, and is 0 before the first fence
_IS_FENCED = Register("%fenced", "b64")


def _is_copy(instruction: Instruction) -> bool:
    return instruction.role is Role.COPY and len(instruction.args) == len(instruction.results)


def _set(value: int, *registers: Register) -> list[Instruction]:
    return [Instruction("mov", ("b64",), (each,), (Immediate(value),)) for each in registers]


def _with_waits(code: list[Instruction], products: list[Instruction]) -> Iterator[Instruction]:
    watched = forward_slice(filter(_is_copy, code), (n for i in products for n in i.writes))

    def shadows(registers: list[str]) -> tuple[Register, ...]:
        return tuple(Register(name + "!", "b64") for name in registers if name in watched)

    for instruction in code:
        line, results = instruction.line, shadows(instruction.writes)
        used = shadows(names(instruction.args))
        if instruction.role is Role.ASYNC_PRODUCT:
            yield Instruction("sums.start", (), results, line=line)
        elif _is_copy(instruction):
            yield from [Instruction("mov", ("b64",), results, used or (ZERO,))] * len(results)
        else:
            yield from (Instruction("sums.use", args=(shadow,), line=line) for shadow in used)
            yield from _set(0, *results)
        yield instruction


def _with_fences(code: list[Instruction], products: list[Instruction]) -> Iterator[Instruction]:
    shadows = {product: Register(f"%unfenced{n}", "b64") for n, product in enumerate(products)}
    sources = [(i.writes[0], name) for i in code if _is_copy(i) for name in i.reads]
    feeds = defaultdict[str, list[Register]](list)
    for product, shadow in shadows.items():
        for name in closure(sources, in_registers(product)):
            feeds[name].append(shadow)

    yield from _set(0, _IS_FENCED, *shadows.values())
    noted: set[Register] = set()  # in this run of plain instructions
    for instruction in code:
        role, line = instruction.role, instruction.line
        if role is Role.PRODUCT_FENCE:
            yield from _set(_IN_ORDER, _IS_FENCED, *shadows.values())
        elif role is Role.PRODUCT_WAIT:
            yield from _set(0, _IS_FENCED)
        elif instruction in shadows:
            yield Instruction("operands.use", args=(shadows[instruction],), line=line)
        elif not _is_copy(instruction):
            fed = {shadow for name in instruction.writes for shadow in feeds.get(name, ())}
            for shadow in sorted(fed - noted):
                yield Instruction("operands.write", (), (shadow,), (shadow, _IS_FENCED), line=line)
            noted |= fed
        if role is Role.LABEL or instruction.opcode.effect in (Effect.CONTROL, Effect.ORDER):
            noted.clear()
        yield instruction


def instrument(code: list[Instruction]) -> list[Instruction]:
    """Add the shadows, if there is a `wgmma`."""
    products = [i for i in code if i.role is Role.ASYNC_PRODUCT]
    return list(_with_waits(list(_with_fences(code, products)), products)) if products else code


@runs("sums.start", Effect.OTHER, takes=[], cost={})
def start(batch: Batch, instruction: Instruction) -> Array:
    return same(batch.queues[PRODUCTS].committed + 1 << _LINE_BITS | instruction.line)


@runs("sums.use", Effect.OTHER, takes=I64, cost={})
def use(batch: Batch, instruction: Instruction, shadow: Array) -> None:
    queue, needed = batch.queues[PRODUCTS], shadow >> _LINE_BITS
    is_early = (queue.awaited < needed) & (needed <= queue.committed + 1)  # or never set
    if is_early.any():
        facts = {"other_line": shadow % 2**_LINE_BITS, "is_committed": needed <= queue.committed}
        batch.require(Rule.SUMS_AWAITED, instruction.line, is_early, **facts)


@runs("operands.write", Effect.OTHER, takes=I64, cost={})
def write(batch: Batch, instruction: Instruction, shadow: Array, is_fenced: Array) -> Array:
    return np.where(is_fenced, shadow, 2 * instruction.line)


@runs("operands.use", Effect.OTHER, takes=I64, cost={})
def require_fence(batch: Batch, product: Instruction, shadow: Array) -> None:
    batch.require(Rule.OPERANDS_FENCED, product.line, shadow != _IN_ORDER, other_line=shadow // 2)
