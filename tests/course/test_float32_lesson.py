"""What the stored outputs of lesson 22 do not show: its plots' findings, and its strict checks."""

import re

import nbformat
import numpy as np
import pytest

import matmul_lab as lab
from matmul_lab.course import exercises, lessons
from support import edited_solution, misaligned, run_cell

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

CELLS = nbformat.read(lessons.find(["22"])[0], 4).cells


@pytest.fixture(scope="module")
def lesson():
    """The lesson's kernels and functions."""
    scope = {}
    for cell in (cell for cell in CELLS[2:] if cell.cell_type == "code"):
        if "exercise" in cell.metadata.get("matmul_lab", {}):
            break
        if cell.source.startswith(("%%cuda", "from functools")):
            run_cell(cell.source, scope)
        else:
            for function in re.findall(r"(?m)^def .*\n(?:(?: .*)?\n)*", cell.source):
                run_cell(function, scope)
    return scope | {"plain": lab.launcher("matmul/pipelined")}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["tf32_matmul", "inside_matmul", "outside_matmul"])
@pytest.mark.parametrize("shape", [(1, 1, 1), (136, 144, 72), (131, 133, 35)])
def test_a_kernel_takes_any_shape(lesson, name, shape):
    def whole_numbers(rng, M, N, K):
        return [rng.integers(-9, 10, sides).astype(np.float32) for sides in [(M, K), (K, N)]]

    exactly = lab.Operation("product", lambda A, B: A @ B, whole_numbers, [shape], atol=0)
    assert lab.check(lesson[name], op=exactly)


@pytest.mark.slow
def test_a_whole_tile_need_not_be_aligned(lesson, simulator):
    A, C = np.arange(128 * 32, dtype=np.float32).reshape(128, 32) % 7, lab.empty((128, 128))
    lesson["tf32_matmul"](misaligned(A), misaligned(A.T.copy()), C)
    assert np.array_equal(C.get(), A @ A.T)


@pytest.mark.slow
def test_the_errors_are_as_the_prose_says(lesson):
    error, matrices, plain = lesson["error"], lesson["matrices"], lesson["plain"]
    A, B = matrices(2048, np.random.default_rng(0).random)
    usual = error(plain, A, B)
    assert error(lesson["inside_matmul"], A, B) > 5 * usual
    assert error(lesson["outside_matmul"], A, B) < usual / 2
    assert error(lesson["outside_matmul"], A / 2**14, B) > 2 * usual
    assert error(lesson["scaled_matmul"], A / 2**14, B) < usual / 2
    opposed = np.exp2(np.linspace(0, 40, len(B)).round()).astype(np.float32)
    assert error(lesson["scaled_matmul"], A * opposed, B / opposed[:, None]) > 1000 * usual


@pytest.mark.slow
def test_the_two_solutions_together_beat_plain_float32(lesson):
    (snippet,) = re.findall(r"```python\n(.*?)```", "".join(cell.source for cell in CELLS), re.S)
    printed = []
    scope = lesson | {
        "my_split": exercises.worked_answer("split-rows-in-two"),
        "my_product": exercises.worked_answer("product-of-pieces"),
        "print": lambda *errors: printed.extend(errors),
    }
    run_cell(snippet, scope)
    assert printed[0] < printed[1] / 2


@pytest.mark.parametrize(
    ("name", "edits", "words"),
    [
        ("split-rows-in-two", {"half(value - ": "half_rz(value - "}, "of low are wrong"),
        ("split-rows-in-two", {"half(value);": "half_rz(value);"}, "of high is wrong"),
        ("split-rows-in-two", {"value - __half2float(nearest)": "0.0f"}, "of low is wrong"),
        ("split-rows-in-two", {"fabsf(X[first + k])": "X[first + k]"}, "low, scales"),
        ("product-of-pieces", {"mma_sync(part, a_high, b_low, part);": ""}, "K = 16,"),
        pytest.param(
            "product-of-pieces",
            {"fill_fragment(part, 0.0f);": "part = sum;", "+= part": "= part"},
            "K = 4096,",
            marks=pytest.mark.slow,
        ),
        pytest.param(
            "product-of-pieces",
            {"(part, a_high, b_high, part)": "(sum, a_high, b_high, sum)"},
            "K = 4096,",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_an_answer_that_loses_bits_fails(name, edits, words, simulator):
    verdict = lab.exercise(name).check(edited_solution(name, edits))
    assert verdict.status == "failed" and words in repr(verdict)
    assert "tolerance" not in verdict.details


@pytest.mark.slow
def test_the_sums_may_stay_inside_for_64_terms():
    edits = {
        "fill_fragment(part": "if (start % 64 == 0) fill_fragment(part",
        "for (int e": "if (start % 64 == 48 || start + 16 == K) for (int e",
    }
    assert lab.exercise("product-of-pieces").check(edited_solution("product-of-pieces", edits))
