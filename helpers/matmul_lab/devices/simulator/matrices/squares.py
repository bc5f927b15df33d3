"""`ldmatrix` and `movmatrix`, which put 8 x 8 squares of 16-bit numbers in registers for `mma`."""

import numpy as np

from ....runtime.specs import WARP
from .. import accesses
from ..batch import Batch, Step, implements
from ..events import Rule, both, spread
from ..instruction import Instruction
from ..values import BITS, U32
from .fragments import Fragment, numbering, warp_wide, whole_warps

SIDE = 8
_ROW_BYTES = 16


def stacked(count: int) -> Fragment:
    """This many squares, one below another. Each takes one register."""
    rows = count * SIDE
    return Fragment(rows, SIDE, BITS[2], numbering(rows, SIDE, run=2, band=SIDE))


@implements("ldmatrix")
def load(instruction: Instruction) -> Step:
    """Lane i gives the address of row i, and it is that lane which is taken to read it."""
    modifiers = warp_wide(instruction)
    squares = stacked(int(modifiers.require(("x1", "x2", "x4"))[1]))
    transposes = modifiers.has("trans")
    modifiers.has("shared")
    modifiers.finish(allowing=("m8n8", "b16"))
    find = accesses.locator(instruction, "read", _ROW_BYTES)

    def step(batch: Batch) -> None:
        running, batch.mask = batch.mask, whole_warps(batch, instruction)
        if squares.rows < WARP:
            batch.mask = both(batch.mask, np.arange(batch.shape[1])[None] % WARP < squares.rows)
        targets = find(batch) if batch.mask is None or batch.mask.any() else []
        for region, _, who, _ in targets:
            if region.space != "shared":
                batch.report(Rule.IN_SHARED, instruction.line, batch.spread(who), region)
        values = accesses.fetch(batch, instruction, targets, U32, _ROW_BYTES // U32.itemsize)
        batch.mask = running
        rows = np.stack([spread(value, batch.shape) for value in values], axis=-1)
        loaded = rows.view(squares.dtype).reshape(-1, WARP // SIDE, SIDE, SIDE)
        squares.deal(batch, loaded.swapaxes(2, 3) if transposes else loaded, instruction.writes)

    return step


@implements("movmatrix")
def transpose(instruction: Instruction) -> Step:
    warp_wide(instruction).finish(allowing=("m8n8", "trans", "b16"))
    square = stacked(1)
    collect = square.collector(instruction.args)

    def step(batch: Batch) -> None:
        whole_warps(batch, instruction)
        square.deal(batch, collect(batch).swapaxes(1, 2), instruction.writes)

    return step
