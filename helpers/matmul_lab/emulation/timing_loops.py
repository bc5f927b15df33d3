"""A timing loop in Python is simulated once or twice, as one in a whole program is."""

import time
import weakref

from ..compiler.program import Parameter, Program
from ..devices.simulator import SIMULATOR, Simulation
from ..host.heap import BYTE, Block, Space
from ..host.jobs import Argument, Effects, Job
from ..host.repeats import Replays
from ..host.sources import NOWHERE
from ..launch import routing
from ..runtime.device import Outcome
from ..runtime.launch import Launch, TensorMap
from ..runtime.memory import ALIGNMENT, Allocation, Buffer

# A repeat is known by digests of its arrays. Those are worth making only for a slow launch.
_LEAST_SECONDS, _SECONDS_A_BYTE = 0.02, 5e-9


class _Job(Job):
    @property
    def form(self) -> tuple[object, ...]:
        """Numba's kernels are told their arrays' shapes too."""
        shapes = (pointer.buffer.shape for pointer in self.launch.pointers())
        more = ((b.address % ALIGNMENT, b.buffer.allocation.may_race) for b in self.blocks)
        return *super().form, *shapes, *more, self.launch.order


def _job(launch: Launch) -> _Job:
    blocks, pointers = dict[Allocation, Block](), []
    for name, buffer, *_ in launch.pointers():
        if (owner := buffer.allocation) not in blocks:
            whole = Buffer(owner, (owner.size,), BYTE, owner.data)
            blocks[owner] = Block(owner.address, owner.size, Space.DEVICE, name, held=whole)
        parameter = Parameter(name, buffer.dtype, is_array=True)
        pointers.append(Argument(name, buffer.address, blocks[owner], parameter, False))
    return _Job(launch, NOWHERE, tuple(pointers), ())


class _Unrepeatable(Exception):
    """The launch had a fault, or used memory that it was not given."""

    def __init__(self, simulation: Simulation) -> None:
        self.simulation = simulation


class _Launches:
    def __init__(self) -> None:
        self._replays = Replays(self._effects)
        self._seconds = weakref.WeakKeyDictionary[Program, float]()  # of its last simulation

    def _simulate(self, launch: Launch) -> Simulation:
        began, simulation = time.process_time(), SIMULATOR.run(launch)
        self._seconds[launch.program] = time.process_time() - began
        return simulation

    def _effects(self, job: Job) -> Effects:
        def find(address: int) -> tuple[Block, int] | None:
            offsets = ((block, address - block.address) for block in job.blocks)
            return next((found for found in offsets if 0 <= found[1] < found[0].size), None)

        effects = Effects.of(simulation := self._simulate(job.launch), find)
        if simulation.faults or len(effects.uses) < len(simulation.uses):
            raise _Unrepeatable(simulation)
        for block in effects.written:
            block.changed()
        return effects

    def run(self, launch: Launch) -> Outcome:
        size = sum(pointer.buffer.allocation.size for pointer in launch.pointers())
        is_quick = self._seconds.get(launch.program, 0) < _LEAST_SECONDS + _SECONDS_A_BYTE * size
        if is_quick or TensorMap in map(type, launch.args):
            return self._simulate(launch)
        try:
            effects = self._replays.now(_job(launch))
        except _Unrepeatable as ending:
            return ending.simulation
        return Outcome(caveats=effects.caveats, printed=effects.printed)


def install() -> None:
    routing.in_place_of_run[SIMULATOR] = _Launches().run
