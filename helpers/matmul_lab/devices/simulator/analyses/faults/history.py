"""Remember who has touched each cell of a region, in a fixed amount of memory."""

import numpy as np

from .....runtime.memory import Array
from ....ptx.values import I64
from ...engine.events import Access, Span

TIME_BITS = 34
_TIMES = (1 << TIME_BITS) - 1
_LAST_THREAD = (1 << 29) - 1


class History:
    """Who has touched each cell of a region in one way.

    A stamp is a thread's number and a time. Four stamps a cell stand for any number of threads:
    the highest and the lowest thread ever, and the highest and the lowest of the latest access.
    If any thread is in another warp or block than the one that comes next, one of these is too.
    """

    def __init__(self) -> None:
        self.stamps: Array | None = None
        self.pending: list[Access] = []  # not yet stamped; most reads never need to be
        self.backlog = 0

    def take_pending(self, span: Span) -> list[Access]:
        """Those that could touch these bytes, and any that must be stamped before them."""
        (low, high), taken, left = span, [], []
        for access in reversed(self.pending):
            if access.span[0] < high and low < access.span[1]:
                low, high = min(low, access.span[0]), max(high, access.span[1])
                taken.append(access)
            else:
                left.append(access)
        self.pending, self.backlog = left[::-1], self.backlog if left else 0
        return taken[::-1]

    def add(self, cells: Array, threads: Array, time: int, size: int) -> None:
        if self.stamps is None:
            self.stamps = np.zeros((4, size), I64)
        highest, lowest, last, first = self.stamps
        stamps = threads << TIME_BITS | time
        last[cells] = stamps
        first[cells[::-1]] = stamps[::-1]
        np.maximum.at(highest, cells, stamps)
        np.maximum.at(lowest, cells, stamps ^ _LAST_THREAD << TIME_BITS)

    def look_up(self, cells: Array) -> tuple[Array, Array]:
        """The four threads and the four times for each cell. A time of 0 means nobody."""
        assert self.stamps is not None
        stamps = self.stamps.take(cells, axis=1)
        threads = stamps >> TIME_BITS
        threads[1] ^= _LAST_THREAD
        return threads, stamps & _TIMES
