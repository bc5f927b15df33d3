"""A whole product made of `ldmatrix` and `mma.sync`, and its faulty twins."""

import numpy as np
import pytest

import matmul_lab as lab
from support import kernel, operands, traced

PRODUCT = r"""#include <cuda_fp16.h>
constexpr int PAD = 8;
__device__ unsigned shared(const void* pointer) { return __cvta_generic_to_shared(pointer); }

// Each of 8 warps works out 16 x 8 elements of a 32 x 32 tile of C.
__global__ void product(const half* A, const half* B, half* C, int M, int N, int K) {
    __shared__ __align__(16) half tile_a[32][16 + PAD], tile_b[16][32 + PAD];
    int t = threadIdx.x, lane = t % 32, y = t / 128 * 16, x = t / 32 % 4 * 8;
    int top = blockIdx.y * 32, left = blockIdx.x * 32;
    float sum[4] = {};
    for (int start = 0; start < K; start += 16) {
        for (int i = t; i < 512; i += 256) {
            int row = top + i / 16, k = start + i % 16;
            tile_a[i / 16][i % 16] = row < M && k < K ? A[(size_t)row * K + k] : half(0);
            int col = left + i % 32, j = start + i / 32;
            tile_b[i / 32][i % 32] = j < K && col < N ? B[(size_t)j * N + col] : half(0);
        }
        __syncthreads();  // written
        unsigned a[4], b[2];
        unsigned from_a = shared(&tile_a[y + lane % 16][lane / 16 * 8]);
        unsigned from_b = shared(&tile_b[lane % 16][x]);
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(a[0]), "=r"(a[1]), "=r"(a[2]), "=r"(a[3]) : "r"(from_a));
        asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0, %1}, [%2];"
                     : "=r"(b[0]), "=r"(b[1]) : "r"(from_b));
        asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
                     " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                     : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
                     : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
        __syncthreads();  // read
    }
    for (int i = 0; i < 4; ++i) {
        int row = top + y + lane / 4 + i / 2 * 8, col = left + x + lane % 4 * 2 + i % 2;
        if (row < M && col < N) C[(size_t)row * N + col] = __float2half(sum[i]);
    }
}"""


def launcher(right="", wrong=""):
    assert right in PRODUCT
    product = kernel(PRODUCT.replace(right, wrong))

    def launch(A, B, C):
        (M, K), N = A.shape, B.shape[1]
        product[(lab.cdiv(N, 32), lab.cdiv(M, 32)), 256](A, B, C, M, N, K)

    return launch


def trace(right="", wrong=""):
    return traced(launcher(right, wrong), *operands((32, 32, 32), np.float16))


def lines_of(text):
    """The lines of a statement. The compiler chooses among them."""
    start = PRODUCT.index(text)
    first, last = (PRODUCT.count("\n", 0, i) + 1 for i in (start, PRODUCT.index(";\n", start)))
    return range(first, last + 1)


def test_the_product_passes():
    assert lab.check(launcher(), dtype="f2").status == "passed"


@pytest.mark.parametrize(
    ("right", "wrong"),
    [("x2.trans", "x2"), ('"r"(a[1]), "r"(a[2])', '"r"(a[2]), "r"(a[1])')],
    ids=["B is not transposed", "two squares of A change places"],
)
def test_a_wrong_layout_fails(right, wrong):
    assert lab.check(launcher(right, wrong), dtype="f2", shapes=[32]).status == "failed"


@pytest.mark.parametrize(("pad", "wavefronts_a", "wavefronts_b"), [(8, 4, 2), (0, 8, 8)])
def test_counts(pad, wavefronts_a, wavefronts_b):
    counts, calls = trace("PAD = 8", f"PAD = {pad}").counts, 8 * 2
    assert counts.flops == 2 * 32**3
    for load, wavefronts, squares in (("x4", wavefronts_a, 4), ("x2", wavefronts_b, 2)):
        line = counts.by_line[lines_of(f"m8n8.{load}")[-1]]
        assert line.shared_load_requests == calls
        assert line.shared_load_wavefronts == calls * wavefronts
        assert line.shared_load_conflicts == calls * (wavefronts - squares)


@pytest.mark.parametrize(
    ("kind", "line", "right", "wrong"),
    [
        ("race", "m8n8.x4", "__syncthreads();  // written", ""),
        ("race", "tile_a[i", "__syncthreads();  // read", ""),
        ("misaligned", "m8n8.x4", "PAD = 8", "PAD = 4"),
        ("out-of-bounds", "m8n8.x2", "(from_b)", "(from_b + 80)"),
        ("uninitialized-read", "m8n8.x4", "(from_a)", "(from_a + 16)"),
        ("uninitialized-read", "mma.sync", "sum[4] = {}", "sum[4]"),
        ("barrier-divergence", "mma.sync", 'asm volatile("mma', 'if (lane) asm volatile("mma'),
    ],
)
def test_a_faulty_twin(kind, line, right, wrong):
    fault = trace(right, wrong).faults[0]
    assert fault.kind == kind and fault.line in lines_of(line)


def test_part_of_a_warp_at_ldmatrix():
    load = 'asm volatile("ldmatrix.sync.aligned.m8n8.x2'
    fault = trace(load, f"if (lane < 16) {load}").faults[0]
    assert fault.kind == "barrier-divergence" and fault.line in lines_of("m8n8.x2")


def test_the_addresses_of_lanes_that_give_no_row_are_not_used():
    assert not trace("(from_b)", "(lane < 16 ? from_b : 1)").faults


def test_ldmatrix_of_global_memory():
    f = kernel("""__global__ void f(unsigned* x) {
        asm("ldmatrix.sync.aligned.m8n8.x1.b16 {%0}, [%1];" : "=r"(x[threadIdx.x]) : "l"(x + 32));
    }""")
    (fault,) = traced(f[1, 32], np.zeros(64, np.uint32)).faults
    assert fault.kind == "out-of-bounds" and "only shared memory" in fault.message
