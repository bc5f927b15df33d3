"""A kernel must be right in whatever order its blocks, warps and atomics take their turns."""

import numpy as np
import pytest

import matmul_lab as lab
from support import kernel

pytestmark = pytest.mark.usefixtures("simulator")

HEAD = """__global__ void f(const int* x, int* out, int* spare, int n) {
    __shared__ int shared;
    int t = threadIdx.x, i = blockIdx.x * 64 + t, value = i < n ? x[i] : 0;
"""
LAST_BLOCK = """atomicAdd(&spare[1 + blockIdx.x], value); __threadfence(); __syncthreads();
    if (t == 0) { int ticket = atomicAdd(spare, 1); if (LAST)
        for (int b = 0; b < gridDim.x; ++b) *out += spare[1 + b]; }"""
BLOCK_SUM = """if (t == 0) atomicExch(&shared, 0); BARRIER atomicAdd(&shared, value);
    __syncthreads(); if (t == 0) atomicAdd(out, shared);"""


def verdict(body, reference, shapes=(1, 70, 300)):
    f = kernel(HEAD + body + "}")

    def launch(x, out):
        f[lab.cdiv(x.size, 64), 64](x, out, lab.zeros(8, "i4"), x.size)

    def inputs(rng, n):
        return [rng.integers(1, 9, n, np.int32)]

    op = lab.Operation("op", lambda x: reference(x).astype("i4"), inputs, shapes, zeroed=True)
    return lab.check(launch, op=op)


@pytest.mark.parametrize(
    ("body", "reference"),
    [
        ("if (i < n) out[i] = atomicAdd(spare, value) + value;", np.cumsum),
        ("if (i < n) out[atomicAdd(spare, 1)] = value;", np.copy),
        ("if (i == 0) atomicExch(out, 0); __syncthreads(); atomicAdd(out, value);", np.sum),
        ("atomicAdd(spare, value); __syncthreads(); if (!i) *out = atomicAdd(spare, 0);", np.sum),
        (LAST_BLOCK.replace("LAST", "ticket >= 0 && blockIdx.x == gridDim.x - 1"), np.sum),
    ],
)
def test_a_kernel_that_is_right_in_one_order_fails(body, reference):
    result = verdict(body, reference)
    assert result.status == "failed", result


def test_the_verdict_says_that_the_order_is_to_blame():
    assert (
        "another order" in verdict("if (i < n) out[atomicAdd(spare, 1)] = value;", np.copy).heading
    )


def test_the_warps_of_one_block_keep_no_order_either():
    body = BLOCK_SUM.replace("BARRIER", "")
    assert not verdict(body, np.sum, [64])


@pytest.mark.parametrize(
    "body",
    [
        LAST_BLOCK.replace("LAST", "ticket == gridDim.x - 1"),
        BLOCK_SUM.replace("BARRIER", "__syncthreads();"),
        "for (int old = 0, seen = -1; old != seen;) old = atomicCAS(out, seen = old, old + value);",
        "while (atomicCAS(spare, 0, 1)); __threadfence();"
        " *out += value; __threadfence(); atomicExch(spare, 0);",
        "if (__syncthreads_count(value) && atomicAdd(spare, 1) >= 0) atomicAdd(out, value);",
    ],
)
def test_a_kernel_that_is_right_in_any_order_passes(body):
    result = verdict(body, np.sum, [1, 70])
    assert result and not result.caveats, result
