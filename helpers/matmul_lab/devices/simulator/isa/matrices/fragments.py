"""A fragment is a small matrix that is spread over the registers of a warp's 32 lanes.

It is made of tiles of 8 rows. Lanes 4r to 4r + 3 share row r of each tile, and each holds a run of
neighbours: two sums, or as many factors as fill a register. The tiles are taken a band of rows at a
time, down and then across. B is held transposed.

The PTX manual gives this layout for `mma`. For `wmma` it promises none, and this is an H100's.
"""

import functools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .....runtime.memory import Array
from .....runtime.specs import WARP
from ....ptx.instruction import Instruction, Operand
from ....ptx.values import BITS, TYPES, Type, reader
from ...engine.batch import Batch
from ...engine.events import Mask, Rule, at, first
from ..arithmetic.formats import FORMATS, TF32
from ..arithmetic.modifiers import Modifiers

FLOATS = FORMATS | {"tf32": TF32}
ELEMENTS: dict[str, Type] = {
    **{kind: form.register for kind, form in FLOATS.items()},
    **{kind: TYPES[kind] for kind in ("s8", "u8", "s32")},
}
TILE_ROWS, LANES_IN_ROW = 8, 4


class Shape(NamedTuple):
    """Of a product of an m x k matrix and a k x n one."""

    m: int
    n: int
    k: int


def take_shape(modifiers: Modifiers, shapes: Sequence[str]) -> Shape:
    return Shape(*map(int, re.findall(r"\d+", modifiers.require(shapes))))


def warp_wide(instruction: Instruction) -> Modifiers:
    """Its modifiers, less the two which say that all lanes must run it together."""
    modifiers = Modifiers(instruction.op, instruction.mods)
    modifiers.require(("sync",))
    modifiers.require(("aligned",))
    return modifiers


def whole_warps(batch: Batch, instruction: Instruction, size: int = WARP) -> Mask:
    """The running threads, less any whose group of `size` is not all here. Those are reported."""
    if batch.mask is None and batch.shape[1] % size == 0:
        return None
    starts = range(0, batch.shape[1], size)
    arrived = np.add.reduceat(batch.active, starts, axis=1, dtype=np.int16).repeat(size, axis=1)
    whole = arrived[:, : batch.shape[1]] == size
    if (partial := batch.active & ~whole).any():
        facts = {"arrived": at(arrived, first(partial)), "size": size, "caller": instruction.caller}
        batch.report(Rule.WHOLE_WARP, instruction.line, partial, None, **facts)
        return np.asarray(whole)
    return batch.mask


def numbering(rows: int, columns: int, run: int, band: int) -> Array:
    """For each lane and each `x[i]`, the element's number in the row-major matrix."""
    lane, i = np.ogrid[:WARP, : rows * columns // WARP]
    tile, in_run = np.divmod(i, run)
    stack, down = np.divmod(tile, min(band, rows) // TILE_ROWS)
    bands_above, across = np.divmod(stack, columns // (LANES_IN_ROW * run))
    row = bands_above * band + down * TILE_ROWS + lane // LANES_IN_ROW
    return np.asarray(row * columns + (across * LANES_IN_ROW + lane % LANES_IN_ROW) * run + in_run)


@dataclass(frozen=True, eq=False)
class Fragment:
    rows: int
    columns: int
    dtype: Type
    held: Array  # as `numbering` gives it

    @property
    def word(self) -> Type:
        return BITS[max(self.dtype.itemsize, 4)]

    @property
    def registers(self) -> int:
        """How many each lane needs. Those that WMMA has beyond these are copies."""
        return self.rows * self.columns * self.dtype.itemsize // (self.word.itemsize * WARP)

    def collector(self, operands: Sequence[Operand]) -> Callable[[Batch], Array]:
        """A function that gives each warp's matrix, from these registers."""
        readers = [reader(operand, self.word) for operand in operands[: self.registers]]
        order = np.argsort(self.held, axis=None).reshape(self.rows, self.columns)

        def collect(batch: Batch) -> Array:
            words = np.empty((*batch.shape, len(readers)), self.word)
            for i, read in enumerate(readers):
                words[:, :, i] = read(batch.registers)
            return words.view(self.dtype).reshape(-1, order.size).take(order, axis=1)

        return collect

    def deal(self, batch: Batch, matrices: Array, names: Sequence[str]) -> None:
        """Share out each warp's matrix among its lanes' registers."""
        held = matrices.reshape(len(matrices), -1).take(self.held, axis=1)
        words = list(held.view(self.word).reshape(*batch.shape, -1).transpose(2, 0, 1).copy())
        batch.write_all(names, words * (len(names) // len(words)))


@functools.cache
def fragment(role: str, shape: Shape, kind: str) -> Fragment:
    """The fragment "a", "b", "c" or "d" of a product.

    A tensor core multiplies 16 rows by 8 columns at a time. So where m is less than n, it works
    out the transposed product, and A and B change places.
    """
    (m, n, k), dtype = shape, ELEMENTS[kind]
    is_transposed = m < n
    if role in ("a", "b"):
        rows, is_left = m if role == "a" else n, (role == "a") != is_transposed
        run = max(4 // dtype.itemsize, 1)
        return Fragment(rows, k, dtype, numbering(rows, k, run, band=16 if is_left else 8))
    if not is_transposed:
        return Fragment(m, n, dtype, numbering(m, n, run=2, band=16))
    column, row = np.divmod(numbering(n, m, run=2, band=16), m)
    return Fragment(m, n, dtype, row * n + column)
