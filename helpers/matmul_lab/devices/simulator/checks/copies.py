"""Find uses of shared memory that an asynchronous copy has yet to fill."""

import numpy as np

from ....runtime.memory import Array
from ..batch import Batch, Watcher
from ..events import Access, Rule, at, both, first, pick
from ..memory import Region

_WORD = 4  # bytes: no copy is smaller


def _words(batch: Batch, access: Access) -> list[Array]:
    """The words of its region that each thread touches."""
    start = access.region.positions(access.offset, batch.shape) // _WORD
    return [start + i for i in range(-(-access.width // _WORD))]


class UnawaitedCopies(Watcher):
    def begin(self, batch: Batch) -> None:
        self._lines: dict[Region, Array] = {}  # for each word, that of the copy in flight, or 0

    def _mark(self, batch: Batch, access: Access, line: int) -> None:
        if access.region not in self._lines:
            self._lines[access.region] = np.zeros(len(access.region.data) // _WORD + 1, np.int32)
        for words in _words(batch, access):
            self._lines[access.region][pick(words, access.mask, batch.shape)] = line

    def copy_starts(self, batch: Batch, access: Access) -> None:
        self._mark(batch, access, max(access.instruction.line, 1))

    def access(self, batch: Batch, access: Access) -> None:
        if not batch.copies and access.instruction.op != "cp.async":
            return
        if (lines := self._lines.get(access.region)) is None:
            return
        if access.instruction.op == "cp.async":  # it has landed
            return self._mark(batch, access, 0)
        for i, words in enumerate(_words(batch, access)):
            copied_on = lines.take(words, mode="wrap")
            if (who := batch.spread(both(access.mask, copied_on > 0))).any():
                batch.report(
                    Rule.COPY_AWAITED,
                    access.instruction.line,
                    who,
                    access.region,
                    verb=access.kind,
                    offset=at(access.offset, first(who)) + i * _WORD,
                    other_line=at(copied_on, first(who)),
                )
                return
