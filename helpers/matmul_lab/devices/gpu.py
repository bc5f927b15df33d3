"""A real GPU, driven through CuPy."""

import contextlib
import ctypes
import functools
import io
import math
import os
import sys
import tempfile
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import bfloat16
from ..compiler.architectures import HOPPER, Architecture
from ..compiler.program import Global, Module, Program
from ..errors import Index3, LaunchError, SetupError
from ..runtime.device import UNEVENTFUL, Outcome
from ..runtime.launch import Launch, Pointer, Struct, TensorMap, unsuited
from ..runtime.memory import Array, Buffer
from ..runtime.resources import has_grid_barrier
from ..runtime.specs import PORTABLE_CLUSTER, T4, WARP, GpuSpec
from ..runtime.tilings import Tiling
from .driver import LaunchConfig, device_attribute, encode, explained, first_gpu, translate
from .gpu_memory import GPU_MEMORY

_ALLOWS_LARGE_CLUSTERS = 14  # a CUfunction_attribute


@contextlib.contextmanager
def _capturing_output() -> Iterator[io.StringIO]:
    """A kernel's printf goes to the process's own output, which a notebook may never show."""
    with tempfile.TemporaryFile("w+", errors="replace") as file:
        saved, captured = os.dup(1), io.StringIO()
        os.dup2(file.fileno(), 1)
        try:
            yield captured
        finally:
            ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None).fflush(None)
            os.dup2(saved, 1)
            os.close(saved)
        file.seek(0)
        captured.write(file.read())


@dataclass
class _Function:
    """A kernel of a module that has been loaded."""

    call: Any
    static_bytes: int
    most_threads: int
    prints: bool
    start: Callable[..., None]  # `call`; or a cooperative launch, if it has a grid-wide barrier
    is_plain: bool  # whether its arguments are only addresses and numbers that CuPy knows
    admitted: tuple[Index3, int] | None = None  # the last block and shared_bytes found to fit
    dynamic_bytes: int = 0  # as much as it has been allowed so far


def _spec(properties: dict[str, Any]) -> GpuSpec:
    return GpuSpec(
        name=properties["name"].decode(),
        arch=10 * properties["major"] + properties["minor"],
        multiprocessors=properties["multiProcessorCount"],
        warps=properties["maxThreadsPerMultiProcessor"] // WARP,
        blocks=properties["maxBlocksPerMultiProcessor"],
        shared_bytes=properties["sharedMemPerMultiprocessor"],
        l2_bytes=properties["l2CacheSize"],
        registers=properties["regsPerMultiprocessor"],
    )


class TooOld(SetupError):
    """The GPU is one that the course does not support."""

    def __init__(self, name: str, arch: int) -> None:
        self.reason = (
            f"The {name} has compute capability {arch / 10}, and the course needs "
            f"{T4.arch / 10} or more"
        )
        super().__init__(f"{self.reason}. Set MATMUL_LAB_DEVICE=simulator to go on without it.")


class Gpu:
    """The CUDA device that is current when this is made, as a Device."""

    memory = GPU_MEMORY

    def __init__(self) -> None:
        try:
            import cupy

            self._number: int = cupy.cuda.Device().id
            self._is_one_of_several = cupy.cuda.runtime.getDeviceCount() > 1
            properties = cupy.cuda.runtime.getDeviceProperties(self._number)
        except (ImportError, RuntimeError) as error:
            if (found := first_gpu()) and found[1] < T4.arch:  # then CuPy would not help
                raise TooOld(*found) from None
            raise SetupError(
                f"There is a GPU, but CuPy cannot use it: {str(error).strip().splitlines()[0]}\n"
                "Run `matmul-lab doctor` for the fix, or set MATMUL_LAB_DEVICE=simulator."
            ) from None
        self.cupy, self.spec = cupy, _spec(properties)
        self.name = self.spec.name
        self._modules: weakref.WeakKeyDictionary[Module, Any] = weakref.WeakKeyDictionary()
        self._functions: weakref.WeakKeyDictionary[Program, _Function] = weakref.WeakKeyDictionary()
        self._early = functools.lru_cache(maxsize=1024)(self._prepare_early)
        self._encoded = functools.lru_cache(maxsize=1024)(self._encode)
        if self.spec.arch < T4.arch:
            raise TooOld(self.name, self.spec.arch)

    def attribute(self, number: int) -> int:
        """One of the driver's facts about it, by its number in cudaDeviceAttr."""
        return device_attribute(number, self._number)

    def _require_current(self) -> None:
        """A module runs only on the GPU that loaded it."""
        if (current := self.cupy.cuda.runtime.getDevice()) != self._number:
            raise LaunchError(
                f"The current GPU is GPU {current}, but kernels run on GPU {self._number}, which "
                f"was current when the course first used one. Switch back with "
                f"`cupy.cuda.Device({self._number}).use()`. To work on GPU {current}, restart "
                "Python and choose it first."
            )

    def _require_own_arrays(self, launch: Launch) -> None:
        pairs = zip(launch.program.parameters, launch.args, strict=True)
        maps = (Pointer(p.name, arg.matrix) for p, arg in pairs if type(arg) is TensorMap)
        for name, buffer, *_ in (*launch.pointers(), *maps):
            if buffer.size and (home := buffer.array.data.device_id) != self._number:
                raise LaunchError(
                    f"The array for `{name}` is on GPU {home}, and kernels run on GPU "
                    f"{self._number}. Copy it there with lab.to_device."
                )

    def _require(self, needs: Architecture, name: str) -> None:
        if not needs.runs_on(self.spec.arch):
            raise unsuited(needs.refusal(name, f"the {self.name}", self.spec.arch))

    def _module(self, module: Module) -> Any:
        if module not in self._modules:
            if self._is_one_of_several:
                self._require_current()
            loaded = self.cupy.cuda.function.Module()
            loaded.load(module.image(self.spec.arch))
            self._modules[module] = loaded
        return self._modules[module]

    def variable(self, module: Module, variable: Global) -> Buffer:
        self._require(module.needs, variable.name)
        with explained():
            loaded, cuda = self._module(module), self.cupy.cuda
            place = cuda.UnownedMemory(
                loaded.get_global_var(variable.symbol), variable.size, loaded
            )
            array = self.cupy.ndarray((variable.size,), np.uint8, cuda.MemoryPointer(place, 0))
        return self.memory.adopt(array)

    def _load(self, program: Program) -> _Function:
        self._require(program.needs, program.name)
        if any(parameter.is_tensor_map for parameter in program.parameters):
            self._require(HOPPER, program.name)
        cubin, driver = program.cubin(self.spec.arch), self.cupy.cuda.driver
        call = self._module(program.module).get_function(cubin.entry)
        function = self._functions[program] = _Function(
            call,
            driver.funcGetAttribute(driver.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, call.ptr),
            driver.funcGetAttribute(driver.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, call.ptr),
            prints=b"vprintf" in cubin.image,
            start=functools.partial(call, enable_cooperative_groups=True)
            if has_grid_barrier(program)
            else call,
            is_plain=all(
                not (p.axes or p.is_tensor_map)
                if p.is_array
                else p.dtype is not None and not bfloat16.is_one(p.dtype)
                for p in program.parameters
            ),
        )
        return function

    def block_limits(self, program: Program) -> tuple[int, int]:
        """Load a kernel, and return its static shared bytes and the most threads of its blocks."""
        with explained():
            function = self._functions.get(program) or self._load(program)
        return function.static_bytes, function.most_threads

    def admit(self, launch: Launch) -> None:
        """Refuse a launch that this GPU cannot make."""
        static_bytes, most_threads = self.block_limits(launch.program)
        launch.require(self.name, static_bytes, self.spec.block_shared_bytes, most_threads)

    def is_capturing(self) -> bool:
        """Whether launches are being collected into a CUDA graph, in place of being run."""
        current = getattr(self.cupy.cuda, "get_current_stream", None)
        return bool(current and (stream := current()).ptr and stream.is_capturing())

    def reaches(self, address: int) -> bool:
        """Whether an address lies in memory that the driver has given out."""
        return (
            0 < address < 1 << 63 and self.cupy.cuda.runtime.pointerGetAttributes(address).type > 0
        )

    def _admit(self, launch: Launch, function: _Function) -> None:
        self.admit(launch)
        if launch.shared_bytes > function.dynamic_bytes:
            driver = self.cupy.cuda.driver
            attribute = driver.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            driver.funcSetAttribute(function.call.ptr, attribute, launch.shared_bytes)
            function.dynamic_bytes = launch.shared_bytes
        function.admitted = launch.block, launch.shared_bytes

    def encode(self, tiling: Tiling) -> Array:
        """A tensor map, in the driver's form."""
        if not self.cupy.cuda.driver.ctxGetCurrent():  # a new thread has none until it uses the GPU
            self.cupy.cuda.runtime.memGetInfo()
        return encode(tiling)

    def _tensor_map(self, description: tuple[Any, ...]) -> Array:
        return self.encode(Tiling.of_matrix(*description))

    def _encode(self, is_pointed_to: bool, *description: Any) -> Any:
        """A tensor map in the GPU's memory, or else wrapped as CuPy does to pass it by value."""
        if is_pointed_to:
            return self.cupy.asarray(self._tensor_map(description).view(np.uint8))
        return self.cupy.cuda.function.CNumpyArray(self._tensor_map(description))

    def _value(self, arg: Any) -> Any:
        """An argument as CuPy takes it. It passes an array of one element by value."""
        if type(arg) is Buffer:
            return arg.array
        if type(arg) is TensorMap:
            return self._encoded(arg.is_pointed_to, *arg.description)
        if type(arg) is Struct:
            return arg.packed().view(f"V{len(arg.numbers)}")
        return arg.view(np.uint16) if bfloat16.is_one(arg.dtype) else arg

    def _prepare_early(
        self, head: tuple[int, Index3, Index3, int, int], *args: Any
    ) -> Callable[[], int]:
        def raw(arg: Any) -> bytes:
            if isinstance(arg, tuple):
                return self._tensor_map(arg).tobytes()
            return (np.uint64(arg) if type(arg) is int else arg).tobytes()

        return LaunchConfig(*head[1:], is_early=True).prepare(head[0], [raw(arg) for arg in args])

    def _starts_early(self, launch: Launch, function: _Function) -> bool:
        """Launch past CuPy, which cannot ask for this. If the driver refuses, CuPy can say why."""
        args = [
            arg.address
            if type(arg) is Buffer
            else arg.description
            if type(arg) is TensorMap
            else arg
            for arg in launch.args
        ]
        stream = self.cupy.cuda.get_current_stream().ptr
        head = function.call.ptr, launch.grid, launch.block, launch.shared_bytes, stream
        return not self._early(head, *args)()

    def _in_clusters(self, launch: Launch, function: _Function) -> LaunchConfig:
        cuda, cluster = self.cupy.cuda, launch.cluster
        if cluster and math.prod(cluster) > PORTABLE_CLUSTER:
            cuda.driver.funcSetAttribute(function.call.ptr, _ALLOWS_LARGE_CLUSTERS, 1)
        head = launch.grid, launch.block, launch.shared_bytes, cuda.get_current_stream().ptr
        is_cooperative = function.start is not function.call
        return LaunchConfig(*head, cluster=cluster, is_cooperative=is_cooperative)

    def resident_clusters(self, launch: Launch) -> int:
        """How many of a launch's clusters this GPU can hold at once."""
        with explained():
            function = self._functions.get(launch.program) or self._load(launch.program)
            self._admit(launch, function)
            return self._in_clusters(launch, function).resident_clusters(function.call.ptr)

    def _start_in_clusters(self, launch: Launch, function: _Function) -> None:
        """Launch past CuPy, which has no clusters. Only a whole program asks for them."""
        args = [
            (np.uint64(arg.address) if type(arg) is Buffer else self._value(arg)).tobytes()
            for arg in launch.args
        ]
        if status := self._in_clusters(launch, function).prepare(function.call.ptr, args)():
            raise self.cupy.cuda.driver.CUDADriverError(status)

    def _start(self, launch: Launch, function: _Function) -> None:
        if launch.cluster:
            return self._start_in_clusters(launch, function)
        if function.is_plain:
            values = [arg.array if type(arg) is Buffer else arg for arg in launch.args]
        else:
            values = list(map(self._value, launch.values()))
        function.start(launch.grid, launch.block, values, launch.shared_bytes)

    def run(self, launch: Launch) -> Outcome:
        try:
            if self._is_one_of_several:
                self._require_current()
                self._require_own_arrays(launch)
            function = self._functions.get(launch.program) or self._load(launch.program)
            if (launch.block, launch.shared_bytes) != function.admitted:
                self._admit(launch, function)
            is_early = launch.is_early and self.spec.arch >= HOPPER.number and not function.prints
            if is_early and self._starts_early(launch, function):
                return UNEVENTFUL
            if not function.prints:
                self._start(launch, function)
                return UNEVENTFUL
            with _capturing_output() as output:
                self._start(launch, function)
                self.cupy.cuda.Device().synchronize()
            return Outcome(printed=output.getvalue())
        except RuntimeError as error:
            raise translate(error) from None
