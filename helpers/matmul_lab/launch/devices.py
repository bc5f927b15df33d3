"""Choose the device: the GPU if there is one, and otherwise the simulator."""

import functools
import os

from ..device import Device
from ..errors import SetupError
from ..gpu import Gpu, driver_version
from ..simulator.run import Simulator

SETTING = "MATMUL_LAB_DEVICE"
SIMULATOR = Simulator()


@functools.cache
def _choose(wish: str) -> Device:
    if wish not in ("", "gpu", "simulator"):
        raise SetupError(f"{SETTING} is {wish!r}. Set it to gpu or simulator, or leave it unset.")
    if wish == "simulator" or (not wish and driver_version() is None):
        return SIMULATOR
    if driver_version() is None:
        raise SetupError(f"{SETTING} is gpu, but this machine has no NVIDIA GPU or no driver.")
    return Gpu() if wish else _choose("gpu")


def current() -> Device:
    return _choose(os.environ.get(SETTING, "").strip().lower())


def gpu() -> Gpu | None:
    """The GPU, if it is the device in use."""
    device = current()
    return device if isinstance(device, Gpu) else None
