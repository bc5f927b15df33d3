"""Launches and checks on GPUs that are stood in for."""

import sys
from types import SimpleNamespace as Bag

import numpy as np
import pytest
from ml_dtypes import bfloat16

import matmul_lab as lab
import stand_in
from matmul_lab import doctor
from matmul_lab.devices import gpu
from matmul_lab.launch import devices
from matmul_lab.launch.arrays import as_buffer
from support import exact, kernel, on_hopper

PLAIN = kernel("__global__ void f(float* a, int n, float x) {}")


@pytest.mark.parametrize(("name", "arch"), [("T4", 75), ("B200", 100)])
def test_a_gpu_of_the_wrong_kind_names_the_right_one(monkeypatch, name, arch):
    stand_in.install(monkeypatch, name, arch)
    with pytest.raises(lab.LaunchError, match=f"needs sm_90a.*H100.*the {name}"):
        on_hopper(*(lab.zeros((1, 1)) for _ in range(3)))
    verdict = lab.check(on_hopper, shapes=[3])
    assert verdict and "simulator alone" in verdict.note and name in verdict.note


@pytest.mark.parametrize(
    ("name", "arch", "has_cupy"),
    [("GTX 1060", 61, False), ("Tesla P100", 60, True), ("Tesla V100", 70, True)],
)
def test_the_simulator_stands_in_for_an_old_gpu(monkeypatch, capsys, name, arch, has_cupy):
    launched = stand_in.plug_in(monkeypatch, name, arch)
    if not has_cupy:
        monkeypatch.setitem(sys.modules, "cupy", None)
        monkeypatch.setattr(gpu, "first_gpu", lambda: (name, arch))
    monkeypatch.setattr(doctor, "driver_version", lambda: 11080)
    assert "simulator" in repr(lab.device_in_use())
    assert doctor.examine() and not launched
    (note,) = capsys.readouterr().err.splitlines()
    assert f"{name} has compute capability {arch / 10}" in note and "simulator stands in" in note
    monkeypatch.setenv(devices.SETTING, "gpu")
    with pytest.raises(lab.SetupError, match="needs 7.5"):
        lab.zeros(1)


@pytest.mark.parametrize(("name", "arch"), [("T4", 75), ("H100", 90)])
def test_a_recent_gpu_is_used_and_never_passed_over(monkeypatch, capsys, name, arch):
    stand_in.plug_in(monkeypatch, name, arch)
    assert devices.gpu().name == name and not capsys.readouterr().err
    stand_in.plug_in(monkeypatch, name, arch)
    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.setattr(gpu, "first_gpu", lambda: (name, arch))
    with pytest.raises(lab.SetupError, match="CuPy cannot use it"):
        devices.current()


def test_a_hopper_kernel_is_checked_in_the_simulator_and_on_an_h100(simulator, monkeypatch):
    assert lab.check(on_hopper, shapes=[3])
    launched = stand_in.install(monkeypatch, "H100", 90)
    assert "Failed on the GPU" in lab.check(on_hopper, shapes=[3]).heading
    assert len(launched) == 1


def test_a_launch_is_checked_however_like_the_last_it_is(monkeypatch):
    launched = stand_in.install(monkeypatch, "T4", 75)
    a = as_buffer(lab.zeros(1)).array
    for x in (0, 0.0, -0.0):
        PLAIN[(2, 1), 4](a, 1, x)
    assert [(args[0], *map(repr, args[1:])) for args in launched] == [
        (a, repr(np.int32(1)), repr(np.float32(x))) for x in (0, 0.0, -0.0)
    ]
    for launch, message in [
        (lambda: PLAIN[(2.0, 1), 4], r"not \(2.0, 1\)"),
        (lambda: PLAIN[(2, 1), 4.0], "not 4.0"),
        (lambda: PLAIN[(2, 1), 4](a, 1.0, 0), "whole number"),
        (lambda: PLAIN[(2, 1), 1024](a, 1, 0), "at most 512 threads"),
        (lambda: PLAIN[(2, 1), 4](a, 1, 0, shared_bytes=100_000), "100,000 bytes"),
        (lambda: PLAIN[(2, 1), 4](stand_in.Array(np.eye(2), "F"), 1, 0), "not contiguous"),
    ]:
        with pytest.raises(lab.LaunchError, match=message):
            launch()


def test_bfloat16_needs_no_help_from_cupy(monkeypatch):
    launched = stand_in.install(monkeypatch, "T4", 75)
    host = np.arange(6).reshape(2, 3).astype(bfloat16)
    for array in (host, host.T, host[0, 1, ...], host[:0]):
        back = lab.to_device(array).get()
        assert (back.dtype, back.shape, back.tolist()) == (bfloat16, array.shape, array.tolist())
    assert lab.to_device(host).__cuda_array_interface__["typestr"] == host.dtype.str
    product = lab.matmul(host.T, host)
    assert launched and (product.dtype, product.shape) == (bfloat16, (3, 3))


@pytest.mark.gpu
def test_bfloat16_on_a_real_gpu():
    host = np.arange(-12, 12).reshape(4, 6).astype(bfloat16)
    assert np.array_equal(lab.matmul(host.T, host), exact(host.T, host))
    assert not lab.zeros((2, 3), bfloat16).get().any()
    assert np.isnan(lab.empty(3, bfloat16).get()).all()
    assert np.array_equal(lab.to_device(host.T).get(), host.T)


@pytest.mark.parametrize("first", [0, 1])
def test_a_launch_never_mixes_two_gpus(monkeypatch, first):
    monkeypatch.setattr(stand_in, "current", now := Bag(id=first, count=2))
    launched = stand_in.install(monkeypatch, "T4", 75)
    here, other = lab.to_device(np.float32([1])), 1 - first
    PLAIN[1, 1](here, 1, 1)
    now.id = other
    there = lab.to_device(np.float32([1]))
    for array in (here, there):
        with pytest.raises(lab.LaunchError, match=rf"is GPU {other}.*Device\({first}\).use"):
            PLAIN[1, 1](array, 1, 1)
    now.id = first
    with pytest.raises(lab.LaunchError, match=f"`a` is on GPU {other}.*to_device"):
        PLAIN[1, 1](there, 1, 1)
    PLAIN[1, 1](lab.to_device(there), 1, 1)
    assert len(launched) == 2


def test_an_array_that_cupy_would_copy_from_another_gpu_is_refused(monkeypatch):
    stand_in.install(monkeypatch, "T4", 75)
    foreign = Bag(__cuda_array_interface__={"data": (256, False)})
    monkeypatch.setattr(sys.modules["cupy"], "asarray", lambda _: stand_in.empty(1, "f4"))
    with pytest.raises(lab.LaunchError, match="another GPU"):
        PLAIN[1, 1](foreign, 1, 1)
