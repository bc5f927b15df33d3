"""The mistakes that a program has made, and the codes that its calls return."""

import enum
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from ..devices.simulator import Words, paragraphs
from ..errors import Fault
from .sources import Place, Sources

_HOST = (0, 0, 0)


class Code(enum.IntEnum):
    """cudaError_t. `cpp/driver_types.h` has each one's name and text."""

    SUCCESS = 0
    INVALID_VALUE = 1
    MEMORY_ALLOCATION = 2
    INVALID_PITCH = 12
    INVALID_SYMBOL = 13
    INVALID_DIRECTION = 21
    INVALID_DEVICE_FUNCTION = 98
    INVALID_DEVICE = 101
    INVALID_HANDLE = 400
    NOT_READY = 600
    ILLEGAL_ADDRESS = 700
    OUT_OF_RESOURCES = 701
    ASSERT = 710
    ALREADY_REGISTERED = 712
    NOT_REGISTERED = 713
    MISALIGNED_ADDRESS = 716
    LAUNCH_FAILURE = 719
    INVALID_CLUSTER_SIZE = 912


class Failure(Exception):
    """A call fails, and returns this code."""

    def __init__(self, code: Code) -> None:
        self.code = code


class Stop(Exception):
    """The program cannot go on. The reason has been reported."""


class Mistake(enum.Enum):
    """The kinds of fault and of warning that only a host can cause."""

    SIZE_IN_ELEMENTS = "size-in-elements"
    WRONG_DIRECTION = "wrong-direction"
    PAST_THE_END = "copy-out-of-bounds"
    OUT_OF_BOUNDS = "out-of-bounds"
    SIZE_OF_POINTER = "size-of-pointer"
    MEMSET_VALUE = "memset-value"
    COLUMN_MAJOR = "column-major"
    HOST_POINTER = "host-pointer-in-kernel"
    DEVICE_POINTER = "device-pointer-on-host"
    NEVER_UPLOADED = "never-uploaded"
    USE_AFTER_FREE = "use-after-free"
    BAD_ARGUMENT = "bad-argument"
    FAILED_LAUNCH = "failed-launch"
    NOT_WAITED_FOR = "not-waited-for"
    CRASH = "crash"
    LIMIT = "limit"
    OUT_OF_MEMORY = "out-of-memory"
    LEAK = "leak"
    UNWRITTEN_RESULT = "unwritten-result"
    LOST_OUTPUT = "lost-output"


@dataclass
class Report:
    """One entry for each kind of mistake and line, in the order in which they were first made."""

    sources: Sources
    faults: dict[object, Fault] = field(default_factory=dict)
    warnings: dict[object, Fault] = field(default_factory=dict)
    caveats: dict[str, None] = field(default_factory=dict)

    def where(self, place: Place) -> str:
        return self.sources.where(place)

    def quoted(self, places: Iterable[Place]) -> list[str]:
        known = sorted({place for place in places if self.sources.code(place)})
        is_mixed = len({place.file for place in known}) > 1
        labels = [f"{place.file}:{place.line}" if is_mixed else str(place.line) for place in known]
        width = max([5, *map(len, labels)])
        pairs = zip(labels, known, strict=True)
        return [f"{label:>{width}} | {self.sources.code(place)}" for label, place in pairs]

    def _title(self, kind: Mistake, place: Place) -> str:
        return kind.value + (f" on {self.where(place)}" if place.line else "")

    def fault(self, kind: Mistake, place: Place, words: Words, *related: Place) -> None:
        if (kind, place) not in self.faults:
            parts = [self._title(kind, place), *self.quoted([place, *related]), *paragraphs(words)]
            self.faults[kind, place] = Fault(kind.value, place.line, _HOST, _HOST, "\n".join(parts))

    def warning(self, kind: Mistake, place: Place, text: str) -> None:
        if (kind, place) not in self.warnings:
            parts = [
                f"Warning: {self._title(kind, place)}",
                *self.quoted([place]),
                *paragraphs([text]),
            ]
            fault = Fault(kind.value, place.line, _HOST, _HOST, "\n".join(parts))
            self.warnings[kind, place] = fault

    def name_allocated_at(self, place: Place) -> str:
        """The `d_A` of `cudaMalloc((void**)&d_A, bytes)`; "" unless the line has just one."""
        names = re.findall(
            r"cuda\w*[aA]lloc\w*[^&,;]*&\s*\(?([\w.>\[\]-]+)", self.sources.code(place)
        )
        return names[0] if len(names) == 1 else ""
