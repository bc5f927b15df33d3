"""The result of a check."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy.typing as npt

from .showing import Showable, Word
from .versions import Version


class Status(Word):
    PASSED = "passed"
    FAILED = "failed"
    NOT_CHECKED = "not checked"  # the simulator cannot tell whether it is right
    NOT_DONE = "not done"  # an exercise whose answer is untouched


@dataclass(frozen=True, eq=False, repr=False)
class Verdict(Showable):
    """True only if `status` is "passed"."""

    status: Status
    heading: str
    details: str = ""
    cells: npt.NDArray[Any] | None = None  # of the output: 0 is right, 1 wrong and 2 unwritten
    note: str = ""  # where it was checked, which differs between machines
    caveats: tuple[str, ...] = ()  # what the check could not rule out
    printed: str = ""  # by the kernel or program, in the trial that failed or else in the first
    versions: Collection[Version] = ()

    def __bool__(self) -> bool:
        return self.status == Status.PASSED
