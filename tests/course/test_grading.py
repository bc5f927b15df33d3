"""`grading.require` gives points for the student's own kernel, and for nothing else."""

import contextlib
import os
import sys

import numpy as np
import pytest

import matmul_lab as lab
from matmul_lab import grading
from matmul_lab.launch import devices

SOURCE = """
#define SCALE 1
__global__ void mine(const float* A, float* B, float* C, int M, int N, int K) {
    int row = blockIdx.x, col = threadIdx.x;
    float sum = 0;
    for (int k = 0; k < K; ++k) sum += A[row * K + k] * B[k * N + col];
    C[row * N + col] = SCALE * sum;
}
"""
SHAPES = [(5, 7, 3)]


@pytest.fixture(scope="module")
def mine():
    return lab.compile(SOURCE)["mine"]


def launcher_of(kernel):
    return lambda A, B, C: kernel[C.shape[0], C.shape[1]](A, B, C, *C.shape, A.shape[1])


def test_a_right_answer_passes_and_returns_nothing(mine, capsys):
    assert grading.require(launcher_of(mine), mine, shapes=SHAPES) is None
    assert capsys.readouterr() == ("Passed on 1 shape.\n", "")


def test_the_kernel_may_be_given_other_defines(mine):
    with pytest.raises(grading.NotPassed, match="35 elements of C are wrong"):
        grading.require(launcher_of(mine.with_defines(SCALE=2)), mine, shapes=SHAPES)


def test_it_uses_the_simulator_whatever_the_setting_and_restores_it(mine, monkeypatch):
    monkeypatch.setenv(devices.SETTING, "gpu")
    grading.require(launcher_of(mine), mine, shapes=SHAPES)
    assert os.environ[devices.SETTING] == "gpu"
    monkeypatch.delenv(devices.SETTING)
    grading.require(launcher_of(mine), mine, shapes=SHAPES)
    assert devices.SETTING not in os.environ


@pytest.mark.parametrize(
    ("launcher", "message"),
    [
        (lambda A, B, C: None, "never launched your kernel"),
        (lambda A, B, C: A.get() @ B.get(), "cannot read or write its arrays"),
        (lambda A, B, C: np.matmul(A, B), "cannot read or write its arrays"),
        (lambda A, B, C: C.__setitem__(0, 1), "cannot read or write its arrays"),
        (lab.on_cpu(np.matmul), "cannot read or write its arrays"),
        (lambda A, B, C: lab.matmul(A, B, out=C), "Only your own kernel"),
        (lambda A, B, C: lab.launcher("matmul/tiled")(A, B, C), "Only your own kernel"),
    ],
)
def test_other_ways_to_the_answer_earn_nothing(mine, launcher, message):
    with pytest.raises(grading.NotPassed, match=message):
        grading.require(launcher, mine, shapes=SHAPES)


def test_a_launch_of_ones_own_does_not_cover_for_the_librarys(mine):
    def both(A, B, C):
        launcher_of(mine)(A, B, C)
        lab.matmul(A, B, out=C)

    with pytest.raises(grading.NotPassed, match="Only your own kernel"):
        grading.require(both, mine, shapes=SHAPES)


@pytest.mark.parametrize(
    "borrow",
    [
        lambda: lab.load("matmul/tiled")["tiled"],
        lambda: lab.load("matmul/tiled", {"TILE": 32})["tiled"],
        lambda: lab.compile(lab.source("matmul/tiled").replace("void tiled", "void mine"))["mine"],
    ],
)
def test_a_course_kernel_is_not_ones_own(borrow):
    kernel = borrow()
    with pytest.raises(grading.NotPassed, match="one of the course's kernels"):
        grading.require(launcher_of(kernel), kernel, shapes=SHAPES)


def test_arrays_from_the_host_are_refused(mine):
    def smuggle(A, B, C):
        launcher_of(mine)(np.ones(A.shape, np.float32), B, C)

    with pytest.raises(grading.NotPassed, match="`A` is not one of the launcher's arrays"):
        grading.require(smuggle, mine, shapes=SHAPES)


PAIRS = """__global__ void pairs(const float* x, float* y, int n) {
    if (threadIdx.x < n) y[threadIdx.x] += x[2 * threadIdx.x] + x[2 * threadIdx.x + 1];
}"""


@pytest.mark.parametrize(
    ("scratch", "between", "message"),
    [
        (lab.zeros, len, None),
        (lab.empty, len, "unwritten|never written|uninit"),
        (lab.zeros, lambda partial: partial.get(), "cannot read or write"),
        (lambda n: lab.to_device(np.ones(n, "f")), len, "lab.empty or lab.zeros"),
    ],
)
def test_a_launcher_may_have_scratch_arrays_that_bring_nothing(scratch, between, message):
    pairs = lab.compile(PAIRS)["pairs"]
    inputs = lambda rng, n: [rng.standard_normal(n, np.float32)]  # noqa: E731
    fours = lab.Operation("fours", lambda x: x.reshape(-1, 4).sum(1), inputs, [64], zeroed=True)

    def two_passes(x, y):
        pairs[1, 32](x, partial := scratch(x.size // 2), x.size // 2)
        between(partial)
        pairs[1, 32](partial, y, x.size // 4)

    with pytest.raises(grading.NotPassed, match=message) if message else contextlib.nullcontext():
        grading.require(two_passes, pairs, fours)


def test_endless_launching_is_stopped(mine):
    def endless(A, B, C):
        while True:
            launcher_of(mine)(A, B, C)

    with pytest.raises(grading.NotPassed, match="at most 100 launches"):
        grading.require(endless, mine, shapes=SHAPES)


def test_a_transposed_input(mine):
    source = SOURCE.replace("B[k * N + col]", "B[col * K + k]")
    turned = lab.compile(source)["mine"]
    grading.require(launcher_of(turned), turned, shapes=SHAPES, transposed="B")
    with pytest.raises(grading.NotPassed, match=r"(?s)are wrong.*and needs Bt\[0, 1\]"):
        grading.require(launcher_of(mine), mine, shapes=SHAPES, transposed="B")
    vandal = lab.compile(source.replace("* sum;", "* sum; B[0] = 9;"))["mine"]
    with pytest.raises(grading.NotPassed, match="changed its input B"):
        grading.require(launcher_of(vandal), vandal, shapes=[1], transposed="B")
    with pytest.raises(lab.InputError, match="A or B, not 'C'"):
        grading.require(launcher_of(mine), mine, transposed="C")


def test_an_endless_launcher_is_stopped_by_a_count_of_lines(mine):
    def endless(A, B, C):
        while True:
            A.shape[0] + 1

    with pytest.raises(grading.NotPassed, match="100,000 lines of Python.*`endless`"):
        grading.require(endless, mine, shapes=SHAPES)


def test_work_is_limited_over_a_whole_test(mine):
    grading.require(launcher_of(mine), mine, shapes=iter(SHAPES), work=3e6)
    with pytest.raises(grading.NotPassed, match="too much work"):
        grading.require(launcher_of(mine), mine, shapes=[(5, n, 3) for n in range(1, 30)], work=3e6)


GUARDED = SOURCE.replace("    float sum", "    if (row >= M || col >= N) return;\n    float sum")


def in_a_huge_grid(source):
    kernel = lab.compile(source)["mine"]
    launcher = lambda A, B, C: kernel[100_000, 1024](A, B, C, *C.shape, A.shape[1])  # noqa: E731
    grading.require(launcher, kernel, shapes=SHAPES)


def test_a_grid_that_is_far_too_large_is_sampled_and_remarked_on(capsys):
    in_a_huge_grid(GUARDED)
    assert "Passed on 1 shape.\nThe grid is far too large: 100,000" in capsys.readouterr().out
    with pytest.raises(grading.NotPassed, match="(?s)are wrong.*grid is far too large"):
        in_a_huge_grid(GUARDED.replace("sum +=", "sum ="))
    with pytest.raises(grading.NotPassed, match="out-of-bounds"):
        in_a_huge_grid(GUARDED.replace("row >= M", "row == M"))


def test_printf_is_shown_for_the_first_shape_or_the_one_that_fails(capsys):
    source = SOURCE.replace("    C[", '    printf("K is %d\\n", K);\n    if (K < 9) C[')
    kernel = lab.compile(source)["mine"]
    grading.require(launcher_of(kernel), kernel, shapes=[1, 2])
    assert capsys.readouterr().out == "Passed on 2 shapes.\nIt printed:\nK is 1\n"
    with pytest.raises(grading.NotPassed, match=r"It printed:\n(K is 9\n){40}\[and more\]"):
        grading.require(launcher_of(kernel), kernel, shapes=[1, 9])


def test_a_warning_does_not_reach_stderr_where_it_would_cost_the_points(mine, capsys):
    def noisy(A, B, C):
        print("careful", file=sys.stderr)
        launcher_of(mine)(A, B, C)

    grading.require(noisy, mine, shapes=SHAPES)
    out, err = capsys.readouterr()
    assert "careful" in out and not err
