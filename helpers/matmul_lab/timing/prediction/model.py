"""The time of a launch: each resource has a demand and a rate, and the slowest sets the pace."""

import math
from collections.abc import Iterable, Sequence

from ...results.predictions import Demand, Resource
from ...runtime.rates import Rates
from . import latency, memory_system, multiprocessor
from .case import NANOSECOND, Case

# Resources work side by side, but never perfectly. With these powers, two equal demands take 32%
# longer than one, and a demand with an equal latency 41% longer. Both powers were fitted.
_RESOURCES_OVERLAP, _WAITING_OVERLAPS = 2.5, 2
# These serve the very same instructions, or bytes, one stage after another, so only one counts.
_STAGES = ({Resource.ISSUE, Resource.FLOAT32, Resource.INTEGER}, {Resource.L2, Resource.DRAM})


def block_starts(rates: Rates, blocks: int, warps: int) -> Demand:
    each = max(1 / rates.blocks_per_ns, warps / rates.warps_per_ns) * NANOSECOND
    return Demand(Resource.BLOCK_STARTS, blocks, "blocks", blocks * each)


def _latency(case: Case) -> Demand:
    """The blocks of a wave all wait at the same time, so it takes as long as one block alone."""
    schedule = case.schedule
    cycles, by_line = latency.alone(case)
    average = float(cycles @ case.sample.shares)
    start = schedule.spec.multiprocessors / case.rates.blocks_per_ns * case.rates.clock_ghz
    waves = math.ceil(schedule.busiest / schedule.resident)
    total = max((start + average) * waves, float(cycles.max()))
    lines = {line: spent / average for line, spent in by_line.items() if line and spent}
    return Demand(Resource.LATENCY, total, "cycles of waiting", total * case.cycle, lines)


def demands(case: Case) -> list[Demand]:
    """Those that the launch makes at all, the longest first."""
    found = [
        *multiprocessor.arithmetic(case),
        multiprocessor.l1(case),
        multiprocessor.spills(case),
        memory_system.l2(case),
        memory_system.dram(case),
        memory_system.atomics(case),
        block_starts(case.rates, case.schedule.blocks, case.schedule.warps),
        _latency(case),
        Demand(Resource.LAUNCH, 1, "launch", case.rates.launch_us * 1e-6),
    ]
    return sorted((d for d in found if d.seconds > 0), key=lambda demand: -demand.seconds)


def _overlapped(times: Iterable[float], power: float) -> float:
    """A little more than the longest, and the more so the nearer the others come to it."""
    return float(sum(seconds**power for seconds in times) ** (1 / power))


def total_seconds(demands: Sequence[Demand]) -> float:
    times = {demand.resource: demand.seconds for demand in demands}
    launch, waiting = times.pop(Resource.LAUNCH), times.pop(Resource.LATENCY)
    staged = [max(times.pop(resource, 0) for resource in stages) for stages in _STAGES]
    busy = _overlapped([*staged, *times.values()], _RESOURCES_OVERLAP)
    return launch + _overlapped((busy, waiting), _WAITING_OVERLAPS)
