"""Numba's own interface, with the simulator beneath it."""

import math

import numpy as np
import pytest
from numba import cuda, vectorize

import matmul_lab as lab
from support import python

pytestmark = pytest.mark.usefixtures("emulated")


def double(x):
    i = cuda.grid(1)
    if i < x.size:
        x[i] *= 2


def test_arrays_their_slices_and_forall():
    kernel, host = cuda.jit(double), np.arange(12.0).reshape(3, 4)
    x = cuda.to_device(host, stream=cuda.stream())
    kernel.forall(4)(x[1])
    kernel[1, 32, cuda.stream(), 0](x[:, 0])
    host[1] *= 2
    host[:, 0] *= 2
    assert np.array_equal(x.copy_to_host(), host) and x[1, 1] == 10
    kernel[1, 32](host[2])
    assert list(host[2]) == [32, 18, 20, 22]


@pytest.mark.parametrize("step", [1, 2])
def test_only_what_was_copied_counts_as_written(step):
    kernel, x = cuda.jit(double), cuda.device_array(8)
    x[:4].copy_to_device(np.ones(4))
    kernel[1, 4](x)
    kernel[1, 2](x[::2])
    assert list(x[:4].copy_to_host()) == [4, 2, 4, 2]
    with pytest.raises(lab.KernelFault) as caught:
        kernel[1, 8](x[::step])
    assert caught.value.faults[0].kind == "uninitialized-read"


def test_signatures_convert_numbers_and_refuse_other_arrays():
    @cuda.jit("int32(int32)", device=True)
    def truncated(a):
        return a

    @cuda.jit("void(float64[:], float32)")
    def fill(x, value):
        x[0], x[1] = value, truncated(value)

    fill[1, 1](x := np.zeros(2), 2.7)
    assert list(x) == [float(np.float32(2.7)), 2]
    with pytest.raises(lab.LaunchError, match="`x`.*1-D array of float32"):
        fill[1, 1](np.zeros(2, np.float32), 1)


def test_a_fault_names_the_line():
    @cuda.jit
    def unguarded(x):
        x[cuda.grid(1)] = 1

    with pytest.raises(lab.KernelFault, match=r"x\[cuda.grid\(1\)\] = 1"):
        unguarded[1, 32](cuda.device_array(20))


def test_events_give_the_predicted_time():
    kernel, x = cuda.jit(double), cuda.to_device(np.ones(4096))
    start, middle, end = cuda.event(), cuda.event(), cuda.event()
    start.record()
    kernel[16, 256](x)
    middle.record()
    end.record()
    with lab.predict() as p:
        kernel[16, 256](x)
    assert cuda.event_elapsed_time(start, middle) == pytest.approx(1000 * p.seconds)
    assert math.isnan(middle.elapsed_time(end))
    kernel[16, 256](np.ones(4096))  # which is copied there and back
    end.record()
    assert middle.elapsed_time(end) > 1.01 * start.elapsed_time(middle)


def test_a_kernel_may_be_only_a_docstring():
    @cuda.jit
    def unfinished(x):
        """To do."""

    unfinished[1, 1](x := np.ones(1))
    assert x[0] == 1


def test_the_device_can_be_queried():
    device = cuda.get_current_device()
    assert cuda.is_available() and len(cuda.gpus) == 1 and device.compute_capability == (7, 5)
    assert (device.MULTIPROCESSOR_COUNT, device.MAX_BLOCK_DIM_Z) == (40, 64)
    with pytest.raises(lab.Unsupported, match="cuda.external_stream"):
        cuda.external_stream(1)


def test_a_plain_launcher_can_be_checked():
    @cuda.jit
    def product(A, x, y):
        row = cuda.grid(1)
        if row < y.size:
            y[row] = 0
            for k in range(x.size):
                y[row] += A[row, k] * x[k]

    def launcher(A, x, y):
        product.forall(y.size)(cuda.to_device(A), x, y)
        cuda.synchronize()

    assert lab.check(launcher, "matvec", shapes=[(5, 7)])


@pytest.mark.slow
def test_what_numba_builds_on_its_kernels():
    from numba.cuda import random

    @vectorize(["float32(float32, float32)"], target="cuda")
    def add(a, b):
        return a + b

    x = np.arange(300, dtype=np.float32)
    assert np.array_equal(add(x, x), 2 * x)
    assert np.array_equal(add(cuda.to_device(x), np.float32(1)).copy_to_host(), x + 1)
    assert np.array_equal(add(cuda.to_device(x[:1] + 5), x).copy_to_host(), x + 5)
    assert cuda.reduce(lambda a, b: a + b)(x) == x.sum()

    @cuda.jit
    def draw(states, out):
        out[cuda.grid(1)] = random.xoroshiro128p_uniform_float32(states, cuda.grid(1))

    draw[1, 300](random.create_xoroshiro128p_states(300, seed=1), x)
    assert 0.4 < x.mean() < 0.6


@pytest.mark.slow
def test_without_it_a_launch_gets_one_sentence():
    code = """
import matmul_lab
from numba import cuda
try:
    cuda.jit(lambda: None)[128, 1]()
except cuda.CudaSupportError as error:
    print(*error._render_traceback_())
else:
    print("lab.emulate() is not needed, since there is a GPU")
"""
    (said,) = python(code).stdout.splitlines()
    assert "lab.emulate()" in said
