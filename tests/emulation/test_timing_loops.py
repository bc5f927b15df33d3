"""A launch that repeats an earlier one is not simulated again, and no result changes."""

import numpy as np
import pytest
from numba import cuda

import matmul_lab as lab
from matmul_lab.devices.simulator import SIMULATOR
from matmul_lab.emulation import timing_loops

SOURCE = """
__device__ float bias;
extern "C" __global__ void scale(const float* x, float* y, int n) {
    y[threadIdx.x] = n * x[threadIdx.x];
}
extern "C" __global__ void shift(float* y) { y[threadIdx.x] = bias; }
"""


@pytest.fixture
def simulated(emulated, monkeypatch):
    """The launches that have really been simulated. Every launch but a first counts as slow."""
    launches, run = [], type(SIMULATOR).run
    monkeypatch.setattr(timing_loops, "_LEAST_SECONDS", 1e-9)
    monkeypatch.setattr(timing_loops, "_SECONDS_A_BYTE", 0)
    monkeypatch.setattr(type(SIMULATOR), "run", lambda *args: launches.append(1) or run(*args))
    return launches


def test_a_loop_is_simulated_until_its_inputs_repeat(simulated):
    import cupy

    x = cupy.ones(8, cupy.float32)

    def total(n):  # as in many notebooks, each call makes its own kernel and output
        y = cupy.empty_like(x)
        cupy.RawKernel(SOURCE, "scale")((1,), (8,), (x, y, n))
        return y.sum()

    assert [total(2) for _ in range(10)] == [16] * 10 and len(simulated) == 2
    x[3] = 2
    assert total(2) == 18 and total(3) == 27


def test_a_launch_that_feeds_on_its_output_or_on_a_variable_runs_each_time(simulated):
    import cupy

    module, x = cupy.RawModule(code=SOURCE), cupy.ones(8, cupy.float32)
    for _ in range(5):
        module.get_function("scale")((1,), (8,), (x, x, 2))
    assert x.sum() == 8 * 32
    for bias in (1, 1, 1, 2):
        cupy.ndarray(1, cupy.float32, module.get_global("bias"))[0] = bias
        module.get_function("shift")((1,), (8,), (x,))
        assert x.sum() == 8 * bias


def test_shapes_count_and_a_fault_is_raised_each_time(simulated):
    @cuda.jit
    def width(x):
        x[0, 2] = x.shape[1]

    for shape in [(2, 6), (2, 6), (2, 6), (3, 4)]:
        width[1, 1](x := np.zeros(shape))
        assert x.sum() == shape[1]
    assert len(simulated) == 3
    for _ in range(2):
        with pytest.raises(lab.KernelFault, match="out-of-bounds"):
            width[1, 1](np.zeros((6, 2)))
