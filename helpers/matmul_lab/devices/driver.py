"""NVIDIA's driver: whether there is one, what its errors mean, and the calls that CuPy lacks."""

import contextlib
import ctypes
import functools
import struct
import sys
from collections.abc import Callable, Iterator, Sequence

from ..errors import Index3, KernelFault, LaunchError, SetupError
from ..runtime.memory import Array, aligned_zeros
from ..runtime.tilings import MAP_BYTES, Tiling

_NO_GPU = (100, 34)  # what cuInit says with no device, or with a stand-in for the driver
# After one of these errors, every later call in this process fails too.
_FATAL = {700: "an illegal address", 710: "a failed assertion", 702: "a time-out", 719: "a failure"}
_FATAL |= dict.fromkeys((714, 715, 717, 718), "an illegal instruction") | {
    716: "a misaligned address"
}
_BAD_CLUSTER, _NOT_RESIDENT = 912, 720
_MAJOR, _MINOR = 75, 76  # the attributes that make up a compute capability
_COOPERATIVE, _CLUSTER, _MAY_START_EARLY = 2, 4, 6  # CUlaunchAttributeID
_ATTRIBUTE = struct.Struct("i4x3I52x")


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


class MapRefused(LaunchError):
    def __init__(self, tiling: Tiling, status: int) -> None:
        self.status = status
        super().__init__(
            f"The driver refused a tensor map with a box of {tiling.box[::-1]} over a matrix of "
            f"shape {tiling.shape[::-1]} (error {status}). Try a smaller box."
        )


def encode(tiling: Tiling) -> Array:
    """The 128 bytes of a tensor map, as an array of one element."""
    encoded, axes = aligned_zeros(MAP_BYTES), len(tiling.shape)
    status = _driver().cuTensorMapEncodeTiled(
        ctypes.c_void_p(encoded.ctypes.data),
        tiling.element,
        axes,
        ctypes.c_void_p(tiling.address),
        (ctypes.c_uint64 * axes)(*tiling.shape),
        (ctypes.c_uint64 * axes)(*tiling.strides),
        (ctypes.c_uint32 * axes)(*tiling.box),
        (ctypes.c_uint32 * axes)(*tiling.steps),
        *tiling[-4:],
    )
    if status:
        raise MapRefused(tiling, status)
    return encoded.view(f"V{MAP_BYTES}")


class LaunchConfig:
    """A CUlaunchConfig, for the attributes that CuPy cannot ask for."""

    def __init__(
        self,
        grid: Index3,
        block: Index3,
        shared_bytes: int,
        stream: int,
        is_early: bool = False,
        cluster: Index3 | None = None,
        is_cooperative: bool = False,
    ) -> None:
        flags = {_MAY_START_EARLY: is_early, _COOPERATIVE: is_cooperative}
        listed = [_ATTRIBUTE.pack(number, 1, 0, 0) for number, is_set in flags.items() if is_set]
        listed += [_ATTRIBUTE.pack(_CLUSTER, *cluster)] if cluster else []
        self._attributes = ctypes.create_string_buffer(b"".join(listed))
        tail = stream, ctypes.addressof(self._attributes), len(listed)
        self._as_parameter_ = struct.pack("7IPPI0P", *grid, *block, shared_bytes, *tail)

    def prepare(self, function: int, args: Sequence[bytes]) -> Callable[[], int]:
        """A launch, which returns the driver's status."""
        values = (ctypes.c_char_p * len(args))(*args)  # which keeps them alive
        launch = _driver().cuLaunchKernelEx
        return functools.partial(launch, self, ctypes.c_void_p(function), values, None)

    def resident_clusters(self, function: int) -> int:
        """0 if the driver could not launch them at all."""
        count = ctypes.c_int()
        _driver().cuOccupancyMaxActiveClusters(ctypes.byref(count), ctypes.c_void_p(function), self)
        return count.value
