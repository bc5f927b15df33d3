"""All that the model knows of one launch on one GPU, and how it adds up a demand."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ...devices.ptx.instruction import Instruction
from ...devices.simulator.analyses.sampling import Sample
from ...results.predictions import Demand, Resource
from ...runtime.rates import Rates
from . import caches
from .schedule import Schedule

NANOSECOND = 1e-9


class Use(NamedTuple):
    """What one instruction takes of a resource, over the whole launch."""

    line: int
    amount: float
    seconds: float


@dataclass(frozen=True)
class Case:
    sample: Sample  # what an average block does
    schedule: Schedule
    rates: Rates

    @functools.cached_property
    def traffic(self) -> list[caches.Traffic]:
        return caches.traffic(self.sample, self.schedule)

    @property
    def cycle(self) -> float:
        return NANOSECOND / self.rates.clock_ghz

    def instructions(self) -> Iterator[tuple[Instruction, float]]:
        """Each instruction, and how often the warps of one block issue it."""
        for block, runs in self.sample.runs.items():
            yield from ((instruction, runs) for instruction in block.instructions)

    def on_multiprocessor(self, line: int, amount: float, cycles: float) -> Use:
        """One block's use of something that each multiprocessor has to itself."""
        return Use(line, amount * self.schedule.blocks, cycles * self.schedule.busiest * self.cycle)

    def on_gpu(self, line: int, amount: float, nanoseconds: float) -> Use:
        """One block's use of something that the whole GPU shares."""
        blocks = self.schedule.blocks
        return Use(line, amount * blocks, nanoseconds * blocks * NANOSECOND)


def demand(resource: Resource, unit: str, uses: Iterable[Use]) -> Demand:
    amount, by_line = 0.0, defaultdict[int, float](float)
    for use in uses:
        amount += use.amount
        by_line[use.line] += use.seconds
    total = sum(by_line.values())
    lines = {line: float(seconds / total) for line, seconds in by_line.items() if line and seconds}
    return Demand(resource, float(amount), unit, float(total), lines)


def longest(demands: Iterable[Demand]) -> Demand:
    """Of the ways in which one resource can run short, the one that does so first."""
    return max(demands, key=lambda demand: demand.seconds)
