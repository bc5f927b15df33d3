"""How much of a launch's traffic gets past L1 to L2, and past L2 to DRAM.

A cache is taken to hold whatever has been used lately, as long as that fits. Launches are timed
back to back, so arrays that fit in L2 together never come from DRAM at all, unless other launches
come between (`residency`).
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from ...devices.simulator.analyses.sampling import Sample
from ...devices.simulator.analyses.sampling.footprints import Footprint
from ...runtime.rates import Rates
from .schedule import Schedule

# The shares of a cache up to which everything stays in it, and from which nothing does. L2 is in
# two halves, and what both halves use is kept in both.
_L1_FITS, _L2_FITS = (0.7, 1.1), (0.6, 1.0)
_FAR_HALF = 30  # cycles. A warp waits for its last sector, which may be in the other half of L2.
_APART = 0.9  # lines for each sector, from which the data is taken to have scattered them


@dataclass(frozen=True)
class Traffic:
    """One footprint's traffic."""

    footprint: Footprint
    past_l1: float  # the share of its new sectors that L1 does not have after all
    dram_bytes: float  # for the whole launch, read and written
    is_scattered: bool  # whether DRAM is asked for them in no order
    # The shares of its new sectors that a block waits for, whichever block it was that asked first
    waits_for_l2: float
    waits_for_dram: float  # of those

    def latency(self, rates: Rates) -> float:
        """The cycles of a load that gets past L1."""
        from_dram = self.waits_for_dram * (rates.dram_latency_cycles - rates.l2_latency_cycles)
        return rates.l2_latency_cycles + _FAR_HALF + from_dram


def _missed(needed: float, capacity: float, fits: tuple[float, float]) -> float:
    """The share of reuse that a cache loses, if so many bytes come between two uses."""
    return min(max((needed / capacity - fits[0]) / (fits[1] - fits[0]), 0), 1)


def l1_misses(needed: float, schedule: Schedule) -> float:
    return _missed(needed, _l1_bytes(schedule), _L1_FITS)


def l2_misses(needed: float, l2_bytes: int) -> float:
    return _missed(needed, l2_bytes, _L2_FITS)


def _l1_bytes(schedule: Schedule) -> int:
    """L1 has what the blocks' shared memory leaves."""
    return schedule.spec.l1_and_shared_bytes - schedule.resident * schedule.resources.shared_bytes


def _distinct(footprint: Footprint, extent: tuple[float, ...]) -> float:
    """The bytes that a box of blocks touches, if each has in common only what its neighbour has."""
    growth = (
        1 + (n - 1) * (1 - shared) for n, shared in zip(extent, footprint.overlaps, strict=True)
    )
    return footprint.bytes * math.prod(growth)


def _box(sample: Sample, schedule: Schedule) -> tuple[float, ...]:
    """The blocks of one wave along each axis. They are started in order, x first."""
    left, extent = float(schedule.wave), []
    for length in sample.axes:
        extent.append(max(min(left, length), 1))
        left /= length
    return tuple(extent)


def touched(sample: Sample, extent: tuple[float, ...]) -> dict[int, float]:
    """The bytes of each region, by its number, that a box of blocks reads or writes."""
    sizes: dict[int, float] = {}
    for f in sample.footprints:
        size = min(_distinct(f, extent), f.region.size)
        sizes[f.region.number] = max(sizes.get(f.region.number, 0), size)
    return sizes


def traffic(sample: Sample, schedule: Schedule, evicted: Mapping[str, float]) -> list[Traffic]:
    """`evicted` is the share of each argument that other launches have pushed out of L2."""
    spec, wave = schedule.spec, _box(sample, schedule)

    def total(extent: tuple[float, ...]) -> float:
        return sum(touched(sample, extent).values())

    block_misses = l1_misses(schedule.resident * total((1,) * len(wave)), schedule)
    wave_misses = l2_misses(total(wave), spec.l2_bytes)
    misses = l2_misses(total(sample.axes), spec.l2_bytes)
    found = []
    for f in sample.footprints:
        size, in_order = f.region.size, _distinct(f, sample.axes)
        compulsory = min(in_order, size)
        by_waves = min(_distinct(f, wave), size) * schedule.blocks / schedule.wave
        # Blocks that have nothing in common with their neighbours may still meet, far apart.
        by_chance = (in_order - compulsory) * max(1 - _L2_FITS[0] * spec.l2_bytes / size, 0)
        past_l1 = waits_for_l2 = (1 + (f.passes - 1) * block_misses) / f.passes
        again = max(by_chance, wave_misses * (by_waves * f.passes * past_l1 - compulsory))
        moved = max(misses, evicted.get(f.region.name, 0)) * compulsory + misses * again
        # The blocks of a multiprocessor fetch a small array once between them.
        if size < _L1_FITS[0] * _l1_bytes(schedule):
            past_l1 *= min(size / max(f.bytes * schedule.busiest, 1), 1)
            waits_for_l2 *= min(size / max(f.bytes * schedule.rounds, 1), 1)
        asked = max(f.bytes * f.passes * past_l1 * schedule.blocks, 1)
        is_indirect = any(stream.instruction in sample.indirect for stream in f.new_sectors)
        is_scattered = is_indirect and f.lines_a_sector > _APART
        # The first wave starts together, so all its blocks wait for what any of them fetches.
        in_first_wave = min(moved / max(min(asked, by_waves * f.passes), 1), 1)
        later = min(moved / asked, 1)
        waits_for_dram = later + (in_first_wave - later) / schedule.rounds
        found.append(Traffic(f, past_l1, moved, is_scattered, waits_for_l2, waits_for_dram))
    return found
