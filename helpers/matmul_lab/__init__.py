"""Matmul Lab: run CUDA kernels on a GPU or in a simulator, then check, explain and time them.

The names here are the public API. The submodules are internal, apart from `grading`.
"""

from . import interrupts as _interrupts  # noqa: F401  (first, since the rest take a second)
from . import magic as _magic
from .checking.check import check
from .checking.matrix_files import read_matrix
from .checking.operations import Operation
from .checking.problems import on_cpu
from .course.exercises import exercise
from .course.figures import figure
from .display import records as _records  # noqa: F401  (lets results show themselves)
from .doctor import device_in_use
from .emulation import advertise as _advertise
from .emulation import emulate
from .errors import CompileError, InputError, KernelFault, LaunchError, SetupError, Unsupported
from .gemm.catalog import launcher
from .gemm.products import matmul, matvec
from .gemm.sources import load, source
from .gemm.speeds import multiprocessors
from .launch.arrays import DeviceArray, empty, to_device, zeros
from .launch.kernel import Kernel, cdiv, compile, from_numba
from .launch.preflight import unchecked
from .launch.tensor_maps import tensor_map
from .launch.trace import trace
from .programs import run
from .timing.benchmark import benchmark
from .timing.ceilings import ceilings
from .timing.contenders import with_copies
from .timing.prediction.predict import predict
from .timing.sweep import sweep

__all__ = [
    "CompileError", "DeviceArray", "InputError", "Kernel", "KernelFault", "LaunchError",
    "Operation", "SetupError", "Unsupported", "benchmark", "cdiv", "ceilings", "check", "compile",
    "device_in_use", "empty", "emulate", "exercise", "figure", "from_numba", "launcher", "load",
    "matmul", "matvec", "multiprocessors", "on_cpu", "predict", "read_matrix", "run", "source",
    "sweep", "tensor_map", "to_device", "trace", "unchecked", "with_copies", "zeros",
]  # fmt: skip

_advertise()
_magic.register_if_in_ipython()
