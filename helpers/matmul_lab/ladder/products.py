"""`matmul` and `matvec`: check the arrays, and launch the course's best kernel for them."""

import functools
import math
from typing import Any

import numpy as np

from ..devices.simulator.allocator import require_room
from ..devices.simulator.device import SIMULATOR
from ..errors import LaunchError
from ..launch import devices, pytorch
from ..launch.arrays import DeviceArray, as_buffer, empty, has_tensors, to_device
from . import choice
from .sources import C_TYPES, Launcher

Shape = tuple[int, ...]
Form = tuple[Shape, np.dtype[Any]]  # what an array is, apart from its place and its contents
_LONGEST_SIDE = 2**31 - 2**16  # the kernels count rows and columns in ints, a tile past the edge


def _form(name: str, array: Any) -> Form:
    try:
        return array.shape, array.dtype
    except AttributeError:
        raise LaunchError(f"{name} must be an array, not {type(array).__name__}.") from None


def _require(name: str, form: Form, axes: int, types: tuple[str, ...]) -> None:
    shape, dtype = tuple(form[0]), form[1]
    if len(shape) != axes:
        kind = "a matrix" if axes == 2 else "a vector"
        raise LaunchError(f"{name} must be {kind}, and has the shape {shape}.")
    if dtype not in map(np.dtype, types):
        raise LaunchError(
            f"{name} holds {dtype}. Convert it to {', '.join(types[:-1])} or {types[-1]}."
        )
    if max(shape) > _LONGEST_SIDE:
        raise LaunchError(f"{name} has the shape {shape}. The longest side is {_LONGEST_SIDE:,}.")


@functools.lru_cache(maxsize=1024)  # the same product comes again and again
def _plan(name: str, a: Form, b: Form) -> tuple[Form, Launcher | None]:
    """The form of `A @ name`, and its launcher unless it is empty."""
    is_matmul = name == "B"
    types = ("float16", *C_TYPES) if is_matmul else tuple(C_TYPES)
    _require("A", a, 2, types)
    _require(name, b, 2 if is_matmul else 1, types)
    ((M, K), dtype), (length, *N) = a, b[0]
    if length != K:
        raise LaunchError(
            f"The shapes do not match: A is {(M, K)} and {name} is {(length, *N)}, but "
            f"{name} must be as long as a row of A."
        )
    if dtype != b[1]:
        raise LaunchError(f"A holds {dtype} and {name} holds {b[1]}. Convert one of them.")
    form = (M, *N), dtype
    if 0 in form[0]:
        return form, None
    return form, choice.for_matmul(M, N[0], K, dtype) if is_matmul else choice.for_matvec(K, dtype)


def _overlaps(out: Any, A: Any, name: str, B: Any) -> bool:
    result = as_buffer(out, "`out`")
    return result.overlaps(as_buffer(A, "`A`")) or result.overlaps(as_buffer(B, f"`{name}`"))


def _is_plain(array: Any) -> bool:
    return isinstance(array, np.ndarray) and array.flags.c_contiguous


def _from_host(launch: Launcher, a: Any, b: Any, out: Any) -> None:
    """A launcher may launch several kernels, so host arrays go to the GPU once for all of them."""
    a, b = (to_device(each) if _is_plain(each) else each for each in (a, b))
    if not _is_plain(out) or not out.flags.writeable:
        return launch(a, b, out)
    result = empty(out.shape, out.dtype)
    launch(a, b, result)
    out[...] = result.get()


def _of_tensors(A: Any, name: str, B: Any, out: Any) -> Any:
    """The product of arrays of which some are PyTorch's."""

    def plain(name: str, array: Any) -> Any:
        return pytorch.view(array, name) if pytorch.is_tensor(array) else array

    a, b = plain("A", A), plain(name, B)
    if out is None and pytorch.is_tensor(A):
        (shape, dtype), _ = _plan(name, _form("A", a), _form(name, b))
        _require_room_for(shape, dtype)
        out = A.new_empty(shape)
    target = plain("out", out)
    with pytorch.in_order(pytorch.tensors_in((A, B, out))):
        result = _product(a, name, b, target)
    return result if out is None else out


def _require_room_for(shape: Shape, dtype: np.dtype[Any]) -> None:
    """Refuse a result that the simulator would not take, before the host is asked for it."""
    if devices.current() is SIMULATOR:
        require_room(math.prod(shape) * dtype.itemsize)


def _product(A: Any, name: str, B: Any, out: Any) -> Any:
    if has_tensors((A, B, out)):
        return _of_tensors(A, name, B, out)
    (shape, dtype), launch = _plan(name, _form("A", A), _form(name, B))
    if out is None and isinstance(A, DeviceArray):
        out = empty(shape, dtype)
    elif out is None:
        _require_room_for(shape, dtype)
        out = np.empty_like(A, shape=shape, order="C")  # a CuPy array answers with a CuPy array
    elif _form("out", out) != (shape, dtype):
        raise LaunchError(f"out must be {dtype} of shape {shape}, not {out.dtype} of {out.shape}.")
    elif _overlaps(out, A, name, B):
        raise LaunchError("out shares memory with an input, which the kernel would overwrite.")
    if launch and np.ndarray in (type(A), type(B), type(out)) and devices.running_gpu():
        _from_host(launch, A, B, out)
    elif launch:
        launch(A, B, out)
    return out


def matmul(A: Any, B: Any, out: Any = None) -> Any:
    """`A @ B` for float16, float32, float64 or int32 matrices, as the kind of array that A is.

    Products of float16 are summed in float32, and rounded once.
    """
    return _product(A, "B", B, out)


def matvec(A: Any, x: Any, out: Any = None) -> Any:
    """`A @ x` for float32, float64 or int32 arrays, as the kind of array that A is."""
    return _product(A, "x", x, out)
