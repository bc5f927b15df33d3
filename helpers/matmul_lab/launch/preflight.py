"""Try a launch in the simulator before a GPU gets it, so that a GPU gives as much help as a laptop.

A GPU seldom notices a fault. A stray store changes some other array, and a loop that never ends
hangs the notebook. So the first time that a kernel is launched in a given way, a bounded part of
that launch is simulated on copies of its arrays.
"""

import contextlib
import weakref
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field, replace

import numpy as np

from ..compiler.program import Program
from ..devices.gpu import Gpu
from ..devices.simulator import OVERHEAD, SIMULATOR, Part, Rule, Simulation, telling_blocks
from ..devices.simulator.analyses.sampling import SampledFault, sample
from ..display.notebook import aside
from ..errors import KernelFault, MayNotEnd, Unsupported
from ..runtime.launch import Launch, Pointer, Struct, TensorMap
from ..runtime.memory import ALIGNMENT, Allocation, Buffer, Fill, as_bytes
from . import variables

TO_RUN_ANYWAY = "To run it on the GPU all the same, do so inside `with lab.unchecked():`."
_MOST_THREADS = 1 << 16  # of a launch that is tried whole; of a larger one, a few blocks are
_MOST_WORK = 1e8  # instructions times threads
MOST_BYTES = 1 << 30  # of the arrays that are copied
# A kernel that is launched in ever new ways, as in a loop, is tried only so often in one cell.
_ALLOWANCE, _LARGE_COST, _LARGE_BYTES = 64, 4, 1 << 20

_is_waived = ContextVar("is_waived", default=False)


@contextlib.contextmanager
def unchecked() -> Iterator[None]:
    """Inside this block, launches go straight to the GPU, whatever the simulator would say."""
    token = _is_waived.set(True)
    try:
        yield
    finally:
        _is_waived.reset(token)


def is_waived() -> bool:
    return _is_waived.get()


@dataclass
class _History:
    """The ways of launching one kernel that have been tried."""

    ways: set[tuple[object, ...]] = field(default_factory=set)
    spent: int = 0  # of its allowance
    last: list[object] = field(default_factory=list)  # a launch that is one of those ways


class Preflights(weakref.WeakKeyDictionary[Program, _History]):
    """The launches that have been tried: those from Python, or those of one run of a program."""

    def is_due(self, launch: Launch) -> bool:
        """Every launch on a GPU asks, so one that repeats the last is known at a glance."""
        if launch.is_trusted or _is_waived.get():
            return False
        if (history := self.get(launch.program)) is None:
            return True
        glance = [weakref.ref(arg) if type(arg) is Buffer else arg for arg in launch.args]
        glance += launch.grid, launch.block, launch.shared_bytes, launch.cluster
        if glance == history.last or history.spent >= _ALLOWANCE:
            return False
        if launch.form(floats=False) not in history.ways:
            return True
        if not any(type(arg) in (Struct, TensorMap) for arg in launch.args):  # which hold arrays
            history.last = glance
        return False

    def note(self, launch: Launch) -> None:
        history = self.setdefault(launch.program, _History())
        history.ways.add(launch.form(floats=False))
        is_large = launch.nbytes > _LARGE_BYTES or not is_whole(launch)
        history.spent += _LARGE_COST if is_large else 1

    def renew_allowances(self) -> None:
        for history in self.values():
            history.spent = 0


FROM_PYTHON = Preflights()


def is_whole(launch: Launch) -> bool:
    """Whether all of its blocks are tried."""
    return launch.blocks * launch.threads <= _MOST_THREADS


class Twins(dict[Allocation, Buffer]):
    """Copies of a GPU's allocations in the simulator, as bytes.

    Unless the allocations' shadows `are_exact`, what no longer holds poison counts as written.
    """

    def __init__(self, are_exact: bool = False) -> None:
        super().__init__()
        self._are_exact = are_exact

    def __missing__(self, allocation: Allocation) -> Buffer:
        whole = Buffer(allocation, allocation.data.shape, allocation.data.dtype, allocation.data)
        contents, start = whole.read(), allocation.address % ALIGNMENT
        twin = SIMULATOR.memory.allocate((allocation.size,), np.dtype("u1"), Fill.ZEROS, start)
        shadow = allocation.unwritten_bits() if self._are_exact else whole.unwritten(contents)
        twin.write(as_bytes(contents))
        if shadow is not None:
            twin.allocation.unwritten = True if shadow.min() == 0xFF else shadow
        twin.allocation.may_race = allocation.may_race
        self[allocation] = twin
        return twin

    def of(self, pointer: Pointer) -> Buffer:
        real = pointer.buffer
        twin = self[real.allocation]
        raw = twin.array[real.offset : real.offset + real.nbytes]
        array = raw.view(real.dtype).reshape(real.shape)
        return Buffer(twin.allocation, real.shape, real.dtype, array, real.offset)


def _run(launch: Launch, blocks: np.ndarray) -> Simulation:
    steps = int(_MOST_WORK / (len(blocks) * launch.threads + OVERHEAD))
    return SIMULATOR.run(launch, part=Part(blocks, steps))


def _run_some_blocks(launch: Launch) -> Simulation:
    blocks = telling_blocks(launch)
    try:
        return _run(launch, blocks)
    except MayNotEnd:  # a block may only be waiting for the one before it
        return _run(launch, np.arange(len(blocks)))


def _with_later_faults(simulation: Simulation, launch: Launch) -> Simulation:
    """A sample skips to the end of each long loop, where a stray index is most often found."""
    pointers = launch.pointers()
    if any(pointer.buffer.nbytes < pointer.buffer.allocation.size for pointer in pointers):
        return simulation  # a sample does not know of the rest of an allocation
    try:
        sample(launch, lambda buffer: None, also=telling_blocks(launch).tolist())
    except SampledFault as error:
        return replace(simulation, faults=error.faults, findings=error.findings)
    except Unsupported:
        pass
    return simulation


def simulate(gpu: Gpu, launch: Launch, twins: Twins) -> Simulation:
    """Simulate a bounded part of a GPU's launch, on `twins`. The GPU's memory is not changed.

    It raises MayNotEnd if the launch might hang a GPU, and Unsupported if it cannot be tried.
    """
    launch = replace(launch, program=launch.program.on(gpu.spec.arch))
    SIMULATOR.admit(launch)
    allocations = {pointer.buffer.allocation for pointer in launch.pointers()}
    if sum(allocation.size for allocation in allocations) > MOST_BYTES:
        raise Unsupported(f"Its arrays take more than {MOST_BYTES >> 20:,} MB.")
    if variables.hold_addresses(launch.program.module):
        raise Unsupported("Its source has a variable that holds an address in the GPU's memory.")
    launch = launch.with_buffers(twins.of)
    simulation = (
        _run(launch, np.arange(launch.blocks)) if is_whole(launch) else _run_some_blocks(launch)
    )
    if not simulation.faults and not simulation.is_finished:
        simulation = _with_later_faults(simulation, launch)
    wild = (f.facts["address"] for f in simulation.findings if f.rule is Rule.KNOWN_ADDRESS)
    if any(map(gpu.reaches, wild)):
        raise Unsupported("It follows a pointer that is stored in the GPU's memory.")
    return simulation


def _refusal(launch: Launch) -> str:
    return (
        f"The simulator found this, and kept `{launch.program.name}` off the GPU. {TO_RUN_ANYWAY}"
    )


def require_no_fault(gpu: Gpu, launch: Launch) -> None:
    """The preflight of a launch from Python, whose arrays are on the GPU."""
    if gpu.is_capturing():  # into a graph, which a copy to the host would spoil
        return
    gpu.admit(launch)
    try:
        variables.copy_to(SIMULATOR, launch.program.module)
        faults = simulate(gpu, launch, Twins()).faults
    except MayNotEnd as error:
        raise MayNotEnd(f"{error}\n\n{_refusal(launch)}") from None
    except Unsupported as error:
        faults = ()
        if launch.program not in FROM_PYTHON:
            aside(f"`{launch.program.name}` runs on the GPU with no check for faults. {error}")
    if faults:
        raise KernelFault("\n\n".join([*(f.message for f in faults), _refusal(launch)]), faults)
    FROM_PYTHON.note(launch)
