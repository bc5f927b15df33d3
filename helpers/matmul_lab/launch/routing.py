"""Send a launch where it is to run, and bring its arrays along."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import replace
from typing import TypeVar

from ..devices.gpu import Gpu
from ..devices.simulator import Simulator
from ..display.notebook import aside
from ..errors import KernelFault, LaunchError
from ..runtime.device import UNEVENTFUL, Device, Outcome
from ..runtime.launch import Launch, Pointer, TensorMap
from ..runtime.memory import HOST, Buffer, copy, duplicate
from . import devices, preflight, variables
from .devices import Handler
from .slips import function_as_kernel

T = TypeVar("T", bound=Outcome)
Amendment = Callable[[Launch], Launch]
_amendments: ContextVar[tuple[Amendment, ...]] = ContextVar("amendments", default=())
listeners: set[Handler] = set()  # told of each ordinary launch that the simulator has run
in_place_of_run: dict[Device, Callable[[Launch], Outcome]] = {}  # for a device's ordinary launches


@contextlib.contextmanager
def diverted(handler: Handler) -> Iterator[None]:
    """Give the launches inside this block to `handler`, in place of the device."""
    token = devices.diversion.set(handler)
    try:
        yield
    except TypeError as error:
        if cause := function_as_kernel(error):
            raise LaunchError(cause) from None
        raise
    finally:
        devices.diversion.reset(token)


@contextlib.contextmanager
def amended(change: Amendment) -> Iterator[None]:
    """Inside this block, each launch is replaced by what `change` makes of it."""
    token = _amendments.set((change, *_amendments.get()))
    try:
        yield
    finally:
        _amendments.reset(token)


def compiled_for(arch: int) -> contextlib.AbstractContextManager[None]:
    """Inside this block, a launch has the code that `sm_<arch>` would compile."""
    return amended(lambda launch: replace(launch, program=launch.program.on(arch)))


def _is_within_reach(device: Device, launch: Launch) -> bool:
    """A quick test of the usual case, in which there is nothing to copy."""
    memory = device.memory
    for arg in launch.args:
        if type(arg) is Buffer:
            if arg.allocation.owner is not memory:
                return False
        elif type(arg) is TensorMap:
            if arg.matrix.allocation.owner is not memory:
                return False
        elif isinstance(arg, tuple):  # a struct
            return False
    return True


def _require_apart(pointers: list[Pointer]) -> None:
    """Copies of two views would not see each other's changes."""
    for a, b in itertools.combinations(pointers, 2):
        is_one_array, is_read_only = (
            a.buffer.identity == b.buffer.identity,
            a.is_const and b.is_const,
        )
        if not is_one_array and not is_read_only and a.buffer.overlaps(b.buffer):
            names = f"`{a.name}` and `{b.name}`"
            raise LaunchError(f"{names} are overlapping views of one array. Pass a copy of one.")


def _copy_back(pointer: Pointer, result: Buffer) -> None:
    """Even a const array comes back if it has changed, since a cast can take `const` away."""
    original = pointer.buffer
    if original.owner is not HOST:
        return copy(result, original)
    contents = result.read()
    if original.array.flags.writeable and not pointer.is_const:
        original.write(contents)
    elif contents.tobytes() != original.array.tobytes():
        if not original.array.flags.writeable:
            raise LaunchError(f"The kernel wrote to `{pointer.name}`, which is a read-only array.")
        original.write(contents)


def run_on(device: Device, launch: Launch, run: Callable[[Launch], T], keep_faulty: bool) -> T:
    """Call `run` with buffers that the device can reach, copying others there and back."""
    if type(device) is Simulator:
        device.admit(launch)
        launch = replace(launch, budget=devices.simulator().budget)
    if (module := launch.program.module).variables:
        variables.bring_to(device, module)
    if _is_within_reach(device, launch):
        return run(launch)
    _require_apart([pointer for pointer in launch.pointers() if pointer.buffer.owner is HOST])
    copies: list[tuple[Pointer, Buffer]] = []

    def bring(pointer: Pointer) -> Buffer:
        if pointer.buffer.owner is device.memory:
            return pointer.buffer
        copies.append((pointer, duplicate(pointer.buffer, device.memory)))
        return copies[-1][1]

    outcome = run(replace(launch.with_buffers(bring), budget=launch.budget))
    if keep_faulty or not outcome.faults:
        for pointer, result in copies:
            _copy_back(pointer, result)
    return outcome


def _run(device: Device, launch: Launch) -> Outcome:
    if type(device) is Gpu and preflight.FROM_PYTHON.is_due(launch):
        preflight.require_no_fault(device, launch)
    return in_place_of_run.get(device, device.run)(launch)


def dispatch(launch: Launch) -> None:
    """An ordinary launch, which raises the faults that its device or its preflight finds."""
    for change in _amendments.get():
        launch = change(launch)
    if handler := devices.diversion.get():
        handler(launch)
        return
    device = devices.current()
    run = device.run if launch.is_trusted else functools.partial(_run, device)
    if (outcome := run_on(device, launch, run, False)) is UNEVENTFUL:
        return
    print(outcome.printed, end="")
    if outcome.faults:
        raise KernelFault("\n\n".join(fault.message for fault in outcome.faults), outcome.faults)
    for caveat in outcome.caveats:
        aside(caveat)
    for listener in listeners:
        listener(launch)
