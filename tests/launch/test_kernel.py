import numpy as np
import pytest

import matmul_lab as lab
from support import kernel

SCALE = kernel("""__global__ void scale(const float* in, float* out, float by, int n) {
    int i = threadIdx.x; if (i < n) out[i] = by * in[i]; }""")
X = np.ones((2, 2), np.float32)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ((X.astype("f8"), X, 1, 4), "`float\\* in` needs an array of float32.*float64"),
        ((X.astype(">f4"), X, 1, 4), "float32"),
        ((X.T, X, 1, 4), "transposed"),
        ((X, X, 1), "takes 4 arguments"),
        ((X, X, 1, 2**31), "does not fit in `int n`"),
        ((X, X, 1e60, 4), "does not fit"),
        ((X, X, 1, 4.0), "whole number"),
        ((X, X, X, 4), "not an array"),
        (([1.0], X, 1, 4), "needs an array, not list"),
        ((X.ravel()[1:], X.ravel()[:3], 1, 3), "overlapping"),
        ((X, np.frombuffer(bytes(16), "f4"), 1, 4), "read-only"),
    ],
)
def test_bad_arguments(args, message):
    with pytest.raises(lab.LaunchError, match=message):
        SCALE[1, 4](*args)


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ((1, (40, 40)), "1,600 threads"),
        ((0, 4), "empty"),
        ((2.0, 4), "cdiv"),
        (4, "a grid and a block"),
        (((1, 70000), 4), "too large"),
        ((1, (1, 1, 1, 1)), "up to three"),
        ((1, 4, 0, 64), "shared_bytes"),
    ],
)
def test_bad_launch_shapes(shape, message):
    with pytest.raises(lab.LaunchError, match=message):
        SCALE[shape]


def test_too_much_shared_memory():
    with pytest.raises(lab.LaunchError, match="1,048,576 bytes of shared memory"):
        SCALE[1, 4](X, X.copy(), 1, 4, shared_bytes=1 << 20)


def test_launch_bounds_are_enforced():
    with pytest.raises(lab.LaunchError, match="at most 32 threads"):
        kernel("__global__ void __launch_bounds__(32) f() {}")[1, 64]()


def test_one_array_may_be_input_and_output():
    host, device = X.copy(), lab.to_device(X)
    for array in (host, device):
        SCALE[np.int64(1), 4](array, array, 3, np.int64(4))
    assert (host == 3).all() and (device.get() == 3).all()


def test_device_arrays():
    assert np.isnan(lab.empty((2, 3)).get()).all() and np.isnan(lab.empty(2, "f8").get()).all()
    assert lab.zeros((0, 3), np.int32).get().shape == (0, 3)
    a = np.arange(6.0).reshape(2, 3)
    copy = lab.to_device(a.T)
    copy.get()[:] = 0
    assert np.array_equal(copy.get(), a.T)
    with pytest.raises(lab.LaunchError, match=r"\.get\(\)"):
        copy[0]


def test_the_device_setting(monkeypatch):
    monkeypatch.setenv("MATMUL_LAB_DEVICE", " Simulator ")
    assert "simulator" in repr(lab.device_in_use())
    monkeypatch.setenv("MATMUL_LAB_DEVICE", "tpu")
    with pytest.raises(lab.SetupError, match="gpu or simulator"):
        lab.zeros(1)


def test_asking_for_a_gpu_does_not_fall_back(monkeypatch):
    from matmul_lab.launch import devices

    monkeypatch.setattr(devices, "driver_version", lambda: None)
    with pytest.raises(lab.SetupError, match="no NVIDIA GPU"):
        devices._choose.__wrapped__("gpu")


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda f: f[1, 1](shared_bytes=np.ones(2, int)), "a number of bytes"),
        (lambda f: f.resources(shared_bytes="4 KB"), "a number of bytes"),
        (lambda f: f.resources(shared_bytes=-5), "a number of bytes"),
        (lambda f: lab.compile(f.source, ["TILE=32"]), "values by name"),
        (lambda f: lab.cdiv(64 / 2, 16), "`//`"),
        (lambda f: lab.cdiv(64, 0), "not 0"),
    ],
)
def test_a_bad_option_gets_one_of_the_course_s_errors(mistake, message):
    with pytest.raises((lab.LaunchError, lab.InputError), match=message):
        mistake(lab.compile("__global__ void f() {}")["f"])


def test_a_constant_follows_the_source():
    tiled = lab.load("matmul/tiled")["tiled"]
    assert (tiled.constant("TILE"), tiled.with_defines(TILE=8).constant("TILE")) == (16, 8)
    for name in ("tile", "1 + 1"):
        with pytest.raises(lab.InputError, match="no whole number"):
            tiled.constant(name)
    with pytest.raises(lab.CompileError, match="whole number"):
        tiled.constant("T")
