"""Bring a warp's lanes together again after some of them have waited.

The scheduler lets the other lanes run ahead of one that polls. On a GPU they stop for it at the
next `.aligned` instruction, which a whole warp, or for `wgmma` a whole warpgroup, runs as one.
"""

from ...ptx import flow
from ...ptx.instruction import Immediate, Instruction
from ...ptx.opcodes import Effect, Role
from ..isa.warps import FULL_MASK
from .loops import Loop, may_poll

ALIGNED, WARPGROUP = "aligned", "warpgroup"  # the modifiers of the `meet` that is put before one
_EVERY_LANE = (Immediate(FULL_MASK),)


def _who_meets(instruction: Instruction) -> tuple[str, ...]:
    if instruction.opcode.by_warpgroup:
        return ALIGNED, WARPGROUP
    return (ALIGNED,) * (ALIGNED in instruction.mods)


def _may_wait(code: list[Instruction]) -> bool:
    blocks = flow.arrange(code) if any(map(may_poll, code)) else []
    return any(Loop(block).polls for block in blocks if block.loop)


def reconverge(code: list[Instruction]) -> list[Instruction]:
    """Where lanes could part, add a rendezvous before a basic block's first aligned instruction."""
    meetings = set(map(_who_meets, code)) - {()}
    if (ALIGNED, WARPGROUP) not in meetings and not (meetings and _may_wait(code)):
        return code
    new: list[Instruction] = []
    met: tuple[str, ...] = ()
    product: Instruction | None = None
    for instruction in code:
        if instruction.role is Role.LABEL or instruction.opcode.effect is Effect.CONTROL:
            met = ()
        if product and (not met or instruction.opcode.by_unit):
            # A product has used every lane's loads, so one lane may say that the tile is free.
            new.append(Instruction("bar.warp.sync", args=_EVERY_LANE, line=product.line))
            product = None
        if len(who := _who_meets(instruction)) > len(met):
            new.append(Instruction("meet", met := who, args=_EVERY_LANE, line=instruction.line))
        product = instruction if instruction.role is Role.PRODUCT else product
        new.append(instruction)
    return new
