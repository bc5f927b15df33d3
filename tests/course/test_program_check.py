"""Whole programs as answers: each must compute its result in a kernel, and write it to its file."""

import numpy as np
import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

import matmul_lab as lab
from matmul_lab import grading, magic
from matmul_lab.course.sheet import sheets

RIGHT, SQUARES = sheets()["case-8"].kernel_source, sheets()["case-8"].task
LAUNCH = "square<<<(n + 255) / 256, 256>>>(d_x, d_y, n);"
ON_THE_HOST = "for (int i = 0; i < n; ++i) %s.data[i] = x.data[i] * x.data[i];"
DOWNLOAD = "CHECK(cudaMemcpy(y.data, d_y, n * sizeof(float), cudaMemcpyDeviceToHost));"
SAVE = "write_matrix(argv[2], y);"

# Words of the verdict, and the edits to a right program that earn them.
WRONG = {
    "launched no kernel": {LAUNCH: "", DOWNLOAD: ON_THE_HOST % "y"},
    "did only 0 of its 1,000 operations": {
        "= x[i] * x[i];": "= x[i];",
        "float *d_x": ON_THE_HOST % "x" + "float *d_x",
    },
    "It wrote no result. End with write_matrix(argv[2], ...).\n\nCorrect": {
        SAVE: 'puts("Correct");'
    },
    "copied back": {DOWNLOAD: ""},
    "a matrix of 1 x 999, and out is 1 x 1000": {SAVE: "--y.cols;" + SAVE},
    "did not compile": {"int n =": "n ="},
}


@pytest.mark.parametrize("words", WRONG)
def test_a_wrong_program_is_told_why(words):
    program = RIGHT
    for old, new in WRONG[words].items():
        assert old in program
        program = program.replace(old, new)
    verdict = lab.exercise("case-8").check(program)
    assert verdict.status == "failed" and words in repr(verdict)


def test_a_budget_holds_for_a_program():
    with pytest.raises(grading.NotPassed, match="blocks is 4, and the budget is 3"):
        grading.require_program(RIGHT, SQUARES, budget={"blocks": 3})


def test_a_new_comment_or_line_ending_does_not_make_a_program_done():
    program = "// mine\r\n" + lab.source("programs/case_8").replace("\n", "\r\n")
    assert lab.exercise("case-8").check(program).status == "not done"


def test_what_cannot_be_checked_is_refused():
    assert "--as NAME" in repr(lab.exercise("case-8").check(print))
    with pytest.raises(lab.InputError, match="by file name"):
        grading.require_program(RIGHT, SQUARES, headers={"../kernel.cuh": ""})


SHIFT = """
#include <cuda_fp16.h>
#include "array_io.cuh"
__global__ void shift(long long* x, int by, half* y) {
    y[threadIdx.x] = __float2half(threadIdx.x * 0.5f);
    x[threadIdx.x] += by;
}
int main(int argc, char** argv) {
    auto x = read_array<long long>(argv[1]);
    auto y = new_array<half>(1, x.cols);
    long long* d_x;
    half* d_y;
    cudaMalloc(&d_x, 8 * x.cols);
    cudaMalloc(&d_y, 2 * x.cols);
    cudaMemcpy(d_x, x.data, 8 * x.cols, cudaMemcpyHostToDevice);
    shift<<<1, x.cols>>>(d_x, atoi(argv[2]), d_y);
    cudaMemcpy(x.data, d_x, 8 * x.cols, cudaMemcpyDeviceToHost);
    cudaMemcpy(y.data, d_y, 2 * x.cols, cudaMemcpyDeviceToHost);
    write_array(argv[3], x);
    write_array(argv[4], y);
}
"""


def test_files_hold_any_type_and_a_scalar_is_an_argument():
    def shifting(more):
        return lab.Operation(
            "shift",
            lambda x, by: (x + by + more, np.arange(x.size, dtype="f2") / 2),
            lambda rng, n: (rng.integers(-(2**62), 2**62, n), -3),
            [9],
            updates="x",
            flops=lambda n: n,
        )

    grading.require_program(SHIFT, shifting(0))
    with pytest.raises(grading.NotPassed, match="9 of the 9 elements of x are wrong"):
        grading.require_program(SHIFT, shifting(1))


@pytest.mark.parametrize(
    "text, said",
    [
        ("\ufeff1 2\r\n\r\n3\t4\r\n", ""),
        ("1 2\n3", "too few values"),
        ("1 2\n3 4 5", "more than rows * cols"),
    ],
)
def test_the_header_reads_a_file_as_it_was_saved_or_says_why_not(text, said, tmp_path):
    (tmp_path / "x").write_bytes(text.encode())
    run = lab.run(RIGHT, [tmp_path / "x", tmp_path / "y"])
    assert said in run.output and bool(run) == (not said)
    assert said or lab.read_matrix(tmp_path / "y").tolist() == [[9, 16]]


def test_a_solution_can_be_pasted_into_a_cell_which_keeps_its_text():
    shell = InteractiveShell(config=Config({"HistoryManager": {"enabled": False}}))
    magic.register(shell)
    solution = repr(lab.exercise("case-8").solution())
    shell.run_cell(solution[solution.index("%%cuda_program") :]).raise_error()
    assert shell.user_ns["case_8"] == "\n" + RIGHT
    for line in ("--as 8", "--as class", "--as x 256", "--as x -D N=1"):
        with pytest.raises(lab.InputError):
            shell.run_cell_magic("cuda_program", line, RIGHT)
