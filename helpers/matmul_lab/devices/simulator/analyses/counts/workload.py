"""Count how a launch shares out its work. Totals alone are the same if one thread does it all."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from .....runtime.memory import Array
from ....ptx.flow import BasicBlock
from ....ptx.instruction import Instruction
from ...engine.batch import Batch, Watcher
from ...engine.events import Access, Mask
from ...engine.executable import Executable
from .counting import flops

_SUMS = ("writing_threads", "constant_load_bytes")  # the rest are the most of any thread


class Workload(Watcher):
    """Keeps a tally for each thread. One that is alike for all of them stays one number."""

    def __init__(self, executable: Executable) -> None:
        self._flops = {block: sum(map(flops, block.body)) for block in executable.blocks}
        self._counts = Counter[str]()
        self._tallies: dict[Batch, dict[str, Array]] = {}

    def _add(self, batch: Batch, name: str, amount: int, mask: Mask) -> None:
        tallies = self._tallies[batch.whole]
        each_thread = np.int64(amount) * (1 if mask is None else mask)
        tallies[name] = tallies.get(name, 0) + np.atleast_2d(each_thread)

    def begin(self, batch: Batch) -> None:
        self._tallies[batch] = {}

    def end(self, batch: Batch) -> None:
        tallies = self._tallies.pop(batch)
        if (stores := tallies.pop("stores", None)) is not None:
            self.add({"writing_threads": batch.count(stores > 0)})
        self.add({name: int(tally.max()) for name, tally in tallies.items()})

    def add(self, counts: Mapping[str, int]) -> None:
        """Those of some more blocks."""
        for name, count in counts.items():
            old = self._counts[name]
            self._counts[name] = old + count if name in _SUMS else max(old, count)

    def run(self, batch: Batch, block: BasicBlock) -> None:
        if self._flops[block]:
            self._add(batch, "max_thread_flops", self._flops[block], batch.mask)

    def access(self, batch: Batch, access: Access) -> None:
        space = access.region.space
        if access.kind != "write" and space in ("global", "shared"):
            self._add(batch, "max_thread_loads", 1, access.mask)
        if space == "const":
            self._counts["constant_load_bytes"] += access.width * batch.count(access.mask)
        if access.kind != "read" and space == "global":
            self._add(batch, "stores", 1, access.mask)

    def barrier(self, batch: Batch, arrivals: list[tuple[Instruction, Mask]]) -> None:
        for _, mask in arrivals:
            self._add(batch, "barriers", 1, mask)

    def depart(self, batch: Batch, phases: Array, mask: Array) -> None:
        self._add(batch, "barriers", 1, mask)

    def unit_access(self, batch: Batch, access: Access) -> None:
        if access.kind != "read" and access.region.space == "global":
            self._add(batch, "stores", 1, batch.whole.mask)

    def result(self) -> dict[str, int]:
        for batch in list(self._tallies):  # those that were stopped
            self.end(batch)
        return dict(self._counts)
