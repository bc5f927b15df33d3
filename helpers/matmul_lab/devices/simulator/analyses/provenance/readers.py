"""Look forwards in the log: which threads read a place in global memory."""

from collections.abc import Iterator

import numpy as np

from .....runtime.memory import Allocation
from ...engine.events import Access, at, both, pick, spread
from .log import Event, Log
from .sources import Done, Element, Hop, Sources


def _reads(log: Log, allocation: Allocation) -> Iterator[tuple[Event, Access]]:
    for event in log.loads[allocation]:
        for access in event.accesses:
            if access.kind == "read" and access.region.allocation is allocation:
                yield event, access


def _of_byte(log: Log, allocation: Allocation, offset: int) -> Iterator[Done]:
    for event, access in _reads(log, allocation):
        hits = (access.offset <= offset) & (offset < access.offset + access.width)
        hits = spread(both(access.mask, hits), event.stage.shape)
        yield from (Done(event, (row, thread)) for row, thread in np.argwhere(hits).tolist())


def of_element(sources: Sources, element: Element) -> Iterator[Done]:
    """The threads that read an element from its array."""
    offset = element.position * sources.inputs[element.array].itemsize
    for allocation, number in sources.numbers.items():
        if number == element.array:
            yield from _of_byte(sources.log, allocation, offset)


def is_read_after(log: Log, store: Hop) -> bool:
    """Whether any thread ever reads a place, once this store has set it."""
    assert store.region and store.region.allocation
    readers = _of_byte(log, store.region.allocation, store.offset)
    return any(load.event.time > store.done.event.time for load in readers)


def unread_stores(log: Log, besides: Allocation) -> Iterator[Hop]:
    """The stores to the launcher's own arrays, apart from one, that no kernel reads afterwards."""
    for allocation, events in log.stores.items():
        if not isinstance(allocation, Allocation) or allocation is besides or allocation.is_given:
            continue
        last_read = np.full(allocation.size, -1)
        for event, access in _reads(log, allocation):
            starts = pick(access.offset, access.mask, event.stage.shape)
            last_read[starts[:, None] + np.arange(access.width)] = event.time
        for event in events:
            for access in event.accesses:
                if access.kind == "read" or access.region.allocation is not allocation:
                    continue
                unread = last_read.take(access.offset, mode="clip") < event.time
                who = spread(both(access.mask, unread), event.stage.shape)
                for row, thread in np.argwhere(who).tolist():
                    offset = at(access.offset, (row, thread))
                    yield Hop(Done(event, (row, thread)), True, access.region, offset)


def elements_read(sources: Sources) -> set[Element]:
    """All the elements that any thread reads."""
    found: set[Element] = set()
    for allocation, number in sources.numbers.items():
        size = sources.inputs[number].itemsize
        for event, access in _reads(sources.log, allocation):
            starts = np.unique(pick(access.offset, access.mask, event.stage.shape)) // size
            covered = starts[:, None] + np.arange(-(-access.width // size))
            found.update(Element(number, position) for position in covered.ravel().tolist())
    return found
