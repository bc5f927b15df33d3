"""Make a checking build quick to run, without losing any fault that it would show.

That build keeps `float sum[8][8]` in memory, and spends dozens of instructions on the counters
and addresses of each `sum[i][j] += a[i] * b[j]`. They come out the same every time, so we work
them out once, on loading. `paths` follows the branches and unrolls loops of a fixed length,
`folding` computes what is constant, and `known` is what the two keep track of.

Unlike a compiler, this assumes nothing: every access to shared or global memory stays, in its
place, and a local variable leaves memory only if all its indices are constant and in range.
"""

from collections.abc import Mapping

import numpy as np

from ...ptx import flow
from ...ptx.instruction import Instruction, backward_slice
from ...ptx.opcodes import Role
from ...ptx.parser import Symbol
from .folding import Folder
from .paths import TooTangled, Walker


def _without_unused(code: list[Instruction]) -> list[Instruction]:
    """Drop the arithmetic whose results lead nowhere."""
    effects = {instruction for instruction in code if not instruction.is_pure}
    needed = effects | backward_slice(code, (name for i in effects for name in i.reads))
    return [instruction for instruction in code if instruction in needed]


def unroll(code: list[Instruction], symbols: Mapping[str, Symbol]) -> list[Instruction]:
    """Code that does the same in fewer steps."""
    blocks = flow.arrange(code)
    promoted = {name: symbol.size for name, symbol in symbols.items() if symbol.space == "local"}
    while True:  # hope to keep every local variable in registers, then give up those that cannot be
        folder = Folder(promoted, symbols)
        try:
            with np.errstate(all="ignore"):
                shorter = _without_unused(Walker(blocks, folder).walk())
        except TooTangled:
            return code
        addressed = {name for i in shorter if i.role is not Role.SHADOW_RECALL for name in i.reads}
        if not (stuck := (addressed | folder.reshaped) & promoted.keys()):
            return shorter
        promoted = {name: size for name, size in promoted.items() if name not in stuck}
