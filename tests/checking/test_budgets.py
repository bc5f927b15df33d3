"""A budget can tell a shared-out sum from one that a single lane does."""

import pytest

import matmul_lab as lab

KERNEL = lab.compile("""
#define LANES 32
__global__ void rows(const float* A, const float* x, float* y, int N) {
    __shared__ float parts[32];
    float sum = 0;
    for (int i = threadIdx.x; i < N && threadIdx.x < LANES; i += LANES) {
        sum += A[blockIdx.x * N + i] * x[i];
    }
    parts[threadIdx.x] = sum;
    __syncthreads();
    if (threadIdx.x == 0) y[blockIdx.x] = parts[0] + parts[1] + parts[2] + parts[3];
}
""")["rows"]


def rows(lanes):
    kernel = KERNEL.with_defines(LANES=lanes)
    return lambda A, x, y: kernel[len(A), 32](A, x, y, x.size, shared_bytes=16)


@pytest.mark.parametrize("M", [3, 2100], ids=["one batch of blocks", "several"])
def test_peaks_are_one_threads_and_totals_are_every_launchs(M):
    with lab.trace() as t:
        for lanes in (1, 4):
            rows(lanes)(lab.zeros((M, 8)), lab.zeros(8), lab.empty(M))
    c = t.counts
    assert (c.launches, c.blocks, c.threads, c.writing_threads) == (2, 2 * M, 64 * M, 2 * M)
    assert (c.max_thread_flops, c.barriers, c.shared_bytes) == (16 + 3, 1, 128 + 16)
    assert 16 < c.max_thread_loads <= 16 + 4


def verdict(lanes, **budget):
    return lab.check(rows(lanes), "matvec", budget=budget, shapes=[5], budget_shape=(2, 64))


def test_one_lane_cannot_do_the_work_of_four():
    assert verdict(4, max_thread_flops=40)
    failed = verdict(1, max_thread_flops=40)
    assert "M = 2, N = 64" in failed.heading and "max_thread_flops is 131" in failed.details


def test_a_lower_limit():
    assert verdict(4, barriers=(1, None), blocks=(2, 2))
    assert "at least 1" in verdict(4, atomic_requests=(1, None)).details


@pytest.mark.parametrize("limit", [(2, 1), (1, 2, 3), ("1", None), None])
def test_a_limit_that_means_nothing_is_refused(limit):
    with pytest.raises(lab.InputError, match="must be a number"):
        verdict(4, flops=limit)
