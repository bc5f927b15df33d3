"""`unoverlapped_flops` tells a kernel that prefetches from one that only waits less often."""

import numpy as np
import pytest

import matmul_lab as lab

COPIES = """
__global__ void sums(const float* x, float* y) {
    __shared__ float ring[2][32];
    int t = threadIdx.x;
    auto ask = [&](int turn) {
        unsigned to = __cvta_generic_to_shared(&ring[turn % 2][t]);
        asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(to), "l"(x + 32 * turn + t));
        asm volatile("cp.async.commit_group;");
    };
    float sum = y[t];
    ask(0);
    for (int turn = 0; turn < 8; ++turn) {
        ask(turn + 1);
        asm volatile("cp.async.wait_group %0;" ::"n"(AHEAD) : "memory");
        sum += ring[turn % 2][t];
    }
    y[t] = sum;
}
"""


def share_of(launcher):
    A, B = np.ones((16, 64), np.float32), np.ones((64, 16), np.float32)
    with lab.trace() as t:
        launcher(A, B, lab.empty((16, 16)))
    return t.counts.unoverlapped_flops / t.counts.flops


@pytest.mark.parametrize("tile", [8, 32])
def test_a_tiled_kernel_overlaps_nothing_however_deep_its_tiles(tile):
    assert share_of(lab.launcher("matmul/tiled", TILE=tile)) == 1


def test_double_buffering_overlaps_all_but_the_last_phase():
    assert share_of(lab.launcher("matmul/double_buffered", BM=32, BN=64)) == 1 / 8


@pytest.mark.parametrize(("ahead", "unoverlapped"), [(0, 8 * 32), (1, 0)])
def test_a_copy_is_under_way_until_its_group_is_waited_for(ahead, unoverlapped):
    kernel = lab.compile(f"#define AHEAD {ahead}\n{COPIES}")["sums"]
    with lab.trace() as t:
        kernel[1, 32](np.ones(9 * 32, np.float32), np.zeros(32, np.float32))
    assert t.counts.unoverlapped_flops == unoverlapped
    assert t.counts.async_copy_bytes == t.counts.global_load_bytes - 4 * 32 == 4 * 9 * 32
