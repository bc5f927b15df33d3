"""Remember who has touched each cell of a region, in a fixed amount of memory."""

import numpy as np

from .....runtime.memory import Array
from ....ptx.values import I64, same
from ...engine.events import Access, Span

TIME_BITS = 34
_TIMES = (1 << TIME_BITS) - 1
_FLAT, _PAGE_BITS = 1 << 18, 8  # the stamps of a region of more cells are kept in pages
_LAST_THREAD = (1 << 29) - 1


class History:
    """Who has touched each cell of a region in one way.

    A stamp is a thread's number and a time. Four stamps a cell stand for any number of threads:
    the highest and the lowest thread ever, and the highest and the lowest of the latest access.
    If any thread is in another warp or block than the one that comes next, one of these is too.
    """

    def __init__(self) -> None:
        self.stamps: Array | None = None
        self._pages: Array | None = None  # of a large region: where each one's stamps are, or 0
        self._page_bits, self._used = _PAGE_BITS, 1  # page 0 stays blank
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

    def refine(self, parts: int) -> None:
        """Cut each cell into so many."""
        if self.stamps is not None:
            self.stamps = self.stamps.repeat(parts, axis=1)
            self._page_bits += parts.bit_length() - 1

    def _open_pages(self, pages: Array, wanted: Array) -> None:
        new = np.unique(wanted[pages[wanted] == 0])
        pages[new], self._used = self._used + np.arange(len(new)), self._used + len(new)
        while self.stamps is not None and self.stamps.shape[1] < self._used << self._page_bits:
            self.stamps = np.hstack([self.stamps, np.zeros_like(self.stamps)])

    def _places(self, cells: Array) -> Array:
        if self._pages is None:
            return cells
        page, inside = cells >> self._page_bits, cells & (1 << self._page_bits) - 1
        return same(self._pages[page] << self._page_bits | inside)

    def latest(self, cells: Array) -> Array:
        """The highest thread of the latest access to each cell, above its time."""
        return np.zeros_like(cells) if self.stamps is None else self.stamps[2, self._places(cells)]

    def add(self, cells: Array, threads: Array, time: int, size: int) -> None:
        if self.stamps is None:
            self.stamps = np.zeros((4, min(size, _FLAT)), I64)
            self._pages = np.zeros((size >> _PAGE_BITS) + 1, I64) if size > _FLAT else None
        if self._pages is not None:
            self._open_pages(self._pages, cells >> self._page_bits)
        cells = self._places(cells)
        highest, lowest, last, first = self.stamps
        stamps = threads << TIME_BITS | time
        last[cells] = stamps
        first[cells[::-1]] = stamps[::-1]
        np.maximum.at(highest, cells, stamps)
        np.maximum.at(lowest, cells, stamps ^ _LAST_THREAD << TIME_BITS)

    def look_up(self, cells: Array) -> tuple[Array, Array]:
        """The four threads and the four times for each cell. A time of 0 means nobody."""
        assert self.stamps is not None
        stamps = self.stamps.take(self._places(cells), axis=1)
        threads = stamps >> TIME_BITS
        threads[1] ^= _LAST_THREAD
        return threads, stamps & _TIMES
