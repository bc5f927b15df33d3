"""The time of a launch: each resource has a demand and a rate, and the slowest sets the pace."""

from collections.abc import Iterable, Sequence

from ...results.predictions import Demand, Resource
from ...runtime.rates import Rates
from . import latency, memory_system, multiprocessor, units
from .case import NANOSECOND, Case, Usage, longest

# Resources work side by side, but never perfectly. With this power, two equal demands take 19%
# longer than one.
_RESOURCES_OVERLAP = 4
# Nothing hides the waits of a block that is alone, so they are added: a power of 1. The more
# blocks there are to fill them, the nearer the power comes to this. Both powers were fitted.
_WAITING_OVERLAPS = 1.55
# These serve the very same instructions, or bytes, one stage after another, so only one counts.
_STAGES = ({Resource.ISSUE, Resource.FLOAT32, Resource.INTEGER}, {Resource.L2, Resource.DRAM})


def block_starts(rates: Rates, blocks: int, warps: int) -> Demand:
    each = max(1 / rates.blocks_per_ns, warps / rates.warps_per_ns) * NANOSECOND
    return Demand(Resource.BLOCK_STARTS, blocks, "blocks", blocks * each)


def _usages(case: Case) -> list[Usage]:
    return [
        *multiprocessor.arithmetic(case),
        multiprocessor.l1(case),
        multiprocessor.spills(case),
        memory_system.l2(case),
        memory_system.dram(case),
        memory_system.atomics(case),
    ]


def _overlapped(times: Iterable[float], power: float) -> float:
    """A little more than the longest, and the more so the nearer the others come to it."""
    return float(sum(seconds**power for seconds in times) ** (1 / power))


def _busy(demands: Iterable[Demand]) -> float:
    times = {demand.resource: demand.seconds for demand in demands}
    staged = [max(times.pop(resource, 0) for resource in stages) for stages in _STAGES]
    return _overlapped([*staged, *times.values()], _RESOURCES_OVERLAP)


def _waiting(case: Case, usages: Sequence[Usage], busy: float) -> tuple[Demand, float]:
    """How long blocks that were alone would leave their busiest resource idle, in all the waves.

    With it comes the time of the slowest block, which no launch can beat.
    """
    schedule = case.schedule
    cycles, by_line = latency.alone(case, usages)
    average, slowest = float(cycles @ case.sample.shares), float(cycles.max()) * case.cycle
    working = longest(usages).seconds * units.in_step(case) / schedule.warps / schedule.busiest
    start = schedule.spec.multiprocessors / case.rates.blocks_per_ns * NANOSECOND
    idle = max((start + average * case.cycle - working) * schedule.rounds, slowest - busy, 0)
    lines = {line: spent / average for line, spent in by_line.items() if line and spent}
    return Demand(Resource.LATENCY, idle / case.cycle, "cycles of waiting", idle, lines), slowest


def _in_waves(case: Case, busy: float, waiting: float) -> float:
    """Each wave hides what it can of its waits. The last may have fewer blocks to do so with."""
    schedule, in_step = case.schedule, units.in_step(case)

    def wave(blocks: int) -> float:
        others = max(1 - in_step / (blocks * schedule.warps), 0)  # their share of the warps
        times = busy * blocks / schedule.busiest, waiting / schedule.rounds
        return _overlapped(times, 1 + (_WAITING_OVERLAPS - 1) * others)

    full = schedule.rounds - 1
    return full * wave(schedule.resident) + wave(schedule.busiest - full * schedule.resident)


def estimate(case: Case) -> tuple[float, list[Demand]]:
    """The launch's seconds, and the demands that it makes at all, the longest first."""
    usages, launch = _usages(case), case.rates.launch_us * 1e-6
    demands = [usage.demand() for usage in usages]
    demands.append(block_starts(case.rates, case.schedule.blocks, case.schedule.warps))
    busy = _busy(demands)
    waiting, slowest = _waiting(case, usages, busy)
    demands += [waiting, Demand(Resource.LAUNCH, 1, "launch", launch)]
    seconds = launch + max(_in_waves(case, busy, waiting.seconds), slowest)
    return seconds, sorted((d for d in demands if d.seconds > 0), key=lambda d: -d.seconds)
