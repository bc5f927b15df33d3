"""A GPU gives as much help as the simulator, the first time that a kernel is launched in a way."""

import numpy as np
import pytest

import matmul_lab as lab
import stand_in
from matmul_lab.launch import preflight
from support import UNKNOWN_INSTRUCTION, kernel

COPY = """
__global__ void copy(const int* x, int* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = x[i];
}"""
UNGUARDED = COPY.replace("if (i < n) ", "")


@pytest.fixture(params=["stand-in", pytest.param("real", marks=pytest.mark.gpu)])
def tried(request, monkeypatch):
    """The launches that are simulated first."""
    if request.param == "stand-in":
        stand_in.install(monkeypatch, "T4", 75)
    launches, simulate = [], preflight.simulate
    monkeypatch.setattr(preflight, "simulate", lambda *a: launches.append(a[1]) or simulate(*a))
    return launches


def ones(n):
    return lab.to_device(np.ones(n, np.int32))


@pytest.mark.parametrize("n", [100, 3_000_001])
def test_an_overrun_is_raised_each_time_and_nothing_is_written(tried, n):
    y = lab.to_device(np.zeros(n, np.int32))
    for _ in range(2):
        with pytest.raises(lab.KernelFault, match=r"lab\.unchecked") as caught:
            kernel(UNGUARDED)[lab.cdiv(n, 256), 256](ones(n), y, n)
        assert caught.value.faults[0].kind == "out-of-bounds" and not y.get().any()


def test_a_race_is_raised_unless_it_is_asked_for(tried):
    race = kernel("__global__ void k(int* y) { y[0] += threadIdx.x; }")[1, 64]
    with pytest.raises(lab.KernelFault, match="race"):
        race(ones(1))
    with lab.unchecked():
        race(ones(1))
    assert len(tried) == 1


def test_only_a_new_way_of_launching_is_tried(tried):
    copy, x, y = kernel(COPY + "// of its own"), ones(64), ones(64)
    for n in (64, 64, 64, 32, 64):
        copy[1, 64](x, y, n)
    assert len(tried) == 2
    with pytest.raises(lab.KernelFault):
        copy[1, 64](ones(64), ones(32), 64)


def test_the_courses_own_kernels_are_not_tried(tried):
    A, B, C = (lab.to_device(np.ones((16, 16), np.float32)) for _ in range(3))
    lab.launcher("matmul/naive")(A, B, C)
    assert not tried


def test_what_cannot_be_tried_runs_with_a_word(tried, capsys):
    kernel(COPY.replace("if (", f"{UNKNOWN_INSTRUCTION}; if ("))[1, 32](ones(32), ones(32), 32)
    assert "with no check for faults" in capsys.readouterr().err


def test_a_loop_that_never_ends_is_kept_off_the_gpu(monkeypatch):
    launched = stand_in.install(monkeypatch, "T4", 75)
    spin = kernel(COPY.replace("if (i < n)", "while (((volatile const int*)x)[0] != 77) {}"))
    with pytest.raises(lab.KernelFault, match="(?s)deadlock.*off the GPU"):
        spin[1, 32](ones(32), ones(32), 32)
    assert not launched


@pytest.mark.gpu
def test_a_read_of_what_nothing_wrote_is_raised():
    with pytest.raises(lab.KernelFault, match="uninit|unwritten"):
        kernel(COPY)[1, 32](lab.empty(32, np.int32), ones(32), 32)


@pytest.mark.gpu
def test_what_the_simulator_could_not_check_has_not_passed():
    add = kernel(f"""
    __global__ void add(const float* x, const float* y, float* z, int n) {{
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        {UNKNOWN_INSTRUCTION};
        if (i < n) z[i] = x[i] + y[i];
    }}""")
    verdict = lab.check(lambda x, y, z: add[lab.cdiv(len(x), 64), 64](x, y, z, len(x)), "add")
    assert verdict.status == "not checked" and "Right answers on" in verdict.heading
