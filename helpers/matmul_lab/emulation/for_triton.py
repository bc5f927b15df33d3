"""Triton: its own compiler, and a driver that gives the PTX to the simulator.

It was tested with Triton 3.9.
"""

import importlib
import linecache
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from .. import bfloat16
from ..compiler.program import Parameter
from ..compiler.ptx_text import PtxModule, PtxProgram
from ..devices.simulator import SIMULATOR
from ..errors import LaunchError
from ..launch import arrays, pytorch
from ..launch.arrays import DeviceArray
from ..launch.kernel import Kernel
from ..runtime import resources, specs
from ..runtime.memory import Buffer
from ..timing.prediction.predict import predict
from . import for_torch
from .arrays import View
from .events import CLOCK
from .stand_ins import StandIn, nothing, refuse, say_once

_GPU = specs.named("A100")  # the oldest that Triton supports, and whose PTX the simulator knows
_ALIGNMENT = 16  # bytes. Triton compiles a kernel anew for a pointer that is not a multiple of it.
_NUMBERS = {"i": "int", "u": "uint", "fp": "float"}  # as in Triton's "i32" and "fp32"


def _leaves(name: str, kind: Any, arg: Any) -> Iterator[tuple[Parameter, Any]]:
    """The PTX's parameters for one of the function's, each with its argument."""
    if isinstance(kind, tuple):
        for i, pair in enumerate(zip(kind, arg, strict=True)):
            yield from _leaves(f"{name}[{i}]", *pair)
    elif kind.startswith("*"):
        yield Parameter(name, None, is_array=True), arg
    elif kind in ("i1", "u1"):
        yield Parameter(name, np.dtype(np.uint8), is_array=False), int(arg)
    elif (family := kind.rstrip("0123456789")) in _NUMBERS:
        dtype = np.dtype(kind.replace(family, _NUMBERS[family]))
        yield Parameter(name, dtype, is_array=False), arg
    elif kind != "constexpr":
        refuse(f"an argument of Triton's type {kind}")


class _Storages:
    """Tensors' whole storages, used in place: a kernel may follow any strides through them."""

    def __init__(self) -> None:
        self._adopted: dict[tuple[int, int], View] = {}  # by address and size

    def pointer(self, name: str, arg: Any) -> Any:
        if isinstance(arg, View):
            return arg.from_first_element()
        if arg is None or isinstance(arg, DeviceArray):
            return arg
        if not pytorch.is_tensor(arg):
            raise LaunchError(f"`{name}` needs a tensor, not {type(arg).__name__}.")
        storage = arg.untyped_storage()
        start, size = storage.data_ptr(), storage.nbytes()
        if (start, size) not in self._adopted:
            raw = arg.new_empty(0, dtype=sys.modules["torch"].uint8).set_(storage).numpy()
            allocation = SIMULATOR.memory.adopt(raw, start % _ALIGNMENT)
            self._adopted[start, size] = View(Buffer(allocation, raw.shape, raw.dtype, raw))
        whole = self._adopted[start, size]
        rest = whole.elements[arg.data_ptr() - start :]
        rest = rest[: len(rest) // arg.itemsize * arg.itemsize].view(_dtype(arg))
        return whole.viewed_as(rest.reshape(arg.shape) if _fills(arg, rest) else rest)


def _fills(tensor: Any, memory: Any) -> bool:
    return bool(tensor.is_contiguous() and tensor.numel() == memory.size)


def _dtype(tensor: Any) -> np.dtype[Any]:
    """NumPy's type for a tensor's elements. Floats of eight bits are only bytes to it."""
    name = str(tensor.dtype).removeprefix("torch.")
    if name == "bfloat16":
        return bfloat16.dtype()
    return np.dtype(np.uint8 if name.startswith("float8") else name)


class _Launcher:
    """Triton makes one for each kernel that it has compiled."""

    def __init__(self, source: Any, metadata: Any) -> None:
        from triton.runtime.cache import get_cache_manager

        if metadata.global_scratch_size:
            refuse("tl.make_tensor_descriptor")
        files = get_cache_manager(metadata.hash).get_group(f"{metadata.name[:150]}.json")
        (path,) = (path for name, path in files.items() if name.endswith(".ptx"))
        self._module = PtxModule(Path(path).read_text(encoding="utf-8"), has_source=True)
        self._source, self._metadata = source, metadata
        self._kernel: Kernel | None = None
        _Driver.newest = self._program(())

    def _program(self, parameters: Sequence[Parameter]) -> PtxProgram:
        file = self._source.fn.fn.__code__.co_filename
        text = "".join(linecache.getlines(file))
        return PtxProgram(self._module, self._metadata.name, parameters, text, file)

    def __call__(self, x: int, y: int, z: int, *rest: Any) -> None:
        if not x * y * z:  # Triton allows an empty grid
            return
        signature, metadata, storages = self._source.signature, self._metadata, _Storages()
        given = zip(signature.items(), rest[-len(signature) :], strict=False)
        pairs = [leaf for (name, kind), arg in given for leaf in _leaves(name, kind, arg)]
        pairs += [(Parameter(name, None, True), None) for name in ("scratch", "profile_scratch")]
        args = [storages.pointer(p.name, arg) if p.is_array else arg for p, arg in pairs]
        if not self._kernel:  # Triton compiles it anew for other types
            types = (getattr(arg, "dtype", None) for arg in args)
            typed = zip((parameter for parameter, _ in pairs), types, strict=True)
            self._kernel = Kernel(self._program([replace(p, dtype=p.dtype or t) for p, t in typed]))
        block = metadata.num_warps * specs.WARP
        self._kernel[(x, y, z), block](*args, shared_bytes=metadata.shared)


def _load_binary(name: str, cubin: bytes, shared: int, device: int) -> tuple[Any, ...]:
    """A module, a function, its registers and spills, and the most threads of a block."""
    needs = resources.resources(_Driver.newest, _GPU, specs.WARP, shared)
    return name, name, needs.registers, needs.spill_bytes // 4, specs.MOST_THREADS


def _untimed(kernel_call: Callable[[], None], quantiles: Sequence[float], **_: Any) -> list[float]:
    say_once("With no GPU to time them on, Triton's autotuner takes its first configuration.")
    return [0.0] * len(quantiles)


class _Driver(StandIn):
    launcher_cls = _Launcher
    newest: PtxProgram  # Triton makes a kernel's launcher, and then loads its binary
    utils = StandIn(
        "Triton's driver",
        load_binary=_load_binary,
        unload_module=nothing,
        get_device_properties=lambda device: {
            "max_shared_mem": _GPU.block_shared_bytes,
            "max_num_regs": _GPU.registers,
            "multiprocessor_count": _GPU.multiprocessors,
            "warpSize": specs.WARP,
        },
    )
    set_current_device = nothing

    def get_current_device(self) -> int:
        return 0

    def get_current_stream(self, device: int) -> int:
        return 0

    def get_current_target(self) -> Any:
        from triton.backends.compiler import GPUTarget

        return GPUTarget("cuda", _GPU.arch, specs.WARP)

    def get_active_torch_device(self) -> Any:
        return importlib.import_module("torch").device("cpu")

    def get_benchmarker(self) -> Callable[..., list[float]]:
        return _untimed


def _do_bench(
    fn: Callable[[], object],
    *_: Any,
    quantiles: Sequence[float] | None = None,
    return_mode: str = "mean",
    **__: Any,
) -> float | list[float]:
    """The predicted time of the launches. They are not simulated, so any size will do."""
    with for_torch.noting_products() as products, predict() as prediction:
        fn()
    seconds = prediction.seconds if prediction.launches else CLOCK.of_products(products)
    time = CLOCK.milliseconds(seconds)
    if quantiles is not None and len(quantiles) > 1:
        return [time] * len(quantiles)
    return [time] if return_mode == "all" else time


def install(triton: Any) -> None:
    triton.runtime.driver.set_active(_Driver("Triton's driver"))
    triton.testing.do_bench = triton.testing.do_bench_cudagraph = _do_bench
    # Triton takes whatever has this method and a dtype for a pointer, as in `lab.check`.
    DeviceArray.data_ptr = arrays.address  # type: ignore[attr-defined]
