"""What a learner types or pastes by mistake gets a message that names the cause."""

import html
import re

import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

import matmul_lab as lab
from matmul_lab import magic
from matmul_lab.compiler import stray_python
from matmul_lab.course.sheet import sheets
from support import ROOT, kernel

ADD = "__global__ void add(const float* x, const float* y, float* z) { *z = *x + *y; }"
SAME_NAME = "def add(x, y, z):\n    n = len(x)\n    add[lab.cdiv(n, 32), 32](x, y, z)"


@pytest.fixture
def shell(simulator):
    shell = InteractiveShell(config=Config({"HistoryManager": {"enabled": False}}))
    magic.register(shell)
    shell.user_ns |= {"lab": lab, "arrays": [lab.zeros(1) for _ in range(3)]}
    return shell


@pytest.mark.parametrize(
    "use",
    [
        "print(lab.check(add, 'add'))",
        "print(lab.benchmark({'mine': add}, [1024], 'add'))",
        "with lab.predict(): add(*arrays)",
        "with lab.trace(): add(*arrays)",
        "add(*arrays)",
    ],
)
def test_a_launcher_that_is_named_like_its_kernel(shell, capsys, use):
    for cell in (f"%%cuda\n{ADD}", SAME_NAME, use):
        shell.run_cell(cell)
    assert "same name as its kernel" in " ".join("".join(capsys.readouterr()).split())


def test_a_launcher_with_a_grid_is_told_apart_from_other_type_errors(simulator):
    naive, arrays = lab.launcher("matmul/naive"), [lab.zeros((1, 1))] * 3
    with pytest.raises(lab.LaunchError, match="`naive` is a Python function"), lab.trace():
        naive[1, 1](*arrays)
    with pytest.raises(TypeError), lab.trace():
        arrays[0].ndim[0]


def test_a_number_with_commas(shell, capsys):
    loads = lab.exercise("tiled-loads")
    for verdict in (loads.check(67, 108, 864), loads.check((67, 108, 864))):
        assert not verdict and verdict.details.endswith("Write 67_108_864.")
    assert loads.check(67_108_864) and not loads.check(67_108_864, 1)
    shell.run_cell("lab.exercise('tiled-loads').check(1,048,576)")
    assert "Write 1_048_576." in capsys.readouterr().err
    with pytest.raises(lab.InputError, match="one answer, a Python function"):
        lab.exercise("share-a-row").check(kernel(ADD), print)


def test_a_solutions_two_cells_are_shown_apart_and_each_runs(shell):
    exercise = lab.exercise("share-a-row")
    shown = exercise.solution()
    _, *boxes = re.findall("(?s)<pre.*?>(.*?)</pre>", shown._repr_mimebundle_()["text/html"])
    _, *titled = re.split(r"\n(?=# -+ \w+ cell)", repr(shown))
    for cells in (map(html.unescape, boxes), titled):
        assert [shell.run_cell(cell).success for cell in cells] == [True, True]
        assert exercise.check(shell.user_ns.pop("my_ranks"))


def test_any_solution_that_is_pasted_whole_is_told_where_its_python_starts(shell):
    two_cells = [name for name, sheet in sheets().items() if sheet.cuda and sheet.python]
    assert two_cells
    for name in two_cells:
        text = repr(lab.exercise(name).solution())
        text = text[text.index("%%cuda") :]
        line = text[: text.rindex(sheets()[name].python.strip())].count("\n") + 1
        with pytest.raises(lab.CompileError, match=f"line {line}: this is Python"):
            shell.run_cell_magic("cuda", "", text.partition("\n")[2])


@pytest.mark.parametrize("build", [lab.compile, lab.run])
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("import numpy as np", "this is Python"),
        ("add[n // 32, 32](x, y, z)", "this is Python"),
        ("lab.check(launch)", "this is Python"),
        ("@cuda.jit", "this is Python"),
        ("%%cuda", "%%cuda is not C"),
    ],
)
def test_python_among_cuda(build, line, cause):
    with pytest.raises(lab.CompileError, match=f"line 2: {cause}"):
        build(f"{ADD}\r\n{line}")


def test_python_that_the_compiler_skips_is_no_mistake():
    assert kernel(f"/*\n{SAME_NAME}\n*/\n#if 0\n{SAME_NAME}\n#endif\n{ADD}").name == "add"
    for path in (ROOT / "kernels").rglob("*.cu*"):
        stray_python.refuse(path.read_text(encoding="utf-8"))


def test_one_of_a_thing_is_singular(simulator):
    with pytest.raises(lab.LaunchError, match=r"takes 1 argument \(n\)"):
        kernel("__global__ void f(int n) {}")[1, 1]()
    source = """__global__ void f(float* a, int n) { a[threadIdx.x] = 1; }
    int main() { float* a; int n = 4; cudaMalloc(&a, n); f<<<1, n>>>(a, n); cudaFree(a); }"""
    assert "which hold 1 element. " in " ".join(repr(lab.run(source)).split())
