"""`matmul` and `matvec`: check the arrays, and launch the course's best kernel for them."""

from typing import Any

import numpy as np

from ..errors import LaunchError
from ..launch import devices
from ..launch.arrays import DeviceArray, Placeholder, address, buffer_of, empty, to_device
from . import choice
from .sources import Launcher

_MATVEC_TYPES = frozenset(map(np.dtype, ("float32", "float64", "int32")))
_MATMUL_TYPES = _MATVEC_TYPES | {np.dtype("float16")}
_LONGEST_SIDE = 2**31 - 2**16  # the kernels count rows and columns in ints, a tile past the edge


def _shape(name: str, value: Any, axes: int, types: frozenset[np.dtype[Any]]) -> tuple[int, ...]:
    try:
        shape, dtype = tuple(value.shape), value.dtype
    except AttributeError:
        raise LaunchError(f"{name} must be an array, not {type(value).__name__}.") from None
    if len(shape) != axes:
        kind = "a matrix" if axes == 2 else "a vector"
        raise LaunchError(f"{name} must be {kind}, and has the shape {shape}.")
    if dtype not in types:
        raise LaunchError(f"{name} holds {dtype}. Convert it to float32, float64 or int32.")
    if max(shape) > _LONGEST_SIDE:
        raise LaunchError(f"{name} has the shape {shape}. The longest side is {_LONGEST_SIDE:,}.")
    return shape


def _overlap(a: Any, b: Any) -> bool:
    a = buffer_of(a) if isinstance(a, DeviceArray) else a
    b = buffer_of(b) if isinstance(b, DeviceArray) else b
    if type(a) is not type(b) or isinstance(a, Placeholder):
        return a is b
    if isinstance(a, np.ndarray):
        return a is b or np.may_share_memory(a, b)
    return bool(-b.nbytes < address(b) - address(a) < a.nbytes and b.nbytes and a.nbytes)


def _output(A: Any, B: Any, name: str, shape: tuple[int, ...], out: Any) -> Any:
    dtype = A.dtype
    if A.shape[1] != B.shape[0]:
        raise LaunchError(
            f"The shapes do not match: A is {tuple(A.shape)} and {name} is {tuple(B.shape)}, but "
            f"{name} must be as long as a row of A."
        )
    if dtype != B.dtype:
        raise LaunchError(f"A holds {dtype} and {name} holds {B.dtype}. Convert one of them.")
    if out is None:
        if isinstance(A, DeviceArray):
            return empty(shape, dtype)
        return np.empty_like(A, shape=shape, order="C")  # a CuPy array answers with a CuPy array
    if _shape("out", out, len(shape), _MATMUL_TYPES) != shape or out.dtype != dtype:
        raise LaunchError(f"out must be {dtype} of shape {shape}, not {out.dtype} of {out.shape}.")
    if _overlap(out, A) or _overlap(out, B):
        raise LaunchError("out shares memory with an input, which the kernel would overwrite.")
    return out


def _is_plain(array: Any) -> bool:
    return isinstance(array, np.ndarray) and array.flags.c_contiguous


def _run(launch: Launcher, a: Any, b: Any, out: Any) -> None:
    """A launcher may launch several kernels, so host arrays go to the GPU once for all of them."""
    if not (_is_plain(a) or _is_plain(b) or _is_plain(out)) or not devices.running_gpu():
        return launch(a, b, out)
    a, b = (to_device(each) if _is_plain(each) else each for each in (a, b))
    if not _is_plain(out) or not out.flags.writeable:
        return launch(a, b, out)
    result = empty(out.shape, out.dtype)
    launch(a, b, result)
    out[...] = result.get()


def matmul(A: Any, B: Any, out: Any = None) -> Any:
    """`A @ B` for float16, float32, float64 or int32 matrices, as the kind of array that A is.

    Products of float16 are summed in float32, and rounded once.
    """
    (M, K), (_, N) = _shape("A", A, 2, _MATMUL_TYPES), _shape("B", B, 2, _MATMUL_TYPES)
    out = _output(A, B, "B", (M, N), out)
    if M and N:
        _run(choice.for_matmul(M, N, K, A.dtype), A, B, out)
    return out


def matvec(A: Any, x: Any, out: Any = None) -> Any:
    """`A @ x` for float32, float64 or int32 arrays, as the kind of array that A is."""
    (M, N), _ = _shape("A", A, 2, _MATVEC_TYPES), _shape("x", x, 1, _MATVEC_TYPES)
    out = _output(A, x, "x", (M,), out)
    if M:
        _run(choice.for_matvec(M, N, A.dtype), A, x, out)
    return out
