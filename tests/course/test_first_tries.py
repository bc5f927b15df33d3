"""A likely wrong first try at an exercise fails, and is told its cause."""

import numpy as np
import pytest

import matmul_lab as lab
from support import edited_solution

pytestmark = pytest.mark.usefixtures("simulator")

CLEARED = "    CHECK(cudaMemset(d_total, 0, sizeof(float)));\n"
# An exercise, words of the verdict, and the edits that make the try of the solution.
TRIES = [
    (
        "differences",
        "such as 256, and more blocks.\nThe brackets take the grid first",
        {"[lab.cdiv(len(out), 256), 256]": "[256, lab.cdiv(len(out), 256)]"},
    ),
    ("enlarge", "at the index into out", {"row * (3 * N)": "row * N"}),
    ("gram-in-numba", "a sum that starts at 0", {"float32(0)": "0"}),
    ("case-4", "misaligned", {"N % 4 == 0": "N % 2 == 0"}),
    ("spread-heat", "how many times", {"step < 8": "step <= 8"}),
    ("spread-heat", "put __syncthreads()", {"mean;\n        __syncthreads();": "mean;"}),
    ("case-8", "how many bytes each copy", {"x.data, n * sizeof(float)": "x.data, sizeof(x.data)"}),
    ("case-10", "wrong part is columns 48 and 49", {"(N + 15) / 16": "N / 16"}),
    ("host-steps", "a bare `(a, b)` is just b", {"<<<grid, block>>>": "<<<(1, 1), (16, 16)>>>"}),
    (
        "dot-program",
        "before the launch, not in the kernel",
        {CLEARED: "", "float sum =": "if (i == 0) *total = 0; __syncthreads(); float sum ="},
    ),
]


@pytest.mark.parametrize(("name", "words", "edits"), TRIES, ids=[each[0] for each in TRIES])
def test_a_first_try(name, words, edits):
    verdict = lab.exercise(name).check(edited_solution(name, edits))
    assert verdict.status == "failed" and " ".join(words.split()) in " ".join(repr(verdict).split())


def test_an_output_whose_name_is_given_to_another_array():
    def rebound(A, B, C):
        C = 0
        C += np.dot(A, B)

    def unset(A, B, C):
        C += np.dot(A, B)

    check = lab.exercise("outer-products").check
    assert "`C = 0` makes C the name" in check(rebound).details
    assert "the name" not in check(unset).details
