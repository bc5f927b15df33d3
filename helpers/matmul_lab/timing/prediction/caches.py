"""How much of a launch's traffic gets past L1 to L2, and past L2 to DRAM.

A cache is taken to hold whatever has been used lately, as long as that fits. Launches are timed
back to back, so arrays that fit in L2 together never come from DRAM at all.
"""

import math
from dataclasses import dataclass

from ...devices.simulator.counting import SECTOR
from ...devices.simulator.sampling import Sample
from ...devices.simulator.sampling.footprints import Footprint
from .schedule import Schedule

# The shares of a cache up to which everything stays in it, and from which nothing does. L2 is in
# two halves, and what both halves use is kept in both.
_L1_FITS, _L2_FITS = (0.5, 1.0), (0.55, 1.05)


@dataclass(frozen=True)
class Traffic:
    """One footprint's traffic."""

    footprint: Footprint
    past_l1: float  # the share of its new sectors that L1 does not have after all
    dram_bytes: float  # for the whole launch, read and written
    from_dram: float  # the share of what L2 is asked for that it must fetch


def _missed(needed: float, capacity: float, fits: tuple[float, float]) -> float:
    """The share of reuse that a cache loses, if so many bytes come between two uses."""
    return min(max((needed / capacity - fits[0]) / (fits[1] - fits[0]), 0), 1)


def _distinct(footprint: Footprint, extent: tuple[float, ...]) -> float:
    """The bytes that a box of blocks touches, if each has in common only what its neighbour has."""
    growth = (
        1 + (n - 1) * (1 - shared) for n, shared in zip(extent, footprint.overlaps, strict=True)
    )
    return min(footprint.bytes, footprint.span) * math.prod(growth)


def _box(schedule: Schedule) -> tuple[float, ...]:
    """The blocks of one wave along each axis. They are started in order, x first."""
    left, extent = float(schedule.wave), []
    for length in schedule.launch.grid:
        extent.append(max(min(left, length), 1))
        left /= length
    return tuple(extent)


def traffic(sample: Sample, schedule: Schedule) -> list[Traffic]:
    spec, prints = schedule.spec, sample.footprints

    def total(extent: tuple[float, ...]) -> float:
        sizes: dict[int, float] = {}
        for f in prints:
            touched = min(_distinct(f, extent), f.region.size)
            sizes[f.region.number] = max(sizes.get(f.region.number, 0), touched)
        return sum(sizes.values())

    l1_bytes = spec.l1_and_shared_bytes - schedule.resident * schedule.resources.shared_bytes
    block_misses = _missed(schedule.resident * total((1, 1, 1)), max(l1_bytes, SECTOR), _L1_FITS)
    wave_misses = _missed(total(_box(schedule)), spec.l2_bytes, _L2_FITS)
    everything = total(schedule.launch.grid)
    found = []
    for f in prints:
        passes = max(f.bytes / max(f.span, 1), 1)  # over the same bytes, by one block
        in_order = _distinct(f, schedule.launch.grid)
        compulsory = min(in_order, f.region.size)
        by_waves = (
            min(_distinct(f, _box(schedule)), f.region.size) * schedule.blocks / schedule.wave
        )
        by_chance = (in_order - compulsory) * max(
            1 - _L2_FITS[0] * spec.l2_bytes / max(everything, 1), 0
        )
        again = max(by_chance, wave_misses * (by_waves * passes - compulsory))
        moved = _missed(everything, spec.l2_bytes, _L2_FITS) * (compulsory + again)
        past_l1 = (1 + (passes - 1) * block_misses) / passes
        asked = max(f.bytes * past_l1 * schedule.blocks, 1)
        found.append(Traffic(f, past_l1, moved, min(moved / asked, 1)))
    return found
