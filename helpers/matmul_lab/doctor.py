"""`matmul-lab doctor`: try each part of the installation, and say how to mend what fails."""

import importlib.metadata
from collections.abc import Callable

import numpy as np

from .compiler import choice, nvrtc, zig
from .devices.driver import driver_version
from .display.notebook import Shown
from .errors import LabError, SetupError
from .gemm.products import matmul
from .launch import devices
from .launch.kernel import from_numba


def device_in_use() -> Shown:
    """Where kernels run on this machine."""
    if gpu := devices.gpu():
        text = (
            f"Kernels run on your {gpu.name}, which has {gpu.spec.multiprocessors} "
            f"multiprocessors and compute capability {gpu.spec.arch / 10}."
        )
    else:
        text = "Kernels run in the simulator. GPU timings are recordings, and are labelled so."
    return Shown(text, summary="<The device in use>")


def _driver() -> str:
    if (version := driver_version()) is None:
        return "no GPU, or no NVIDIA driver. That is fine: the simulator stands in"
    return f"CUDA {version // 1000}.{version % 1000 // 10}"


def _is_gpu_wanted() -> bool:
    """False where the simulator stands in, by choice or for a GPU that is too old."""
    try:
        return devices.gpu() is not None
    except SetupError:
        return True


def _compiler() -> str:
    if choice.is_clang():
        if devices.gpu():
            choice.require_machine_code()
        return f"clang, of ziglang {zig.version()}, in place of NVRTC"
    version, driver = nvrtc.version(), driver_version()
    if driver and version[0] > driver // 1000 and _is_gpu_wanted():
        raise RuntimeError(f"it is for CUDA {version[0]}, and the driver is older")
    return "NVRTC {}.{}".format(*version)


def _cupy() -> str:
    builds = importlib.metadata.packages_distributions().get("cupy", [])
    if len(set(builds)) > 1:
        raise RuntimeError(f"{' and '.join(builds)} are both installed; uninstall both first")
    if not (gpu := devices.gpu()):
        return "not needed by the simulator"
    ones = gpu.cupy.ones((4, 4), np.float32)
    _require((ones @ ones == 4).all())
    return f"{gpu.cupy.__version__}, with cuBLAS, on {gpu.name}"


def _require(is_right: object) -> None:
    if not is_right:
        raise RuntimeError("it ran, and gave a wrong result")


def _kernel() -> str:
    a = np.arange(9, dtype=np.float32).reshape(3, 3)
    _require(np.array_equal(matmul(a, a), a @ a))
    return f"a product was right on {devices.current().name}"


def _numba() -> str:
    from numba import cuda

    if choice.is_clang():
        return "its CUDA kernels need NVRTC, so those of the lessons run from a recording"

    def fill(out):  # type: ignore[no-untyped-def]
        out[cuda.threadIdx.x] = 1

    out = np.zeros(4, np.float32)
    from_numba(cuda.jit(fill))[1, 4](out)
    _require(out.all())
    return f"numba-cuda {importlib.metadata.version('numba-cuda')} compiled and ran a kernel"


def _install_command() -> str:
    driver = driver_version() if _is_gpu_wanted() else None
    extra = "simulator" if driver is None else "cu13" if driver >= 13000 else "cu12"
    return f'python -m pip install ".[{extra}]"'


def examine() -> bool:
    """Print a line for each part, up to the first that fails. True if all is well."""
    parts: dict[str, Callable[[], str]] = {
        "driver": _driver,
        "compiler": _compiler,
        "CuPy": _cupy,
        "kernels": _kernel,
        "Numba": _numba,
    }
    for name, part in parts.items():
        try:
            print(f"{name:<10}{part()}")
        except Exception as error:  # a broken package can raise anything
            cause = (
                str(error) if isinstance(error, LabError) else f"{type(error).__name__}: {error}"
            )
            print(f"{name:<10}BROKEN: {cause.strip().splitlines()[0]}")
            if name != "driver" and cause.split()[0] not in (devices.SETTING, choice.SETTING):
                print(
                    f"\nThe installation is broken. To mend it, run this in the course's "
                    f"folder:\n    {_install_command()}"
                )
            return False
    print("\nEverything works.")
    return True
