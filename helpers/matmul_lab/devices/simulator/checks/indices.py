"""Check each index of an array against its own axis.

`tile[y][x + 1]` can run off the end of its row and still be inside the tile, where no test of
the address would notice. The `index` instruction tests the indices themselves. Numba's checking
build comes with it; for CUDA C++ it is added here, from the address arithmetic of the `-G` build.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from ....compiler.program import Variable
from ..events import at, both, first
from ..machine import Batch, Step
from ..memory import WINDOW
from ..ptx import Instruction, is_number
from ..values import I64, reader


@dataclass(frozen=True)
class _Subscripts:
    """What is known of a register that points into an array."""

    variable: Variable
    indices: tuple[str, ...] = ()
    line: int = 0

    @property
    def stride(self) -> int:
        """The bytes that the next index counts in; 0 if every axis has its index."""
        rest = self.variable.shape[len(self.indices) :]
        return self.variable.itemsize * math.prod(rest[1:]) if rest else 0

    def then(self, index: str, scale: int, line: int) -> "_Subscripts | None":
        """The pointer plus `index * scale`, if that is the next subscript of one expression."""
        if not self.stride or (self.indices and line != self.line):
            return None
        if is_number(index) and int(index) * scale % self.stride == 0:
            index, scale = str(int(index) * scale // self.stride), self.stride
        if scale != self.stride:
            return None
        return replace(self, indices=(*self.indices, index), line=line)


def instrument(code: list[Instruction], variables: Mapping[str, Variable]) -> list[Instruction]:
    """Put an `index` instruction before each access of the form `array[i][j]`."""
    pointers = {name: _Subscripts(v) for name, v in variables.items() if len(v.shape) > 1}
    scaled: dict[str, tuple[str, int]] = {}
    checked = []
    for each in code:
        known = pointers.get(each.args[0]) if each.args else None
        result = each.results[0] if each.results else ""
        if each.op in ("mul", "shl") and each.args[1].isdigit() and each.mods[-1].endswith("64"):
            amount = int(each.args[1])
            scaled[result] = each.args[0], amount if each.op == "mul" else 1 << amount
        elif known and each.op in ("ld", "st", "atom"):
            if each.offset:
                known = known.then(str(each.offset), 1, each.line) or known
            if not known.stride and known.line == each.line:
                pairs = zip(known.indices, map(str, known.variable.shape), strict=True)
                args = (each.args[0], *(part for pair in pairs for part in pair))
                checked.append(Instruction("index", args=args, line=each.line))
        elif known and each.op == "add" and each.args[1] != "0":
            if further := known.then(*scaled.get(each.args[1], (each.args[1], 1)), each.line):
                pointers[result] = further
        elif known and each.op in ("mov", "cvt", "cvta", "add") and not known.indices:
            pointers[result] = known
        checked.append(each)
    return checked


def check(each: Instruction) -> Step:
    """`index pointer, i, rows, j, columns`. With `.wrap`, Python's negative indices are allowed."""
    readers = [reader(arg, I64) for arg in each.args]

    def step(batch: Batch) -> None:
        pointer, *rest = (read(batch.registers) for read in readers)
        indices, extents = rest[::2], rest[1::2]
        for axis, (index, extent) in enumerate(zip(indices, extents, strict=True)):
            outside = (index >= extent) | (index < (-extent if "wrap" in each.mods else 0))
            if outside.any() and (who := batch.spread(both(batch.mask, outside))).any():
                place = first(who)
                region = batch.run.memory.regions.get(at(pointer, place) >> WINDOW)
                batch.report(
                    "out-of-bounds",
                    "index",
                    each.line,
                    who,
                    region,
                    axis=axis,
                    # An unsigned index that fell below zero is shown as the negative number meant.
                    indices=[int(np.int64(at(i, place)).astype(np.int32)) for i in indices],
                    extents=[at(extent, place) for extent in extents],
                )

    return step
