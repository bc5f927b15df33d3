"""`setmaxnreg`, by which a block's warps give up registers, or wait to take those given up."""

from dataclasses import replace
from typing import Any

import numpy as np

from ....runtime.memory import Array
from ....runtime.specs import WARP
from ...ptx.instruction import Instruction, Register
from ...ptx.opcodes import Effect
from ...ptx.values import I64, U32
from ..engine.batch import Batch
from ..engine.events import Place, Poll
from ..engine.executable import FIRST_REGISTERS
from . import runs


class _Pool:
    def __init__(self, batch: Batch) -> None:
        # For each warp: the registers that each of its threads has beyond those it started with.
        self.taken = np.zeros((batch.shape[0], batch.shape[1] // WARP), I64)


def _with_first(trade: Instruction) -> list[Instruction]:
    return [replace(trade, args=(*trade.args, Register(FIRST_REGISTERS)))]


@runs("setmaxnreg", Effect.ORDER, takes=[U32, U32], expand=_with_first, polls=True)
def trade(batch: Batch, instruction: Instruction, *numbers: Array) -> Array:
    taken, (wanted, first) = batch.state(_Pool).taken, (number.item() for number in numbers)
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
    return is_served.repeat(WARP, axis=1)
