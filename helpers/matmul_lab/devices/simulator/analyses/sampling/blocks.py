"""Choose the blocks that stand for a grid."""

import math
from collections.abc import Sequence

import numpy as np

from .....runtime.launch import Launch
from .....runtime.memory import Array
from ....ptx.instruction import forward_slice
from ....ptx.opcodes import Role
from ...engine.executable import Executable
from ...engine.layout import clusters_of

_GOLDEN = (math.sqrt(5) - 1) / 2
_MOST_BITS = 9  # of a block's number, that are each taken for an axis: enough for a wave of tiles
_DIVIDING = Role.DIVIDE, Role.REMAINDER, Role.SHIFT_RIGHT, Role.AND, Role.EXTRACT


def _finds_its_tile(executable: Executable) -> bool:
    """Whether a block works out a row and a column, or the like, from `blockIdx.x` alone."""
    code = list(executable.instructions)
    numbers = forward_slice(code, ["%ctaid.x"]) - forward_slice(code, ["%tid.x", "%tid.y"])
    divisions = (i for i in code if i.role in _DIVIDING or "hi" in i.mods)
    return any(numbers.intersection(i.reads) for i in divisions)


def _spread(blocks: int, count: int) -> Array:
    """Evenly in the grid's order, and at no regular place in their rows.

    Each has its mirror image beside it. So if the work grows steadily along any axis, as under a
    causal mask, the sample's average is the grid's.
    """
    if blocks <= count:
        return np.arange(blocks)
    pairs = np.arange(max(count // 2, 1))
    half = ((pairs + (pairs + 1) * _GOLDEN % 1) / len(pairs) * blocks / 2).astype(np.int64)
    return np.union1d(half, blocks - 1 - half)


class Choice:
    """About `count` blocks from all over the grid, a block with its neighbours, and `also`."""

    def __init__(self, launch: Launch, build: Executable, count: int, also: Sequence[int]) -> None:
        x, y, z = launch.grid
        centre = ((z - 1) // 2 * y + (y - 1) // 2) * x + (x - 1) // 2
        strides = [int(x > 1), x * (y > 1), x * y * (z > 1)]
        self.axes: tuple[float, ...] = x, y, z  # blocks along each, in the order that they start
        if x > 2 and _finds_its_tile(build):  # its true axes are hidden in the bits of x
            bits = min(x.bit_length() - 2, _MOST_BITS)
            centre -= (x - 1) // 2 % (2 << bits)
            strides[:1] = (1 << bit for bit in range(bits + 1))
            self.axes = *[2] * bits, x / 2**bits, y, z
        spread, beside = _spread(launch.blocks, count), [centre + n for n in (0, *strides)]
        self.blocks = np.unique(clusters_of(launch, build, np.union1d(spread, [*beside, *also])))
        self.shares = np.isin(self.blocks, spread) / len(spread)  # of the grid that each stands for
        # The places in `blocks` of one block, and of the next on each axis
        self.neighbours = np.searchsorted(self.blocks, beside).tolist()
