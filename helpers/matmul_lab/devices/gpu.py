"""A real GPU, driven through CuPy."""

import contextlib
import ctypes
import functools
import os
import sys
import tempfile
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt

from ..compiler.architectures import HOPPER
from ..compiler.program import PORTABLE_ARCH, Program
from ..errors import Index3, KernelFault, LaunchError, SetupError
from ..runtime.launch import Array, Buffer, Launch, TensorMap, unsuited

_NO_GPU = (100, 34)  # what cuInit says with no device, or with a stand-in for the driver
# After one of these errors, every later call in this process fails too.
_FATAL = {700: "an illegal address", 710: "a failed assertion", 702: "a time-out", 719: "a failure"}
_FATAL |= dict.fromkeys((714, 715, 717, 718), "an illegal instruction") | {
    716: "a misaligned address"
}
_BAD_CLUSTER = 912
# The driver's numbers for the element types of a tensor map. Others go as unsigned, by their size.
_ELEMENTS = {"u1": 0, "u2": 1, "u4": 2, "i4": 3, "u8": 4, "i8": 5, "f2": 6, "f4": 7, "f8": 8}
_NO_INTERLEAVE, _SWIZZLE_128B, _L2_PROMOTION_128B, _FILL_WITH_ZEROS = 0, 3, 2, 0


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


def _translate(error: Exception) -> Exception:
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
    if isinstance(error, MemoryError):
        return LaunchError(f"The GPU has too little free memory for this. {error}")
    return error


@contextlib.contextmanager
def explained() -> Iterator[None]:
    """Replace CUDA's errors by ones that say what to do."""
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        raise _translate(error) from None


@contextlib.contextmanager
def _relaying_output() -> Iterator[None]:
    """A kernel's printf goes to the process's own output, which a notebook may never show."""
    with tempfile.TemporaryFile("w+", errors="replace") as file:
        saved = os.dup(1)
        os.dup2(file.fileno(), 1)
        try:
            yield
        finally:
            ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None).fflush(None)
            os.dup2(saved, 1)
            os.close(saved)
        file.seek(0)
        print(file.read(), end="")


def encode(
    address: int, shape: tuple[int, int], dtype: np.dtype[Any], box: tuple[int, int], swizzle: bool
) -> Array:
    """The 128 bytes of a tensor map, as an array of one element. The driver lists x before y."""
    raw = np.zeros(256, np.uint8)
    encoded = raw[-raw.ctypes.data % 128 :][:128]
    status = _driver().cuTensorMapEncodeTiled(
        ctypes.c_void_p(encoded.ctypes.data),
        _ELEMENTS.get(f"{dtype.kind}{dtype.itemsize}", _ELEMENTS[f"u{dtype.itemsize}"]),
        len(shape),
        ctypes.c_void_p(address),
        (ctypes.c_uint64 * 2)(shape[1], shape[0]),
        (ctypes.c_uint64 * 1)(shape[1] * dtype.itemsize),  # from one row to the next
        (ctypes.c_uint32 * 2)(box[1], box[0]),
        (ctypes.c_uint32 * 2)(1, 1),  # every element of the box
        _NO_INTERLEAVE,
        _SWIZZLE_128B if swizzle else 0,
        _L2_PROMOTION_128B,
        _FILL_WITH_ZEROS,
    )
    if status:
        raise LaunchError(
            f"The driver refused a tensor map with a box of {box} over a {dtype} matrix of shape "
            f"{shape} (error {status}). Try a smaller box."
        )
    return encoded.view("V128")


@dataclass
class _Loaded:
    function: Any
    static_bytes: int
    most_threads: int
    prints: bool
    is_plain: bool  # whether CuPy can take its arguments as they are
    admitted: tuple[Index3, int] | None = None  # the last block and shared_bytes found to fit
    dynamic_bytes: int = 0  # as much as it has been allowed so far


class Gpu:
    """The current CUDA device, as a Device."""

    is_gpu = True

    def __init__(self) -> None:
        try:
            import cupy

            properties = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)
        except (ImportError, RuntimeError) as error:
            raise SetupError(
                f"There is a GPU, but CuPy cannot use it: {str(error).strip().splitlines()[0]}\n"
                "Run `matmul-lab doctor` for the fix, or set MATMUL_LAB_DEVICE=simulator."
            ) from None
        self.cupy = cupy
        self.name: str = properties["name"].decode()
        self.arch: int = 10 * properties["major"] + properties["minor"]
        self.multiprocessors: int = properties["multiProcessorCount"]
        self.most_shared_bytes: int = properties["sharedMemPerBlockOptin"]
        self._loaded: weakref.WeakKeyDictionary[Program, _Loaded] = weakref.WeakKeyDictionary()
        self._encoded = functools.lru_cache(maxsize=1024)(self._encode)
        if self.arch < PORTABLE_ARCH:
            raise SetupError(
                f"The {self.name} is older than the course supports (compute capability 7.5). "
                "Set MATMUL_LAB_DEVICE=simulator to go on without it."
            )

    def upload(self, array: Array) -> Buffer:
        with explained():
            return self.cupy.asarray(array, order="C")

    def unfilled(self, shape: tuple[int, ...], dtype: npt.DTypeLike) -> Buffer:
        """A new array that holds whatever its memory held."""
        try:  # a launcher may call this each time, and `explained` takes a microsecond
            return self.cupy.empty(shape, dtype)
        except (RuntimeError, MemoryError) as error:
            raise _translate(error) from None

    def filled(self, shape: tuple[int, ...], dtype: np.dtype[Any], pattern: int) -> Buffer:
        with explained():
            array = self.cupy.empty(shape, dtype)
            if array.size:
                unit = np.uint16 if array.nbytes % 2 == 0 else np.uint8
                array.reshape(-1).view(unit).fill(np.uint16(pattern).astype(unit))
            return array

    def _load(self, program: Program) -> _Loaded:
        has_maps = any(each.is_tensor_map for each in program.parameters)
        for needs in (program.needs, HOPPER) if has_maps else (program.needs,):
            if not needs.runs_on(self.arch):
                raise unsuited(needs.refusal(program.name, f"the {self.name}", self.arch))
        cubin = program.cubin(self.arch)
        module = self.cupy.cuda.function.Module()
        module.load(cubin.image)
        function, driver = module.get_function(cubin.entry), self.cupy.cuda.driver
        loaded = self._loaded[program] = _Loaded(
            function,
            driver.funcGetAttribute(driver.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function.ptr),
            driver.funcGetAttribute(driver.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, function.ptr),
            prints=b"vprintf" in cubin.image,
            is_plain=not has_maps and not any(each.with_shape for each in program.parameters),
        )
        return loaded

    def _admit(self, launch: Launch, loaded: _Loaded) -> None:
        launch.require(self.name, loaded.static_bytes, self.most_shared_bytes, loaded.most_threads)
        if launch.shared_bytes > loaded.dynamic_bytes:
            driver = self.cupy.cuda.driver
            attribute = driver.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            driver.funcSetAttribute(loaded.function.ptr, attribute, launch.shared_bytes)
            loaded.dynamic_bytes = launch.shared_bytes
        loaded.admitted = launch.block, launch.shared_bytes

    def _encode(self, *description: Any) -> Any:
        """A tensor map, wrapped as CuPy would wrap it at every launch to pass it by value."""
        return self.cupy.cuda.function.CNumpyArray(encode(*description))

    def _values(self, launch: Launch) -> list[Any]:
        values = launch.values() if launch.program.language == "numba" else launch.args
        return [self._encoded(*each[1:]) if type(each) is TensorMap else each for each in values]

    def run(self, launch: Launch) -> None:
        try:
            loaded = self._loaded.get(launch.program) or self._load(launch.program)
            if (launch.block, launch.shared_bytes) != loaded.admitted:
                self._admit(launch, loaded)
            values = launch.args if loaded.is_plain else self._values(launch)
            if not loaded.prints:
                loaded.function(launch.grid, launch.block, values, launch.shared_bytes)
                return
            with _relaying_output():
                loaded.function(launch.grid, launch.block, values, launch.shared_bytes)
                self.cupy.cuda.Device().synchronize()
        except RuntimeError as error:
            raise _translate(error) from None
