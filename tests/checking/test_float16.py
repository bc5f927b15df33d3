import numpy as np
import pytest

import matmul_lab as lab
from matmul_lab.checking.operations import RANDOM
from matmul_lab.checking.problems import LARGE
from matmul_lab.gemm.catalog import launcher_for
from support import kernel

SOURCE = """#include <cuda_fp16.h>
__global__ void f(const half* A, const half* B, half* C, int M, int N, int K) {
    int row = blockIdx.y * 16 + threadIdx.y, col = blockIdx.x * 16 + threadIdx.x;
    if (row >= M || col >= N) return;
    SUM sum = 0.0f;
    for (int k = 0; k < K; ++k) sum = float(sum) + float(A[row * K + k]) * float(B[k * N + col]);
    C[row * N + col] = sum;
}"""


@pytest.mark.parametrize(("total", "status"), [("float", "passed"), ("half", "failed")])
def test_a_kernel_must_sum_in_float(total, status):
    launcher = launcher_for("matmul/naive", kernel(SOURCE, SUM=total))
    verdict = lab.check(launcher, dtype=np.float16, shapes=[1, (5, 7, 19)])
    assert verdict.status == status, verdict


def in_steps(kept_as, store=lambda total: total):
    """Like a tensor core, it adds 16 exact products at a time to a sum of some type."""

    def product(A, B, C):
        total = np.zeros(C.shape, kept_as)
        for k in range(0, len(B), 16):
            step = A[:, k : k + 16].astype("f8") @ B[k : k + 16].astype("f8")
            total = (total + step).astype(kept_as)
        C[...] = store(total)

    return lab.on_cpu(product)


def test_half_sums_fail_even_when_only_long_ones_are_tried():
    options = {"dtype": np.float16, "shapes": [(8, 8, 4096)]}
    assert lab.check(in_steps("f4"), **options)
    verdict = lab.check(in_steps("f2"), **options)
    assert LARGE in verdict.heading and "kept in float" in verdict.details


def test_the_result_must_be_rounded_to_the_nearest_half():
    def truncated(total):
        return (total.view("u4") & 0xFFFFE000).view("f4")

    assert lab.check(in_steps("f4"), dtype=np.float16)
    assert RANDOM in lab.check(in_steps("f4", truncated), dtype=np.float16).heading


def test_an_unwritten_half_is_named():
    assert "left unwritten" in repr(lab.check(lambda A, B, C: None, dtype=np.float16))
