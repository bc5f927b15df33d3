"""NVIDIA's driver: whether there is one, what its errors mean, and the calls that CuPy lacks."""

import contextlib
import ctypes
import functools
import struct
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ..errors import Index3, KernelFault, LaunchError, SetupError
from ..runtime.memory import Array

_NO_GPU = (100, 34)  # what cuInit says with no device, or with a stand-in for the driver
# After one of these errors, every later call in this process fails too.
_FATAL = {700: "an illegal address", 710: "a failed assertion", 702: "a time-out", 719: "a failure"}
_FATAL |= dict.fromkeys((714, 715, 717, 718), "an illegal instruction") | {
    716: "a misaligned address"
}
_BAD_CLUSTER, _NOT_RESIDENT = 912, 720
_MAJOR, _MINOR = 75, 76  # the attributes that make up a compute capability
# The driver's numbers for the element types of a tensor map. Others go as unsigned, by their size.
_ELEMENTS = {"u1": 0, "u2": 1, "u4": 2, "i4": 3, "u8": 4, "i8": 5, "f2": 6, "f4": 7, "f8": 8}
_NO_INTERLEAVE, _L2_PROMOTION_128B, _FILL_WITH_ZEROS = 0, 2, 0
_SWIZZLES = (0, 32, 64, 128)  # their spans in bytes, by the driver's number for each
# A CUlaunchAttribute that allows programmatic stream serialization.
_MAY_START_EARLY = ctypes.create_string_buffer(struct.pack("iii", 6, 0, 1), 72)


@functools.cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")


@functools.cache
def driver_version() -> int | None:
    """The driver's CUDA version, such as 12080; None with no GPU; SetupError if it is broken."""
    try:
        driver = _driver()
    except OSError:
        return None
    if (status := driver.cuInit(0)) in _NO_GPU:
        return None
    if status:
        raise SetupError(
            f"The NVIDIA driver is installed but does not start (error {status}). Restart the "
            "machine if the driver was just updated; otherwise reinstall it. To go on without "
            "the GPU, set MATMUL_LAB_DEVICE=simulator."
        )
    version = ctypes.c_int()
    driver.cuDriverGetVersion(ctypes.byref(version))
    return version.value


def first_gpu() -> tuple[str, int] | None:
    """Its name and its compute capability times ten, if the driver can tell them."""
    name = ctypes.create_string_buffer(256)
    try:
        if _driver().cuDeviceGetName(name, len(name), 0):
            return None
    except OSError:
        return None
    return name.value.decode(), 10 * device_attribute(_MAJOR, 0) + device_attribute(_MINOR, 0)


def device_attribute(number: int, device: int) -> int:
    value = ctypes.c_int()
    _driver().cuDeviceGetAttribute(ctypes.byref(value), number, device)
    return value.value


def translate(error: Exception) -> Exception:
    status = getattr(error, "status", None)
    if status in _FATAL:
        return KernelFault(
            f"The GPU stopped a kernel because of {_FATAL[status]}, and will do nothing more for "
            "this process. Restart the notebook's kernel (Kernel > Restart Kernel). Then run the "
            "launch inside `with lab.trace() as t:`, or use lab.check, to find the line."
        )
    if status == _BAD_CLUSTER:
        return LaunchError(
            "The GPU cannot form this kernel's clusters. Along each axis, the grid must be a "
            "multiple of the kernel's __cluster_dims__, and a cluster has at most 8 blocks."
        )
    if status == _NOT_RESIDENT:
        return LaunchError(
            "A kernel with a grid-wide barrier needs all its blocks to be resident at once, and "
            "this GPU cannot hold so many. Launch fewer, and let each loop over its share."
        )
    if isinstance(error, MemoryError):
        return LaunchError(f"The GPU has too little free memory for this. {error}")
    return error


@contextlib.contextmanager
def explained() -> Iterator[None]:
    """Replace CUDA's errors by ones that say what to do."""
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        raise translate(error) from None


def encode(
    address: int, shape: tuple[int, ...], dtype: np.dtype[Any], box: tuple[int, ...], swizzle: int
) -> Array:
    """The 128 bytes of a tensor map, as an array of one element. The driver lists x before y."""
    raw = np.zeros(256, np.uint8)
    encoded = raw[-raw.ctypes.data % 128 :][:128]
    axes, strides = len(shape), np.cumprod(shape[::-1]) * dtype.itemsize
    status = _driver().cuTensorMapEncodeTiled(
        ctypes.c_void_p(encoded.ctypes.data),
        _ELEMENTS.get(f"{dtype.kind}{dtype.itemsize}", _ELEMENTS[f"u{dtype.itemsize}"]),
        axes,
        ctypes.c_void_p(address),
        (ctypes.c_uint64 * axes)(*shape[::-1]),
        (ctypes.c_uint64 * axes)(*strides.tolist()),  # from one row, or one plane, to the next
        (ctypes.c_uint32 * axes)(*box[::-1]),
        (ctypes.c_uint32 * axes)(*[1] * axes),  # every element of the box
        _NO_INTERLEAVE,
        _SWIZZLES.index(swizzle),
        _L2_PROMOTION_128B,
        _FILL_WITH_ZEROS,
    )
    if status:
        raise LaunchError(
            f"The driver refused a tensor map with a box of {box} over a {dtype} matrix of shape "
            f"{shape} (error {status}). Try a smaller box."
        )
    return encoded.view("V128")


def early_launch(
    function: int,
    grid: Index3,
    block: Index3,
    shared_bytes: int,
    stream: int,
    args: Sequence[bytes],
) -> Callable[[], int]:
    """A launch that may start before the last kernel ends. It returns the driver's status."""
    attribute = ctypes.addressof(_MAY_START_EARLY)
    config = struct.pack("7IPPI0P", *grid, *block, shared_bytes, stream, attribute, 1)
    values = (ctypes.c_char_p * len(args))(*args)  # which keeps them alive
    launch = _driver().cuLaunchKernelEx
    return functools.partial(launch, config, ctypes.c_void_p(function), values, None)
