"""What L2 still holds of each array, from one launch to the next.

It keeps what has been used most lately. So an array is still there if little else has been used
since: that amount is its reuse distance.
"""

from collections.abc import Hashable, Mapping

from ...devices.simulator.analyses.sampling import Sample
from ...runtime.launch import Launch
from . import caches

_STEPS = 20  # a share is rounded down to one of so many, so that launches can share one answer

Extents = Mapping[str, tuple[int, float]]  # by argument: where the used part starts, and its bytes
Parts = Mapping[str, tuple[Hashable, float]]  # the same, with that start as a place in memory


def extents(sample: Sample) -> Extents:
    """A small part of an array, such as one layer's weights, is known by where it starts."""
    sizes, found = caches.touched(sample, sample.axes), {}
    for region in {footprint.region for footprint in sample.footprints}:
        start = min(f.start for f in sample.footprints if f.region is region)
        size = sizes[region.number]
        found[region.name] = (start if 2 * size <= region.size else 0), size
    return found


def parts_used(launch: Launch, used: Extents) -> Parts:
    parts = {}
    for pointer in launch.pointers():
        if pointer.name in used:
            buffer, (start, size) = pointer.buffer, used[pointer.name]
            without_address = None if buffer.allocation.address else buffer.allocation
            parts[pointer.name] = (without_address, buffer.address + start), size
    return parts


class Residency:
    """The arrays that launches have used so far."""

    def __init__(self, l2_bytes: int) -> None:
        self._l2_bytes, self._launches = l2_bytes, 0
        self._used: dict[Hashable, tuple[int, float]] = {}  # by which launch last, and the bytes

    def has_seen(self, parts: Parts) -> bool:
        return all(place in self._used for place, _ in parts.values())

    def use(self, parts: Parts) -> dict[str, float]:
        """Add a launch. Returns the share of each argument that L2 has lost since its last use.

        An array that is new is taken to have been used just before the first launch.
        """
        self._launches += 1
        before = {name: self._used.get(place, (0, 0))[0] for name, (place, _) in parts.items()}
        for place, size in parts.values():
            self._used.pop(place, None)
            self._used[place] = self._launches, size
        return {name: self._lost_since(launch) for name, launch in before.items()}

    def _lost_since(self, launch: int) -> float:
        distance = 0.0
        for last, size in reversed(self._used.values()):
            if last <= launch or distance > 2 * self._l2_bytes:
                break
            distance += size
        return int(caches.l2_misses(distance, self._l2_bytes) * _STEPS) / _STEPS
