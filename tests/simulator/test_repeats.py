"""A launch like the last is not searched for faults again, unless its numbers could matter."""

from dataclasses import fields

import numpy as np
import pytest

import matmul_lab as lab
from matmul_lab.devices.simulator.engine import scheduler
from matmul_lab.launch.arrays import as_buffer
from matmul_lab.runtime.launch import Launch
from support import kernel, traced

HEAD = "__global__ void f(const int* in, int* out, int n) { int t = threadIdx.x;\n"
TILE = "__shared__ int s[32]; s[t] = in[t];"
ZEROS, RAMP = np.zeros(32, np.int32), np.arange(32, dtype=np.int32)


def faults(f, values, n=0):
    return [fault.kind for fault in traced(f[1, 32], values, ZEROS.copy(), n).faults]


def test_other_numbers_alone_need_no_second_search(monkeypatch):
    runs, execute = [], scheduler.Scheduler.execute
    monkeypatch.setattr(
        scheduler.Scheduler, "execute", lambda *args: runs.append(1) or execute(*args)
    )
    f = kernel(HEAD + TILE + "__syncwarp(); out[t] = s[t ^ 1] * 2; }")
    assert faults(f, ZEROS) == faults(f, RAMP) == []
    assert len(runs) == 3


@pytest.mark.parametrize(
    "body",
    [
        TILE + "out[t] = s[t ^ (in[t] & 1)];",
        TILE + "if (in[t]) out[t] = s[t ^ 1];",
        "out[0] = in[t];",
        "if (t == 0) out[0] = in[t]; if (t == 1) out[0] = in[t];",
    ],
)
def test_a_race_that_only_some_numbers_cause(body):
    f = kernel(HEAD + body + "}")
    assert faults(f, ZEROS) == [] and faults(f, RAMP) == faults(f, RAMP) == ["race"]


def test_other_scalars_and_unwritten_inputs_are_searched():
    f = kernel(HEAD + TILE + "out[t] = s[t ^ n]; }")
    assert faults(f, RAMP) == [] and faults(f, RAMP, n=1) == ["race"]
    assert faults(f, lab.empty(32, np.int32)) == ["uninitialized-read"]


def forget(array):
    """Make an array unwritten again, as a copy from unwritten memory does."""
    as_buffer(array).write(array.get(), np.full(array.size * 4, 0xFF, np.uint8))


def kinds(launch, *args, **options):
    return [fault.kind for fault in traced(lambda: launch(*args, **options)).faults]


# Each of these faults shows only in the second search.
@pytest.mark.parametrize(
    ("body", "change"),
    [
        ("out[t] = blockIdx.x;", {"grid": 2}),
        ("out[threadIdx.x] = threadIdx.y;", {"block": (32, 2)}),
        ("extern __shared__ int s[]; s[t] = 1;", {"shared_bytes": 64}),
        ("int unused = in[t];", {"size": 16}),
        ("out[t] = in[t ^ 1];", {"is_aliased": True}),
    ],
)
def test_a_launch_of_another_form_is_searched(body, change):
    def launch(f, grid=1, block=32, shared_bytes=128, size=32, is_aliased=False):
        given, out = lab.zeros(size, np.int32), lab.zeros(32, np.int32)
        return kinds(
            f[grid, block], out if is_aliased else given, out, 0, shared_bytes=shared_bytes
        )

    f = kernel(HEAD + body + "}")
    alone = launch(f, **change)
    assert alone and launch(f) == [] and launch(f, **change) == alone


def test_an_array_that_is_known_only_by_its_address_is_searched():
    f = kernel("__global__ void f(size_t in, int* out) { *out = *(int*)in; }")
    given, out = lab.to_device(RAMP), lab.zeros(1, np.int32)
    assert kinds(f[1, 1], as_buffer(given).address, out) == []
    forget(given)
    assert kinds(f[1, 1], as_buffer(given).address, out) == ["uninitialized-read"]


def test_a_tensor_map_that_is_kept_in_an_array_is_searched():
    kernels = lab.compile("""#include "hopper.cuh"
    __global__ void keep(const __grid_constant__ TensorMap map, size_t* kept) {
        *(TensorMap*)kept = map; }
    __global__ void fill(size_t* kept, float* out) {
        __shared__ __align__(128) float tile[8];
        for (int i = 0; i < 4; ++i) tile[i] = 1;
        show_to_tma(); tma_store(*(TensorMap*)kept, 0, 0, tile); tma_store_wait<0>(); }""")
    kept, out = lab.zeros(16, np.uint64), lab.zeros((2, 4))
    for rows, expected in ((1, []), (2, ["uninitialized-read"])):
        kernels["keep"][1, 1](lab.tensor_map(out, (rows, 4)), kept)
        assert kinds(kernels["fill"][1, 1], kept, out) == expected


def test_a_launch_has_no_part_that_its_outline_has_not_allowed_for():
    in_outline = {"program", "grid", "block", "shared_bytes", "args", "order", "cluster"}
    assert {field.name for field in fields(Launch)} - in_outline == {
        "is_trusted",
        "is_early",
        "budget",
    }
