"""Turn the basic blocks and the patterns of addresses that compiled code tallies into counts."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from ....runtime.memory import Array
from ...ptx.flow import BasicBlock
from ..analyses.counts.counting import Counting
from .records import LANES, RUN, SPACES
from .sites import Site


class Tally:
    """One worker's. It is kept apart until it is known that the worker's run will stand."""

    def __init__(
        self, counting: Counting, sites: Sequence[Site], blocks: Sequence[BasicBlock]
    ) -> None:
        self._counting, self._sites, self._blocks = counting, sites, blocks
        self._by_line = defaultdict[int, Counter[str]](Counter)
        self.constant_bytes = 0
        self._rows: dict[int, Array] = {}  # by state
        self._states: dict[int, int] = {}  # by the address of a row

    def row(self, state: int) -> int:
        if state not in self._rows:
            self._rows[state] = np.zeros(len(self._blocks), RUN)
            self._states[self._rows[state].ctypes.data] = state
        return self._rows[state].ctypes.data

    def follow(self, row: int, rank: int) -> None:
        """Fill in the row that comes after this basic block."""
        onward, _ = self._counting.overlap.follow(state := self._states[row], self._blocks[rank])
        self._rows[state]["onward"][rank] = self.row(onward)

    def commit(self) -> None:
        for state, row in self._rows.items():
            for block, (_, warps, threads, forks) in zip(self._blocks, row.tolist(), strict=True):
                if warps:
                    self._counting.add_runs(block, state, warps, threads)
                    self._counting.add_forks(block.ending, forks)
        for line, counts in self._by_line.items():
            self._counting.add(line, counts)

    def add(self, patterns: Array, site_numbers: Array) -> None:
        for number, space in {*zip(site_numbers, patterns["space"], strict=True)}:
            ours = patterns[(site_numbers == number) & (patterns["space"] == space)]
            self._add(self._sites[number], SPACES[space], ours)

    def _add(self, site: Site, space: str, patterns: Array) -> None:
        is_active, times = (
            patterns["mask"][:, None] >> LANES & 1 == 1,
            patterns["times"].astype(int),
        )
        kind = "write" if site.action == "land" else site.action
        for instruction, delta in site.members:
            rows = np.where(is_active, (patterns["offsets"] + np.uint32(delta)).astype(int), -1)
            counts = self._counting.of_requests(instruction, kind, space, site.width, rows, times)
            self._by_line[instruction.line].update(counts)
            if space == "const":
                self.constant_bytes += site.width * int(is_active.sum(axis=1) @ times)
