"""Streams and events."""

import re

import numpy as np

from ..context import Context, call
from ..report import Code, Mistake
from ..timeline import Engine, Event, Point, Stream

_NON_BLOCKING, _DISABLE_TIMING = 1, 2  # flags
_POLLS = 3  # of the same work from one line, after which that is a loop that waits for it
# With one of these, a callback may tell the host's thread that the work before it is done.
_SIGNALLING = re.compile(
    r"\b(volatile|atomic(_\w+)?|condition_variable|pthread_(cond|barrier)\w*|sem_post|promise"
    r"|latch|\w*semaphore)\b|while\s*\(\s*!"
)


@call
def stream_create(c: Context, result: int, flags: int) -> None:
    c.timeline.streams[handle := next(c.timeline.handles)] = Stream(
        is_blocking=not flags & _NON_BLOCKING
    )
    c.heap.put(result, np.uint64(handle))


@call
def stream_destroy(c: Context, handle: int) -> None:
    """Its work goes on, and the default stream still waits for that."""
    if (stream := c.stream(handle or -1)).is_blocking:
        c.timeline.default.join(stream)
    del c.timeline.streams[handle]


@call
def stream_synchronize(c: Context, handle: int) -> None:
    c.timeline.enter(stream := c.stream(handle))
    c.wait_for(stream)


def _query(c: Context, point: Point) -> Code | None:
    """CUDA promises nothing until the host has waited, so one query finds the work unfinished."""
    if not c.timeline.host.covers(point):
        c.polls[key := (c.place, *point.done.items())] += 1
        if c.polls[key] < _POLLS:
            return Code.NOT_READY
    c.wait_for(point)
    return None


@call
def stream_query(c: Context, handle: int) -> Code | None:
    c.timeline.enter(stream := c.stream(handle))
    return _query(c, stream)


@call
def callback_begin(c: Context, handle: int, status: int) -> None:
    """It runs now, and may use what its stream has made. The rest of the host still may not."""
    timeline, stream = c.timeline, c.stream(handle)
    timeline.issue(stream, Engine.CALLBACKS, 0.0)
    if not any(map(_SIGNALLING.search, c.report.sources.texts.values())):
        c.before_callback = dict(timeline.host.done), dict(timeline.pending)
    timeline.wait_for(Point(stream.done))
    c.deliver()
    c.heap.put(status, np.int32(c.coming_error or Code.SUCCESS))


@call
def callback_end(c: Context) -> None:
    if c.before_callback:
        (c.timeline.host.done, c.timeline.pending), c.before_callback = c.before_callback, None


def _event(c: Context, handle: int) -> Event:
    event: Event = c.handle(c.timeline.events, handle, "event")
    return event


@call
def stream_wait_event(c: Context, stream: int, event: int) -> None:
    c.stream(stream).join(_event(c, event).point or Point())


@call
def event_create(c: Context, result: int, flags: int) -> None:
    c.timeline.events[handle := next(c.timeline.handles)] = Event(not flags & _DISABLE_TIMING)
    c.heap.put(result, np.uint64(handle))


@call
def event_destroy(c: Context, handle: int) -> None:
    _event(c, handle)
    del c.timeline.events[handle]


@call
def event_record(c: Context, handle: int, stream_handle: int) -> None:
    event, stream = _event(c, handle), c.stream(stream_handle)
    c.timeline.enter(stream)
    event.point, event.place = Point(dict(stream.done), stream.seconds, stream.untimed), c.place
    c.timeline.is_timed |= event.is_timed


@call
def event_synchronize(c: Context, handle: int) -> None:
    c.wait_for(_event(c, handle).point or Point())


@call
def event_query(c: Context, handle: int) -> Code | None:
    return _query(c, _event(c, handle).point or Point())


@call
def event_elapsed_time(c: Context, result: int, first: int, second: int) -> Code | None:
    start, stop = _event(c, first), _event(c, second)
    if not (start.point and stop.point and start.is_timed and stop.is_timed):
        raise c.refuse(
            Code.INVALID_HANDLE,
            "One of these events has no time: it was never recorded, or has its timing disabled.",
            "call cudaEventRecord on the first before the work, and on the second after it.",
        )
    for access in c.timeline.pending.values():
        if stop.point.follows(access) and not access.is_copy:
            words = (
                f"This asks for the time of the event of {c.report.where(stop.place)}, but nothing "
                f"has waited for the launch before it, on {c.report.where(access.place)}.",
                "the GPU has not come to the event yet, so the call fails and gives no time.",
                "call cudaEventSynchronize on the second event first.",
            )
            c.report.fault(Mistake.NOT_WAITED_FOR, c.place, words, stop.place)
            return Code.NOT_READY
    c.heap.put(result, np.float32(1e3 * stop.point.since(start.point)))
    c.has_read_a_time = True
    return None
