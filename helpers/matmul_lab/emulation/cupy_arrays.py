"""CuPy's arrays. They lie in the simulator's memory, and NumPy does their arithmetic."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from ..errors import LaunchError
from ..host.timeline import Engine
from ..launch.arrays import DeviceArray
from ..launch.pytorch import is_tensor
from ..runtime.memory import Array, Buffer, Fill
from .arrays import View, on_host, require_alike
from .events import CLOCK
from .properties import ATTRIBUTES, CAPABILITY, MEMORY_BYTES
from .stand_ins import StandIn, nothing, refuse

# NumPy's functions and methods that write to their first argument.
_IN_PLACE = {"copyto", "fill", "fill_diagonal", "place", "put", "put_along_axis", "putmask", "at"}
_GIVE_AN_ARRAY = {"allclose", "array_equal", "count_nonzero"}  # where NumPy's give Python's types


class MemoryPointer(StandIn):
    def __init__(self, buffer: Buffer) -> None:
        self.buffer, self.ptr = buffer, buffer.address


class ndarray(NDArrayOperatorsMixin, View):
    def __init__(self, shape: Any, dtype: Any = float, memptr: Any = None, order: str = "C"):
        if memptr is None:
            super().__init__(self.allocate(shape, dtype, order, Fill.POISON).stored)
        else:
            start = View(memptr.buffer)
            elements = np.ndarray(shape, dtype, start.stored.allocation.data, start.stored.offset)
            super().__init__(start.viewed_as(elements).stored)

    def get(self, stream: Any = None, order: str = "C", out: Any = None, **_: Any) -> Array:
        return self.download(out, order)

    def set(self, arr: Array, stream: Any = None) -> None:
        require_alike(self, arr)
        CLOCK.copied(self.nbytes, Engine.UPLOADS)
        self.assign(arr.reshape(self.shape))

    @property
    def data(self) -> MemoryPointer:
        return MemoryPointer(self.stored)

    @property
    def device(self) -> Any:
        return Device()

    @property
    def mT(self) -> Any:
        return self.viewed_as(self.elements.mT)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            refuse(f"cupy.ndarray.{name}")
        if callable(method := getattr(np.ndarray, name)):
            return functools.partial(through_numpy(method), self)
        return _on_device(getattr(self.elements, name), [self])

    def __getitem__(self, key: Any) -> Any:
        key = on_host(key)
        if not isinstance(part := self.elements[key], np.ndarray):  # CuPy gives a view even so
            part = self.elements[(*(key if isinstance(key, tuple) else (key,)), ...)]
        return _on_device(part, [self])

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def __array__(self, *_: Any, **__: Any) -> Array:  # type: ignore[override]
        raise TypeError("CuPy does not convert an array to NumPy's implicitly. Use `.get()`.")

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **options: Any) -> Any:
        return through_numpy(ufunc if method == "__call__" else getattr(ufunc, method))(
            *args, **options
        )

    def __array_function__(self, function: Any, _: Any, args: Any, options: Any) -> Any:
        return through_numpy(function)(*args, **options)


def _delegated(name: str) -> Callable[..., Any]:
    return lambda self, *args: getattr(self.elements, name)(*args)


for _name in ("bool", "int", "float", "complex", "index", "format", "str", "repr"):
    setattr(ndarray, f"__{_name}__", _delegated(f"__{_name}__"))


class Device(StandIn):
    id, attributes, mem_info = 0, ATTRIBUTES, (MEMORY_BYTES, MEMORY_BYTES)
    compute_capability = "".join(map(str, CAPABILITY))

    def __init__(self, device: Any = None) -> None:
        if number := getattr(device, "id", device):
            raise LaunchError(f"There is no device {number}. The simulator is device 0.")

    def __repr__(self) -> str:
        return "<CUDA Device 0>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Device)

    use = StandIn.__enter__
    synchronize = nothing


def _arrays_in(value: Any) -> Iterator[View]:
    if isinstance(value, DeviceArray):
        yield value if isinstance(value, View) else View.of(value)
    elif type(value) in (tuple, list):
        for each in value:
            yield from _arrays_in(each)


def _on_device(result: Any, given: Sequence[View]) -> Any:
    """NumPy's result as CuPy's: a view of one of the given arrays, or else a new one."""
    if isinstance(result, tuple | list):
        parts = [_on_device(each, given) for each in result]
        return getattr(type(result), "_make", type(result))(parts)
    if not isinstance(result, np.ndarray | np.generic):
        return result
    for array in given:
        if result is array.elements and isinstance(array, ndarray):
            return array
        if np.may_share_memory(result, array.elements):
            return ndarray.of(array).viewed_as(np.asarray(result))
    return ndarray.holding(np.asarray(result))


def through_numpy(function: Callable[..., Any]) -> Callable[..., Any]:
    """One of NumPy's functions, for arrays on the device."""
    name, is_ufunc = function.__name__, isinstance(function, np.ufunc)

    def call(*args: Any, **options: Any) -> Any:
        CLOCK.calls_of_numpy += 1
        written = [options.get("out"), *args[: name in _IN_PLACE]]
        if isinstance(function, np.ufunc):
            if any(isinstance(arg, np.ndarray) and arg.ndim for arg in args):
                raise TypeError(
                    f"CuPy's `{name}` was given a NumPy array, which is in the host's memory. Copy "
                    "it to the device with `cupy.asarray`."
                )
            written += args[function.nin :]
        plain = {key: on_host(value) for key, value in options.items()}
        with np.errstate(all="ignore"):  # a GPU does not warn of overflow or of NaNs
            result = function(*on_host(args), **({"order": "C"} if is_ufunc else {}) | plain)
        for array in _arrays_in(written):
            array.note_written()
        given = list(_arrays_in([*args, *options.values()]))
        return _on_device(np.asarray(result) if name in _GIVE_AN_ARRAY else result, given)

    call.__name__ = call.__qualname__ = name
    if is_ufunc:
        methods = ("at", "reduce", "accumulate", "outer")
        vars(call).update({each: through_numpy(getattr(function, each)) for each in methods})
    return call


def array(obj: Any, dtype: Any = None, copy: bool | None = True, order: Any = "K", **_: Any) -> Any:
    if is_tensor(obj):
        refuse("cupy.asarray(tensor)")
    if not isinstance(obj, DeviceArray):
        return ndarray.upload(np.asarray(on_host(obj), dtype, order))
    same = obj if isinstance(obj, ndarray) else ndarray.of(obj)
    is_in_order = order in (None, "K", "A") or (order == "C" and same.is_row_major)
    if not copy and is_in_order and (dtype is None or np.dtype(dtype) == same.dtype):
        return same
    return ndarray.holding(np.asarray(same.elements, dtype, order))


def _creators(name: str, fill: Fill) -> dict[str, Callable[..., ndarray]]:
    """These ask the device for memory, so inside `lab.predict` any size will do."""

    def make(shape: Any, dtype: Any = float, order: str = "C") -> ndarray:
        return ndarray.allocate(on_host(shape), dtype, order, fill)

    def like(a: Any, dtype: Any = None, order: str = "K", shape: Any = None) -> ndarray:
        return make(a.shape if shape is None else shape, dtype or a.dtype, order)

    return {name: make, f"{name}_like": like}


def _asnumpy(a: Any, stream: Any = None, order: Any = "C", out: Any = None, **_: Any) -> Array:
    is_on_device = isinstance(a, DeviceArray)
    return View.of(a).download(out, order) if is_on_device else np.asarray(a, order=order)


FUNCTIONS: dict[str, Any] = {
    **_creators("empty", Fill.POISON),
    **_creators("zeros", Fill.ZEROS),
    "array": array,
    "asarray": lambda a, dtype=None, order=None, **_: array(a, dtype, False, order),
    "asanyarray": lambda a, dtype=None, order=None, **_: array(a, dtype, False, order),
    "ascontiguousarray": lambda a, dtype=None: array(a, dtype, False, "C"),
    "asnumpy": _asnumpy,
}
