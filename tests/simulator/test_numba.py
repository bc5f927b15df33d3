import inspect

import numpy as np
import pytest
from numba import cuda, float32

import matmul_lab as lab
from numba_kernels import KERNEL, tiled_matmul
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
    while step < A.shape[1]:  # endless-loop turns
        out[t] = A[0, step]
        step *= 2


def crooked(A, out):
    out[cuda.threadIdx.x] = A[0, 1:3].view(np.float64)[0]  # misaligned A[0, 1]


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


@pytest.mark.parametrize("function", [*FAULTY, early_return, stuck, crooked])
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


def test_a_typing_error_names_its_line():
    def misspelt(out):
        out[cuda.threadidx.x] = 1

    line = misspelt.__code__.co_firstlineno + 1
    with pytest.raises(lab.CompileError, match=f"line {line}: .*threadidx"):
        lab.from_numba(cuda.jit(misspelt))[1, 1](lab.zeros(1))
