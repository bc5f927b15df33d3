"""How long one block would take with a multiprocessor to itself.

A warp issues its instructions in order, and each must wait for the results that it uses. The
assembler moves loads as early as it may, so that several are in flight at once. It cannot move
one past a barrier, the end of a turn, or a store that might be to the same place.
"""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from ...devices.ptx.instruction import Instruction
from ...devices.ptx.opcodes import Cost, Effect, Pipe
from ...devices.simulator import Loop, Region
from ...devices.simulator.analyses.sampling.tally import Visit
from ...runtime.memory import Array
from ...runtime.rates import Rates
from .case import Case

_SHORT_LOOP = 48  # instructions. The assembler does two turns at once, if it only loads and sums.
_BRANCH_LATENCIES = 3  # a branch that is taken costs as much as this many dependent sums


def _result_latency(cost: Cost, rates: Rates) -> float:
    """Cycles from the issue of an instruction, or of the routine for one, to its result."""
    each = {
        Pipe.FLOAT64: rates.float64_latency_cycles,
        Pipe.SPECIAL: rates.special_latency_cycles,
        Pipe.SHUFFLE: rates.shuffle_latency_cycles,
        Pipe.TENSOR: rates.tensor_latency_cycles / 2,
        Pipe.MEMORY: rates.shared_latency_cycles,
    }
    return sum(count * each.get(pipe, rates.float32_latency_cycles) for pipe, count in cost.items())


class _Scoreboard:
    """When each register will be ready, as a warp goes along the sample's path."""

    def __init__(self, case: Case) -> None:
        sample, traffic, rates = case.sample, case.traffic, case.rates
        self._rates = rates
        self._slots = {i: sum(cost.values()) for i, cost in sample.costs.items()}
        self._latencies = {i: _result_latency(cost, rates) for i, cost in sample.costs.items()}
        self._past_l1: Mapping[Region, float] = {
            t.footprint.region: t.past_l1
            * (
                rates.l2_latency_cycles
                - rates.l1_latency_cycles
                + t.from_dram * (rates.dram_latency_cycles - rates.l2_latency_cycles)
            )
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
            loop.end: False for loop in sample.executable.loops if self._unrolls(loop)
        }
        self._routines = {
            i for i, cost in sample.costs.items() if Pipe.CONTROL in cost and i.is_pure
        }
        self._ready: dict[str, float] = {}
        self.now = 0.0  # when the latest instruction so far was issued
        self._wall = 0.0  # no instruction can be issued before this
        self._stored = 0.0  # when the latest store to global memory was issued
        self._copied = 0.0  # when the asynchronous copies so far will have landed
        self._landing: list[float] = []  # the same for each committed group
        self.waits: defaultdict[int, float] = defaultdict(float)  # cycles, by line

    def _unrolls(self, loop: Loop) -> bool:
        is_plain = all(i.is_pure or i.op in ("ld", "bra") for i in loop.code)
        # It must be able to count the turns without a division, so the step must be a constant.
        steps = (i for i in loop.conditions if i.op in ("add", "sub"))
        is_straight = len(loop.end.loop) == 1 and all(len(i.reads) == 1 for i in steps)
        return is_plain and is_straight and sum(self._slots[i] for i in loop.code) <= _SHORT_LOOP

    def _start(self, instruction: Instruction) -> float:
        start = max([self._wall, *(self._ready.get(name, 0) for name in instruction.reads)])
        if instruction.op == "ld" and "global" in instruction.mods and "nc" not in instruction.mods:
            return max(start, self._stored)
        if instruction.op == "cp.async.wait_all":
            return max(start, self._copied)
        if instruction.op == "cp.async.wait_group":
            done = len(self._landing) - getattr(instruction.args[0], "value", 0)
            return max(start, self._landing[done - 1]) if done > 0 else start
        return start

    def follow(self, visit: Visit, share: float) -> float:
        """The cycles that one run through a basic block adds. It stands for `share` of them."""
        began, block = self.now, visit.block
        for instruction in block.instructions:
            start, latency = self._start(instruction), self._latencies[instruction]
            if instruction in visit.misses:
                region, missed = visit.misses[instruction]
                latency += missed * self._past_l1.get(region, 0)
            if instruction in self._routines:  # it has branches of its own, so nothing overlaps it
                start, latency = max(start, self.now) + latency, 0
                self._wall = start
            for name in instruction.writes:
                self._ready[name] = start + latency
            if instruction.op == "cp.async":
                self._copied = max(self._copied, start + latency)
            elif instruction.op == "cp.async.commit_group":
                self._landing.append(self._copied)
            elif instruction.opcode.effect is Effect.STORE and "global" in instruction.mods:
                self._stored = max(self._stored, start)
            if slots := self._slots[instruction]:
                later = max(self.now + slots, start)
                self.waits[instruction.line] += (later - self.now) * share
                self.now = later
        if block in self._unrolled:
            self._unrolled[block] ^= True
        if block.ending.op == "bar":
            self._wall = self.now = self.now + self._rates.barrier_latency_cycles
        elif block.loop and not self._unrolled.get(block):
            self._wall = self.now = (
                self.now + _BRANCH_LATENCIES * self._rates.float32_latency_cycles
            )
        return self.now - began


def alone(case: Case) -> tuple[Array, dict[int, float]]:
    """The cycles of each sampled block, and an average block's cycles by source line."""
    sample = case.sample
    scoreboard, cycles = _Scoreboard(case), np.zeros(len(sample.shares))
    for visit in sample.path:
        cycles += visit.weight * scoreboard.follow(visit, float(visit.weight @ sample.shares))
    return cycles, scoreboard.waits
