"""`import cupy`, with no CuPy."""

import copy
import gc

import numpy as np
import pytest

import matmul_lab as lab
from matmul_lab.devices.simulator.engine import allocator
from matmul_lab.emulation import arrays

SCALE = """
extern "C" __global__ void scale(const float* x, float* y, float by) {
    y[threadIdx.x] = by * x[threadIdx.x];
}
"""


@pytest.fixture
def cp(emulated):
    import cupy

    return cupy


@pytest.mark.parametrize(
    "work",
    [
        lambda xp, a: (a @ a.T + 1) / 2 - xp.sqrt(a).sum(axis=1),
        lambda xp, a: a[a > 4].astype(xp.int32) % 3,
        lambda xp, a: xp.concatenate([a, xp.ones((1, 4))])[::-1, xp.newaxis, 1:],
        lambda xp, a: xp.linalg.norm(a) * float(a[1, 2]) + a.max().item(),
        lambda xp, a: xp.fft.fft(a).real,
        lambda xp, a: xp.asarray([row.mean() for row in a]),
        lambda xp, a: xp.add(a, 1, out=a)[xp.argsort(-a[:, 0])],
    ],
)
def test_arithmetic_is_numpys(cp, work):
    host = np.arange(12, dtype=np.float32).reshape(3, 4)
    result, expected = work(cp, cp.asarray(host)), work(np, host)
    assert isinstance(result, cp.ndarray) and result.dtype == expected.dtype
    assert np.array_equal(result.get(), expected)


def test_an_array_can_be_reshaped_in_place_and_copied(cp):
    x = cp.arange(6)
    x.shape = (2, -1)
    twin = copy.deepcopy(x)
    x += 1
    assert twin.get().tolist() == [[0, 1, 2], [3, 4, 5]] and x[1, 0] == 4


def test_host_and_device_arrays_do_not_mix(cp):
    x = cp.random.rand(3, dtype=cp.float32)
    for mistake in (lambda: x + np.ones(3), lambda: np.ones(3) * x, lambda: np.asarray(x)):
        with pytest.raises(TypeError):
            mistake()
    with pytest.raises(lab.LaunchError, match="host's memory"):
        cp.RawKernel(SCALE, "scale")((1,), (3,), (x.get(), x, cp.float32(2)))


@pytest.mark.parametrize(
    "write",
    [
        lambda cp, x: x[:4].fill(3),
        lambda cp, x: x.__setitem__(cp.arange(4), 3),
        lambda cp, x: cp.add(cp.ones(4), 2, out=x[:4]),
        lambda cp, x: cp.copyto(x[:4], 3),
        lambda cp, x: x[:4].set(np.full(4, 3, np.float32)),
    ],
)
def test_a_kernel_sees_what_was_written_and_what_was_not(cp, write):
    scale = cp.RawKernel(SCALE, "scale")
    x, y = cp.empty(8, cp.float32), cp.zeros(8, cp.float32)
    write(cp, x)
    scale((1,), (4,), (x, y[2:], cp.float32(2)))
    assert y.tolist() == [0, 0, 6, 6, 6, 6, 0, 0]
    with pytest.raises(lab.KernelFault) as caught:
        scale((1,), (5,), (x, y, cp.float32(2)))
    assert caught.value.faults[0].kind == "uninitialized-read"


def test_a_raw_kernel_is_as_strict_as_on_a_gpu(cp):
    x, y = cp.arange(4, dtype=cp.float32).reshape(2, 2), cp.empty(4, cp.float32)
    cp.RawKernel(SCALE, "scale")((1,), (4,), (x.T, y, cp.float32(1)))
    assert y.tolist() == [0, 1, 2, 3]  # since the strides are not passed
    with pytest.raises(lab.LaunchError, match=r"cupy.float32\(2.0\)"):
        cp.RawKernel(SCALE, "scale")((1,), (4,), (x, y, 2.0))
    with pytest.raises(lab.CompileError, match='extern "C"'):
        cp.RawKernel(SCALE.replace('extern "C"', ""), "scale").compile()


def test_a_module_has_templates_macros_and_variables(cp):
    code = """
    __constant__ int table[2];
    template <typename T> __global__ void fill(T* x) { *x = VALUE; }
    extern "C" __global__ void look(int* x) { *x = table[1]; }
    """
    module = cp.RawModule(code=code, options=("-DVALUE=7",), name_expressions=["fill<double>"])
    module.get_function("fill<double>")((1,), (1,), (x := cp.empty(1),))
    cp.ndarray((2,), cp.int32, module.get_global("table"))[...] = cp.array([4, 5])
    module.get_function("look")((1,), (1,), (y := cp.empty(1, cp.uint32),))
    assert (x[0], y[0]) == (7, 5)


def test_events_time_the_courses_kernels_too(cp):
    A, launcher = cp.ones((32, 32), cp.float32), lab.launcher("matmul/naive")
    start = cp.cuda.Stream.null.record()
    launcher(A, A, C := cp.empty_like(A))
    (end := cp.cuda.Event()).record()
    with lab.predict() as p:
        launcher(A, A, C)
    assert cp.cuda.get_elapsed_time(start, end) == pytest.approx(1000 * p.seconds)
    assert cp.allclose(C, 32)

    from cupyx.profiler import benchmark

    assert benchmark(launcher, (A, A, C)).gpu_times.mean() == pytest.approx(p.seconds)


def test_random_numbers_follow_their_seed(cp):
    first, second = (cp.random.Generator(cp.random.XORWOW(1)) for _ in range(2))
    x = first.random(100, dtype=cp.float32)
    assert x.dtype == np.float32 and cp.array_equal(x, second.random(100, dtype=cp.float32))


@pytest.mark.parametrize(
    ("make", "megabytes"),
    [
        (lambda cp, n: cp.random.random((n, n)), "8,388,608"),
        (lambda cp, n: cp.random.randn(n, n, dtype=cp.float32), "4,194,304"),
        (lambda cp, n: cp.random.default_rng().integers(0, 9, size=(n, n)), "8,388,608"),
        (lambda cp, n: cp.ones((n, n), cp.uint8), "1,048,576"),
        (lambda cp, n: cp.linspace(0, 1, n * n), "8,388,608"),
    ],
)
def test_a_huge_array_is_refused_before_numpy_makes_it(cp, make, megabytes):
    assert make(cp, 3).size == 9
    with pytest.raises(lab.Unsupported, match=f"take {megabytes} MB"):
        make(cp, 1 << 20)


def test_the_rest_is_refused_by_name(cp):
    with pytest.raises(lab.Unsupported, match="cupy.cuda.nccl"):
        cp.cuda.nccl.get_version()
    assert not hasattr(cp, "ReductionKernel")


def test_an_array_too_large_for_a_launch_still_has_arithmetic(cp, monkeypatch):
    monkeypatch.setattr(allocator, "MOST_BYTES", 1000)
    monkeypatch.setattr(arrays, "MOST_BYTES", 1000)
    large = cp.arange(500) + cp.ones(500) + cp.zeros(500)
    assert large.sum() == 500 * 501 / 2
    with pytest.raises(lab.Unsupported, match="the simulator holds at most"):
        cp.RawKernel('extern "C" __global__ void idle(double*) {}', "idle")((1,), (1,), (large,))


def test_the_pool_counts_live_arrays_and_fusing_changes_no_result(cp):
    gc.collect()
    before, x = cp.get_default_memory_pool().used_bytes(), cp.ones(1000)
    assert cp.get_default_memory_pool().used_bytes() - before == x.nbytes
    for decorator in (cp.fuse, cp.fuse(kernel_name="twice"), cp.vectorize):
        assert decorator(lambda a: 2 * a)(x).get().sum() == 2000


def test_scipy_does_the_work_of_cupyx_scipy(cp):
    pytest.importorskip("scipy")
    from cupyx.scipy.fft import fftn

    assert fftn(cp.ones((2, 2))).get().tolist() == [[4, 0], [0, 0]]
