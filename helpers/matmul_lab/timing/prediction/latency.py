"""How long a block would take with a multiprocessor to itself.

Each instruction waits for the results that it uses, and for the units that it needs. The assembler
moves instructions as early as it may, so that loads are in flight while products are worked out.
It cannot move one past a barrier, a branch, or a store that might be to the same place, and it
can start no more loads than it has registers to receive. Warps that only fetch for the others go
their own way, and the slower of the two kinds sets the time.
"""

from collections import defaultdict, deque
from collections.abc import Iterable, Mapping

import numpy as np

from ...devices.ptx.instruction import Instruction
from ...devices.ptx.opcodes import Cost, Effect, Pipe, Role
from ...devices.simulator import Region
from ...devices.simulator.analyses.sampling.tally import Visit
from ...results.predictions import Resource
from ...runtime.memory import Array
from ...runtime.rates import Rates
from . import assembler, units
from .asynchronous import Ring, UnderWay
from .case import Case, Usage

_BRANCH_LATENCIES = 7  # a branch, with its test, costs as much as this many dependent sums
_FAR = (Resource.L2, Resource.DRAM)  # a request waits for these after its warp has gone on


def _result_latency(cost: Cost, rates: Rates) -> float:
    """Cycles from the issue of an instruction, or of the routine for one, to its result."""
    if Pipe.TENSOR in cost:  # the two halves of a WMMA product do not wait for each other
        return rates.tensor_latency_cycles
    each = {
        Pipe.FLOAT64: rates.float64_latency_cycles,
        Pipe.SPECIAL: rates.special_latency_cycles,
        Pipe.SHUFFLE: rates.shuffle_latency_cycles,
        Pipe.MEMORY: rates.shared_latency_cycles,
    }
    return sum(count * each.get(pipe, rates.float32_latency_cycles) for pipe, count in cost.items())


class _Scoreboard:
    """When each register will be ready, as the warps go along the sample's path."""

    def __init__(self, case: Case, usages: Iterable[Usage], asking: float) -> None:
        """`asking` is the cycles that the producers take, if these warps wait for any."""
        sample, traffic, rates = case.sample, case.traffic, case.rates
        self._rates = rates
        holds = units.holds(case, usages)
        self._slots = holds[Resource.ISSUE]
        self._units = {resource: units.Unit() for resource in (*units.PIPES, Resource.L1, *_FAR)}
        self._needs = defaultdict[Instruction, list[tuple[Resource, float]]](list)
        for resource in self._units:
            for instruction, cycles in holds[resource].items():
                self._needs[instruction].append((resource, cycles))
        self._latencies = {i: _result_latency(cost, rates) for i, cost in sample.costs.items()}
        self._past_l1: Mapping[Region, float] = {
            t.footprint.region: t.waits_for_l2 * (t.latency(rates) - rates.l1_latency_cycles)
            for t in traffic
            if not t.footprint.is_written
        }
        for stream, counts in sample.requests.items():
            if stream.region.space in ("global", "local"):
                is_atomic = stream.kind == "atomic"
                self._latencies[stream.instruction] = (
                    rates.l2_latency_cycles if is_atomic else rates.l1_latency_cycles
                )
            self._latencies[stream.instruction] += float(
                counts.wavefronts / max(counts.requests, 1e-9)
            )
        self._unrolled = {
            loop.end: False for loop in sample.executable.loops if assembler.unrolls(sample, loop)
        }
        self._routines = {
            i for i, cost in sample.costs.items() if Pipe.CONTROL in cost and i.is_pure
        }
        self._branches = assembler.branches(sample)
        self._spare = assembler.spare_registers(sample, case.schedule.resources.registers)
        # When each word of the latest loads can be used, in their order, which frees its register.
        self._in_flight = deque[float](maxlen=max(self._spare.values(), default=0))
        self._ready: dict[str, float] = {}
        self.now = 0.0  # when the latest instruction so far was issued
        self._wall = 0.0  # no instruction can be issued before this
        self._spaces = {stream.instruction: stream.region.space for stream in sample.requests}
        self._stored = defaultdict[str, float](float)  # when the latest store to each was issued
        far = max((holds[resource] for resource in _FAR), key=lambda each: sum(each.values()))
        fetching = rates.l1_latency_cycles + max(self._past_l1.values(), default=0)
        self._under_way = UnderWay(Ring(sample, far, fetching, asking))
        self.waits: defaultdict[int, float] = defaultdict(float)  # cycles, by line

    def _start(self, instruction: Instruction) -> float:
        start = max([self._wall, *(self._ready.get(name, 0) for name in instruction.reads)])
        if (spare := self._spare.get(instruction, 0)) and len(self._in_flight) >= spare:
            start = max(start, self._in_flight[-spare])
        if instruction.opcode.effect is Effect.LOAD and "nc" not in instruction.mods:
            return max(start, self._stored[self._spaces.get(instruction, "")])
        return start

    def _queue(self, instruction: Instruction, start: float) -> tuple[float, float]:
        """When its own multiprocessor can start on it, and what L2 and DRAM then add."""
        transfer = 0.0
        for resource, cycles in self._needs.get(instruction, ()):
            taken = self._units[resource].take(start, cycles)
            if resource in _FAR or instruction.role is Role.ASYNC_PRODUCT:
                transfer = max(transfer, taken + cycles - start)
            else:
                start = taken
        return start, transfer

    def follow(self, visit: Visit, share: float) -> float:
        """The cycles that one run through a basic block adds. It stands for `share` of them."""
        began, block = self.now, visit.block
        for instruction in block.instructions:
            if (awaited := self._under_way.wait(instruction, visit)) is not None:
                self._wall = max(self._wall, self.now, awaited)
            start, transfer = self._queue(instruction, self._start(instruction))
            latency = self._latencies[instruction] + transfer
            if instruction in visit.misses:
                region, missed = visit.misses[instruction]
                latency += missed * self._past_l1.get(region, 0)
            if instruction in self._routines:  # it has branches of its own, so nothing overlaps it
                start, latency = max(start, self.now) + latency, 0
                self._wall = start
            self._under_way.note(instruction, visit, start, start + latency)
            if instruction.role is not Role.ASYNC_PRODUCT:  # whose sums are waited for in groups
                self._ready.update(dict.fromkeys(instruction.writes, start + latency))
            if instruction in self._spare:
                used = max(start + latency, self._in_flight[-1] if self._in_flight else 0)
                self._in_flight.extend([used] * -(-instruction.width // 4))
            if instruction.opcode.effect is Effect.STORE and (
                space := self._spaces.get(instruction)
            ):
                self._stored[space] = max(self._stored[space], start)
            if slots := self._slots[instruction]:
                later = max(self.now + slots, start)
                self.waits[instruction.line] += (later - self.now) * share
                self.now = later
        if block in self._unrolled:
            self._unrolled[block] ^= True
        if block.ending.role is Role.BARRIER:  # it opens when the last warp's accesses are done
            arrived = max(self.now, self._units[Resource.L1].free)
            self._wall = self.now = arrived + self._rates.barrier_latency_cycles
        elif block in self._branches or (block.loop and not self._unrolled.get(block)):
            self._wall = self.now = (
                self.now + _BRANCH_LATENCIES * self._rates.float32_latency_cycles
            )
        return self.now - began


def alone(case: Case, usages: Iterable[Usage]) -> tuple[Array, dict[int, float]]:
    """The cycles of each sampled block, and an average block's cycles by source line."""
    sample = case.sample

    def along(of_producers: bool, asking: float) -> tuple[Array, dict[int, float]]:
        scoreboard, cycles = _Scoreboard(case, usages, asking), np.zeros(len(sample.shares))
        for visit in sample.path:
            if (visit.block in sample.producers) == of_producers:
                share = float(visit.weight @ sample.shares)
                cycles += visit.weight * scoreboard.follow(visit, share)
        return cycles, scoreboard.waits

    if not sample.producers:
        return along(False, 0)
    producers = along(True, 0)
    consumers = along(False, float(producers[0] @ sample.shares))
    return max(producers, consumers, key=lambda found: float(found[0] @ sample.shares))
