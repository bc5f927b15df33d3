"""Turn the patterns of addresses that compiled code has tallied into counts."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from ....runtime.memory import Array
from ..analyses.counts.counting import Counting
from .records import LANES, SPACES
from .sites import Site


class Requests:
    """Those of one worker. They are kept apart until it is known that its run will stand."""

    def __init__(self, counting: Counting, sites: Sequence[Site]) -> None:
        self._counting, self._sites = counting, sites
        self.by_line = defaultdict[int, Counter[str]](Counter)
        self.constant_bytes = 0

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
            self.by_line[instruction.line].update(counts)
            if space == "const":
                self.constant_bytes += site.width * int(is_active.sum(axis=1) @ times)
