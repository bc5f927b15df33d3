import numpy as np
import pytest

import matmul_lab as lab
from matmul_lab.ladder.catalog import launcher_for
from support import kernel


def naive_with(old, new, **defines):
    source = lab.source("matmul/naive")
    assert old in source
    return launcher_for(
        "matmul/naive", kernel(source.replace(old, new).replace("const T*", "T*"), **defines)
    )


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("C[row * N + col]", "C[col * M + row]", "transposed"),
        (" * B[k * N + col]", "", "are wrong"),
        ("= sum;", "= sum; if (M * N == 1) A[0] = 0;", "changed its input A"),
        ("= sum;", "= NAN;", "is nan"),
        ("col < N)", "col < N - 1)", "left unwritten"),
        ("k < K", "k < min(K, 1099)", "K = 1100"),
        ("= sum;", "= sum == (int)sum ? sum : sum * 1.001f;", "random numbers"),
        ("k < K", "K", "out-of-bounds"),
    ],
)
def test_wrong_kernels_fail(old, new, words):
    verdict = lab.check(naive_with(old, new))
    assert not verdict and words in repr(verdict)


def test_too_little_precision_fails():
    assert not lab.check(naive_with("T sum", "float sum", T="double"), dtype=np.float64)
    assert not lab.check(naive_with("T sum", "float sum", T="int"), dtype=np.int32)


def test_a_guard_on_the_flat_index_fails():
    verdict = lab.check(launcher_for("matmul/tiled", lab.load("bugs/flat_guard")["flat_guard"]))
    assert "infinity" in verdict.heading


def test_the_smallest_failing_shape_is_shown_with_its_map():
    verdict = lab.check(
        naive_with("= sum;", "= sum + (col == 2);"), shapes=[(9, 9, 9), (2, 4, 3), 2]
    )
    assert "M = 2, N = 4, K = 3" in verdict.heading and "..X.\n..X." in repr(verdict)


def test_a_launcher_that_raises_or_does_nothing_fails():
    assert "ZeroDivisionError" in repr(lab.check(lambda A, B, C: 1 / 0))
    assert "left unwritten" in repr(lab.check(lambda A, B, C: None))
    markup = lab.check(lambda A, B, C: int("<b>"))._repr_mimebundle_()["text/html"]
    assert "&lt;b&gt;" in markup


def test_what_the_simulator_cannot_run_is_not_checked(simulator):
    verdict = lab.check(naive_with("T sum = 0", "T sum = clock64() == 0"))
    assert not verdict and verdict.status == "not checked" and "clock64" in verdict.details


def test_more_shared_memory_than_the_simulator_has_is_not_checked(simulator):
    naive = lab.load("matmul/naive")["naive"]
    verdict = lab.check(lambda A, B, C: naive[1, 1](A, B, C, 1, 1, 1, shared_bytes=100_000))
    assert verdict.status == "not checked" and "100,000 bytes" in verdict.details


def test_a_budget_grades_the_method():
    options = {"budget": {"global_load_sectors": 5000, "bank_conflicts": 0}, "shapes": [8]}
    assert lab.check(lab.launcher("matmul/tiled"), **options)
    assert "32,768" in lab.check(lab.launcher("matmul/naive"), **options).details
    assert "bank_conflicts" in lab.check(lab.launcher("matmul/tiled_transposed"), **options).details
    assert not lab.check(lab.on_cpu(lambda A, B, C: np.matmul(A, B, out=C)), **options)


@pytest.mark.parametrize(
    "options",
    [
        {"op": "conv"},
        {"dtype": "i8"},
        {"budget": {"speed": 1}},
        {"shapes": []},
        {"shapes": [(1, 2)]},
    ],
)
def test_bad_options(options):
    with pytest.raises(lab.InputError):
        lab.check(lab.matmul, **options)


def test_a_kernel_is_not_a_launcher():
    with pytest.raises(lab.InputError, match="launcher is a Python function"):
        lab.check(lab.load("matmul/naive")["naive"])
