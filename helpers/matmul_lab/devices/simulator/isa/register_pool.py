"""`setmaxnreg`, by which a block's warps give up registers, or wait to take those given up."""

from dataclasses import replace
from typing import Any

import numpy as np

from ....runtime.specs import WARP
from ...ptx.instruction import Instruction, Register
from ...ptx.opcodes import Effect, implements
from ...ptx.values import I64, U32, reader
from ..engine.batch import Batch, Step
from ..engine.events import Place, Poll
from ..engine.executable import FIRST_REGISTERS
from .barriers import state


class _Pool:
    def __init__(self, batch: Batch) -> None:
        # For each warp: the registers that each of its threads has beyond those it started with.
        self.taken = np.zeros((batch.shape[0], batch.shape[1] // WARP), I64)


def _with_first(trade: Instruction) -> list[Instruction]:
    return [replace(trade, args=(*trade.args, Register(FIRST_REGISTERS)))]


@implements("setmaxnreg", Effect.ORDER, expand=_with_first, polls=True)
def trade(instruction: Instruction) -> Step:
    readers = [reader(arg, U32) for arg in instruction.args]

    def step(batch: Batch) -> None:
        taken = state(batch, _Pool).taken
        wanted, first = (read(batch.registers).item() for read in readers)
        more = wanted - first if first else 0  # with no first number, nothing is traded
        is_here = batch.active.reshape(*taken.shape, WARP).max(axis=2)
        is_served = np.zeros(taken.shape, bool)
        for warp in np.flatnonzero(is_here.any(axis=0)):
            is_served[:, warp] = is_here[:, warp] & (taken.sum(axis=1) - taken[:, warp] + more <= 0)
            taken[is_served[:, warp], warp] = more

        def describe(place: Place) -> dict[str, Any]:
            needs = np.where(is_here[place[0]], more, taken[place[0]]) + first
            totals = {"needs": int(needs.sum()) * WARP, "has": first * len(needs) * WARP}
            return {"what": "registers", "wanted": wanted, "first": first, **totals}

        batch.polls[instruction] = Poll(batch.mask, taken.tobytes(), describe)
        batch.write(instruction.writes[0], is_served.repeat(WARP, axis=1))

    return step
