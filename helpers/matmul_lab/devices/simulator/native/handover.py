"""Let the interpreter go on with a block from where compiled code ran out of fuel.

A fault may come after a million iterations, which the interpreter would take minutes to reach.
"""

import numpy as np

from ....runtime.specs import WARP
from ...ptx.flow import BasicBlock
from ...ptx.values import BOOL
from ..engine.batch import Batch, Watcher
from ..engine.executable import Executable
from ..engine.loops import Loop, Reason, Stopped
from .records import LANES
from .workers import Worker


class Handover(Watcher):
    """It gives a batch of that one block the worker's state, and stops it after so many steps."""

    def __init__(self, worker: Worker, build: Executable, steps: int) -> None:
        self._worker, self._build, self._steps = worker, build, steps
        self.is_over = False  # whether it was this that stopped the batch

    def begin(self, batch: Batch) -> None:
        worker, tracer = self._worker, self._worker.job.tracer
        for name, (offset, dtype, lanes) in tracer.slots.items():
            if name not in batch.registers:
                size = 4 if dtype == BOOL else dtype.itemsize * lanes
                raw = worker.frames[:, offset : offset + size].copy()
                values = raw.view("u4") >> LANES & 1 == 1 if dtype == BOOL else raw.view(dtype)
                batch.registers[name] = np.broadcast_to(values, (len(raw), WARP)).reshape(1, -1)
        for region, (data, shadow) in worker.places.items():
            size = min(len(region.data), len(data))
            region.data[:size] = data[:size]
            if region.shadow:
                bits = region.shadow.data[:size]
                bits &= shadow[:size]
        # The warps before the one that was running have reached the barrier, or have ended.
        running = (int(worker.context["frame"]) - worker.frames.ctypes.data) // tracer.frame_bytes
        words = worker.frames[:, slice(*tracer.masks)].copy().view("u4").T
        batch.starts, is_ahead = {}, batch.threads < running * WARP
        for block, column in zip(self._build.blocks, words, strict=False):
            mask = (column[:, None] >> LANES & 1 == 1).reshape(1, -1)
            if (mask & ~is_ahead).any():
                batch.starts[block] = mask & ~is_ahead
            if (mask & is_ahead).any():
                barrier = next(b for b in self._build.blocks if b.next == [block])
                batch.at_barrier[barrier] = mask & is_ahead

    def iterate(self, batch: Batch, end: BasicBlock, steps: int) -> None:
        if steps > self._steps:
            self.is_over = True
            raise Stopped(Loop(end), Reason.TOO_LONG, batch.active, 0)
