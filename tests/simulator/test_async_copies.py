"""`cp.async`: a copy has landed only once it has been waited for."""

import numpy as np
import pytest

import matmul_lab as lab
from support import kernel, traced

STAGES = """#include <cuda_pipeline.h>
__global__ void f(const float* in, float* out) {
    __shared__ float s[2][64];
    int t = threadIdx.x;
    float sum = 0;
    __pipeline_memcpy_async(&s[0][t], &in[t], 4);
    __pipeline_commit();
    for (int i = 0; i < 4; ++i) {
        if (i < 3) __pipeline_memcpy_async(&s[~i & 1][t], &in[64 * (i + 1) + t], 4);
        __pipeline_commit(); // this
        __pipeline_wait_prior(1);
        __syncthreads(); // filled
        sum += s[i & 1][63 - t];
        __syncthreads(); // used
    }
    out[t] = sum;
}"""
VALUES = np.arange(256, dtype=np.float32)


def test_two_stages():
    out = np.zeros(64, np.float32)
    t = traced(kernel(STAGES)[1, 64], VALUES, out)
    assert not t.faults and np.array_equal(out, VALUES.reshape(4, 64).sum(axis=0)[::-1])
    assert (t.counts.global_load_sectors, t.counts.shared_store_wavefronts) == (32, 8)


@pytest.mark.parametrize(
    ("right", "wrong", "words"),
    [
        ("__pipeline_wait_prior(1);", "", "asynchronous copy of line 6"),
        ("wait_prior(1)", "wait_prior(2)", "asynchronous copy"),
        ("__pipeline_commit(); // this", "", "asynchronous copy"),
        ("__syncthreads(); // filled", "", "race"),
        ("__syncthreads(); // used", "", "no barrier"),
        ("if (i < 3)", "", "out-of-bounds"),
    ],
)
@pytest.mark.slow
def test_each_step_is_needed(right, wrong, words):
    t = traced(kernel(STAGES.replace(right, wrong))[1, 64], VALUES, lab.empty(64))
    assert words in " ".join(t.faults[0].message.split())


def test_a_short_source_is_filled_with_zeros_and_not_read_past():
    f = kernel("""__global__ void f(const float* in, float* out, int n) {
        __shared__ __align__(16) float s[16];
        int t = threadIdx.x, bytes = 4 * max(0, min(4, n - 4 * t));
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
            :: "r"((unsigned)__cvta_generic_to_shared(s + 4 * t)), "l"(in + 4 * t), "r"(bytes));
        asm volatile("cp.async.wait_all;" ::: "memory");
        for (int i = 0; i < 4; ++i) out[4 * t + i] = s[4 * t + i]; }""")
    out = np.ones(16, np.float32)
    assert not traced(f[1, 4], VALUES[1:7].copy(), out, 6).faults
    assert out.tolist() == [1, 2, 3, 4, 5, 6, *[0] * 10]


@pytest.mark.slow
def test_a_group_s_copy_is_checked_as_its_source_has_it(simulator):
    f = kernel("""#include <cooperative_groups/memcpy_async.h>
        namespace cg = cooperative_groups;
        __global__ void f(const float* in, float* out) {
            __shared__ float s[64];
            cg::memcpy_async(cg::this_thread_block(), s, in, sizeof s);
            cg::wait(cg::this_thread_block());
            out[threadIdx.x] = s[63 - threadIdx.x]; }""")
    t = traced(f[1, 64], VALUES, out := np.zeros(64, np.float32))
    assert t.faults == [] and t.caveats == [] and np.array_equal(out, VALUES[63::-1])


def test_a_copy_that_a_barrier_object_awaits_is_not_run_as_a_plain_one(simulator):
    f = kernel("""#include <cuda/barrier>
        __global__ void f(const float* in, float* out) {
            __shared__ float s;
            __shared__ cuda::barrier<cuda::thread_scope_block> arrived;
            init(&arrived, 1);
            cuda::memcpy_async(&s, in, sizeof s, arrived);
            *out = s; }""")
    with pytest.raises(lab.KernelFault, match="race on line 7"):
        f[1, 1](VALUES, lab.empty(1))
