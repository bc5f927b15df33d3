"""What the time model knows of tensor-core and transformer kernels, one mechanism at a time."""

import functools

import numpy as np
import pytest

import matmul_lab as lab
import timed_launches
from matmul_lab.results.timings import can_separate
from support import kernel

RECORDS = {record["id"]: record for record in timed_launches.records("modern_fitted")}


@functools.cache
def predicted(name):
    return timed_launches.predicted(RECORDS[f"modern/{name}"], "H100")


def demand(prediction, resource):
    return next(d for d in prediction.launches[0].demands if d.resource == resource)


@pytest.mark.parametrize(
    "name",
    [
        "tma/2",  # copies in rows that do not fill lines
        "wgmma/2",
        "persistent/1",  # producers, clusters and multicast
        "any_tile/3",
        "attention_thread/0",  # few loads in flight
        "attention_thread/2",  # blocks that wait for DRAM together
        "attention_mma/4",  # a causal mask leaves some multiprocessors with more to do
        "gemv_dp4a/1",  # two layers that do not fit in L2 together
    ],
)
def test_a_launch_that_needs_a_mechanism(name):
    measured = RECORDS[f"modern/{name}"]["seconds"]["H100"]
    assert predicted(name).seconds == pytest.approx(measured, rel=0.25)
    assert not predicted(name).launches[0].caveats


@pytest.mark.parametrize("name", ["wgmma/2", "persistent/1"])
def test_a_warpgroups_flops_are_counted_once(name):
    assert demand(predicted(name), "tensor cores").amount == pytest.approx(2 * 4096**3)


def test_a_multicast_is_read_from_l2_once():
    alone, in_pairs = (demand(predicted(n), "L2 cache").amount for n in ("wgmma/2", "persistent/1"))
    assert in_pairs / alone == pytest.approx(2 / 3, rel=0.05)


def test_consumers_wait_if_their_producer_has_too_few_stages():
    with lab.predict() as short:
        arrays = (lab.empty((4096, 4096), np.float16) for _ in range(3))
        lab.launcher("hopper/persistent", STAGES=2)(*arrays)
    ratio = short.seconds / predicted("persistent/1").seconds
    assert ratio > 1 and can_separate(ratio)


def test_the_longest_blocks_had_better_start_first():
    def seconds(turns):
        f = kernel(f"""__global__ void f(float* y) {{
            float v = y[threadIdx.x];
            for (int j = 0; j < {turns}; ++j) v = v * v + 1;
            y[threadIdx.x] = v; }}""")
        with lab.predict() as prediction:
            f[528, 1024](lab.empty(1024))
        return prediction.seconds

    even = seconds("100 * gridDim.x / 2")
    assert seconds("100 * (gridDim.x - blockIdx.x)") == pytest.approx(even, rel=0.05)
    last_sms = (131 + 263 + 395 + 527) / (4 * 264)
    assert seconds("100 * blockIdx.x") == pytest.approx(last_sms * even, rel=0.05)


def test_a_wide_load_of_one_address_is_no_quicker_from_global_memory():
    def wavefronts(index):
        f = kernel(f"""__global__ void f(const float4* x, float4* y) {{
            y[threadIdx.x] = x[{index}]; }}""")
        with lab.predict() as prediction:
            f[1, 32](lab.empty(128), lab.empty(128))
        return demand(prediction, "L1 and shared memory").amount

    fills = (4 - 1 / 4) / 2  # half of which count
    assert wavefronts("threadIdx.x") - wavefronts("blockIdx.x") == pytest.approx(fills)


def test_bfloat16_costs_what_it_does_on_the_gpu_that_is_named():
    def instructions(kind):
        f = kernel(f"""#include <cuda_bf16.h>
        __global__ void f(float* y) {{
            {kind} v = y[0];
            #pragma unroll 1
            for (int j = 0; j < 999; ++j) v = v * v + {kind}(y[j]);
            y[threadIdx.x] = v; }}""")
        with lab.predict() as prediction:
            f[1, 32](lab.empty(999))
        return demand(prediction, "instruction issue").amount

    assert instructions("__nv_bfloat16") < 1.2 * instructions("half")


def test_rounding_to_tf32_is_integer_work():
    f = kernel("""__global__ void f(float* y) {
        asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(*(unsigned*)y) : "f"(y[1])); }""")
    with lab.predict() as prediction:
        f[1, 32](lab.empty(2))
    resources = {each.resource for each in prediction.launches[0].demands}
    assert "integer arithmetic" in resources and "special functions" not in resources
