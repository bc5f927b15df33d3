"""Notice a host clock that is stopped before the kernel that it times has been waited for.

A timer is read twice. So an odd number of reads between two calls starts or stops one, and an even
number times only the host's own work.
"""

from dataclasses import dataclass

from .report import Mistake, Report
from .sources import Place

_TOO_EARLY = (
    "A clock is read before this launch and again after it, with no wait in between. A launch "
    "returns at once, so that is only the time to issue it. Call cudaDeviceSynchronize() before "
    "the second reading."
)


@dataclass
class Clocks:
    reads: int = 0  # so far
    _is_started: bool = False  # whether one has been read since the GPU was last idle
    _timed: Place | None = None  # the last launch since then
    _suspect: Place | None = None  # one after which a clock was read too early

    def launched(self, place: Place) -> None:
        self._timed, self._suspect = place if self._is_started else None, None

    def look(self, reads: int, is_idle: bool, is_last: bool, report: Report) -> None:
        """Before each call. A clock that is read again after the wait has the true time."""
        new, self.reads = reads - self.reads, reads
        if is_idle:
            if self._suspect and new % 2 == 0:
                report.warning(Mistake.NOT_WAITED_FOR, self._suspect, _TOO_EARLY)
            self._is_started, self._timed, self._suspect = bool(new), None, None
        elif new:
            self._suspect = self._timed if new % 2 else self._suspect
            self._is_started, self._timed = True, None
        if is_last and self._suspect:
            report.warning(Mistake.NOT_WAITED_FOR, self._suspect, _TOO_EARLY)
