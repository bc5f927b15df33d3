"""Make a checking build quick to run, without losing any fault that it would show.

That build keeps `float sum[8][8]` in memory, and spends dozens of instructions on the counters
and addresses of each `sum[i][j] += a[i] * b[j]`. They come out the same every time, so we work
them out once, on loading. `paths` follows the branches and unrolls loops of a fixed length,
`folding` computes what is constant, and `known` is what the two keep track of.

Unlike a compiler, this assumes nothing: every access to shared or global memory stays, in its
place, and a local variable leaves memory only if all its indices are constant and in range.
"""

from collections.abc import Collection, Mapping

import numpy as np

from .. import flow
from ..ptx import Instruction, Symbol
from .folding import Folder, is_pure
from .paths import TooTangled, Walker


def _without_unused(code: list[Instruction]) -> list[Instruction]:
    """Drop the arithmetic whose results lead nowhere."""
    sources: dict[str, list[Instruction]] = {}
    for each in filter(is_pure, code):
        for name in each.results:
            sources.setdefault(name, []).append(each)
    pending = [each for each in code if not is_pure(each)]
    needed = set(pending)
    while pending:
        for name in pending.pop().reads:
            found = sources.pop(name, [])
            needed.update(found)
            pending += found
    return [each for each in code if each in needed]


def unroll(
    code: list[Instruction], symbols: Mapping[str, Symbol], given: Collection[str]
) -> list[Instruction]:
    """Code that does the same in fewer steps. `given` are the registers that start out set."""
    blocks = flow.arrange(code)
    promoted = {name: symbol.size for name, symbol in symbols.items() if symbol.space == "local"}
    while True:  # hope to keep every local variable in registers, then give up those that cannot be
        folder = Folder(promoted, symbols, given)
        try:
            with np.errstate(all="ignore"):
                shorter = _without_unused(Walker(blocks, folder).walk())
        except TooTangled:
            return code
        addressed = {name for each in shorter for name in each.reads[each.op == "recall" :]}
        if not (stuck := (addressed | folder.reshaped) & promoted.keys()):
            return shorter
        promoted = {name: size for name, size in promoted.items() if name not in stuck}
