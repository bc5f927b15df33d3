"""The units that a block's instructions queue for, and for how long each instruction keeps them."""

import bisect
from collections import defaultdict
from collections.abc import Iterable

from ...devices.ptx.flow import BasicBlock
from ...devices.ptx.instruction import Instruction
from ...devices.ptx.opcodes import Role
from ...results.predictions import Resource
from .case import Case, Usage

PIPES = (Resource.FLOAT32, Resource.INTEGER, Resource.FLOAT64, Resource.SPECIAL, Resource.TENSOR)
_SCHEDULERS = 4  # of a multiprocessor. Each has its own pipes, and a warp stays with one.


class Unit:
    """When one resource is busy. An instruction that is ready early may fill a gap."""

    def __init__(self) -> None:
        self._edges: list[float] = []  # the start and the end of each busy stretch, in order

    @property
    def free(self) -> float:
        """When it will have done all that it has been given."""
        return self._edges[-1] if self._edges else 0

    def take(self, ready: float, cycles: float) -> float:
        """Keep it busy for so long, from the first moment that it is free. Returns that moment."""
        edges = self._edges
        first = last = bisect.bisect_left(edges, ready)
        opening = start = ready
        if first % 2:  # it is busy then
            first, last = first - 1, last + 1
            opening, start = edges[first:last]
        end = start + cycles
        while last < len(edges) and edges[last] <= end:
            end += edges[last + 1] - edges[last]
            last += 2
        edges[first:last] = opening, end
        return start


def in_step(case: Case) -> int:
    """The warps that are taken to move together: one on each scheduler, or a block with barriers.

    They all want the same unit at the same time. Other warps are elsewhere in the code, and can
    use what these leave idle.
    """
    schedule = case.schedule
    has_barriers = any(block.ending.role is Role.BARRIER for block in case.sample.runs)
    return min(max(_SCHEDULERS, schedule.warps * has_barriers), schedule.warps * schedule.resident)


def holds(case: Case, usages: Iterable[Usage]) -> dict[Resource, dict[Instruction, float]]:
    """The cycles for which those warps keep each resource, each time they run an instruction."""
    sample, schedule = case.sample, case.schedule
    visits = defaultdict[BasicBlock, float](float)
    for visit in sample.path:
        visits[visit.block] += float(visit.weight @ sample.shares)
    blocks = in_step(case) / schedule.warps
    homes = {instruction: block for block in sample.runs for instruction in block.instructions}
    found: dict[Resource, dict[Instruction, float]] = {}
    for usage in usages:
        cycles = found[usage.resource] = defaultdict(float)
        fewest = _SCHEDULERS if usage.resource in (Resource.ISSUE, *PIPES) else 0
        for instruction, _, seconds in usage.uses:
            if visits[block := homes[instruction]] and (runs := sample.runs[block]):
                warps = max(min(runs / visits[block], schedule.warps) * blocks, fewest)
                cycles[instruction] += warps * seconds / case.cycle / schedule.busiest / runs
    return found
