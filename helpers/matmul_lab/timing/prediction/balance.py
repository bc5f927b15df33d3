"""How unevenly the work falls on the multiprocessors, when some blocks have more than others."""

import heapq
from typing import NamedTuple

import numpy as np

from ...runtime.memory import Array
from .schedule import Schedule

_EVEN = 0.02  # a spread of the blocks' times, over their mean, that is not worth following
_LAST_WAVES = 4  # that are followed block by block. What comes before them evens out.


class Imbalance(NamedTuple):
    """Each is a multiple of what it would be if all the blocks were alike."""

    work: float = 1  # of the multiprocessor that gets the most
    chain: float = 1  # of the longest run of blocks that follow one another in one place


def imbalance(schedule: Schedule, sampled: Array, times: Array) -> Imbalance:
    """Blocks start in order, each in the first place to come free.

    The `times` of the `sampled` blocks are taken to change steadily along each axis of the grid,
    as under a causal mask.
    """

    def places(blocks: Array) -> Array:
        corners = np.unravel_index(blocks, schedule.launch.grid[::-1])
        return np.column_stack([np.ones(len(blocks)), *corners])

    plane = np.linalg.lstsq(places(sampled), times, rcond=None)[0]
    mean = float(places(np.array([0, schedule.blocks - 1])).mean(axis=0) @ plane)
    if mean <= 0 or np.std(places(sampled) @ plane) < _EVEN * mean:
        return Imbalance()
    wave, multiprocessors = (
        schedule.resident * schedule.spec.multiprocessors,
        schedule.spec.multiprocessors,
    )
    skipped = max(schedule.rounds - _LAST_WAVES, 0)
    sizes = (places(np.arange(skipped * wave, schedule.blocks)) @ plane / mean).clip(0)
    before = (schedule.blocks - sizes.sum()) / wave if skipped else 0
    free = [(before, place) for place in range(wave)]
    for size in sizes.tolist():
        heapq.heapreplace(free, (free[0][0] + size, free[0][1]))
    ends, numbers = np.array(free).T
    work = np.bincount(numbers.astype(int) % multiprocessors, ends).max()
    return Imbalance(float(work / schedule.busiest), float(ends.max() / schedule.rounds))
