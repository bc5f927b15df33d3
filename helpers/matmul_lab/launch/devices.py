"""Choose the device: a GPU that the course supports, and otherwise the simulator."""

import functools
import os
from collections.abc import Callable
from contextvars import ContextVar
from typing import TypeGuard

from ..devices.driver import driver_version
from ..devices.gpu import Gpu, TooOld
from ..devices.simulator import SIMULATOR, Simulator
from ..display.notebook import aside
from ..errors import SetupError
from ..runtime.device import Device, chosen
from ..runtime.launch import Launch

SETTING = "MATMUL_LAB_DEVICE"
Handler = Callable[[Launch], object]
# What takes launches in place of the device, inside a trace or a dry run.
diversion: ContextVar[Handler | None] = ContextVar("diversion", default=None)


@functools.cache
def _choose(wish: str) -> Device:
    if wish not in ("", "gpu", "simulator"):
        raise SetupError(f"{SETTING} is {wish!r}. Set it to gpu or simulator, or leave it unset.")
    if wish == "simulator" or (not wish and driver_version() is None):
        return SIMULATOR
    if driver_version() is None:
        raise SetupError(f"{SETTING} is gpu, but this machine has no NVIDIA GPU or no driver.")
    if wish:
        return Gpu()
    try:
        return _choose("gpu")
    except TooOld as old:
        aside(f"{old.reason}, so the simulator stands in for it.")
        return SIMULATOR


def current() -> Device:
    return chosen.get() or _choose(os.environ.get(SETTING, "").strip().lower())


def simulator() -> Simulator:
    """The simulator that is in use, which may have a budget, or else the usual one."""
    device = chosen.get()
    return device if isinstance(device, Simulator) else SIMULATOR


def gpu() -> Gpu | None:
    """The GPU, if it is the device in use."""
    device = current()
    return device if isinstance(device, Gpu) else None


def is_running_gpu(device: Device) -> TypeGuard[Gpu]:
    """Whether it is a GPU, and a launch made now would run on it: not in a trace or a dry run."""
    return isinstance(device, Gpu) and not diversion.get()


def running_gpu() -> Gpu | None:
    return device if is_running_gpu(device := current()) else None
