"""A lab of plain `.cu` files, described as docs/labs.md does."""

import csv
import io
import re
import subprocess
import sys

import numpy as np
import pytest

import matmul_lab as lab
from matmul_lab import grading
from matmul_lab.cli import main
from matmul_lab.course.labs import description, notebooks, outputs
from support import ROOT

LAB = re.findall(r"```toml\n(.*?)```", (ROOT / "docs" / "labs.md").read_text("utf-8"), re.S)[0]
IO = """#include <stdio.h>
#include "io.h"
int load(const char* path, int* x) {
    FILE* file = fopen(path, "r");
    int n = 0;
    while (fscanf(file, "%d", x + n) == 1) ++n;
    return n;
}
"""
RIGHT = """#include <stdio.h>
#include "io.h"
__global__ void scan(int* x, int n) {
    __shared__ int s[64];
    int i = threadIdx.x, sum = 0;
    s[i] = x[i];
    __syncthreads();
    for (int j = 0; j <= i; ++j) sum += s[j];
    x[i] = sum;
}
int main(int argc, char** argv) {
    int x[64], n = load(argv[1], x), *d;
    cudaMalloc(&d, 4 * n);
    cudaMemcpy(d, x, 4 * n, cudaMemcpyHostToDevice);
    scan<<<1, n>>>(d, n);
    cudaMemcpy(x, d, 4 * n, cudaMemcpyDeviceToHost);
    cudaFree(d);
    FILE* file = fopen(argv[2], "w");
    for (int i = 0; i < n; ++i) fprintf(file, "%d\\n", x[i]);
    fclose(file);
    return fopen("answer.txt", "r") != NULL;
}
"""
RACY = RIGHT.replace("__syncthreads();", "")


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())


@pytest.fixture
def source(tmp_path, monkeypatch):
    folder = tmp_path / "my course" / "source" / "scan"
    put(folder / "lab.toml", "\ufeff" + LAB.replace("\n", "\r\n"))
    put(folder / "support" / "io.h", "int load(const char* path, int* x);")
    put(folder / "support" / "io.cpp", IO)
    for name, x in {"0": [7], "1": range(1, 65)}.items():  # the first needs no arithmetic
        put(folder / "data" / name / "input.txt", " ".join(map(str, x)))
        put(folder / "data" / name / "answer.txt", " ".join(map(str, np.cumsum(x))))
    monkeypatch.chdir(folder)
    return folder


def test_a_right_program_passes_without_sight_of_the_answer(source, capsys):
    grading.require_lab({"scan.cu": RIGHT}, "Right answers", "data/0")
    assert capsys.readouterr().out.startswith("Passed on data/0.")


@pytest.mark.parametrize(
    "words, text",
    [
        ("race on line 8", RACY),
        (r"result.txt\[1\] is 1, and should be 3", RIGHT.replace("j <= i", "j < i")),
        (
            "over budget on data/1.\nglobal_load_bytes is 512",
            RIGHT.replace("x[i] = sum;", "x[i] = sum + *(volatile int*)&x[i] - s[i];"),
        ),
        pytest.param(
            "not from a kernel",
            RIGHT.replace(
                "cudaMemcpy(x, d, 4 * n, cudaMemcpyDeviceToHost);",
                "for (int i = 1; i < n; ++i) x[i] += x[i - 1];",
            ),
            marks=pytest.mark.slow,
        ),
    ],
    ids=["race", "wrong", "budget", "host"],
)
def test_a_wrong_program_is_told_why(source, words, text):
    with pytest.raises(grading.NotPassed, match=words):
        grading.require_lab({"scan.cu": text}, "Few loads", "data/1")


@pytest.mark.slow
def test_a_harness_may_include_the_submission_and_use_standard_streams(tmp_path, monkeypatch):
    head, tail = RIGHT.replace('#include "io.h"', "").split("int main")
    tail = tail.replace("load(argv[1], x)", 'scanf("%d %d", x, x + 1)')
    tail = tail.replace('fopen(argv[2], "w");', 'stdout; puts("Took 3 ms");')
    put(tmp_path / "main.cu", f'#include "kernel.cu"\nint main{tail}')
    put(tmp_path / "tests" / "a b.in", "3 4")
    put(tmp_path / "tests" / "a b.out", "3, 7")
    fields = {"submit": "kernel.cu", "support": "main.cu", "data": "tests/*.in", "ignore": "Took"}
    fields |= {"stdin": "{name}.in", "expected": "{name}.out"}
    put(tmp_path / "lab.toml", "\n".join(f'{key} = "{text}"' for key, text in fields.items()))
    monkeypatch.chdir(tmp_path)
    grading.require_lab({"kernel.cu": head}, "Right answers", "tests/a b.in")
    with pytest.raises(grading.NotPassed, match=r"Its output\[1\] is 4, and should be 7"):
        wrong = head.replace("sum += s", "sum = s")
        grading.require_lab({"kernel.cu": wrong}, "Right answers", "tests/a b.in")


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


@pytest.mark.parametrize(
    "got, expected, options, words",
    [
        (b"2 2\n1 2.5\n3e0 4\n", b"\xef\xbb\xbf2 2\r\n1. 2.5\r\n3. 4.\r\n\r\n", {}, None),
        (b"3\n1\n2\n3", b"3 1\n1.0,2.0,3.0", {}, None),
        (b"0.123456 nan", b"0.12 NaN", {}, None),
        (b"Sum: 518.271", b"Sum: 518.27", {}, None),
        (b"Sum: 519", b"Sum: 518.27", {}, "is 519, and should be 518.27"),
        (b"Sun: 5", b"Sum: 5", {}, "has 'Sun:', where it should have 'Sum:'"),
        (b"9007199254740992", b"9007199254740993", {}, "should be 9007199254740993"),
        (b"1.5 2", b"1 2", {}, "is 1.5, and should be 1"),
        (b"1.0 2.0", b"1 2", {}, None),
        (b"3 2\n1 2 3 4 5 6", b"2 3\n1 2 3 4 5 6", {}, "3 x 2 values, and should have 2 x 3"),
        (b"", b"1 2", {}, "has 0 values"),
        (b"1.00000001", b"1.0", {"rtol": 1e-12}, "wrong"),
        (b"P5\n# mine\n2 1\n255\n\x0a\x21", b"P5 2 1 255 \x0a\x20", {"atol": 1}, None),
        (b"P5 2 1 255 \x0a\x21", b"P5 2 1 255 \x0a\x20", {}, "is 33, and should be 32"),
        (b"P5 2 1 255 \x0a", b"P5 2 1 255 \x0a\x20", {}, "cut short"),
        (np.float32(1.00001).tobytes(), np.float32(1).tobytes(), {"dtype": "float32"}, None),
        (np.float32(1.00001).tobytes(), np.float32(1).tobytes(), {}, "wrong"),
        (b"1 0\n0 1", npy(np.eye(2)), {}, None),
    ],
)
def test_outputs_are_compared_by_their_values(tmp_path, got, expected, options, words):
    (path := tmp_path / "expected").write_bytes(expected)
    failure = outputs.compare("out", got, path, description.Test(**options))
    assert words in failure.reason if words else failure is None


def test_an_output_that_is_off_by_rounding_gets_a_tolerance_that_passes(tmp_path):
    put(path := tmp_path / "expected", "1000.001 2000.001")
    found = outputs.compare("out", b"1000.5 2001", path, description.Test()).rounding
    test = description.Test(rtol=found.rtol, atol=found.atol)
    assert not outputs.compare("out", b"1000.5 2001", path, test)
    assert not outputs.compare("out", b"1100 2000", path, test).rounding


@pytest.mark.parametrize(
    "old, new, message",
    [
        ("points = 4", "point = 4", "`Right answers`: there is no field `point`. Try points"),
        ("data/*", "date/*", "nothing in .* matches 'date/"),
        ("answer.txt", "answers.txt", "no file .*answers.txt"),
        ('"support"', '"../support"', "outside the lab's folder"),
        ('expected = "answer.txt"', "", "nothing says what is right"),
        ("input.txt result", "'input.txt result", "never closed"),
        ("global_load_bytes", "loads", "no count named 'loads'"),
        ('submit = "scan.cu"', "", "must name the files"),
    ],
)
def test_a_mistake_in_the_description_is_named(source, old, new, message):
    put(source / "lab.toml", LAB.replace(old, new))
    with pytest.raises(lab.InputError, match=message):
        description.read(source)


def test_a_renamed_file_is_found_unless_there_is_a_rival(source, tmp_path):
    (source / "scan.ipynb").write_bytes(notebooks.master(source))
    put(tmp_path / "ann" / "lab 5" / "Scan (1).CU", "// first")
    put(tmp_path / "ann" / "__MACOSX" / "scan.cu", "// debris")
    assert b"// first" in notebooks.of_submission(tmp_path / "ann", source)
    put(tmp_path / "ann" / "other.cu", "// second")
    with pytest.raises(lab.InputError, match="could each be scan.cu"):
        notebooks.of_submission(tmp_path / "ann", source)


@pytest.mark.slow
def test_a_class_gets_its_marks_and_feedback_and_again_after_an_edit(source, capsys, monkeypatch):
    pytest.importorskip("nbgrader")
    monkeypatch.setenv("PATH", "/usr/bin:/bin")  # as when the environment is not activated
    course = source.parents[1]
    put(course / "submitted/ann/scan/scan.cu", "\ufeff" + RIGHT.replace("\n", "\r\n"))
    put(course / "submitted/bob/scan/scan.cu", RACY + "// <script>")
    put(course / "submitted/bob/scan/support/broken.cpp", "#error")

    def marks():
        assert main(["grade", "scan", "--course", str(course), "--jobs", "1"]) == 0
        subprocess.run([sys.executable, "-m", "nbgrader", "export"], cwd=course, check=True)
        rows = csv.DictReader((course / "grades.csv").read_text("utf-8-sig").splitlines())
        return {row["student_id"]: float(row["score"]) for row in rows}

    assert marks() == {"ann": 10, "bob": 4}
    page = (course / "feedback/bob/scan/scan.html").read_text("utf-8")
    assert "race on line 8" in page and "// &lt;script&gt;" in page
    assert re.search(r">  8  </span>.*>for<", page)
    assert not list((course / "release").rglob("*.txt"))
    put(source / "lab.toml", LAB.partition('["Few loads"]')[0])
    assert marks() == {"ann": 8, "bob": 4}
