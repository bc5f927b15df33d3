"""Find uses of shared memory that an asynchronous copy has yet to fill."""

import numpy as np

from .....runtime.memory import Array
from ....ptx.opcodes import Role
from ...engine.batch import Batch, Watcher
from ...engine.events import Access, Rule, at, both, first, pick
from ...engine.regions import Region
from ...isa.async_copies import COPIES

_WORD = 4  # bytes: no copy is smaller


def _words(batch: Batch, access: Access) -> list[Array]:
    """The words of its region that each thread touches."""
    start = access.region.positions(access.offset, batch.shape) // _WORD
    return [start + i for i in range(-(-access.width // _WORD))]


class UnawaitedCopies(Watcher):
    def __init__(self) -> None:
        # For each word, the line of the copy that is in flight to it, or 0.
        self._lines: dict[Batch, dict[Region, Array]] = {}

    def begin(self, batch: Batch) -> None:
        self._lines[batch] = {}

    def end(self, batch: Batch) -> None:
        del self._lines[batch]

    def _mark(self, batch: Batch, access: Access, line: int) -> None:
        if access.region not in (lines := self._lines[batch.whole]):
            lines[access.region] = np.zeros(len(access.region.data) // _WORD + 1, np.int32)
        for words in _words(batch, access):
            lines[access.region][pick(words, access.mask, batch.shape)] = line

    def copy_starts(self, batch: Batch, access: Access) -> None:
        self._mark(batch, access, max(access.instruction.line, 1))

    def access(self, batch: Batch, access: Access) -> None:
        has_landed = access.instruction.role is Role.ASYNC_COPY
        if not batch.queues[COPIES].pending and not has_landed:
            return
        if (lines := self._lines[batch.whole].get(access.region)) is None:
            return
        if has_landed:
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

    unit_access = access
