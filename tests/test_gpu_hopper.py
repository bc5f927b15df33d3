"""Tensor maps, clusters and float16 on a real GPU."""

import dataclasses

import numpy as np
import pytest

import matmul_lab as lab
import sanitized
from matmul_lab.launch import devices
from matmul_lab.launch.arrays import address, scratch
from support import edited, kernel

pytestmark = pytest.mark.gpu

FETCH = r"""#include <cuda_fp16.h>
struct alignas(64) TensorMap { unsigned long long opaque[16]; };
__global__ void fetch(half* out, const __grid_constant__ TensorMap m, int row, int col) {
    __shared__ __align__(1024) half box[8 * 64];
    __shared__ unsigned long long full;
    unsigned to = __cvta_generic_to_shared(box), bar = __cvta_generic_to_shared(&full), done = 0;
    asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(bar) : "memory");
    asm volatile("fence.proxy.async;" ::: "memory");
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], 1024;" ::"r"(bar) : "memory");
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
                 " [%0], [%1, {%2, %3}], [%4];"
                 ::"r"(to), "l"(&m), "r"(col), "r"(row), "r"(bar) : "memory");
    for (int turn = 0; turn < 1000 && !done; ++turn)
        asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], 0;"
                     " selp.u32 %0, 1, 0, p; }" : "=r"(done) : "r"(bar) : "memory");
    for (int i = 0; i < 8 * 64; ++i) out[i] = box[i];
}"""
NAIVE = """#include <cuda_fp16.h>
__global__ void naive(const half* A, const half* B, half* C, int M, int N, int K) {
    int row = blockIdx.y, col = blockIdx.x * 128 + threadIdx.x;
    FENCE;
    if (col >= N) return;
    float sum = 0;
    for (int k = 0; k < K; ++k) sum += float(A[row * K + k]) * float(B[k * N + col]);
    C[row * N + col] = sum;
}"""
WGMMA = 'asm volatile("wgmma.fence.sync.aligned;")'


@pytest.fixture
def hopper():
    if devices.gpu().spec.arch != 90:
        pytest.skip("needs sm_90")


def naive(fence=""):
    compiled = kernel(NAIVE, FENCE=fence)

    def launcher(A, B, C):
        (M, K), N = A.shape, B.shape[1]
        compiled[(lab.cdiv(N, 128), M), 128](A, B, C, M, N, K)

    return launcher


@pytest.mark.parametrize(("swizzle", "by_pointer"), [(False, False), (True, False), (True, True)])
def test_tma_fetches_a_box_with_zeros_past_the_edges(hopper, swizzle, by_pointer):
    a = np.arange(1, 1 + 12 * 72, dtype="f2").reshape(12, 72)
    out = np.empty((8, 8, 8), "f2")
    edits = ("__grid_constant__ TensorMap m", "TensorMap* m", "(&m)", "(m)") * by_pointer
    edited(FETCH, *edits)[1, 1](out, lab.tensor_map(lab.to_device(a), (8, 64), swizzle), 6, 16)
    if swizzle:
        out = np.array([row[np.arange(8) ^ i] for i, row in enumerate(out)])
    assert np.array_equal(out.reshape(8, 64), np.pad(a, (0, 64))[6:14, 16:80])


def test_a_grid_must_be_whole_clusters(hopper):
    pairs = kernel("__global__ void __cluster_dims__(2, 1, 1) f(int* a) { a[blockIdx.x] = 1; }")
    out = np.zeros(4, "i4")
    pairs[4, 1](out)
    assert out.all()
    with pytest.raises(lab.LaunchError, match="__cluster_dims__"):
        pairs[3, 1](out)


def test_a_hopper_kernel_is_checked_in_the_simulator_too(hopper):
    verdict = lab.check(lab.launcher("hopper/wgmma"), dtype=np.float16, shapes=[8, 136])
    assert verdict and "alone" not in verdict.note, verdict


def test_a_kernel_with_a_grid_wide_barrier_is_launched_cooperatively():
    f = kernel("""#include <cooperative_groups.h>
        __global__ void f(int* data, int* out) {
            data[blockIdx.x] = blockIdx.x;
            cooperative_groups::this_grid().sync();
            out[blockIdx.x] = data[gridDim.x - 1 - blockIdx.x]; }""")
    f[8, 1](lab.empty(8, "i4"), out := lab.empty(8, "i4"))
    assert out.get().tolist() == list(range(8))[::-1]


@pytest.mark.parametrize("tool", sanitized.TOOLS)
@pytest.mark.parametrize("group", ["hopper_blocks", "hopper_clusters"])
def test_compute_sanitizer_finds_nothing(hopper, group, tool):
    sanitized.assert_clean(group, tool)


def test_a_contender_that_the_gpu_cannot_run_is_not_measured(monkeypatch):
    launchers = {"plain": naive()}
    lab.benchmark(launchers, [16], dtype=np.float16)  # loads the kernels that must still run
    monkeypatch.setattr(devices.gpu(), "spec", dataclasses.replace(devices.gpu().spec, arch=75))
    timings = lab.benchmark(launchers | {"hopper": naive(WGMMA)}, [16], dtype=np.float16)
    assert timings["plain", 16].seconds and timings["hopper", 16].origin == "not measured"


def test_float16_is_exact_in_cublas_even_when_it_splits_a_long_sum():
    timings = lab.benchmark({"naive": naive()}, [(16, 16, 1 << 18), 16], dtype=np.float16)
    assert all(row.seconds for row in timings.rows), timings


def test_a_workspace_is_poisoned_inside_a_trace():
    like = lab.zeros(1)
    assert address(scratch((64,), "f4", like)) % 256 == 0
    with lab.trace():
        assert np.isnan(scratch((64,), "f4", like).get()).all()
