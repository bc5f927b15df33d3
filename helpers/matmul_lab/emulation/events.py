"""Streams and events, for every library. Work is done as it is issued, and timed by the model."""

import math
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from ..errors import LaunchError
from ..host.matrices import Product
from ..host.timeline import Engine
from ..launch import routing
from ..runtime.launch import Launch
from ..timing.stopwatches import Predicted
from .stand_ins import StandIn, nothing, say_once

_PREDICTED = (
    "The GPU's times are predicted for an H100, not measured. They count kernels and copies one "
    "after another, and are NaN where there were none: most of CuPy's and PyTorch's own arithmetic "
    "has no predicted time. Python's clocks show only how long the simulator took."
)


class _Clock:
    """The predicted seconds of the GPU's work. It runs only while some event may ask for them."""

    def __init__(self) -> None:
        self.seconds, self.events = 0.0, weakref.WeakSet["Event"]()
        self.launches, self._stopwatch = 0, Predicted()
        self.calls_of_numpy = 0  # in CuPy's place. They have no predicted time.

    def _add(self, work: Callable[[], float]) -> None:
        if self.events:
            self.seconds += work()

    def launched(self, launch: Launch) -> None:
        self.launches += 1
        self._add(lambda: self._stopwatch.launch(launch, nothing, object)[1])

    def copied(self, size: int, engine: Engine) -> None:
        self._add(lambda: self._stopwatch.copy(size, engine, False, nothing))

    def of_products(self, products: Sequence[Product | None]) -> float:
        """The seconds that cuBLAS would take; 0 if there is other work, which None stands for."""
        known = list(filter(None, products))
        return sum(map(self._stopwatch.product, known)) if known == products else 0

    def milliseconds(self, seconds: float) -> float:
        """A time to show the user. Where there was no work that the model knows, it is NaN."""
        say_once(_PREDICTED)
        for caveat in self._stopwatch.caveats:
            say_once(caveat)
        return 1000 * seconds or math.nan


CLOCK = _Clock()


class Event(StandIn):
    done = True

    def __init__(self, *_: Any, **__: Any) -> None:
        self._seconds: float | None = None

    def record(self, stream: Any = None) -> None:
        self._seconds = CLOCK.seconds
        CLOCK.events.add(self)
        routing.listeners.add(CLOCK.launched)

    def query(self) -> bool:
        return True

    synchronize = wait = nothing

    def elapsed_time(self, end: "Event") -> float:
        """In milliseconds."""
        if self._seconds is None or end._seconds is None:
            raise LaunchError("An event has no time until its `record()` has been called.")
        return CLOCK.milliseconds(end._seconds - self._seconds)


class Stream(StandIn):
    done, ptr, cuda_stream = True, 0, 0
    null: "Stream"

    def __init__(self, *_: Any, **__: Any) -> None:
        pass

    def record(self, event: Event | None = None) -> Event:
        (event := event or Event()).record()
        return event

    def query(self) -> bool:
        return True

    record_event = record
    synchronize = wait_event = wait_stream = nothing
    use = auto_synchronize = StandIn.__enter__


Stream.null = Stream()
