"""The package `cupy`, put together from NumPy and from our own kernels, arrays and events."""

import functools
import importlib.util
import math
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..devices.simulator import SIMULATOR, require_room
from ..display.notebook import warn
from ..launch.arrays import DeviceArray
from ..runtime.memory import Array
from .arrays import fits_only_the_host, on_host
from .cupy_arrays import FUNCTIONS, Device, ndarray, through_numpy
from .cupy_kernels import RawKernel, RawModule
from .events import Event, Stream
from .properties import ATTRIBUTES, CAPABILITY, CUDA_VERSION, MEMORY_BYTES, NAME
from .stand_ins import StandIn, module, nothing

_OF_SCIPY = ("fft", "linalg", "ndimage", "signal", "special")
_DRAW_FLOATS = {"rand", "randn", "random", "random_sample", "normal", "standard_normal", "uniform"}
# Which of a function's positional arguments is the shape of the array that it makes
_SHAPE_AT: dict[str, int | slice] = {
    **dict.fromkeys(("ones", "random", "random_sample", "standard_normal"), 0),
    **dict.fromkeys(("normal", "uniform", "randint", "integers", "linspace"), 2),
    **dict.fromkeys(("rand", "randn"), slice(None)),
}


def _from(source: Any) -> Callable[[str], Any]:
    """One of NumPy's namespaces. Its types and constants are CuPy's too."""

    @functools.cache
    def lookup(name: str) -> Any:
        found = getattr(source, name, None)
        if isinstance(found, type(np)):
            return None
        if name in _DRAW_FLOATS and found and not isinstance(source, np.random.Generator):
            found = _with_dtype(found)
        elif callable(found) and not isinstance(found, type):
            found = through_numpy(found)
        return _if_it_fits(found, _SHAPE_AT[name]) if found and name in _SHAPE_AT else found

    return lookup


def _if_it_fits(make: Callable[..., Any], place: int | slice) -> Callable[..., Any]:
    """Refuse an array that was sized for a GPU before NumPy fills the host's memory with it."""

    @functools.wraps(make)
    def checked(*args: Any, **options: Any) -> Any:
        named = [options[key] for key in ("shape", "size", "num") if key in options]
        shape = args[place] if isinstance(place, slice) or place < len(args) else [*named, None][0]
        types = [arg for arg in args if isinstance(arg, type | str | np.dtype)]
        dtype = np.dtype(options.get("dtype", types[0] if types else float))
        if shape is not None:
            size = math.prod(map(int, np.ravel(on_host(shape)))) * dtype.itemsize
            if not fits_only_the_host(size):
                require_room(size)
        return make(*args, **options)

    return checked


def _with_dtype(draw: Callable[..., Any]) -> Callable[..., Any]:
    """CuPy's random floats take a dtype, which NumPy's older functions do not."""
    return through_numpy(lambda *args, dtype=float, **more: np.asarray(draw(*args, **more), dtype))


class _Generator(StandIn):
    def __init__(self, generator: Any) -> None:
        self._lookup = _from(generator)

    def __getattr__(self, name: str) -> Any:
        return self._lookup(name) or super().__getattr__(name)


def _device_properties(device: int) -> dict[str, Any]:
    """`cudaDeviceProp` has names of its own for the attributes."""
    Device(device)
    return {
        **{name[0].lower() + name[1:]: value for name, value in ATTRIBUTES.items()},
        "name": NAME.encode(),
        "major": CAPABILITY[0],
        "minor": CAPABILITY[1],
        "totalGlobalMem": MEMORY_BYTES,
        "totalConstMem": ATTRIBUTES["TotalConstantMemory"],
        "regsPerBlock": ATTRIBUTES["MaxRegistersPerBlock"],
        "sharedMemPerBlock": ATTRIBUTES["MaxSharedMemoryPerBlock"],
        "sharedMemPerMultiprocessor": ATTRIBUTES["MaxSharedMemoryPerMultiprocessor"],
        "maxThreadsDim": tuple(ATTRIBUTES[f"MaxBlockDim{axis}"] for axis in "XYZ"),
        "maxGridSize": tuple(ATTRIBUTES[f"MaxGridDim{axis}"] for axis in "XYZ"),
    }


def _cuda() -> Any:
    runtime = module(
        "cupy.cuda.runtime",
        getDeviceCount=lambda: 1,
        getDevice=lambda: 0,
        setDevice=Device,
        getDeviceProperties=_device_properties,
        memGetInfo=lambda: Device.mem_info,
        deviceSynchronize=nothing,
        runtimeGetVersion=lambda: CUDA_VERSION,
        driverGetVersion=lambda: CUDA_VERSION,
    )
    streams: dict[str, Any] = {"Stream": Stream, "Event": Event}
    streams["get_elapsed_time"] = Event.elapsed_time
    streams["get_current_stream"] = lambda *_: Stream.null
    return module(
        "cupy.cuda",
        runtime=runtime,
        stream=module("cupy.cuda.stream", nothing, **streams),
        device=module("cupy.cuda.device", Device=Device),
        nvtx=module("cupy.cuda.nvtx", **dict.fromkeys(("RangePush", "RangePop", "Mark"), nothing)),
        Device=Device,
        is_available=lambda: True,
        **streams,
    )


def _testing(name: str) -> Any:
    compare = getattr(np.testing, name, None) if name.startswith("assert_") else None
    return compare and (lambda *args, **options: compare(*on_host(args), **options))


def _benchmark(
    func: Callable[..., Any], args: Any = (), kwargs: Any = None, *_: Any, **__: Any
) -> Any:
    """One call is enough, since a predicted time does not vary."""
    start, began = Stream.null.record(), time.perf_counter()
    func(*args, **kwargs or {})
    cpu, gpu = time.perf_counter() - began, start.elapsed_time(Stream.null.record()) / 1000
    return _Times(getattr(func, "__name__", "function"), np.array([cpu]), np.array([[gpu]]))


@dataclass
class _Times:
    name: str
    cpu_times: Array
    gpu_times: Array

    def __repr__(self) -> str:
        return f"{self.name}: {self.gpu_times.item() * 1e6:,.1f} us on the GPU, predicted"


def _taken() -> int:
    return sum(allocation.size for allocation in list(SIMULATOR.memory.allocations.values()))


def _fuse(function: Any = None, **_: Any) -> Any:
    """Fusing changes only the speed."""
    return function or _fuse


def _scipy(name: str) -> Any:
    """One of SciPy's packages, which is imported only when it is used."""
    lookup = functools.cache(lambda: _from(importlib.import_module(f"scipy.{name}")))
    return module(f"cupyx.scipy.{name}", lambda attribute: lookup()(attribute))


def install() -> None:
    if "cupy" in sys.modules:
        warn("CuPy was imported before lab.emulate(), and needs a GPU. Import it again.")
    extras = {"profiler": module("cupyx.profiler", benchmark=_benchmark)}
    if importlib.util.find_spec("scipy"):
        extras["scipy"] = module("cupyx.scipy", nothing, **{n: _scipy(n) for n in _OF_SCIPY})
    module("cupyx", nothing, **extras)
    pool = StandIn("MemoryPool", free_all_blocks=nothing, used_bytes=_taken, total_bytes=_taken)
    pinned_pool = StandIn("PinnedMemoryPool", free_all_blocks=nothing, n_free_blocks=lambda: 0)
    cupy: Any = module(
        "cupy",
        _from(np),
        **FUNCTIONS,
        __version__="14.0.0+simulator",
        ndarray=ndarray,
        newaxis=None,
        RawKernel=RawKernel,
        RawModule=RawModule,
        fuse=_fuse,
        vectorize=lambda *args, **options: through_numpy(np.vectorize(*args, **options).__call__),
        show_config=lambda: print(f"CuPy's stand-in on NumPy {np.__version__}, and a {NAME}"),
        is_available=lambda: True,
        get_array_module=lambda *args: (
            cupy if any(isinstance(a, DeviceArray) for a in args) else np
        ),
        get_default_memory_pool=lambda: pool,
        get_default_pinned_memory_pool=lambda: pinned_pool,
        cuda=_cuda(),
        fft=module("cupy.fft", _from(np.fft)),
        linalg=module("cupy.linalg", _from(np.linalg)),
        testing=module("cupy.testing", _testing),
        random=module(
            "cupy.random",
            _from(np.random.RandomState()),  # so that NumPy's own seed is left alone
            default_rng=lambda seed=None: _Generator(np.random.default_rng(seed)),
            Generator=lambda bits: _Generator(np.random.Generator(bits)),
            **dict.fromkeys(("XORWOW", "MRG32k3a", "Philox4x3210"), np.random.PCG64),
            RandomState=lambda seed=None: _Generator(np.random.RandomState(seed)),
        ),
    )
