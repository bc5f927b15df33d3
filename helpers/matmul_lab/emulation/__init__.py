"""`lab.emulate()`: with no GPU, other libraries' interfaces lead to the simulator.

Each adapter only turns a library's arguments into a `Kernel`'s. The launch itself takes the same
path as any other, so it has the same faults, traces, counts and predicted times.
"""

from ..devices.driver import driver_version
from ..errors import SetupError
from ..launch import devices
from . import colab, for_cupy, for_numba, for_torch, for_triton, timeit_magic, timing_loops, toolkit
from .imports import when_imported

_is_on = False


def is_on() -> bool:
    return _is_on


def _has_gpu() -> bool:
    try:
        return devices.gpu() is not None
    except SetupError:  # the course cannot use it, as when CuPy is missing, but another library may
        if driver_version() is None:
            raise
        return True


def emulate() -> None:
    """With no GPU, from here on, `numba.cuda`, `cupy`, Triton and `nvcc` use the simulator.

    With a GPU it does nothing.
    """
    global _is_on
    if _is_on or _has_gpu():
        return
    _is_on = True
    timing_loops.install()
    for_cupy.install()
    toolkit.install()
    colab.install()
    when_imported("numba.cuda", for_numba.install)
    when_imported("IPython", timeit_magic.install)
    when_imported("IPython", colab.extend)
    when_imported("torch", for_torch.install)
    when_imported("triton", for_triton.install)


def advertise() -> None:
    """Have Numba point to `emulate` where it would fail for want of a driver."""
    when_imported("numba.cuda", for_numba.explain_missing_driver)
