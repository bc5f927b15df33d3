"""`numba.cuda`: its own compiler and decorators, with our arrays and launches beneath them."""

import contextlib
import functools
import importlib
import traceback
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn, Self

import numpy as np

from ..compiler import numba_errors
from ..compiler.numba_cuda import NumbaKernel
from ..compiler.numba_functions import declared_signatures
from ..devices.driver import driver_version
from ..errors import LaunchError, Unsupported
from ..host.timeline import Engine
from ..launch.arguments import written_by
from ..launch.arrays import DeviceArray, _OnDevice
from ..launch.kernel import Kernel, cdiv
from ..launch.pytorch import as_buffer, is_tensor
from ..runtime.memory import Array, Fill, overwrite
from . import properties
from .arrays import View, require_alike
from .events import CLOCK, Event, Stream
from .stand_ins import StandIn, nothing, refuse, say_once

_FORALL_THREADS = 256
_NO_GPU = (
    "There is no GPU here: call `lab.emulate()` first, and Numba's kernels will run in the "
    "simulator."
)


class DeviceNDArray(View):
    __cuda_ndarray__ = True

    def copy_to_host(self, ary: Array | None = None, stream: Any = 0) -> Array:
        return self.download(ary)

    def copy_to_device(self, ary: Any, stream: Any = 0) -> None:
        require_alike(self, ary)
        is_on_device = isinstance(ary, DeviceArray)
        CLOCK.copied(self.nbytes, Engine.KERNELS if is_on_device else Engine.UPLOADS)
        self.assign((self.of(ary) if is_on_device else ary).reshape(self.shape))

    def __getitem__(self, key: Any) -> Any:
        part = self.elements[key]
        if not isinstance(part, np.ndarray):
            return part.copy()
        if part.size and not np.may_share_memory(part, self.elements):
            raise LaunchError("Numba's device arrays take only numbers and slices as indices.")
        return self.viewed_as(part)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:  # type: ignore[override]
        return np.asarray(self.download(), dtype)

    def __array_function__(self, function: Any, _: Any, args: Any, options: Any) -> Any:
        return function.__wrapped__(*args, **options)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(
            f"Numba's device array has no `.{name}`. `.copy_to_host()` gives a NumPy array."
        )

    def __repr__(self) -> str:
        return f"<DeviceNDArray of shape {self.shape} and type {self.dtype}>"

    def reshape(self, *shape: Any, order: Any = "C") -> Self:
        part = self.elements.reshape(*shape, order=order)
        is_view = np.may_share_memory(part, self.elements)
        return self.viewed_as(part) if is_view else self.holding(part)

    def ravel(self, order: Any = "C", stream: Any = 0) -> Self:
        return self.reshape(-1, order=order)

    def transpose(self, axes: Any = None) -> Self:
        return self.holding(np.ascontiguousarray(self.elements.transpose(axes)))

    def view(self, dtype: Any) -> Self:
        return self.viewed_as(self.elements.view(dtype))

    def split(self, section: int, stream: Any = 0) -> list[Self]:
        return [self[start : start + section] for start in range(0, len(self), section)]

    @property
    def alloc_size(self) -> int:
        return self.nbytes

    def is_c_contiguous(self) -> bool:
        return self.is_row_major


def _no_arithmetic(*_: Any) -> NoReturn:
    raise LaunchError("Numba's device arrays have no arithmetic. Use `.copy_to_host()` first.")


for _name, _method in vars(_OnDevice).items():
    if _method is _OnDevice._out_of_reach and getattr(DeviceNDArray, _name) is _method:
        setattr(DeviceNDArray, _name, _no_arithmetic)


def _to_device(obj: Any, stream: Any = 0, copy: bool = True, to: Any = None) -> Any:
    if to is not None:
        if copy:
            to.copy_to_device(obj)
        return to
    if isinstance(obj, DeviceArray):
        return DeviceNDArray.of(obj)
    return DeviceNDArray.upload(np.atleast_1d(obj)) if copy else _like(_device_array)(obj)


def _as_cuda_array(obj: Any, sync: bool = True) -> DeviceNDArray:
    if is_tensor(obj):
        return DeviceNDArray(as_buffer(obj, "The tensor"))
    if not isinstance(obj, DeviceArray):
        raise LaunchError(f"as_cuda_array takes a device array, not {type(obj).__name__}.")
    return DeviceNDArray.of(obj)


def _device_array(
    shape: Any, dtype: Any = np.float64, strides: Any = None, order: str = "C", stream: Any = 0
) -> DeviceNDArray:
    if strides is not None:
        refuse("device_array(strides=...)")
    return DeviceNDArray.allocate(shape, _dtype(dtype), order, Fill.POISON)


class _MappedArray(np.ndarray):
    """Mapped or managed memory. A launch copies it to the simulator and back."""

    def copy_to_host(self, ary: Array | None = None, stream: Any = 0) -> Array:
        return np.array(self) if ary is None else overwrite(ary, self)


def _host_array(
    shape: Any, dtype: Any = np.float64, strides: Any = None, order: Any = "C", *_: Any, **__: Any
) -> Array:
    return np.zeros(shape, _dtype(dtype), order)


def _mapped_array(*args: Any, **options: Any) -> Array:
    return _host_array(*args, **options).view(_MappedArray)


def _dtype(dtype: Any) -> Any:
    """Numba's own `float32` will do for NumPy's."""
    return str(dtype) if hasattr(dtype, "bitwidth") else dtype


def _like(make: Callable[..., Any]) -> Callable[..., Any]:
    return lambda ary, *_, **__: make(ary.shape, ary.dtype)


def _fits(kind: Any, arg: Any) -> bool:
    if hasattr(kind, "ndim"):
        is_named_so = str(getattr(arg, "dtype", "")) == str(kind.dtype)
        return getattr(arg, "ndim", 0) == kind.ndim and (
            is_named_so or hasattr(kind.dtype, "fields")
        )
    return not getattr(arg, "ndim", 0)


def _as_declared(dispatcher: Any, args: Sequence[Any]) -> Sequence[Any]:
    """The arguments, with numbers converted as the kernel's signature says."""
    for arg in args:
        if isinstance(arg, tuple | complex) or getattr(arg, "dtype", None) in ("c8", "c16"):
            raise Unsupported(
                "The simulator cannot pass tuples or complex numbers to a Numba kernel. Pass their "
                "parts, as in `z.view(np.float64)`."
            )
    args = [_as_cuda_array(arg) if is_tensor(arg) else arg for arg in args]
    declared = [signature.args for signature in declared_signatures(dispatcher)]
    if not (declared := [kinds for kinds in declared if len(kinds) == len(args)]):
        return args
    for kinds in declared:
        if all(map(_fits, kinds, args)):
            return [
                arg if hasattr(kind, "ndim") else np.asarray(arg).astype(str(kind))[()]
                for kind, arg in zip(kinds, args, strict=True)
            ]
    place = [*map(_fits, declared[0], args)].index(False)
    arg, name = args[place], dispatcher.py_func.__code__.co_varnames[place]
    given = f"a {arg.ndim}-D array of {arg.dtype}" if getattr(arg, "ndim", 0) else repr(arg)
    raise LaunchError(
        f"The signature of `{dispatcher.__name__}` declares `{name}` as {declared[0][place]}, and "
        f"it was given {given}. Convert the argument, or change the signature."
    )


def _is_strided(arg: Any) -> bool:
    if isinstance(arg, View):
        return not arg.is_row_major
    return isinstance(arg, np.ndarray) and not arg.flags.c_contiguous


def _row_major_copy(array: Any) -> View:
    say_once(
        "A kernel was given a transposed or strided array. It runs on a row-major copy, so its "
        "results are right, but its counts and times are those of the copy."
    )
    copy = View.allocate(array.shape, array.dtype, "C", Fill.POISON)
    copy.assign(array)
    return copy


def _configure(
    dispatcher: Any, griddim: Any, blockdim: Any, stream: Any = 0, sharedmem: int = 0
) -> Callable[..., None]:
    def launch(*args: Any) -> None:
        # As in Numba, a kernel keeps the values that its constants had when it first compiled.
        definition = getattr(dispatcher, "definition", None) or NumbaKernel(dispatcher)
        args = tuple(_as_declared(dispatcher, args))
        strided = {id(arg): arg for arg in args if _is_strided(arg)}
        copies = {key: _row_major_copy(arg) for key, arg in strided.items()}
        plain = [copies.get(id(arg), arg) for arg in args]
        definition.program_for(plain).ptx()
        dispatcher.definition = definition
        Kernel(definition)[griddim, blockdim](*plain, shared_bytes=sharedmem)
        for array in (arg for arg in args if type(arg) is np.ndarray):  # Numba copies it both ways
            CLOCK.copied(array.nbytes, Engine.UPLOADS)
            CLOCK.copied(array.nbytes, Engine.DOWNLOADS)
        written = set(map(id, written_by(definition, plain))) if copies else ()
        for original, copy in zip(strided.values(), copies.values(), strict=True):
            if id(copy) in written and isinstance(original, View):
                original.assign(copy)
            elif id(copy) in written:
                original[...] = copy.elements

    return launch


def _forall(
    dispatcher: Any, ntasks: int, tpb: int = 0, stream: Any = 0, sharedmem: int = 0
) -> Callable[..., None]:
    threads = tpb or _FORALL_THREADS
    launch = _configure(dispatcher, cdiv(ntasks, threads), threads, stream, sharedmem)
    return launch if ntasks else nothing


def _compile(dispatcher: Any, signature: Any) -> None:
    """Check a kernel against its signature, as Numba would now. It is built when it is launched."""
    from numba.core.sigutils import normalize_signature

    with numba_errors.explained(dispatcher.py_func):
        is_types = isinstance(signature, tuple)
        dispatcher.compile_device(signature if is_types else normalize_signature(signature)[0])


class _MemoryInfo(NamedTuple):
    free: int
    total: int


class _Name(str):
    """Older versions of Numba gave a device's name as bytes."""

    def decode(self, *_: Any) -> str:
        return str(self)


class _Device(StandIn):
    id, name, compute_capability = 0, _Name(properties.NAME), properties.CAPABILITY
    reset = nothing

    def __getattr__(self, name: str) -> int:
        for attribute, value in properties.ATTRIBUTES.items():
            if attribute.upper() == name.replace("_", ""):
                return value
        refuse(f"Device.{name}")


class _Devices(list[_Device]):
    current = property(lambda self: self[0])
    lst = property(list)


def _runtime() -> dict[str, Any]:
    """What replaces the host's half of `numba.cuda`."""
    gpus = _Devices([device := _Device("Device")])
    context = StandIn(
        "Context",
        device=device,
        get_memory_info=lambda: _MemoryInfo(properties.MEMORY_BYTES, properties.MEMORY_BYTES),
        synchronize=nothing,
        reset=nothing,
        deallocations=[],
    )

    def detect() -> bool:
        major, minor = properties.CAPABILITY
        print(f"Found 1 CUDA device\nid 0: {device.name}, of compute capability {major}.{minor}")
        return True

    def select_device(device_id: int) -> _Device:
        if device_id:
            raise LaunchError(f"There is no device {device_id}. The simulator is device 0.")
        return device

    makers: dict[str, Callable[..., Any]]
    makers = {"device": _device_array, "pinned": _host_array, "mapped": _mapped_array}
    streams = ("stream", "default_stream", "legacy_default_stream", "per_thread_default_stream")
    scopes = ("pinned", "defer_cleanup", "profiling")
    return {
        **{f"{kind}_array": make for kind, make in makers.items()},
        **{f"{kind}_array_like": _like(make) for kind, make in makers.items()},
        **dict.fromkeys(streams, Stream),
        **dict.fromkeys(scopes, lambda *_: contextlib.nullcontext()),
        **dict.fromkeys(("synchronize", "close", "profile_start", "profile_stop"), nothing),
        "managed_array": _mapped_array,
        "to_device": _to_device,
        "as_cuda_array": _as_cuda_array,
        "is_cuda_array": lambda obj: isinstance(obj, DeviceArray),
        "event": Event,
        "event_elapsed_time": Event.elapsed_time,
        "is_available": lambda: True,
        "cuda_error": nothing,
        "detect": detect,
        "gpus": gpus,
        "list_devices": lambda: gpus,
        "select_device": select_device,
        "get_current_device": lambda: device,
        "current_context": lambda devnum=None: context,
    }


def _before_context(check: Callable[[], None]) -> None:
    """Whatever needs a GPU in Numba asks for its context first."""
    runtime = importlib.import_module("numba.cuda.cudadrv.devices")._runtime

    def checked(method: Callable[..., Any], *args: Any) -> Any:
        check()
        return method(*args)

    for name in ("ensure_context", "get_or_create_context"):
        setattr(runtime, name, functools.partial(checked, getattr(runtime, name)))


def _is_numbas_simulator() -> bool:
    """NUMBA_ENABLE_CUDASIM gives `numba.cuda` another runtime, which needs no GPU."""
    return bool(importlib.import_module("numba").config.ENABLE_CUDASIM)


def _called_by_user() -> str:
    """The outermost of Numba's functions that are now running."""
    frames = (frame for frame, _ in traceback.walk_stack(None))
    *_, frame = (f for f in frames if f.f_globals.get("__name__", "").startswith("numba.cuda"))
    wrapped = frame.f_locals.get("fn")  # by Numba's `require_context`
    return f"numba.cuda.{getattr(wrapped, '__name__', frame.f_code.co_qualname)}"


def _broadcast(ufunc: Any, array: DeviceNDArray, shape: tuple[int, ...]) -> DeviceNDArray:
    return array.holding(np.ascontiguousarray(np.broadcast_to(array.elements, shape)))


def install(cuda: Any) -> None:
    if _is_numbas_simulator():
        return
    vars(cuda).update(_runtime())
    dispatcher: Any = importlib.import_module("numba.cuda.dispatcher")
    dispatcher.get_current_device = cuda.get_current_device
    kernels = dispatcher.CUDADispatcher
    kernels.configure, kernels.forall, kernels.compile = _configure, _forall, _compile
    for name in ("inspect_asm", "inspect_llvm", "inspect_sass", "inspect_types"):
        setattr(kernels, name, lambda *_, name=name, **__: refuse(f"kernel.{name}"))
    ufuncs: Any = importlib.import_module("numba.cuda.vectorizers")
    generalized = ufuncs.CUDAGeneralizedUFunc
    ufuncs.CUDAUFuncMechanism.broadcast_device = _broadcast
    generalized._broadcast_scalar_input = generalized._broadcast_add_axis = _broadcast
    _before_context(lambda: refuse(_called_by_user()))


def explain_missing_driver(cuda: Any) -> None:
    """Replace the error that Numba raises where there is no driver."""
    if _is_numbas_simulator():
        return

    class CudaSupportError(cuda.CudaSupportError):  # type: ignore[misc]
        def _render_traceback_(self) -> list[str]:
            return [f"CudaSupportError: {self}"]

    def require_driver() -> None:  # only now, since asking starts the driver
        if driver_version() is None:
            raise CudaSupportError(_NO_GPU)

    CudaSupportError.__qualname__, CudaSupportError.__module__ = "CudaSupportError", "numba.cuda"
    _before_context(require_driver)
