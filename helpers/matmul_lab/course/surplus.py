"""Find the blocks that matter in a grid which is far too large, so that it can still be graded.

A grid given in threads, such as (N, M), is a thousand times too large, and yet a guarded kernel is
right. So a few blocks along each axis are tried first, to see how far the writing goes.
"""

import math

import numpy as np

from ..devices.simulator import SIMULATOR, Access, Batch, Watcher, load
from ..display.numerals import counted
from ..runtime.launch import Launch
from ..runtime.memory import Array
from ..runtime.specs import WARP

_FEW_THREADS = 1 << 18  # a launch of no more is run whole, with no questions asked
_LEAST_EXCESS = 4  # times as many blocks as may write, for the rest to be left out


class _Writers(Watcher):
    def __init__(self) -> None:
        self.blocks: set[int] = set()

    def access(self, batch: Batch, access: Access) -> None:
        if access.kind != "read" and access.region.space == "global":
            self.blocks.update(batch.blocks[batch.spread(access.mask).any(axis=1)].tolist())


def _stops(length: int) -> list[int]:
    """0, 1, 2, 4 and so on, to the last place of an axis."""
    return sorted({0, length - 1, *(1 << n for n in range((length - 1).bit_length()))})


class Surplus:
    """Chooses the blocks to run, and remembers what to tell the student."""

    def __init__(self) -> None:
        self.note = ""

    def choose(self, launch: Launch) -> Array:
        """The corner of the grid that writes, with a rim and a sample of the blocks that do not."""
        if launch.blocks * max(launch.threads, WARP) <= _FEW_THREADS:
            return np.arange(launch.blocks)
        strides = (1, launch.grid[0], launch.grid[0] * launch.grid[1])
        axes = [(_stops(n), stride) for n, stride in zip(launch.grid, strides, strict=True)]
        tried = np.unique([stop * stride for stops, stride in axes for stop in stops])
        SIMULATOR.replay(launch, load(launch.program.ptx()), writers := _Writers(), tried)
        sides = []
        for stops, stride in axes:
            last = max((stop for stop in stops if stop * stride in writers.blocks), default=0)
            sides.append(1 + next((stop for stop in stops if stop > last), last))
        if _LEAST_EXCESS * math.prod(sides) > launch.blocks:
            return np.arange(launch.blocks)
        self.note = self.note or (
            f"The grid is far too large: {launch.blocks:,} blocks of "
            f"{counted(launch.threads, 'thread')}, "
            "of which only a few blocks write anything. A grid counts blocks, not threads: divide "
            "each side of the output by what one block covers, with lab.cdiv. Of the surplus "
            "blocks, only a sample was checked."
        )
        corner = np.tensordot(strides, np.indices(sides), 1).ravel()
        return np.unique([*corner, *tried, launch.blocks // 2, launch.blocks - 1])
