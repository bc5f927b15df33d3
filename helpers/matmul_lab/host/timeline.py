"""Streams and events: what the host has waited for, and when a GPU would have finished it.

Work is done at once, in the order in which it is issued. Only the books are kept here. They say
which work is promised to come before which, and give events their times.
"""

import enum
import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, TypeVar

from ..runtime.launch import Launch
from .heap import Block
from .matrices import Product
from .sources import NOWHERE, Place

T = TypeVar("T")
_NEGLIGIBLE = 1e-4  # seconds of the host's between two calls, which only our own calls slow down


class Engine(enum.Enum):
    """Each does one thing at a time, so a copy can overlap a kernel, but two kernels cannot."""

    KERNELS = enum.auto()
    UPLOADS = enum.auto()
    DOWNLOADS = enum.auto()
    CALLBACKS = enum.auto()


class Stopwatch(Protocol):
    """Does some work, and says how long a GPU takes for it."""

    note: str  # where its times come from
    caveats: list[str]

    def launch(
        self, launch: Launch, run: Callable[[], T], contents: Callable[[], object]
    ) -> tuple[T, float]:
        """`contents` gives a key that changes with what the launch's arrays hold."""

    def copy(
        self, size: int, engine: Engine, is_pinned: bool, run: Callable[[], object]
    ) -> float: ...

    def product(self, product: Product) -> float: ...


@dataclass(eq=False)
class Point:
    """A point in the work: how much of each stream's is done by then, and when that is."""

    done: dict["Stream", int] = field(default_factory=dict)
    seconds: float = 0.0
    untimed: int = 0  # which was the latest work before it to take an unknown time, if any did

    def join(self, other: "Point") -> None:
        self.seconds = max(self.seconds, other.seconds)
        self.untimed = max(self.untimed, other.untimed)
        for stream, count in other.done.items():
            self.done[stream] = max(self.done.get(stream, 0), count)

    def since(self, start: "Point") -> float:
        """Seconds; NaN if some work between the two takes an unknown time."""
        return self.seconds - start.seconds if self.untimed == start.untimed else math.nan

    def covers(self, other: "Point") -> bool:
        return all(self.done.get(stream, 0) >= count for stream, count in other.done.items())

    def follows(self, access: "Access") -> bool:
        return self.done.get(access.stream, 0) >= access.number


@dataclass(eq=False)
class Stream(Point):
    is_blocking: bool = True  # whether it and the default stream wait for each other


@dataclass(eq=False)
class Event:
    is_timed: bool
    point: Point | None = None  # None until it is recorded
    place: Place = NOWHERE


class Access(NamedTuple):
    """The bytes that a copy or a kernel uses. Of a kernel's, only the two ends are certain."""

    block: Block
    first: int  # offsets
    last: int
    is_write: bool
    is_copy: bool
    place: Place
    stream: Stream
    number: int  # of its work, in its stream

    def surely_uses(self, offset: int) -> bool:
        return self.first <= offset <= self.last if self.is_copy else offset in self[1:3]

    def clashes(self, other: "Access") -> bool:
        pairs = ((self, other), (other, self))
        is_shared = any(a.surely_uses(end) for a, b in pairs for end in (b.first, b.last))
        return self.block is other.block and is_shared and self.is_write != other.is_write


class Timeline:
    def __init__(self) -> None:
        self.host, self.default = Point(), Stream()
        # CUDA has handles of its own for the default stream, and for a thread's.
        self.streams = {0: self.default, 1: self.default, 2: Stream()}
        self.events: dict[int, Event] = {}
        self.handles = itertools.count(0x1000, 0x10)
        self.pending: dict[object, Access] = {}  # that the host has not waited for
        self.is_timed = False  # whether the program has an event or a clock running
        self.worked = 0  # how many launches and copies have been timed
        self.profile: dict[str, list[float]] = {}  # the seconds of each piece of work, by name
        self._free = dict.fromkeys(Engine, 0.0)

    @property
    def is_idle(self) -> bool:
        """Whether the host has waited for all of the work."""
        return all(map(self.host.covers, self.streams.values()))

    def reset(self) -> None:
        """Destroy every stream and event. The clocks run on."""
        self.streams = {handle: self.streams[handle] for handle in (0, 1, 2)}
        self.events.clear()

    def advance(self, seconds: float) -> None:
        self.host.seconds += seconds if seconds > _NEGLIGIBLE else 0

    def enter(self, stream: Stream) -> None:
        """Have a stream wait for whatever must come before its next work."""
        stream.join(self.host)
        for other in self.streams.values() if stream is self.default else (self.default,):
            if other.is_blocking and stream.is_blocking:
                stream.join(other)

    def issue(self, stream: Stream, engine: Engine, seconds: float, name: str = "") -> int:
        """Add work to a stream, and return its number there. An unknown time is NaN."""
        self.enter(stream)
        if name and self.is_timed:
            self.profile.setdefault(name, []).append(seconds)
        if math.isnan(seconds):
            stream.untimed, seconds = self.worked + 1, 0.0
        stream.seconds = self._free[engine] = max(stream.seconds, self._free[engine]) + seconds
        stream.done[stream] = stream.done.get(stream, 0) + 1
        self.worked += self.is_timed
        return stream.done[stream]

    def unordered(self, access: Access) -> Iterator[Access]:
        """The work of other streams that clashes with this, and that nothing puts before it."""
        for other in self.pending.values():
            if not access.stream.follows(other) and access.clashes(other):
                yield other

    def note(self, access: Access) -> None:
        self.pending[access[:5], access.stream] = access

    def wait_for(self, *points: Point) -> None:
        for point in points:
            self.host.join(point)
        self.pending = {k: a for k, a in self.pending.items() if not self.host.follows(a)}

    def wait_for_all(self) -> None:
        self.wait_for(*self.streams.values(), *(a.stream for a in self.pending.values()))
