"""The time of a launch: each resource has a demand and a rate, and the slowest sets the pace."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from ...devices.simulator.costs import Pipe
from ...devices.simulator.counting import SECTOR, flops
from ...devices.simulator.instruction import Instruction
from ...devices.simulator.sampling import Sample
from ...results.predictions import Demand, Resource
from ...runtime.specs import WARP
from ..calibration.rates import Rates
from . import caches, latency
from .schedule import Schedule

OVERLAP = 4
_NANO = 1e-9
Spending = Iterable[tuple[int, float, float]]  # a source line, an amount, and the seconds it takes


def _demand(resource: Resource, unit: str, spending: Spending) -> Demand:
    amount, by_line = 0.0, defaultdict[int, float](float)
    for line, count, seconds in spending:
        amount += count
        by_line[line] += seconds
    total = sum(by_line.values())
    lines = {line: seconds / total for line, seconds in by_line.items() if line and seconds}
    return Demand(resource, float(amount), unit, float(total), lines)


class Model:
    """Amounts are for the whole launch, and `sample` has them for an average block."""

    def __init__(self, sample: Sample, schedule: Schedule, rates: Rates) -> None:
        self.sample, self.schedule, self.rates = sample, schedule, rates
        self.traffic = caches.traffic(sample, schedule)
        self.is_contended = False
        self._cycle = _NANO / rates.clock_ghz

    def _on_multiprocessor(
        self, line: int, amount: float, cycles: float
    ) -> tuple[int, float, float]:
        """What a block spends of a resource that each multiprocessor has for itself."""
        return line, amount * self.schedule.blocks, cycles * self.schedule.busiest * self._cycle

    def _instructions(self) -> Iterator[tuple[Instruction, float]]:
        for block, runs in self.sample.runs.items():
            yield from ((instruction, runs) for instruction in block.instructions)

    def _pipe(self, resource: Resource, per_cycle: Mapping[Pipe, float]) -> Demand:
        spending = (
            self._on_multiprocessor(instruction.line, runs * count, runs * count / per_cycle[pipe])
            for instruction, runs in self._instructions()
            for pipe, count in self.sample.costs[instruction].items()
            if pipe in per_cycle
        )
        return _demand(resource, "warp instructions", spending)

    def arithmetic(self) -> Iterator[Demand]:
        rates = self.rates
        yield self._pipe(Resource.ISSUE, dict.fromkeys(Pipe, rates.float32_per_cycle))
        floats = {Pipe.FLOAT32: rates.float32_per_cycle, Pipe.HALF: rates.half2_per_cycle}
        yield self._pipe(Resource.FLOAT32, floats)
        sums = self._pipe(Resource.INTEGER, {Pipe.INTEGER: rates.integer_per_cycle})
        products = self._pipe(Resource.INTEGER, {Pipe.MULTIPLY: rates.integer_multiply_per_cycle})
        yield max(sums, products, key=lambda demand: demand.seconds)  # they have a pipe each
        yield self._pipe(Resource.FLOAT64, {Pipe.FLOAT64: rates.float64_per_cycle})
        yield self._pipe(Resource.SPECIAL, {Pipe.SPECIAL: rates.special_per_cycle})
        work = [
            (instruction.line, runs * WARP * flops(instruction))
            for instruction, runs in self._instructions()
            if Pipe.TENSOR in self.sample.costs[instruction]
        ]
        per_cycle = rates.tensor_flops_per_cycle
        yield _demand(
            Resource.TENSOR,
            "flops",
            (self._on_multiprocessor(line, n, n / per_cycle) for line, n in work),
        )

    def _l1(self, spaces: Sequence[str]) -> Iterator[tuple[int, float, float]]:
        """L1 and shared memory are one unit, which delivers a word from each bank at a time."""
        rates = self.rates
        for (instruction, region, kind), counts in self.sample.requests.items():
            if region.space in spaces:
                cycles = max(
                    counts.wavefronts / rates.shared_wavefronts_per_cycle,
                    counts.lines / rates.l1_lines_per_cycle,
                    counts.requests / rates.l1_requests_per_cycle * (region.space == "global"),
                )
                if kind == "atomic" and region.space == "shared":
                    cycles = self._shared_atomics(
                        instruction, counts.requests, counts.wavefronts, counts.repeats
                    )
                yield self._on_multiprocessor(instruction.line, counts.wavefronts, cycles)

    def _shared_atomics(
        self, atomic: Instruction, requests: float, wavefronts: float, repeats: float
    ) -> float:
        rates = self.rates
        if atomic.mods[-1][0] == "f":
            least, most = (
                rates.shared_float_atomic_cycles,
                rates.shared_float_atomic_same_address_cycles,
            )
        else:
            least, most = (
                rates.shared_int_atomic_cycles,
                rates.shared_int_atomic_same_address_cycles,
            )
        return requests * least + (wavefronts - requests) * (most - least) / (WARP - 1)

    def _shuffles(self) -> Iterator[tuple[int, float, float]]:
        for instruction, runs in self._instructions():
            if Pipe.SHUFFLE in self.sample.costs[instruction]:
                yield self._on_multiprocessor(
                    instruction.line, runs, runs / self.rates.shuffle_per_cycle
                )

    def l1(self) -> Iterator[Demand]:
        spending = [*self._l1(("global", "shared", "const", "param")), *self._shuffles()]
        yield _demand(Resource.L1, "wavefronts", spending)
        yield _demand(Resource.SPILLS, "wavefronts", self._l1(("local",)))

    def _l2(self) -> Iterator[tuple[int, float, float]]:
        rates, blocks = self.rates, self.schedule.blocks
        # With few blocks, the link from each multiprocessor is narrower than L2 itself.
        link = SECTOR / rates.l2_bytes_per_cycle * self._cycle * self.schedule.busiest
        for traffic in self.traffic:
            footprint = traffic.footprint
            lines_a_sector = footprint.new_lines / max(sum(footprint.new_sectors.values()), 1e-9)
            each = max(
                SECTOR / rates.l2_read_gb_per_s, lines_a_sector / rates.l2_scattered_sectors_per_ns
            )
            for stream, new in footprint.new_sectors.items() if not footprint.is_written else ():
                sectors = new * traffic.past_l1
                yield (
                    stream.instruction.line,
                    sectors * blocks * SECTOR,
                    sectors * max(each * blocks * _NANO, link),
                )
        for (instruction, region, kind), counts in self.sample.requests.items():
            if kind == "write" and region.space == "global":
                whole = (counts.sectors - counts.partial_sectors) * SECTOR / rates.l2_write_gb_per_s
                nanoseconds = whole + counts.partial_sectors / rates.l2_partial_stores_per_ns
                seconds = max(nanoseconds * blocks * _NANO, counts.sectors * link)
                yield instruction.line, counts.sectors * blocks * SECTOR, seconds

    def _dram(self) -> Iterator[tuple[int, float, float]]:
        rates = self.rates
        for traffic in self.traffic:
            footprint = traffic.footprint
            moved = traffic.dram_bytes
            gb_per_s = rates.dram_read_gb_per_s
            if footprint.is_written:
                gb_per_s = 1 / (2 / rates.dram_copy_gb_per_s - 1 / rates.dram_read_gb_per_s)
            total = max(sum(footprint.new_sectors.values()), 1e-9)
            for stream, new in footprint.new_sectors.items():
                yield (
                    stream.instruction.line,
                    moved * new / total,
                    moved * new / total / gb_per_s * _NANO,
                )

    def memory(self) -> Iterator[Demand]:
        yield _demand(Resource.L2, "bytes", self._l2())
        yield _demand(Resource.DRAM, "bytes", self._dram())

    def atomics(self) -> Iterator[Demand]:
        rates, blocks = self.rates, self.schedule.blocks
        spread, queued = [], []
        for stream, updates in self.sample.contention.items():
            counts, line = self.sample.requests[stream], stream.instruction.line
            nanoseconds = max(
                counts.sectors / rates.atomic_sectors_per_ns,
                counts.lines / rates.atomic_scattered_per_ns,
            )
            spread.append((line, counts.lanes * blocks, nanoseconds * blocks * _NANO))
            is_float = "f" in stream.instruction.mods[-1]
            each = rates.atomic_same_address_ns if is_float else rates.int_atomic_same_address_ns
            queued.append((line, updates, updates * each * _NANO))
        yield max(
            _demand(Resource.ATOMICS, "updates", spread),
            _demand(Resource.ATOMICS, "updates of one address", queued),
            key=lambda demand: demand.seconds,
        )

    def waiting(self) -> Iterator[Demand]:
        rates, schedule = self.rates, self.schedule
        each = max(1 / rates.blocks_per_ns, schedule.warps / rates.warps_per_ns)
        yield Demand(
            Resource.BLOCK_STARTS, schedule.blocks, "blocks", schedule.blocks * each * _NANO
        )
        cycles, by_line = latency.alone(self.sample, self.traffic, rates)
        average, rounds = (
            float(cycles @ self.sample.shares),
            math.ceil(schedule.busiest / schedule.resident),
        )
        total = max(average * rounds, float(cycles.max()))
        lines = {line: spent / average for line, spent in by_line.items() if line and spent}
        yield Demand(Resource.LATENCY, total, "cycles of waiting", total * self._cycle, lines)
        yield Demand(Resource.LAUNCH, 1, "launch", rates.launch_us * 1e-6)

    def demands(self) -> list[Demand]:
        """Those that the launch makes at all, the longest first."""
        found = [*self.arithmetic(), *self.l1(), *self.memory(), *self.atomics(), *self.waiting()]
        return sorted((d for d in found if d.seconds > 0), key=lambda demand: -demand.seconds)


def total_seconds(demands: Sequence[Demand]) -> float:
    times = {demand.resource: demand.seconds for demand in demands}
    launch = times.pop(Resource.LAUNCH)
    return launch + float(sum(seconds**OVERLAP for seconds in times.values()) ** (1 / OVERLAP))
