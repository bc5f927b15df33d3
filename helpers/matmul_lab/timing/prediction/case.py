"""All that the model knows of one launch on one GPU, and how it adds up a demand."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from ...devices.ptx.instruction import Instruction
from ...devices.ptx.opcodes import Pipe
from ...devices.simulator.analyses.sampling import Sample
from ...results.predictions import Demand, Resource
from ...runtime.rates import Rates
from . import caches
from .schedule import Schedule

NANOSECOND = 1e-9
# By architecture. Nsight Compute shows an H100 fall from 1.98 to 1.8 GHz if tensor cores are used.
_TENSOR_CLOCK = {90: 0.91}


class Use(NamedTuple):
    """What one instruction takes of a resource, over the whole launch."""

    instruction: Instruction
    amount: float
    seconds: float


class Usage:
    """What all the instructions take of one resource."""

    def __init__(self, resource: Resource, unit: str, uses: Iterable[Use]) -> None:
        self.resource, self._unit, self.uses = resource, unit, list(uses)
        self.seconds = float(sum(use.seconds for use in self.uses))

    def demand(self, imbalance: float = 1) -> Demand:
        """The busiest multiprocessor may have so many times the work of average blocks."""
        lines = defaultdict[int, float](float)
        for use in self.uses:
            if use.instruction.line and use.seconds:
                lines[use.instruction.line] += float(use.seconds / self.seconds)
        amount = float(sum(use.amount for use in self.uses))
        return Demand(self.resource, amount, self._unit, self.seconds * imbalance, dict(lines))


def longest(usages: Iterable[Usage]) -> Usage:
    """Of the ways in which one resource can run short, the one that does so first."""
    return max(usages, key=lambda usage: usage.seconds)


@dataclass(frozen=True)
class Case:
    sample: Sample  # what an average block does
    schedule: Schedule
    rates: Rates
    evicted: Mapping[str, float]  # the share of each argument that L2 has lost to other launches

    @functools.cached_property
    def traffic(self) -> list[caches.Traffic]:
        return caches.traffic(self.sample, self.schedule, self.evicted)

    @functools.cached_property
    def clock(self) -> float:
        """As a share of the calibrated one."""
        multiplies = any(Pipe.TENSOR in self.sample.costs[i] for i, _ in self.instructions())
        return _TENSOR_CLOCK.get(self.schedule.spec.arch, 1) if multiplies else 1

    @functools.cached_property
    def cycle(self) -> float:
        return NANOSECOND / (self.rates.clock_ghz * self.clock)

    def instructions(self) -> Iterator[tuple[Instruction, float]]:
        """Each instruction, and how often the warps of one block issue it."""
        for block, runs in self.sample.runs.items():
            yield from ((instruction, runs) for instruction in block.instructions)

    def on_multiprocessor(self, instruction: Instruction, amount: float, cycles: float) -> Use:
        """One block's use of something that each multiprocessor has to itself."""
        return Use(
            instruction, amount * self.schedule.blocks, cycles * self.schedule.busiest * self.cycle
        )

    def on_gpu(self, instruction: Instruction, amount: float, nanoseconds: float) -> Use:
        """One block's use of something that the whole GPU shares."""
        blocks = self.schedule.blocks
        return Use(instruction, amount * blocks, nanoseconds * blocks * NANOSECOND)
