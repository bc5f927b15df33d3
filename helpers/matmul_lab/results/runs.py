"""The result of running a whole program."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from ..errors import Fault
from .showing import Showable
from .versions import Version


@dataclass(frozen=True, eq=False, repr=False)
class ProgramRun(Showable):
    """True only if the program's status is 0 and it made no mistake."""

    output: str  # its stdout and its stderr, in the order in which it wrote them
    status: int  # its exit status, or minus the number of the signal that ended it
    faults: tuple[Fault, ...] = ()
    warnings: tuple[Fault, ...] = ()  # of things that a right program may do too
    caveats: tuple[str, ...] = ()  # what was left unchecked
    note: str = ""  # where it ran and where its times come from, which differs between machines
    versions: Collection[Version] = ()
    profile: Mapping[str, Sequence[float]] | None = None  # the seconds of each launch and copy

    def __bool__(self) -> bool:
        return self.status == 0 and not self.faults
