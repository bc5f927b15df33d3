"""`ldmatrix`, `stmatrix` and `movmatrix`, which move 8 x 8 squares of 16-bit numbers for `mma`."""

import numpy as np

from .....runtime.memory import Array
from .....runtime.specs import WARP
from ....ptx.instruction import Instruction
from ....ptx.opcodes import ALL, Effect, Pipe, Role, implements
from ....ptx.values import BITS
from ...engine.batch import Batch, Step
from ...engine.events import Access, both
from .. import accesses
from .fragments import Fragment, numbering, warp_wide, whole_warps

SIDE = 8
_ROW_BYTES = 16


def stacked(count: int) -> Fragment:
    """This many squares, one below another. Each takes one register."""
    rows = count * SIDE
    return Fragment(rows, SIDE, BITS[2], numbering(rows, SIDE, run=2, band=SIDE))


class Rows:
    """Lane i gives the address of row i, and it is that lane which is taken to move it."""

    def __init__(self, instruction: Instruction, kind: str) -> None:
        modifiers = warp_wide(instruction)
        self.squares = stacked(int(modifiers.require(("x1", "x2", "x4"))[1]))
        self.transposes = modifiers.has("trans")
        modifiers.finish(allowing=("shared", "m8n8", "b16"))
        self._instruction, self._kind = instruction, kind

    def targets(self, batch: Batch) -> list[Access]:
        running, batch.mask = batch.mask, whole_warps(batch, self._instruction)
        if (rows := self.squares.rows) < WARP:
            batch.mask = both(batch.mask, batch.threads % WARP < rows)
        is_idle = batch.mask is not None and not batch.mask.any()
        targets = [] if is_idle else accesses.find(batch, self._instruction, self._kind, _ROW_BYTES)
        batch.mask = running
        return accesses.only_shared(batch, targets)

    def turned(self, matrices: Array) -> Array:
        """Each warp's squares, transposed if the instruction asks for that."""
        squares = matrices.reshape(len(matrices), -1, SIDE, SIDE)
        return squares.swapaxes(2, 3) if self.transposes else squares


@implements("ldmatrix", Effect.LOAD, Role.SQUARES_LOAD)
def load(instruction: Instruction) -> Step:
    rows = Rows(instruction, "read")

    def step(batch: Batch) -> None:
        words = accesses.fetch_pieces(batch, rows.targets(batch), _ROW_BYTES)
        loaded = words.view(rows.squares.dtype).reshape(-1, WARP, SIDE)
        rows.squares.deal(batch, rows.turned(loaded), instruction.writes)

    return step


@implements("stmatrix", Effect.STORE, data=ALL)
def store(instruction: Instruction) -> Step:
    rows = Rows(instruction, "write")
    collect = rows.squares.collector(instruction.args)

    def step(batch: Batch) -> None:
        squares = rows.turned(collect(batch))
        by_lane = np.tile(squares.reshape(len(squares), -1), WARP // rows.squares.rows)
        accesses.put_pieces(batch, rows.targets(batch), by_lane)

    return step


@implements("movmatrix", Effect.EXCHANGE, Role.TRANSPOSE, data=ALL, cost={Pipe.SHUFFLE: 1})
def transpose(instruction: Instruction) -> Step:
    warp_wide(instruction).finish(allowing=("m8n8", "trans", "b16"))
    square = stacked(1)
    collect = square.collector(instruction.args)

    def step(batch: Batch) -> None:
        whole_warps(batch, instruction)
        square.deal(batch, collect(batch).swapaxes(1, 2), instruction.writes)

    return step
