import inspect
import math

import numpy as np
import pytest
from numba import cuda, float32, int32

import matmul_lab as lab
from numba_kernels import KERNEL, asserts, calls_positive, one_fails, positive, tiled_matmul
from support import operands, traced


def column_overrun(A, out):
    t = cuda.threadIdx.x
    out[t] = A[0, t + 1]  # out-of-bounds A[0, 32]


def local_overrun(A, out):
    mine = cuda.local.array(4, float32)
    mine[cuda.threadIdx.x] = 1  # out-of-bounds mine[4]


def unwritten_local(A, out):
    mine = cuda.local.array(2, float32)
    mine[0] += A[0, 0]  # uninitialized-read mine[0]
    out[cuda.threadIdx.x] = mine[0]


def unwritten_shared(A, out):
    tile = cuda.shared.array((2, 32), float32)
    t = cuda.threadIdx.x
    tile[0, t] = A[0, t]
    cuda.syncthreads()
    out[t] = tile[1, t]  # uninitialized-read tile[1, 0]


def no_barrier(A, out):
    tile = cuda.shared.array(32, float32)
    t = cuda.threadIdx.x
    tile[t] = A[0, t]
    out[t] = tile[31 - t]  # race cuda.syncthreads()


def early_return(A, out):
    if cuda.threadIdx.x > 9:
        return
    cuda.syncthreads()  # barrier-divergence already ended


def stuck(A, out):
    t, step = cuda.threadIdx.x, 0
    while step < A.shape[1]:  # endless-loop iterations
        out[t] = A[0, step]
        step *= 2


def crooked(A, out):
    out[cuda.threadIdx.x] = A[0, 1:3].view(np.float64)[0]  # misaligned A[0, 1]


def raises(A, out):
    if cuda.threadIdx.x == 7:
        raise ValueError("seven")  # failed-assert 7


def zero_step(A, out):
    for k in range(0, 4, cuda.threadIdx.x):  # failed-assert assertion
        out[cuda.threadIdx.x] = k


def least_of_none(A, out):
    if cuda.threadIdx.x == 0:
        out[0] = min(A[0, :0])  # failed-assert assertion


def divides(A, out):
    t = cuda.threadIdx.x
    out[t] = 7 // (t + 1)
    out[t] = 7 // (t - 5)  # division-by-zero Thread 5


def remainder(A, out):
    out[cuda.threadIdx.x] = cuda.threadIdx.x % (A.shape[1] - 32)  # division-by-zero zero


def narrow_divmod(A, out):
    _, rest = divmod(np.uint8(7), np.uint8(cuda.threadIdx.x))  # division-by-zero Thread 0
    out[cuda.threadIdx.x] = rest


def constant_divisor(A, out):
    out[cuda.threadIdx.x] = cuda.threadIdx.x // 0  # division-by-zero zero


def shared_atomic(A, out):
    bins = cuda.shared.array((2, 16), float32)
    t = cuda.threadIdx.x
    bins[t // 16, t % 16] = 0
    cuda.syncthreads()
    cuda.atomic.add(bins, (0, t), 1)  # out-of-bounds bins[0, 16]


@cuda.jit(device=True)
def mirrored(tile, t):
    tile[t] = t
    return tile[31 - t]


def test_a_fault_in_a_device_function_gets_its_own_line():
    def outer(out):
        out[cuda.threadIdx.x] = mirrored(cuda.shared.array(32, float32), cuda.threadIdx.x)

    (fault,) = traced(lab.from_numba(cuda.jit(outer))[1, 32], lab.empty(32)).faults
    assert fault.line == mirrored.py_func.__code__.co_firstlineno + 3


FAULTY = [column_overrun, local_overrun, unwritten_local, unwritten_shared, no_barrier]
STOPPED = [asserts, raises, zero_step, least_of_none, shared_atomic]
STOPPED += [divides, remainder, narrow_divmod, constant_divisor]


@pytest.mark.parametrize("function", [*FAULTY, early_return, stuck, crooked, *STOPPED])
def test_diagnosis(function):
    launch = lab.from_numba(cuda.jit(function))[1, 32]
    (fault,) = traced(launch, np.ones((2, 32), np.float32), lab.empty(32)).faults
    lines, first = inspect.getsourcelines(function)
    kind, words = lines[fault.line - first].split("# ")[1].strip().split(" ", 1)
    explanation = " ".join(line for line in fault.message.split("\n") if "|" not in line)
    assert fault.kind == kind and words in explanation


def test_a_tiled_kernel_with_a_device_function_passes():
    assert lab.check(tiled_matmul)
    assert KERNEL.resources("T4").shared_bytes == 2 * 16 * 16 * 4


def test_with_defines_changes_a_constant():
    a, b, out = operands((8, 8, 8), whole=True)
    t = traced(KERNEL.with_defines(TILE=8)[1, (8, 8)], a, b, out)
    assert not t.faults and np.array_equal(out.get(), a @ b)


def test_pictures_use_the_arrays_own_names():
    assert "tile_a" in repr(traced(tiled_matmul, *operands((16, 16, 16))).show_banks())


@pytest.mark.parametrize("options", [{}, {"debug": True, "opt": False}])
def test_an_assert_in_a_device_function(options, simulator):
    with pytest.raises(lab.KernelFault) as caught:
        lab.from_numba(cuda.jit(**options)(calls_positive))[1, 8](lab.zeros(8))
    (fault,) = caught.value.faults
    line = positive.py_func.__code__.co_firstlineno + 2
    assert (fault.kind, fault.line, fault.thread) == ("failed-assert", line, (0, 0, 0))


def test_an_assert_in_one_block_of_a_large_launch():
    (fault,) = traced(lab.from_numba(cuda.jit(one_fails))[8192, 256], lab.empty(2**21)).faults
    assert (fault.kind, fault.block[0]) == ("failed-assert", 1_234_567 // 256)


ATOMICS = [name for name in vars(cuda.atomic) if name[0] != "_" and name != "compare_and_swap"]


@pytest.mark.parametrize("name", ATOMICS)
def test_each_index_of_an_atomic_is_checked(name):
    values = "0, one" if name == "cas" else "one"
    scope = {"__name__": "cell", "cuda": cuda, "one": np.uint32(1)}
    exec(f"def f(out, at): cuda.atomic.{name}(out, (0, at + cuda.threadIdx.x), {values})", scope)
    launch = lab.from_numba(cuda.jit(scope["f"]))[1, 4]
    dtype = np.int32 if name in ("cas", "sub") else np.uint32
    assert not traced(launch, np.zeros((2, 4), dtype), -2).faults  # Python's negative indices
    (fault,) = traced(launch, np.zeros((2, 4), dtype), 1).faults
    assert fault.kind == "out-of-bounds" and "out[0, 4]" in fault.message


def test_a_guarded_division_is_pythons():
    def divide(x, y, out):
        i = cuda.grid(1)
        if y[i] != 0:
            out[0, i], out[1, i] = x[i] // y[i], int32(x[i]) % y[i]

    x, y, out = np.int32([7, -7, 7, 7]), np.int32([2, 2, -2, 0]), np.zeros((2, 4), np.int32)
    assert not traced(lab.from_numba(cuda.jit(divide))[1, 4], x, y, out).faults
    assert out.tolist() == [[3, -4, -4, 0], [1, 1, -1, 0]]


@cuda.jit(device=True)
def square(value):
    return value * value


def halves(x, y, out):
    i = cuda.grid(1)
    a, b = x[i], y[i]
    out[0, i], out[1, i], out[2, i], out[3, i] = a + b, a - b, square(a), a / b
    out[4, i], out[5, i], out[6, i] = -a, abs(a), a if a < b else b
    out[7, i], out[8, i] = cuda.fp16.hfma(a, b, a), cuda.fp16.hmax(a, b)
    out[9, i], out[10, i] = float32(a) * float32(b), int32(a)
    out[11, i], out[12, i], out[13, i] = i, math.floor(a), math.sqrt(abs(a))
    total = a
    for k in range(x.size):
        total += y[k]
    out[14, i] = total


def test_float16():
    x, y = np.random.default_rng(0).uniform(-8, 8, (2, 32)).astype(np.float16)
    out, kernel = lab.empty((15, 32), np.float16), lab.from_numba(cuda.jit(halves))
    kernel[1, 32](x, y, out)
    wide, total = x.astype(np.float64), x
    for term in y:
        total = total + term
    expected = [x + y, x - y, x * x, x / y, -x, abs(x), np.minimum(x, y), wide * y + x]
    expected += [np.maximum(x, y), wide * y, np.rint(x), range(32), np.floor(x), abs(wide) ** 0.5]
    np.testing.assert_array_equal(out.get(), np.array([*expected, total], np.float16))
    assert kernel.resources("H100").local_bytes == 0  # so it links, with every call inlined


def test_float16_keeps_its_checks():
    def overrun(A, out):
        tile = cuda.shared.array((2, 4), np.float16)
        tile[0, cuda.threadIdx.x] = A[0] + A[1]

    (fault,) = traced(lab.from_numba(cuda.jit(overrun))[1, 5], *np.ones((2, 2), "f2")).faults
    assert fault.line == overrun.__code__.co_firstlineno + 2 and "tile[0, 4]" in fault.message
