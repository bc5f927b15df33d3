"""`matmul` and `matvec`: check the arrays, and launch the course's best kernel for them."""

import functools
import math
from typing import Any

import numpy as np

from ..devices.simulator import require_room
from ..errors import LaunchError
from ..launch import devices, pytorch
from ..launch.arrays import (
    DeviceArray,
    Transposed,
    as_buffer,
    as_stored,
    empty,
    has_tensors,
    of_tensor,
    workspace,
)
from ..runtime.memory import HOST, Buffer, Shape, as_bytes, poison
from . import speeds, stacks
from .sources import C_TYPES, HALF_TYPES
from .stacks import LONGEST_SIDE, Stored

Form = tuple[Shape, np.dtype[Any]]  # what an array is, apart from its place and its contents
Sizes = tuple[int, int, int]  # M, N and K
_MOST_POISONED = 256 << 20  # bytes: NumPy's larger arrays are fresh pages, which hold zeros


def _form(name: str, array: Any) -> Form:
    try:
        return array.shape, array.dtype
    except AttributeError:
        raise LaunchError(f"{name} must be an array, not {type(array).__name__}.") from None


def _require(name: str, form: Form, axes: int, may_stack: bool, types: tuple[str, ...]) -> None:
    shape, dtype = tuple(form[0]), form[1]
    if len(shape) < axes or (len(shape) > axes and not may_stack):
        kind = "a matrix" if axes == 2 else "a vector"
        kind += ", or a stack of them" if may_stack else ""
        cure = " For a matrix times a vector, use lab.matvec(A, x)." if len(shape) == 1 else ""
        raise LaunchError(f"{name} must be {kind}, and has the shape {shape}.{cure}")
    if not isinstance(dtype, np.dtype) or dtype.name not in types or not dtype.isnative:
        raise LaunchError(
            f"{name} holds {dtype}. Convert it to {', '.join(types[:-1])} or {types[-1]}."
        )
    if max(shape) > LONGEST_SIDE:
        raise LaunchError(f"{name} has the shape {shape}. The longest side is {LONGEST_SIDE:,}.")


@functools.lru_cache(maxsize=1024)  # the same product comes again and again
def _result(name: str, a: Form, b: Form) -> tuple[Form, Sizes]:
    """The form of `A @ name`, and the sizes of each of its products."""
    is_matmul = name == "B"
    types = (*HALF_TYPES, *C_TYPES) if is_matmul else tuple(C_TYPES)
    _require("A", a, 2, is_matmul, types)
    _require(name, b, 2 if is_matmul else 1, is_matmul, types)
    (*of_a, M, K), (*of_b, length, N) = a[0], b[0] if is_matmul else (*b[0], 1)
    mismatch = f"The shapes do not match: A is {tuple(a[0])} and {name} is {tuple(b[0])}, but"
    if length != K:
        raise LaunchError(f"{mismatch} {name} must be as long as a row of A.")
    try:
        stack = np.broadcast_shapes(of_a, of_b)
    except ValueError:
        raise LaunchError(
            f"{mismatch} each axis of the two stacks must be of one length, or of length 1."
        ) from None
    if a[1] != b[1]:
        raise LaunchError(f"A holds {a[1]} and {name} holds {b[1]}. Convert one of them.")
    return ((*stack, M, N) if is_matmul else (M,), a[1]), (M, N, K)


def _multiply(a: Stored, b: Stored, out: Buffer, sizes: Sizes) -> None:
    multiply = stacks.multiply_stack if len(out.shape) > 2 else stacks.multiply
    multiply(a, b, out, sizes, speeds.target())


def _from_host(a: Stored, b: Stored, out: Buffer, sizes: Sizes) -> None:
    """A product may take several launches, so host arrays go to the device once for all of them."""
    memory = devices.current().memory
    a, b = ((memory.upload(x.array) if x.owner is HOST else x, swapped) for x, swapped in (a, b))
    if out.owner is not HOST:
        return _multiply(a, b, out, sizes)
    _multiply(a, b, result := workspace(out.shape, out.dtype, like=out), sizes)
    out.write(result.read())


def _of_tensors(A: Any, name: str, B: Any, out: Any) -> Any:
    """The product of arrays of which some are PyTorch's."""
    a, b = (
        of_tensor(array, called) if pytorch.is_tensor(array) else array
        for array, called in ((A, "A"), (B, name))
    )
    if out is None and pytorch.is_tensor(A):
        (shape, dtype), _ = _result(name, _form("A", a), _form(name, b))
        _require_room_for(shape, dtype)
        out = A.new_empty(shape)
    target = DeviceArray(as_buffer(out, "out")) if pytorch.is_tensor(out) else out
    with pytorch.in_order(pytorch.tensors_in((A, B, out))):
        result = _product(a, name, b, target)
    if pytorch.is_tensor(out):
        pytorch.note_written(out)
    return result if out is None else out


def _require_room_for(shape: Shape, dtype: np.dtype[Any]) -> None:
    """Refuse a result that the simulator would not take, before the host is asked for it."""
    if devices.current() is devices.simulator():
        require_room(math.prod(shape) * dtype.itemsize)


def _new_like(A: Any, shape: Shape, dtype: np.dtype[Any]) -> Any:
    _require_room_for(shape, dtype)
    out = np.empty_like(A, shape=shape, order="C")  # a CuPy array answers with a CuPy array
    if devices.diversion.get() and isinstance(out, np.ndarray) and out.nbytes <= _MOST_POISONED:
        poison(as_bytes(np.asarray(out)))  # a prediction writes nothing, and that must show
    return out


def _require_writable(out: Any) -> None:
    flags = getattr(out, "flags", None)
    if isinstance(out, Transposed) or not getattr(flags, "c_contiguous", True):
        raise LaunchError(
            "out is not contiguous: it is a transposed or sliced view. Leave it out, and assign "
            "the result to the view."
        )
    if isinstance(out, np.ndarray) and not out.flags.writeable:
        raise LaunchError("out is a read-only array.")


def _product(A: Any, name: str, B: Any, out: Any) -> Any:
    if has_tensors((A, B, out)):
        return _of_tensors(A, name, B, out)
    (shape, dtype), sizes = _result(name, _form("A", A), _form(name, B))
    if out is None and isinstance(A, DeviceArray | Transposed):
        out = empty(shape, dtype, poison=False)
    elif out is None:
        out = _new_like(A, shape, dtype)
    elif _form("out", out) != (shape, dtype):
        raise LaunchError(f"out must be {dtype} of shape {shape}, not {out.dtype} of {out.shape}.")
    elif type(out) is not DeviceArray:
        _require_writable(out)
    a, b, result = as_stored(A, "A"), as_stored(B, name), as_buffer(out, "`out`")
    if result.overlaps(a[0]) or result.overlaps(b[0]):
        raise LaunchError("out shares memory with an input, which the kernel would overwrite.")
    if 0 not in shape:
        is_on_host = HOST in (a[0].allocation.owner, b[0].allocation.owner, result.allocation.owner)
        (_from_host if is_on_host and devices.running_gpu() else _multiply)(a, b, result, sizes)
    return out


def matmul(A: Any, B: Any, out: Any = None) -> Any:
    """`A @ B` for matrices, or for stacks of them, as the kind of array that A is.

    They may be views, such as `A.T`, of float16, bfloat16, float32, float64 or int32. Products of
    16-bit floats are summed in float32, and rounded once.
    """
    return _product(A, "B", B, out)


def matvec(A: Any, x: Any, out: Any = None) -> Any:
    """`A @ x` for float32, float64 or int32 arrays, as the kind of array that A is."""
    return _product(A, "x", x, out)
