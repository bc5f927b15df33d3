"""When the work that runs on beside a warp is done: its copies, its `wgmma`, and its producers'."""

from collections import defaultdict, deque
from collections.abc import Mapping

from ...devices.ptx.instruction import Instruction
from ...devices.ptx.opcodes import Role
from ...devices.simulator.analyses.sampling import Sample
from ...devices.simulator.analyses.sampling.tally import Visit
from .units import Unit

COPIES = (Role.ASYNC_COPY, Role.BULK_COPY)
_STARTS = (*COPIES, Role.ASYNC_PRODUCT)
_COMMITS = dict(
    zip((Role.COPY_COMMIT, Role.BULK_COMMIT, Role.PRODUCT_COMMIT), _STARTS, strict=True)
)
_WAITS = dict(zip((Role.COPY_WAIT, Role.BULK_WAIT, Role.PRODUCT_WAIT), _STARTS, strict=True))


class _Groups:
    """Work of one kind, which a warp commits and waits for in groups."""

    def __init__(self) -> None:
        self.latest = 0.0  # when all so far will be done
        self.committed: list[float] = []  # the same for each group

    def all_but(self, newest: int) -> float:
        return self.committed[-1 - newest] if len(self.committed) > newest else 0


class Ring:
    """Stages that producers fill, each as soon as the consumers have released it.

    A stage is known by the mbarrier that says that it is full.
    """

    def __init__(
        self, sample: Sample, transfers: Mapping[Instruction, float], latency: float, asking: float
    ) -> None:
        """`transfers` has the cycles for which each instruction keeps the way from L2 busy.

        The producers take `asking` cycles over all their own instructions.
        """
        self._full: set[int] = set()
        self._empty: set[int] = set()
        cycles = fills = 0.0
        for visit in (visit for visit in sample.path if visit.block in sample.producers):
            weight = float(visit.weight @ sample.shares)
            cycles += weight * sum(transfers.get(i, 0) for i in visit.block.body)
            for instruction, barrier in visit.barriers.items():
                if instruction.role is not Role.BARRIER_INIT:
                    (self._empty if instruction.opcode.polls else self._full).add(barrier)
        for visit in (visit for visit in sample.path if visit.block not in sample.producers):
            waits = sum(i.opcode.polls and at in self._full for i, at in visit.barriers.items())
            fills += waits * float(visit.weight @ sample.shares)
        self._transfer, self._way = cycles / max(fills, 1), Unit()
        self._latency = latency + asking / max(fills, 1)
        self._landings = deque(self._fill(0) for _ in self._full)

    def _fill(self, start: float) -> float:
        return self._way.take(start, self._transfer) + self._transfer + self._latency

    def arrive(self, barrier: int, now: float) -> None:
        if barrier in self._empty and len(self._landings) < len(self._full):
            self._landings.append(self._fill(now))

    def wait(self, barrier: int) -> float:
        return self._landings.popleft() if barrier in self._full and self._landings else 0


class UnderWay:
    """All that some warps have started, and will wait for."""

    def __init__(self, ring: Ring) -> None:
        self._ring = ring
        self._groups = {start: _Groups() for start in _STARTS}
        self._opens = defaultdict[int, float](float)  # for each mbarrier

    def wait(self, instruction: Instruction, visit: Visit) -> float | None:
        """When what it waits for is done, if it is a wait."""
        if start := _WAITS.get(instruction.role):
            groups, args = self._groups[start], instruction.args
            return groups.all_but(getattr(args[0], "value", 0)) if args else groups.latest
        if instruction.opcode.polls and (barrier := visit.barriers.get(instruction)) is not None:
            return max(self._opens[barrier], self._ring.wait(barrier))
        return None

    def note(self, instruction: Instruction, visit: Visit, issued: float, done: float) -> None:
        role, barrier = instruction.role, visit.barriers.get(instruction)
        if start := _COMMITS.get(role):
            self._groups[start].committed.append(self._groups[start].latest)
        elif barrier is None:
            if groups := self._groups.get(role):
                groups.latest = max(groups.latest, done)
        elif role is Role.ARRIVE:
            self._ring.arrive(barrier, issued)
        elif role in (Role.BULK_COPY, Role.COPY_ARRIVE):
            landed = done if role is Role.BULK_COPY else self._groups[Role.ASYNC_COPY].latest
            self._opens[barrier] = max(self._opens[barrier], landed)
