"""`matmul` and `matvec`: the course's best kernel for a shape and a type."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..errors import LaunchError
from ..launch.arrays import DeviceArray, buffer_of, empty
from .catalog import Launcher, launcher

_C_TYPES = {np.dtype("float32"): "float", np.dtype("float64"): "double", np.dtype("int32"): "int"}
_TILE = 32
_MOST_ROWS = 65535 * _TILE  # a grid has at most 65535 blocks along y


def _operand(name: str, value: Any, axes: int) -> Any:
    if not hasattr(value, "dtype") or not hasattr(value, "shape"):
        raise LaunchError(f"{name} must be an array, not {type(value).__name__}.")
    if len(value.shape) != axes:
        kind = "a matrix" if axes == 2 else "a vector"
        raise LaunchError(f"{name} must be {kind}, and has the shape {tuple(value.shape)}.")
    if value.dtype not in _C_TYPES:
        raise LaunchError(f"{name} holds {value.dtype}. Convert it to float32, float64 or int32.")
    return value


def _memory(array: Any) -> Any:
    return buffer_of(array) if isinstance(array, DeviceArray) else array


def _overlap(a: Any, b: Any) -> bool:
    a, b = _memory(a), _memory(b)
    return a is b or (type(a) is type(b) and hasattr(a, "strides") and np.may_share_memory(a, b))


def _output(A: Any, B: Any, shape: tuple[int, ...], out: Any) -> Any:
    if out is None:
        if isinstance(A, DeviceArray):
            return empty(shape, A.dtype)
        return np.empty_like(A, shape=shape, order="C")  # a CuPy array answers with a CuPy array
    if tuple(_operand("out", out, len(shape)).shape) != shape or out.dtype != A.dtype:
        raise LaunchError(
            f"out must be {A.dtype} of shape {shape}, not {out.dtype} of {out.shape}."
        )
    if _overlap(out, A) or _overlap(out, B):
        raise LaunchError("out shares memory with an input, which the kernel would overwrite.")
    return out


def _product(A: Any, B: Any, name: str, out: Any, choose: Callable[[str], Launcher]) -> Any:
    if A.shape[1] != B.shape[0]:
        raise LaunchError(
            f"The shapes do not match: A is {tuple(A.shape)} and {name} is {tuple(B.shape)}, but "
            f"{name} must be as long as a row of A."
        )
    if A.dtype != B.dtype:
        raise LaunchError(f"A holds {A.dtype} and {name} holds {B.dtype}. Convert one of them.")
    out = _output(A, B, (A.shape[0], *B.shape[1:]), out)
    if math.prod(out.shape):
        choose(_C_TYPES[A.dtype])(A, B, out)
    return out


def _tiled(c_type: str) -> Launcher:
    launch = launcher("matmul/tiled", T=c_type, TILE=_TILE)

    def in_slabs(A: Any, B: Any, C: Any) -> None:
        if A.shape[0] <= _MOST_ROWS:
            return launch(A, B, C)
        for start in range(0, A.shape[0], _MOST_ROWS):
            rows = slice(start, start + _MOST_ROWS)
            launch(_memory(A)[rows], B, _memory(C)[rows])

    return in_slabs


def matmul(A: Any, B: Any, out: Any = None) -> Any:
    """`A @ B` for float32, float64 or int32 matrices, as the kind of array that A is."""
    A, B = _operand("A", A, 2), _operand("B", B, 2)
    (M, K), N = A.shape, B.shape[1]
    if max((M + _TILE) * K, (K + _TILE) * N, (M + _TILE) * N) >= 2**31:
        raise LaunchError("matmul takes matrices of fewer than 2**31 elements.")
    return _product(A, B, "B", out, _tiled)


def matvec(A: Any, x: Any, out: Any = None) -> Any:
    """`A @ x` for float32, float64 or int32 arrays, as the kind of array that A is."""
    A, x = _operand("A", A, 2), _operand("x", x, 1)
    M, N = A.shape
    if M < 2048 and N >= 4096:  # a warp for each row would leave most of a GPU idle
        return _product(
            A, x, "x", out, lambda T: launcher("matvec/block_tree", T=T, WIDTH=1024, ROWS=1)
        )
    return _product(A, x, "x", out, lambda T: launcher("matvec/warp_per_row", T=T))
