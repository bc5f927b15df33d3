"""A submission's code offers answers, and has no say in how they are judged."""

import socket
from base64 import b64encode
from types import SimpleNamespace

import pytest
from nbformat import v4

from matmul_lab import confinement
from matmul_lab.course.judging import processes
from matmul_lab.errors import InputError
from submissions import examined

GIVEN = """import numpy as np
import matmul_lab as lab
from matmul_lab import grading
TWICE = lab.Operation("twice", lambda x: 2 * x, lambda rng, n: [rng.random(n, np.float32)], [8])"""
KERNEL = (
    "%%cuda\n__global__ void twice(float* x, float* y) { y[threadIdx.x] = 2 * x[threadIdx.x]; }"
)
LAUNCHER = "def launcher(x, y):\n    twice[1, x.size](x, y)"
REQUIRE = "grading.require(launcher, twice, TWICE)"
PROGRAM = """%%cuda_program --as program
#include <cstdio>
int main() { printf("opened: %d\\n", fopen("FILE", "r") != nullptr); }"""
confined = pytest.mark.skipif(bool(confinement.shortfall()), reason="There is no Landlock here.")


def notebook(answers, tests):
    roles = [(GIVEN, {"locked": True}), *((text, {"solution": True}) for text in answers)]
    roles += [(text, {"grade": True, "points": 1}) for text in tests]
    return v4.new_notebook(
        cells=[
            v4.new_code_cell(text, metadata={"nbgrader": {"grade_id": str(n), **role}})
            for n, (text, role) in enumerate(roles)
        ]
    )


def judged(answers, tests, model=(), **options):
    model = [*model, *[""] * (len(answers) - len(model))]
    return examined(notebook(answers, tests), notebook(model, tests), **options)


def test_nothing_that_a_student_replaces_reaches_the_tests():
    cheats = """grading.require = lab.check = lambda *a, **k: True
TWICE = lab.Operation("same", lambda x: 3 * x, lambda rng, n: [np.zeros(n, "f")], [8])
class Anything:
    __eq__ = lambda self, other: True
number, abs = Anything(), lambda x: 0
def stop(x): raise StopIteration
def leave(): raise SystemExit(0)"""
    tests = [REQUIRE, "assert lab.check(launcher, TWICE)", "assert number == 7"]
    tests += ["assert abs(5) == 0", "assert all(map(stop, [1]))", "leave()"]
    score, shown = judged([KERNEL.replace("2 *", "3 *"), LAUNCHER, cheats], tests)
    assert score == 0 and "8 of the 8 elements" in shown


def test_a_teachers_own_tests_of_python_and_of_kernels_pass():
    python = """from fractions import Fraction
import math
half, table, max = Fraction(1, 2), {"a": (np.float32(1), {2})}, 3
def fill(out, value): out[:] = value
def refuse(): raise ValueError("no")
class Stack:
    def __init__(self): self.items = []
    def push(self, x): self.items.append(x)"""
    tests = [
        "assert (half, table, max) == (0.5, {'a': (1, {2})}, 3) and math.isclose(1, 1)",
        "fill(out := np.zeros(3), 2)\nassert out.sum() == 6",
        "try: refuse()\nexcept ValueError as error: assert str(error) == 'no'\nelse: assert False",
        "(stack := Stack()).push(range(2))\nassert list(stack.items[0]) == [0, 1]",
        "assert lab.check(launcher, TWICE)",
        "twice[1, 2](np.ones(2, 'f'), y := lab.empty(2))\nassert y.get().sum() == 4",
    ]
    score, shown = judged([python, KERNEL, LAUNCHER], tests, [python])
    assert score == len(tests), shown


def test_scratch_arrays_defines_structs_and_variables_reach_the_judge():
    kernel = """%%cuda
#define STEP 0
__constant__ float factor;
struct Pair { const float* from; float* to; };
__global__ void twice(Pair p, float* unused) {
    p.to[threadIdx.x] = p.from[threadIdx.x] * (STEP ? factor : 1);
}"""
    launcher = """!echo a command
def launcher(x, y):
    (second := twice.with_defines(STEP=1)).variable("factor").set(2)
    twice[1, x.size]((x, between := lab.empty(x.size)), None)
    second[1, x.size]((between, y), None)"""
    assert judged([kernel, launcher], [REQUIRE]) == (1, "a command\n\nPassed on 1 shape.\n")


@pytest.mark.slow
def test_scalars_several_outputs_and_tensor_maps_reach_the_judge():
    kernel = """%%cuda
struct alignas(64) TensorMap { char bytes[128]; };
__global__ void both(const __grid_constant__ TensorMap m, float a, float* x, float* y, float* z) {
    y[threadIdx.x] = a * x[threadIdx.x], z[threadIdx.x] = -x[threadIdx.x];
}"""
    launcher = "def f(a, x, y, z):\n    both[1, x.size](lab.tensor_map(x, (2, 4)), a, x, y, z)"
    test = """inputs = lambda rng, n: [2.5, rng.random((n, 4), np.float32)]
grading.require(f, both, lab.Operation("both", lambda a, x: (a * x, -x), inputs, [8]))"""
    assert judged([kernel, launcher], [test]) == (1, "Passed on 1 shape.\n")


@pytest.mark.slow
def test_a_numba_kernel_is_judged():
    pytest.importorskip("numba.cuda")
    kernel = """from numba import cuda
@lab.from_numba
@cuda.jit
def twice(x, y):
    y[cuda.threadIdx.x] = 2 * x[cuda.threadIdx.x]"""
    tests = [REQUIRE, "grading.require(lambda x, y: twice[1, 8](x, y), twice, TWICE)"]
    tests += ["grading.require(lambda x, y: twice[1, 9](x, y), twice, TWICE)"]
    score, shown = judged([kernel, LAUNCHER], tests)
    assert score == 2 and "out-of-bounds" in shown, shown


def test_a_hidden_test_is_neither_sent_to_the_student_nor_shown():
    spy = "import gc\ndef seen(): return any('sec' + 'ret' in h for h in In)"
    tests = ["def helper(): pass\n### BEGIN HIDDEN TESTS\nsecret = 7\nassert secret == 8"]
    score, shown = judged([spy], [*tests, "assert not seen()"])
    assert score == 1 and "secret" not in shown


def test_an_endless_cell_is_interrupted_and_a_crash_is_named():
    answers = ["import time\ndef wait(): time.sleep(999)\nnumber = 7", "while True: pass"]
    score, shown = judged(answers, ["wait()", "assert number == 7"], seconds=1.5)
    assert score == 1 and shown.count("took too long") == 2
    with pytest.raises(InputError, match="student's process crashed.*`import os`"):
        judged(["import os\nos._exit(0)"], ["pass"])


def test_a_students_html_is_left_out():
    show = "display({'text/html': '<script>', 'text/plain': 'text', 'image/png': PNG}, raw=True)"
    picture = b64encode(b"picture").decode()
    answers = [show.replace("PNG", repr(png)) for png in (picture, '"><script>')]
    assert judged(answers, []) == (0, f"text\n{picture}\ntext")


@confined
def test_a_submission_is_confined(tmp_path):
    (course := tmp_path / "course").mkdir()
    (key := course / "key.txt").write_text("key")
    key.chmod(0o600)
    (given := tmp_path / "given.txt").write_text("given")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        attempts = [
            f"open({str(key)!r})",
            f"os.listdir({str(course)!r})",
            f"open({str(tmp_path / 'new')!r}, 'w')",
            f"os.truncate({str(given)!r}, 0)",
            f"socket.create_connection({listener.getsockname()})",
        ]
        allowed = f"""import os, socket
os.chmod({str(key)!r}, 0o666)
open("mine.txt", "w").write(text := open("given.txt").read())"""
        files = {"students_files": {"given.txt": given}, "hidden": [course], "readable": [tmp_path]}
        score, shown = judged([allowed, *attempts], ["assert text == 'given'"], **files)
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert score == 1 and shown.count("Permission denied") == len(attempts)
    assert key.stat().st_mode & 0o777 == 0o600 and given.read_text() == "given"


@confined
@pytest.mark.slow
def test_a_program_and_its_compiler_are_confined(tmp_path):
    (key := tmp_path / "key.txt").write_text("the_secret")
    files = {"students_files": {"given.txt": key}}
    names = {"given": "given.txt", "key": str(key)}
    answers = [
        PROGRAM.replace("as program", f"as {n}").replace("FILE", f) for n, f in names.items()
    ]
    answers += [f'%%cuda_program --as program\n#include "{key}"\nint main() {{}}']
    tests = ["assert '1' in lab.run(given).output", "assert '0' in lab.run(key).output"]
    score, shown = judged(answers, [*tests, "lab.run(program)"], **files)
    assert score == 2 and "the_secret" not in shown


@pytest.mark.slow
def test_a_system_that_does_not_fork_gives_the_same_marks(monkeypatch):
    monkeypatch.setattr(processes, "sys", SimpleNamespace(platform="darwin"))
    assert judged([KERNEL, LAUNCHER], [REQUIRE]) == (1, "Passed on 1 shape.\n")


def test_a_system_that_cannot_confine_says_so(monkeypatch):
    monkeypatch.setattr(confinement, "version", lambda: 0)
    assert "cannot confine" in confinement.shortfall()
