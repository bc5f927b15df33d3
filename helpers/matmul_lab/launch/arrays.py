"""Arrays in device memory."""

import math
import operator
import sys
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
import numpy.typing as npt

from ..devices.gpu import explained
from ..devices.simulator.layout import ALIGNMENT
from ..errors import LaunchError
from ..runtime.launch import POISON, Array, Buffer
from . import devices


@dataclass(frozen=True, eq=False)
class Placeholder:
    """A buffer with a shape and no contents, for finding out what a launcher would launch."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]


def download(buffer: Buffer) -> Array:
    """A host copy of a buffer of either device."""
    if isinstance(buffer, np.ndarray):
        return buffer.copy()
    if isinstance(buffer, Placeholder):
        raise LaunchError("A launcher that is being timed must leave its arrays on the device.")
    with explained():
        return np.asarray(buffer.get())


class DeviceArray:
    """An array in device memory. Kernels can reach its elements; Python needs `get()`."""

    __slots__ = ("_buffer", "dtype", "shape")

    def __init__(self, buffer: Buffer) -> None:
        self._buffer = buffer
        self.shape: tuple[int, ...] = tuple(buffer.shape)
        self.dtype: np.dtype[Any] = buffer.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def __cuda_array_interface__(self) -> Any:
        return self._buffer.__cuda_array_interface__

    def get(self) -> Array:
        """Wait for the kernels launched so far, and copy the array to the host."""
        return download(self._buffer)

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype})"

    def _out_of_reach(self, *_: Any, **__: Any) -> NoReturn:
        raise LaunchError(
            "This array is in device memory, where Python cannot reach its elements. `.get()` "
            "copies it to the host. To check or time a function for the CPU, wrap it in lab.on_cpu."
        )

    __getitem__ = __setitem__ = __array__ = __matmul__ = _out_of_reach


def buffer_of(array: DeviceArray) -> Buffer:
    return array._buffer


def as_cupy(array: Any) -> Any:
    """Any library's array in GPU memory as a CuPy array, with no copy; None for anything else."""
    if type(array) is getattr(sys.modules.get("cupy"), "ndarray", None):
        return array
    if not hasattr(array, "__cuda_array_interface__"):
        return None
    import cupy

    return cupy.asarray(array)


def _numeric(dtype: npt.DTypeLike) -> np.dtype[Any]:
    if np.dtype(dtype).kind not in "biuf":
        raise LaunchError(f"A device array holds integers or floats, not {np.dtype(dtype)}.")
    return np.dtype(dtype).newbyteorder("=")


def _filled(shape: int | tuple[int, ...], dtype: npt.DTypeLike, pattern: int) -> DeviceArray:
    axes = tuple(map(operator.index, shape if isinstance(shape, tuple | list) else (shape,)))
    if min(axes, default=0) < 0:
        raise LaunchError(f"An array cannot have the shape {axes}.")
    return DeviceArray(devices.current().filled(axes, _numeric(dtype), pattern))


def to_device(a: Any) -> DeviceArray:
    """A row-major copy of an array, in device memory."""
    host = np.asarray(a.get() if hasattr(a, "get") else a)
    return DeviceArray(devices.current().upload(host.astype(_numeric(host.dtype), copy=False)))


def zeros(shape: int | tuple[int, ...], dtype: npt.DTypeLike = np.float32) -> DeviceArray:
    """A device array of zeros."""
    return _filled(shape, dtype, 0)


def empty(shape: int | tuple[int, ...], dtype: npt.DTypeLike = np.float32) -> DeviceArray:
    """A device array that nothing has written. It holds poison, so that a mistake shows."""
    return _filled(shape, dtype, POISON)


def scratch(shape: tuple[int, ...], dtype: npt.DTypeLike, like: Any) -> DeviceArray:
    """A workspace for a launcher that was given `like`. A GPU spends no time on filling it."""
    if isinstance(like, DeviceArray) and isinstance(like._buffer, Placeholder):
        return DeviceArray(Placeholder(tuple(shape), np.dtype(dtype)))
    if gpu := devices.running_gpu():
        return DeviceArray(gpu.unfilled(shape, dtype))
    return empty(shape, dtype)


def address(array: Any) -> int:
    """Where a kernel would see the array start, as far as its alignment goes."""
    if isinstance(array, DeviceArray):
        array = array._buffer
        if isinstance(array, np.ndarray):
            return int(array.ctypes.data) % ALIGNMENT
    elif isinstance(array, np.ndarray):
        return 0  # a kernel sees a copy, which is aligned
    if isinstance(array, Placeholder):
        return 0
    try:
        return int(array.data.ptr)  # CuPy's, and much quicker than the interface
    except AttributeError:
        return int(array.__cuda_array_interface__["data"][0])
