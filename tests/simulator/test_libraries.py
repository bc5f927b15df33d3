"""Right kernels in the styles of NVIDIA's libraries and samples. They run on either device."""

import functools

import numpy as np
import pytest

import matmul_lab as lab
from support import on_both

GROUPS = """#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
namespace cg = cooperative_groups;
__device__ int swap_ends(cg::thread_group team, int* slots, int mine) {
    slots[team.thread_rank()] = mine;
    team.sync();
    return slots[team.size() - 1 - team.thread_rank()];
}
"""
CUB = "#include <cub/block/block_reduce.cuh>\n#include <cub/block/block_scan.cuh>\n"
X = np.arange(64, dtype=np.int32) * 7 % 23
LANE = np.arange(64)


def by(size, reduce):
    return reduce(X.reshape(-1, size), axis=1).repeat(size)


CASES = [
    (GROUPS, "__shared__ int s[64]; y[t] = swap_ends(cg::this_thread_block(), s, v);", X[::-1]),
    (
        GROUPS,
        "auto tile = cg::tiled_partition<8>(cg::this_thread_block());"
        " y[t] = cg::reduce(tile, v, cg::plus<int>());",
        by(8, np.sum),
    ),
    (
        GROUPS,
        "__shared__ int s[64]; auto tile = cg::tiled_partition(cg::this_thread_block(), 16);"
        " y[t] = swap_ends(tile, s + t / 16 * 16, v);",
        X[LANE ^ 15],
    ),
    (
        GROUPS,
        "y[t] = 0; if (t % 2) { auto g = cg::coalesced_threads(); y[t] = g.shfl(v, 0); }",
        X[LANE & 32 | 1] * (LANE % 2),
    ),
    (
        CUB,
        "using Reduce = cub::BlockReduce<int, 64>; __shared__ Reduce::TempStorage s;"
        " int sum = Reduce(s).Sum(v); y[t] = t ? 0 : sum;",
        X.sum() * (LANE == 0),
    ),
    (
        CUB,
        "using Reduce = cub::WarpReduce<int, 7>; __shared__ Reduce::TempStorage s;"
        " int sum = t < 7 ? Reduce(s).Sum(v) : 0; y[t] = t ? 0 : sum;",
        X[:7].sum() * (LANE == 0),
    ),
    (
        CUB,
        "using Scan = cub::BlockScan<int, 64>; __shared__ Scan::TempStorage s;"
        " Scan(s).InclusiveSum(v, v); y[t] = v;",
        X.cumsum(),
    ),
    (
        "",
        "if (t % 2) y[t] = __shfl_xor_sync(~0u, v + 100, 1);"
        " else y[t] = -__shfl_xor_sync(~0u, v, 1);",
        np.where(LANE % 2, X[LANE ^ 1], -X[LANE ^ 1] - 100),
    ),
    (
        "",
        "if (t % 2) y[t] = __popc(__ballot_sync(~0u, v > 9));"
        " else y[t] = __ballot_sync(~0u, 1) & 3;",
        np.where(LANE % 2, ((X > 9) | (LANE % 2 == 0)).reshape(2, 32).sum(1).repeat(32), 1),
    ),
    (
        "",
        "y[t] = __popc(__match_any_sync(~0u, v));",
        ((X[:, None] == X) & (LANE[:, None] // 32 == LANE // 32)).sum(axis=1),
    ),
    (
        "__device__ int twice(int v) { return 2 * v; } __device__ int less(int v) { return v - 1; }"
        " typedef int (*Step)(int); __device__ Step table[2] = {twice, less};",
        "y[t] = table[t % 2](v);",
        np.where(LANE % 2, X - 1, 2 * X),
    ),
    ("", "y[t] = __reduce_max_sync(0xffff << (t & 16), v);", by(16, np.max)),
]


@functools.cache
def kernels(head):
    """The cases that share their headers are one source, because those take seconds to compile."""
    start = "(const int* x, int* y) { int t = threadIdx.x, v = x[t];"
    bodies = {n: body for n, (own, body, _) in enumerate(CASES) if own == head}
    return lab.compile(
        head + "".join(f"__global__ void f{n}{start}\n{body} }}\n" for n, body in bodies.items())
    )


@pytest.mark.parametrize("number", range(len(CASES)))
@pytest.mark.slow
def test_the_right_result_and_no_false_alarm(number):
    head, _, expected = CASES[number]
    for result in on_both(kernels(head)[f"f{number}"][1, 64], X, out_shape=64, dtype="i4"):
        assert result.tolist() == expected.tolist()
