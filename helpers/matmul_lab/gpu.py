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

from .compiler.program import PORTABLE_ARCH, Program
from .device import Array, Buffer, Launch
from .errors import KernelFault, LaunchError, SetupError

_NO_GPU = (100, 34)  # what cuInit says with no device, or with a stand-in for the driver
# After one of these errors, every later call in this process fails too.
_FATAL = {700: "an illegal address", 710: "a failed assertion", 702: "a time-out", 719: "a failure"}
_FATAL |= dict.fromkeys((714, 715, 717, 718), "an illegal instruction") | {
    716: "a misaligned address"
}


@functools.cache
def driver_version() -> int | None:
    """The driver's CUDA version, such as 12080; None with no GPU; SetupError if it is broken."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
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


@dataclass
class _Loaded:
    function: Any
    static_bytes: int
    most_threads: int
    prints: bool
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
        cubin = program.cubin(self.arch)
        module = self.cupy.cuda.function.Module()
        module.load(cubin.image)
        function, driver = module.get_function(cubin.entry), self.cupy.cuda.driver
        loaded = self._loaded[program] = _Loaded(
            function,
            driver.funcGetAttribute(driver.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function.ptr),
            driver.funcGetAttribute(driver.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, function.ptr),
            prints=b"vprintf" in cubin.image,
        )
        return loaded

    def run(self, launch: Launch) -> None:
        try:
            loaded = self._loaded.get(launch.program) or self._load(launch.program)
            launch.require(
                self.name, loaded.static_bytes, self.most_shared_bytes, loaded.most_threads
            )
            if launch.shared_bytes > loaded.dynamic_bytes:
                driver, loaded.dynamic_bytes = self.cupy.cuda.driver, launch.shared_bytes
                attribute = driver.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
                driver.funcSetAttribute(loaded.function.ptr, attribute, launch.shared_bytes)
            arguments = (launch.grid, launch.block, tuple(launch.values()), launch.shared_bytes)
            if not loaded.prints:
                loaded.function(*arguments)
                return
            with _relaying_output():
                loaded.function(*arguments)
                self.cupy.cuda.Device().synchronize()
        except RuntimeError as error:
            raise _translate(error) from None
