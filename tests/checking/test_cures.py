"""A verdict's cure is tested by applying it: it names the change, and the changed kernel passes."""

import functools
import re
from dataclasses import replace

import numpy as np
import pytest

import matmul_lab as lab
from matmul_lab.checking import explaining
from matmul_lab.course.sheet import sheets
from support import kernel
from wrong_kernels import edited


@pytest.fixture(autouse=True)
def intolerant(monkeypatch):
    monkeypatch.setattr(explaining, "TOLERATED", ())


def said(verdict):
    assert not verdict
    return " ".join(verdict.details.split())


def attempt(name, source, shapes=None, *changes):
    """The verdict on an exercise's own launcher, with this kernel."""
    sheet = sheets()[name]
    answer = replace(sheet, cuda=edited(source, *changes)).worked_answer(name)
    return lab.check(answer, sheet.task, sheet.dtype, shapes=shapes)


DIFFERENCES = """__global__ void differences(const float* x, float* out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i > 0 && i < n) out[i] = x[i] - x[i - 1];
}"""


@pytest.mark.parametrize("shapes", [None, [10], [258]])
def test_an_index_that_starts_one_too_late(shapes):
    words = said(attempt("differences", DIFFERENCES, shapes))
    assert "Subtract 1 from the index" in words and "allocate" not in words
    assert attempt("differences", DIFFERENCES, [2, 10, 258], "out[i]", "out[i - 1]")


def test_the_checks_own_array_is_never_too_short():
    source = edited(DIFFERENCES, "i > 0 && ", "", "x[i] - x[i - 1]", "x[min(i + 1, n - 1)] - x[i]")
    words = said(attempt("differences", source, [10]))
    assert "line 3 lets this thread through" in words and "allocate" not in words
    assert attempt("differences", source, [10], "i < n", "i < n - 1")


PARTIAL = """__global__ void partial(const float* in, float* out, int n) {
    float sum = 0;
    for (int i = blockIdx.x; i < n; i += gridDim.x) sum += in[i];
    out[blockIdx.x] = sum;
}"""
TOTAL = lab.Operation(
    "sum", lambda x: x.sum(keepdims=True), lambda rng, n: [rng.random(n, np.float32)], [40]
)


def summed(room=4, count=4, from_parts=True):
    partial = kernel(PARTIAL)

    def launch(x, out):
        parts, halves = lab.empty(room), lab.empty(2)
        partial[4, 1](x, parts, len(x))
        partial[2, 1](parts, halves, count)
        partial[1, 1](halves if from_parts else x, out, 2)

    return lab.check(launch, TOTAL)


def test_a_launchers_own_array_may_be_too_short():
    assert "allocate more" in said(summed(count=6))
    assert summed()


@pytest.mark.parametrize(
    ("mistake", "place"),
    [({"from_parts": False}, "out[0], on line 4 in launch 2"), ({"count": 3}, "out[3], on line 4")],
)
def test_partial_sums_that_nothing_reads(mistake, place):
    words = said(summed(**mistake))
    assert place in words and "no kernel reads that" in words


ADD = """__global__ void add(const float* x, const float* y, float* z, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) z[i] = x[i] + y[i];
}"""


def added(size, *changes):
    add = kernel(edited(ADD, *changes))
    return lab.check(lambda *a: add[lab.cdiv(size, 32), 32](*a, size), "add", shapes=[size])


@pytest.mark.parametrize(
    ("size", "changes", "phrase"),
    [
        (5, ("* blockDim", "+ blockDim"), "guard on line 3, where it compares 32 with 5"),
        (99, ("* blockDim", "+ blockDim"), "Thread 0 of block 0 writes z[32] first"),
        (40, ("i < n", "i < n - 1"), "Thread 7 of block 1 writes nothing"),
        (40, ("if (i < n)", "if (i <= n) return;"), "compares 0 with 40"),
    ],
)
def test_a_thread_that_misses_its_element(size, changes, phrase):
    if size == 99:  # three blocks' threads overlap, and store the same sums
        changes += ("i < n", "i < n && !blockIdx.x")
    if "return" in changes[1]:
        changes += ("z[i] =", "if (i < n) z[i] =")
    words = said(added(size, *changes))
    assert phrase in words and "2 | int i =" in words
    assert added(size)


def test_a_numba_thread_that_fails_its_guard():
    from numba import cuda

    @cuda.jit
    def add(x, y, z):
        i = cuda.blockIdx.x + cuda.blockDim.x + cuda.threadIdx.x
        if i < z.size:
            z[i] = x[i] + y[i]

    words = said(lab.check(lab.from_numba(add)[1, 32], "add", shapes=[1]))
    assert "compares 32 with 1" in words and "cuda.blockDim.x" in words


ONLINE = """__global__ void normalise(const float* X, float* out, int M, int N) {
    int row = blockIdx.x * blockDim.y + threadIdx.y, lane = threadIdx.x;
    if (row >= M) return;
    X += row * N, out += row * N;
    float most = -INFINITY, sum = 0;
    for (int col = lane; col < N; col += 32) {
        float next = fmaxf(most, X[col]);
        sum = sum * expf(most - next) + expf(X[col] - next), most = next;
    }
    for (int half = 16; half > 0; half /= 2) {
        float theirs = __shfl_xor_sync(~0u, most, half), next = fmaxf(most, theirs);
        float rest = __shfl_xor_sync(~0u, sum, half);
        sum = sum * expf(most - next) + rest * expf(theirs - next), most = next;
    }
    for (int col = lane; col < N; col += 32) out[col] = expf(X[col] - most) / sum;
}"""
softmax = functools.partial(attempt, "row-softmax")


@pytest.mark.parametrize("shape", [1, (3, 5)])
def test_a_softmax_that_subtracts_infinity_from_itself(shape):
    words = said(softmax(ONLINE, [shape]))
    assert "computes -inf - (-inf), on line 13" in words and "-1e30f for -INFINITY" in words
    assert softmax(ONLINE, [shape], "-INFINITY", "-1e30f")


@pytest.mark.parametrize(
    ("changes", "phrases"),
    [
        (("= -INFINITY", "= 0"), ["computes 0 / 0", "true maximum"]),
        ((" - most)", ")"), ["computes inf / inf", "makes inf of finite", "subtract the maximum"]),
        (("/ sum", "/ sqrtf(-sum)"), ["first NaN", "root or a logarithm"]),
        (("/ sum", "/ logf(-sum)"), ["first NaN", "root or a logarithm"]),
    ],
)
def test_other_ways_to_a_nan(changes, phrases):
    source = sheets()["row-softmax"].cuda
    words = said(softmax(source, [(3, 5)], *changes))
    assert all(phrase in words for phrase in phrases)
    assert softmax(source, [(3, 5)])


@pytest.mark.parametrize(
    ("name", "changes", "cure"),
    [
        ("mma-by-hand", (".x2.trans", ".x2"), "Add .trans to the ldmatrix that reads B"),
        ("mma-by-hand", (".x2.shared", ".x2.trans.shared"), "Remove .trans from the ldmatrix"),
        ("warp-stages", (".x4.trans", ".x4"), "Add .trans to the ldmatrix that reads B"),
        ("warp-stages", ("b[2 * j + step]", "b[2 * step + j]"), "first wrong term"),
        ("mma-by-hand", ("lane % 4 * 2 + i % 2", "lane % 4 + i % 2 * 4"), "That is what belongs"),
    ],
)
def test_the_trail_leads_through_ldmatrix_and_mma(name, changes, cure):
    source, shapes = sheets()[name].cuda, [(16, 16, 16)]
    words = said(attempt(name, source, shapes, *changes))
    assert cure in words and "into a fragment" in words
    assert (".trans to" in words or ".trans from" in words) == (".trans " in cure)
    assert 'asm volatile("ldmatrix' in words
    assert attempt(name, source, shapes)


@pytest.mark.parametrize(
    ("changes", "phrases"),
    [
        ((".x4.trans", ".x4"), ["a copy of A[0, 1, 0]", "Add .trans to the ldmatrix"]),
        (("= pair[q]", "= pair[q ^ 1]"), ["a copy of A[0, 0, 0]", "A[0, 8, 0] came this way"]),
        (("= pair[q]", "= 0x3c003c00"), ["A 1 that comes from no input"]),
        (("= pair[q]", "= 0"), ["missing: A[0, 0, 0]", "never reaches the result"]),
    ],
)
def test_a_wrong_copy_is_not_called_a_sum(changes, phrases):
    source = sheets()["transposed-squares"].cuda
    words = said(attempt("transposed-squares", source, [1], *changes))
    assert all(phrase in words for phrase in phrases), words
    assert not re.search(r"\b(sum|terms?|added)\b", words), words


def test_the_trail_leads_through_movmatrix():
    move = 'asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(b[j]));'
    source = edited(sheets()["mma-by-hand"].cuda, ".x2.trans", ".x2", 'asm("mma', move + 'asm("mma')
    words = said(attempt("mma-by-hand", source, [16], "start < K", "start < K - 8"))
    assert "8 of the sum's 16 terms are right. missing: A[0, 8] * B[8, 0]" in words
    assert attempt("mma-by-hand", source, [16])


WMMA = """#include <mma.h>
using namespace nvcuda::wmma;
__global__ void tile(const half* A, const half* B, half* C) {
    __shared__ __align__(32) half tile_a[16][24];
    __shared__ __align__(32) float sums[16][16];
    for (int i = threadIdx.x; i < 16 * 24; i += 32) {
        tile_a[i / 24][i % 24] = i % 24 < 16 ? A[i / 24 * 16 + i % 24] : half(0);
    }
    __syncwarp();
    fragment<matrix_a, 16, 16, 16, half, row_major> a;
    fragment<matrix_b, 16, 16, 16, half, row_major> b;
    fragment<accumulator, 16, 16, 16, float> sum;
    fill_fragment(sum, 0.0f);
    load_matrix_sync(a, &tile_a[0][0], 24);
    load_matrix_sync(b, B, 16);
    mma_sync(sum, a, b, sum);
    store_matrix_sync(&sums[0][0], sum, 16, mem_row_major);
    __syncwarp();
    for (int i = threadIdx.x; i < 256; i += 32) C[i] = sums[i / 16][i % 16];
}"""


def by_wmma(*changes):
    return lab.check(kernel(edited(WMMA, *changes))[1, 32], dtype="float16", shapes=[16])


@pytest.mark.parametrize(
    ("changes", "cure"),
    [
        (("0], 24)", "0], 16)"), "must be 24, not 16, in the load that reads A, on line 14"),
        (("B, 16)", "B, 8)"), "must be 16, not 8, in the load that reads B, on line 15"),
        (("0], 24)", "0], 32)"), "from one row of tile_a to the next, which is 24"),
        (("B, 16)", "B, 32)"), "from one row of B to the next, which is 16"),
        (
            ("row_major> b", "col_major> b"),
            "Use row_major, not col_major, in the load that reads B",
        ),
        (
            ("row_major> a", "col_major> a"),
            "Use row_major, not col_major, in the load that reads A",
        ),
        (("mem_row", "mem_col"), "the layout of the store, on line 17"),
        (("__shared__ __align__(32) float", "float"), "sums, which is in local memory"),
    ],
)
def test_the_trail_leads_through_wmma(changes, cure):
    words = said(by_wmma(*changes))
    assert cure in words
    assert "reads A" not in cure or not re.search(r"B\[\d+, \d+\] came this way", words)
    assert by_wmma()
