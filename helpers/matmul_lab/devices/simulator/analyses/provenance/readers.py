"""Look forwards in the log: which threads read a place in global memory."""

from collections.abc import Iterator

import numpy as np

from .....runtime.memory import Allocation, Array
from ...engine.events import at, both, pick, spread
from .log import Done, Hop, Log
from .sources import Element, Sources


def of_element(sources: Sources, element: Element) -> Iterator[Done]:
    """The threads that read an element from its array."""
    offset = element.position * sources.inputs[element.array].itemsize
    for allocation, number in sources.numbers.items():
        for load in sources.log.loads[allocation] if number == element.array else ():
            yield from (hop.done for hop in load.hops(offset, offset + 1))


def last_reads(log: Log, allocation: Allocation) -> Array:
    """For each byte, the time at which it is last read; or -1."""
    times = np.full(allocation.size, -1)
    for time, event, access in log.loads[allocation]:
        starts = pick(access.offset, access.mask, event.stage.shape)
        times[starts[:, None] + np.arange(access.width)] = time
    return times


def unread_stores(log: Log, besides: Allocation) -> Iterator[Hop]:
    """The stores to the launcher's own arrays, apart from one, that no kernel reads afterwards."""
    for allocation, stores in log.stores.items():
        if not isinstance(allocation, Allocation) or allocation is besides or allocation.is_given:
            continue
        times = last_reads(log, allocation)
        for time, event, access in stores:
            who = both(access.mask, times.take(access.offset, mode="clip") < time)
            for row, thread in np.argwhere(spread(who, event.stage.shape)).tolist():
                done = Done(event, (row, thread))
                yield Hop(done, True, access.region, at(access.offset, done.place))


def elements_read(sources: Sources) -> Iterator[Element]:
    """All the elements that any thread reads."""
    for allocation, number in sources.numbers.items():
        offsets = np.flatnonzero(last_reads(sources.log, allocation) >= 0)
        for position in np.unique(offsets // sources.inputs[number].itemsize).tolist():
            yield Element(number, position)
