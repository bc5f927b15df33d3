"""The time of a launch: each resource has a demand and a rate, and the slowest sets the pace."""

from collections.abc import Iterable, Sequence

from ...results.predictions import Demand, Resource
from ...runtime.rates import Rates
from . import latency, memory_system, multiprocessor, units
from .balance import imbalance
from .case import NANOSECOND, Case, Usage, longest

# Resources work side by side, but never perfectly. With this power, two equal demands take 19%
# longer than one.
_RESOURCES_OVERLAP = 4
# Nothing hides the waits of a block that is alone, so they are added: a power of 1. The more
# blocks there are to fill them, the nearer the power comes to the first of these. DRAM is kept busy
# by the blocks of every multiprocessor, so it has the second. All the powers were fitted.
_WAITING_OVERLAPS, _DRAM_OVERLAPS = 1.55, 2
# These serve the very same instructions, or bytes, one stage after another, so only one counts.
_STAGES = ({Resource.ISSUE, Resource.FLOAT32, Resource.INTEGER}, {Resource.L2, Resource.DRAM})
_SHARED = {Resource.L2, Resource.DRAM, Resource.ATOMICS}  # by the whole GPU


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


def _idle(case: Case, usages: Sequence[Usage], alone: float) -> float:
    """How long a block that takes so long alone would leave its busiest resource idle."""
    schedule = case.schedule
    working = longest(usages).seconds * units.in_step(case) / schedule.warps / schedule.busiest
    start = schedule.spec.multiprocessors / case.rates.blocks_per_ns * NANOSECOND
    return start + alone - working


def _at_the_ends(case: Case) -> float:
    """Nothing hides the wait for a launch's first loads, or for its last."""
    loads = (t.latency(case.rates) for t in case.traffic if not t.footprint.is_written)
    return 2 * max(loads, default=0) * case.cycle


def _in_waves(case: Case, busy: float, waiting: float, dram: float) -> float:
    """Each wave hides what it can of its waits. The last may have fewer blocks to do so with."""
    schedule, in_step = case.schedule, units.in_step(case)
    by_dram = (dram / busy) ** _RESOURCES_OVERLAP  # its share of being busy
    power = _WAITING_OVERLAPS + by_dram * (_DRAM_OVERLAPS - _WAITING_OVERLAPS)

    def wave(blocks: int) -> float:
        others = max(1 - in_step / (blocks * schedule.warps), 0)  # their share of the warps
        times = busy * blocks / schedule.busiest, waiting / schedule.rounds
        return _overlapped(times, 1 + (power - 1) * others)

    full = schedule.rounds - 1
    return full * wave(schedule.resident) + wave(schedule.busiest - full * schedule.resident)


def estimate(case: Case) -> tuple[float, list[Demand]]:
    """The launch's seconds, and the demands that it makes at all, the longest first."""
    usages, launch, schedule = _usages(case), case.rates.launch_us * 1e-6, case.schedule
    cycles, by_line = latency.alone(case, usages)
    average, slowest = float(cycles @ case.sample.shares), float(cycles.max()) * case.cycle
    uneven = imbalance(schedule, case.sample.blocks, cycles)

    demands = {
        usage.resource: usage.demand(1 if usage.resource in _SHARED else uneven.work)
        for usage in usages
    }
    demands[Resource.BLOCK_STARTS] = block_starts(case.rates, schedule.blocks, schedule.warps)
    busy = _busy(demands.values())
    idle = _idle(case, usages, average * case.cycle) * schedule.rounds * uneven.chain
    idle = max(idle, slowest - busy, 0)  # no launch can beat its slowest block
    bare = min(_at_the_ends(case), idle)
    seconds = max(
        bare + _in_waves(case, busy, idle - bare, demands[Resource.DRAM].seconds), slowest
    )

    lines = {line: spent / average for line, spent in by_line.items() if line and spent}
    waiting = Demand(Resource.LATENCY, idle / case.cycle, "cycles of waiting", idle, lines)
    found = *demands.values(), waiting, Demand(Resource.LAUNCH, 1, "launch", launch)
    return launch + seconds, sorted((d for d in found if d.seconds > 0), key=lambda d: -d.seconds)
