"""Count how a launch shares out its work. Totals alone are the same if one thread does it all."""

from collections import Counter

import numpy as np

from ...runtime.memory import Array
from .batch import Batch, Watcher
from .counting import flops
from .events import Access, Mask
from .flow import BasicBlock
from .instruction import Instruction
from .loader import Executable


class Workload(Watcher):
    """Keeps a tally for each thread. One that is alike for all of them stays one number."""

    def __init__(self, executable: Executable) -> None:
        self._flops = {block: sum(map(flops, block.body)) for block in executable.blocks}
        self._counts = Counter[str]()
        self._batch: Batch | None = None
        self._tallies: dict[str, Array] = {}

    def _add(self, name: str, amount: int, mask: Mask) -> None:
        each_thread = np.int64(amount) * (1 if mask is None else mask)
        self._tallies[name] = self._tallies.get(name, 0) + np.atleast_2d(each_thread)

    def begin(self, batch: Batch) -> None:
        self._finish_batch()
        self._batch = batch

    def _finish_batch(self) -> None:
        if self._batch and (stores := self._tallies.pop("stores", None)) is not None:
            self._counts["writing_threads"] += self._batch.count(stores > 0)
        for name, tally in self._tallies.items():
            self._counts[name] = max(self._counts[name], int(tally.max()))
        self._tallies = {}

    def run(self, batch: Batch, block: BasicBlock) -> None:
        if self._flops[block]:
            self._add("max_thread_flops", self._flops[block], batch.mask)

    def access(self, batch: Batch, access: Access) -> None:
        space = access.region.space
        if access.kind != "write" and space in ("global", "shared"):
            self._add("max_thread_loads", 1, access.mask)
        if space == "const":
            self._counts["constant_load_bytes"] += access.width * batch.count(access.mask)
        if access.kind != "read" and space == "global":
            self._add("stores", 1, access.mask)

    def barrier(self, batch: Batch, arrivals: list[tuple[Instruction, Mask]]) -> None:
        for _, mask in arrivals:
            self._add("barriers", 1, mask)

    def result(self) -> dict[str, int]:
        self._finish_batch()
        return dict(self._counts)
