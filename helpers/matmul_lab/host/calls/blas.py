"""cuBLAS's products. Each is a case of `C = alpha * A @ B + beta * C`, on strided matrices."""

import enum
import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ... import bfloat16
from ...devices.simulator import matrix_product
from ...display.numerals import counted
from ...runtime.memory import Array, DType
from ...runtime.specs import H100
from .. import diagnoses
from ..context import Context, call, signed
from ..heap import Space
from ..matrices import Matrix, Product, RowMajorReading
from ..report import Code, Mistake
from ..timeline import Access, Engine

_STREAM, _POINTER_MODE, _MATH_MODE = range(3)  # a handle's settings
_MOST_EXACT_PRODUCTS = 1 << 30  # of one call, that go through the simulator's tensor cores
_TF32_MATH, _FAST_TF32 = 3, 77
_TYPES = {0: "float32", 1: "float64", 2: "float16", 3: "int8", 10: "int32", 14: "bfloat16"}
_COMPUTE_TYPES = {  # by cudaDataType and cublasComputeType_t. Alpha and beta have this type too.
    **_TYPES,
    **dict.fromkeys((64, 65), "float16"),
    **dict.fromkeys((68, 69, 74, 75, _FAST_TF32), "float32"),
    **dict.fromkeys((70, 71), "float64"),
    **dict.fromkeys((72, 73), "int32"),
}
_COMBINATIONS = {  # of the computation, the inputs and the output
    *((name, name, name) for name in ("float16", "float32", "float64")),
    *(("float32", name, name) for name in ("float16", "bfloat16")),
    *(("float32", name, "float32") for name in ("float16", "bfloat16", "int8")),
    ("int32", "int8", "int32"),
}
_BY_COLUMNS = "cuBLAS stores a matrix column by column, and C and C++ store it row by row."


class Status(enum.IntEnum):
    """cublasStatus_t."""

    SUCCESS = 0
    NOT_INITIALIZED = 1
    INVALID_VALUE = 7
    NOT_SUPPORTED = 15


class _Refused(Exception):
    """The call does nothing, and returns this status. The reason has been reported."""

    def __init__(self, status: Status) -> None:
        self.status = status


class _Given(NamedTuple):
    """An array, as a call is given it."""

    name: str
    address: int
    type: int
    step: int  # its leading dimension, or its increment
    stride: int = 0  # to the next of its batch


def _blas_call(function: Callable[..., None]) -> Callable[..., int]:
    """As `call`, but the arguments may be negative, and it returns a status of cuBLAS's."""

    @functools.wraps(function)
    def with_status(c: Context, *args: int) -> int:
        try:
            function(c, *(signed(arg, 64) for arg in args))
        except _Refused as refusal:
            return refusal.status
        return Status.SUCCESS

    return call(with_status)


def _refuse(c: Context, status: Status, what: str, cure: str) -> _Refused:
    c.refuse(Code.INVALID_VALUE, what, cure)
    return _Refused(status)


def _settings(c: Context, handle: int) -> list[int]:
    if handle not in c.blas_handles:
        what = "This cuBLAS handle was never created, or has been destroyed."
        raise _refuse(c, Status.NOT_INITIALIZED, what, "call cublasCreate before its first use.")
    return c.blas_handles[handle]


@_blas_call
def blas_create(c: Context, result: int) -> None:
    c.blas_handles[handle := next(c.timeline.handles)] = [0, 0, 0]
    c.heap.put(result, np.uint64(handle))


@_blas_call
def blas_destroy(c: Context, handle: int) -> None:
    _settings(c, handle)
    del c.blas_handles[handle]
    c.wait_for()


@_blas_call
def blas_set(c: Context, handle: int, setting: int, value: int) -> None:
    _settings(c, handle)[setting] = value


@_blas_call
def blas_get(c: Context, handle: int, setting: int, result: int, size: int) -> None:
    c.heap.put(result, _settings(c, handle)[setting].to_bytes(size, "little"))


def _dtype(name: str) -> DType:
    return bfloat16.dtype() if name == "bfloat16" else np.dtype(name)


def _compute_type(c: Context, compute: int, a: _Given, b: _Given, out: _Given) -> DType:
    names = [
        _COMPUTE_TYPES.get(compute, "unknown"),
        *(_TYPES.get(x.type, "unknown") for x in (a, b, out)),
    ]
    if names[1] != names[2] or (names[0], *names[2:]) not in _COMBINATIONS:
        what = "cuBLAS cannot compute in {} from {} and {} to {}.".format(*names)
        cure = "give both inputs one type, and compute in float32 unless they are float64 or int8."
        raise _refuse(c, Status.NOT_SUPPORTED, what, cure)
    return _dtype(names[0])


def _require_sizes(c: Context, **sizes: int) -> bool:
    """Whether there is any work to do."""
    for name, size in sizes.items():
        if size < 0:
            raise _refuse(c, Status.INVALID_VALUE, f"`{name}` is {size:,}.", "check the sizes.")
    return all(size for name, size in sizes.items() if name != "k")


def _illegal(c: Context) -> _Refused:
    """As with a kernel, the call succeeds, and the GPU fails later."""
    c.coming_error = Code.ILLEGAL_ADDRESS
    return _Refused(Status.SUCCESS)


def _located(
    c: Context, given: _Given, shape: tuple[int, int, int], steps: tuple[int, int]
) -> Matrix:
    if not (block := c.heap.near(given.address)):
        kind = "a pointer to the host's memory" if given.address else "a null pointer"
        words = (
            f"cuBLAS is given {kind} for {given.name}.",
            "its kernels can reach only the device's memory, so every later call fails.",
            "pass the pointer that cudaMalloc gave, and copy the values there with cudaMemcpy.",
        )
        c.report.fault(Mistake.HOST_POINTER, c.place, words)
        raise _illegal(c)
    if block.freed_at:
        c.report_freed(block, "cuBLAS uses")
        raise _illegal(c)
    offset, dtype = given.address - block.address, _dtype(_TYPES[given.type])
    matrix = Matrix(given.name, block, offset, dtype, shape, (given.stride, *steps))
    if offset + matrix.extent > block.size:
        words = (
            f"With these sizes, {given.name} reaches {counted(offset + matrix.extent, 'byte')} "
            f"into {c.described(block)}, but that has only {block.size:,}.",
            f"cuBLAS cannot see where an array ends. {_BY_COLUMNS}",
            "check the allocation, the sizes and the leading dimension, which is the distance "
            "from one column to the next.",
        )
        c.report.fault(Mistake.OUT_OF_BOUNDS, c.place, words, block.place)
        raise _Refused(Status.SUCCESS)
    return matrix


def _require_leading(c: Context, given: _Given, rows: int, cols: int, cure: str) -> None:
    """`rows` and `cols` are the matrix's as it is stored. `cure` is for one that is row-major."""
    if given.step < max(rows, 1):
        what = f"The leading dimension of {given.name} is {given.step:,}, but it has {rows:,} rows."
        if given.step == cols:
            what += f" That is the length of a row. {_BY_COLUMNS}"
        else:
            cure = "give the distance from one column to the next, in elements."
        raise _refuse(c, Status.INVALID_VALUE, what, cure)


def _matrix(c: Context, given: _Given, count: int, rows: int, cols: int, turn: int = 0) -> Matrix:
    return _located(c, given, (count, rows, cols), (given.step, 1) if turn else (1, given.step))


def _column(c: Context, given: _Given, count: int, size: int) -> Matrix:
    return _located(c, given, (count, size, 1), (given.step, 0))


def _scalar(c: Context, handle: int, name: str, address: int, dtype: DType) -> float:
    """Alpha or beta, from where the handle's pointer mode says that it is."""
    block = c.heap.at(address)
    is_devices = bool(_settings(c, handle)[_POINTER_MODE])
    if block and block.held and (is_devices or block.space is not Space.DEVICE):
        c.repeats.before_using(block)
        return float(block.read(address - block.address, dtype.itemsize).view(dtype)[0])
    if block or is_devices or not address:
        side = "device" if is_devices else "host"
        what = f"`{name}` must point to a number on the {side}, in this handle's pointer mode."
        raise _refuse(c, Status.INVALID_VALUE, what, "move it there, or use cublasSetPointerMode.")
    return float(c.channel.read(address, dtype.itemsize).view(dtype)[0])


def _require_written(c: Context, matrix: Matrix, cure: str) -> None:
    if not c.report.faults and not matrix.is_written():
        words = (
            f"cuBLAS reads {c.described(matrix.block)}, as {matrix.name}, but not all of it has "
            "been filled.",
            diagnoses.NOT_CLEARED,
            cure,
        )
        c.report.fault(Mistake.NEVER_UPLOADED, c.place, words, matrix.block.place)


def _widened(values: Array, is_tf32: bool) -> Array:
    """float64 holds every sum of int8's products exactly."""
    wide = values.astype(np.float64 if values.dtype.name in ("float64", "int8") else np.float32)
    if is_tf32:  # which keeps 10 of float32's 23 bits of fraction
        return ((wide.view(np.uint32) + 0x1000) & 0xFFFFE000).view(np.float32)
    return wide


def _simulated(c: Context, a: Array, b: Array, is_tf32: bool) -> Array:
    """Hopper's programs expect cuBLAS to round as their own `wgmma` does, to the last bit."""
    is_affordable = a.size * b.shape[2] <= _MOST_EXACT_PRODUCTS and len(a) == len(b)
    if a.itemsize == 2 and a.size and b.size and is_affordable and c.modules.simulated_gpu is H100:
        return np.stack(list(map(matrix_product, a, b)))
    return np.asarray(_widened(a, is_tf32) @ _widened(b, is_tf32))


def _multiplied(c: Context, a: Matrix, b: Matrix, is_tf32: bool) -> Array:
    """In the simulator, a timing loop's product is worked out once."""
    if c.gpu:
        x, y = (c.gpu.cupy.asarray(_widened(matrix.read(), is_tf32)) for matrix in (a, b))
        return np.asarray((x @ y).get())
    for matrix in (a, b):
        matrix.block.bring_to_device()
    key = (a, b, is_tf32, a.block.digest(), b.block.digest())
    if key not in c.last_product:
        c.last_product = {key: _simulated(c, a.read(), b.read(), is_tf32)}
    return c.last_product[key]


def _begin(c: Context, inputs: Sequence[Matrix], out: Matrix | None) -> None:
    if c.coming_error:
        raise _Refused(Status.SUCCESS)
    for matrix in filter(None, (*inputs, out)):
        c.repeats.before_using(matrix.block)
        matrix.block.overwritten_at, matrix.block.is_unread = None, False
    for matrix in inputs:
        _require_written(c, matrix, "fill it with cudaMemcpy first, and check the sizes.")


def _issue(
    c: Context, handle: int, inputs: Sequence[Matrix], out: Matrix | None, product: Product
) -> None:
    stream = c.stream(_settings(c, handle)[_STREAM])
    seconds = c.stopwatch.product(product) if c.timeline.is_timed else 0.0
    number = c.timeline.issue(stream, Engine.KERNELS, seconds, "[cuBLAS]")
    for matrix in filter(None, (*inputs, out)):
        ends = matrix.offset, matrix.offset + matrix.extent - 1
        c.add_access(Access(matrix.block, *ends, matrix is out, False, c.place, stream, number))
    c.clocks.launched(c.place)


def _size(a: Matrix, b: Matrix, precision: str) -> Product:
    (count, m, k), n = a.shape, b.shape[2]
    return Product(count, m, n, k, precision, count * (m * k + k * n + m * n) * a.dtype.itemsize)


def _update(
    c: Context, handle: int, alpha: float, inputs: Sequence[Matrix], beta: float, out: Matrix,
    is_tf32: bool = False,
) -> None:  # fmt: skip
    """With no inputs, which is when K is 0, it only scales the output."""
    _begin(c, inputs, out)
    with np.errstate(all="ignore"):
        total = (
            alpha * _multiplied(c, inputs[0], inputs[1], is_tf32) if inputs else np.zeros(out.shape)
        )
        if beta:
            _require_written(c, out, "set beta to 0, or give it its first values with cudaMemcpy.")
            total = total + beta * out.read().astype(total.dtype)
        out.write(total)
    if inputs:
        precision = "tf32" if is_tf32 else inputs[0].dtype.name
        _issue(c, handle, inputs, out, _size(inputs[0], inputs[1], precision))


def _watch_for_row_major(c: Context, a: Matrix, b: Matrix, alpha: float, out: Matrix) -> None:
    """Look for a kernel's result that is the row-major product of the same arrays, now or later."""
    if c.place not in c.row_major_readings:
        with np.errstate(all="ignore"):
            x, y = a.read()[0], b.read()[0]
            result = (alpha * _multiplied(c, a, b, False)[0]).astype(out.dtype)
            c.row_major_readings[c.place] = RowMajorReading.of(c.place, x, y, alpha, result)
        diagnoses.explain_row_major(c, [block for block in c.heap if block.written_by.line])


@_blas_call
def blas_gemm(c: Context, handle: int, turn_a: int, turn_b: int, *args: int) -> None:
    m, n, k, alpha_at, beta_at, count, compute, *arrays = args
    x, y, z = (_Given(name, *arrays[4 * at : 4 * at + 4]) for at, name in enumerate("ABC"))
    math_mode, has_work = (
        _settings(c, handle)[_MATH_MODE],
        _require_sizes(c, m=m, n=n, k=k, count=count),
    )
    for given, rows, cols, turn in ((x, m, k, turn_a), (y, k, n, turn_b), (z, m, n, 0)):
        _require_leading(c, given, *((cols, rows) if turn else (rows, cols)), diagnoses.SWAP_INPUTS)
    dtype = _compute_type(c, compute, x, y, z)
    if not has_work:
        return
    alpha = _scalar(c, handle, "alpha", alpha_at, dtype)
    beta = _scalar(c, handle, "beta", beta_at, dtype)
    out = _matrix(c, z, count, m, n)
    if not k:
        return _update(c, handle, alpha, (), beta, out)
    a, b = _matrix(c, x, count, m, k, turn_a), _matrix(c, y, count, k, n, turn_b)
    if (turn_a, turn_b, x.step, y.step, z.step, count) == (0, 0, m, k, m, 1):
        _begin(c, (a, b), out)
        _watch_for_row_major(c, a, b, alpha, out)
    is_tf32 = a.dtype == np.float32 and (compute == _FAST_TF32 or math_mode & 15 == _TF32_MATH)
    _update(c, handle, alpha, (a, b), beta, out, is_tf32)


@_blas_call
def blas_gemv(c: Context, handle: int, turn: int, m: int, n: int, *args: int) -> None:
    alpha_at, beta_at, count, type_, *arrays = args
    a, x, y = (
        _Given(name, arrays[3 * at], type_, *arrays[3 * at + 1 : 3 * at + 3])
        for at, name in enumerate("Axy")
    )
    _settings(c, handle)
    has_work, dtype = _require_sizes(c, m=m, n=n, count=count), _dtype(_TYPES[type_])
    _require_leading(c, a, m, n, "for a row-major matrix, swap m and n, and pass CUBLAS_OP_T.")
    if not (x.step and y.step):
        raise _refuse(c, Status.INVALID_VALUE, "An increment is 0.", "give 1 for a plain array.")
    if has_work:
        rows, cols = (n, m) if turn else (m, n)
        alpha = _scalar(c, handle, "alpha", alpha_at, dtype)
        beta = _scalar(c, handle, "beta", beta_at, dtype)
        inputs = _matrix(c, a, count, rows, cols, turn), _column(c, x, count, cols)
        _update(c, handle, alpha, inputs, beta, _column(c, y, count, rows))


@_blas_call
def blas_axpy(c: Context, handle: int, n: int, compute: int, alpha_at: int, *arrays: int) -> None:
    first, second = _Given("x", *arrays[:3]), _Given("y", *arrays[3:])
    alpha = _scalar(c, handle, "alpha", alpha_at, _compute_type(c, compute, first, first, second))
    if n > 0:
        x, y = _column(c, first, 1, n), _column(c, second, 1, n)
        _begin(c, (x, y), y)
        with np.errstate(all="ignore"):
            y.write(alpha * _widened(x.read(), False) + _widened(y.read(), False))
        _issue(c, handle, [x], y, Product(1, n, 1, 1, x.dtype.name, 3 * n * x.dtype.itemsize))


@_blas_call
def blas_dot(c: Context, handle: int, n: int, compute: int, *args: int) -> None:
    """A result for the host is waited for, and one for the device is not."""
    result, first, second = (
        _Given("result", args[0], args[1], 1),
        _Given("x", *args[2:5]),
        _Given("y", *args[5:]),
    )
    _compute_type(c, compute, first, second, result)
    settings, dtype = _settings(c, handle), _dtype(_TYPES[result.type])
    out = _column(c, result, 1, 1) if settings[_POINTER_MODE] else None
    total = np.zeros((1, 1, 1))
    if n > 0:
        x, y = _located(c, first, (1, 1, n), (0, first.step)), _column(c, second, 1, n)
        _begin(c, (x, y), out)
        with np.errstate(all="ignore"):
            total = _multiplied(c, x, y, False)
        _issue(c, handle, (x, y), out, _size(x, y, x.dtype.name))
    if out:
        out.write(total)
    else:
        c.wait_for(c.stream(settings[_STREAM]))
        c.heap.put(result.address, total.astype(dtype).tobytes())
