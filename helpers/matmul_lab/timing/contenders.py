"""The things that a benchmark compares, and the keys under which they are recorded."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..checking.dry_runs import Launcher, dry_run
from ..checking.operations import Operation
from ..compiler.fingerprints import digest
from ..gemm.products import matmul, matvec
from ..launch.arrays import DeviceArray, as_buffer
from ..runtime.launch import Launch, Struct, TensorMap
from ..runtime.memory import Buffer, Shape

_FULL_PRECISION_SUMS = 16  # CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION


@dataclass(frozen=True)
class WithCopies:
    """A launcher that is timed from host arrays to host array."""

    launcher: Launcher

    def __call__(self, *arrays: Any) -> None:
        self.launcher(*arrays)


def with_copies(launcher: Launcher) -> WithCopies:
    """Have a benchmark count the copies to the device and back in this launcher's time."""
    return WithCopies(launcher)


def _half_product(x: Any, y: Any, z: Any) -> None:
    """`cupy.dot` is one call of cublasGemmEx, which sums in float32 and writes straight to z.

    But when cuBLAS splits a long sum, it may keep the parts in float16 unless it is told not to.
    """
    import cupy
    from cupy_backends.cuda.libs import cublas

    handle = cupy.cuda.device.get_cublas_handle()
    mode = cublas.getMathMode(handle)
    cublas.setMathMode(handle, mode | _FULL_PRECISION_SUMS)
    try:
        cupy.dot(x, y, out=z)
    finally:
        cublas.setMathMode(handle, mode)


def library(a: DeviceArray, b: DeviceArray, out: DeviceArray) -> None:
    """The vendor's answer: cuBLAS for products of floats, and otherwise CuPy's own kernel."""
    import cupy
    import cupy.cublas

    x, y, z = (as_buffer(array).array for array in (a, b, out))
    if x.ndim == 1:
        cupy.add(x, y, out=z)
    elif x.dtype == np.float16:
        _half_product(x, y, z)
    elif y.ndim == 1 and x.dtype.kind == "f":
        cupy.cublas.gemv("N", 1.0, x, y, 0.0, z)
    else:
        cupy.dot(x, y, out=z)


def library_name(task: Operation, dtype: np.dtype[Any]) -> str:
    return "cuBLAS" if dtype.kind == "f" and task.name != "add" else "CuPy"


def spelling(launches: list[Launch], first: Sequence[Any] = ()) -> list[str]:
    """Launches as text: alike exactly when the same work would be done.

    Arrays are numbered as they appear, after those in `first`.
    """
    given = (each for each in first if isinstance(each, DeviceArray))
    arrays = {as_buffer(array).identity: number for number, array in enumerate(given)}

    def spell(arg: Any) -> str:
        if isinstance(arg, TensorMap):
            view = f" view {tuple(arg.view)}" if arg.view else ""
            return f"map of {spell(arg.matrix)} box {arg.box} swizzle {arg.swizzle}{view}"
        if isinstance(arg, Struct):
            pointers = "".join(f" {at}: {spell(pointer.buffer)}" for at, pointer in arg.pointers)
            return f"struct {arg.numbers.hex()}{pointers}"
        if isinstance(arg, Buffer):
            return f"array {arrays.setdefault(arg.identity, len(arrays))} {arg.dtype} {arg.shape}"
        return f"{arg.dtype} {arg.item()}"

    return [
        f"{launch.program.fingerprint} {launch.grid} {launch.block} {launch.shared_bytes} "
        + ", ".join(map(spell, launch.args))
        for launch in launches
    ]


def key_of(launcher: Launcher, task: Operation, shape: Shape, dtype: np.dtype[Any]) -> str:
    """The key of a recording, or "" for a launcher that cannot be run dry."""
    if isinstance(launcher, WithCopies):
        inner = key_of(launcher.launcher, task, shape, dtype)
        return inner and digest("with copies", inner)
    if launcher in (library, matmul, matvec):  # what these launch depends on the device
        return digest(launcher.__name__, task.name, shape, dtype)
    with contextlib.suppress(Exception):  # such as one that hands its arrays to CuPy
        if launches := dry_run(launcher, task, shape, dtype):
            return digest(task.name, shape, *spelling(launches))
    return ""
