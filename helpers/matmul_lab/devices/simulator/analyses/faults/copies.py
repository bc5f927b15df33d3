"""Find uses of shared memory that an asynchronous copy has yet to fill."""

import numpy as np

from .....runtime.memory import Array
from ....ptx.opcodes import Role
from ...engine.batch import Batch, Watcher
from ...engine.events import Access, Rule, both, pick
from ...engine.regions import Region
from ...isa.async_copies import COPIES

_WORD = 4  # bytes: no copy is smaller


def _words(batch: Batch, access: Access) -> list[Array]:
    """The words of its region that each thread touches."""
    start = access.region.positions(access.offset, batch.shape) // _WORD
    return [start + i for i in range(-(-access.width // _WORD))]


def _in_flight(batch: Batch) -> dict[Region, Array]:
    """For each word of its regions, the line of the copy that is in flight to it, or 0."""
    return {}


def _mark(batch: Batch, access: Access, line: int) -> None:
    if access.region not in (lines := batch.state(_in_flight)):
        lines[access.region] = np.zeros(len(access.region.data) // _WORD + 1, np.int32)
    for words in _words(batch, access):
        lines[access.region][pick(words, access.mask, batch.shape)] = line


class UnawaitedCopies(Watcher):
    def copy_starts(self, batch: Batch, access: Access) -> None:
        _mark(batch, access, max(access.instruction.line, 1))

    def access(self, batch: Batch, access: Access) -> None:
        if access.region not in (lines := batch.state(_in_flight)):
            return
        if access.instruction.role is Role.ASYNC_COPY:  # which has landed
            return _mark(batch, access, 0)
        for i, words in enumerate(_words(batch, access) if batch.queues[COPIES].pending else ()):
            copied_on = lines[access.region].take(words, mode="wrap")
            if (who := both(access.mask, copied_on > 0)).any():
                line, offset = access.instruction.line, access.offset + i * _WORD
                facts = {"verb": access.kind, "offset": offset, "other_line": copied_on}
                return batch.report(Rule.COPY_AWAITED, line, who, access.region, **facts)

    unit_access = access
