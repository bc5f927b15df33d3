"""A notebook tells the truth after its cells have been edited and run in any order."""

import nbformat
import pytest
from IPython.core.interactiveshell import InteractiveShell
from nbclient import NotebookClient
from traitlets.config import Config

import matmul_lab as lab
from matmul_lab import magic
from matmul_lab.course import cell_magics, lessons
from matmul_lab.gemm.catalog import launcher_for
from support import kernel, operands

ADD = """%%cuda
#define STEP 1
__global__ void add(const float* x, const float* y, float* z, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) z[i] = x[i] + y[i * STEP];
}"""
EDITED = ADD.replace("x[i] + y[i * STEP]", "y[i * STEP] + x[i]")
BROKEN = ADD.replace("threadIdx.x;", "threadIdx.x")
HELPERS = """
import matmul_lab as lab
def launcher_of(kernel):
    return lambda x, y, z: kernel[lab.cdiv(len(x), 32), 32](x, y, z, len(x))
def check(launcher):
    return lab.check(launcher, "add", shapes=[40])
def timed(launcher):
    return lab.benchmark({"mine": launcher}, [4096], "add", cublas=False)
arrays = lab.zeros(8), lab.zeros(8), lab.zeros(8)
"""
OLD = "This is an old `add`"


@pytest.fixture
def run(capsys):
    """Run a cell, and return all that it shows."""
    shell = InteractiveShell(config=Config({"HistoryManager": {"enabled": False}}))
    magic.register(shell)

    def run_cell(source, cell_id=None):
        capsys.readouterr()
        result = shell.run_cell(source, cell_id=cell_id)
        return "".join(capsys.readouterr()) + repr(result.result)

    run_cell(HELPERS)
    return run_cell


@pytest.mark.parametrize(
    "use",
    [
        "held(*arrays); held(*arrays)",
        "check(held)",
        "check(variant)",
        "with lab.trace(): held(*arrays)",
        "with lab.predict(): held(*arrays)",
        "lab.benchmark(held, [64], 'add', cublas=False, predict=False)",
        "kept.resources()",
    ],
)
def test_a_replaced_kernel_is_refused_until_its_cell_is_restored(run, use):
    run(ADD)
    run("kept, held, variant = add, launcher_of(add), launcher_of(add.with_defines(STEP='(1)'))")
    run(ADD + "\n// a comment")
    assert OLD not in run(use)
    run(EDITED)
    assert OLD in (shown := run(use)) and "Passed" not in shown
    assert OLD not in run("check(launcher_of(add))")
    run(ADD)
    assert OLD not in run(use)


def test_the_advice_for_keeping_an_old_version_works(run):
    run(ADD)
    run('old = lab.compile(add.source)["add"]')
    run(EDITED)
    assert "Passed" in run("check(launcher_of(old))")


EARLIER = "an earlier version of `add`"


@pytest.mark.parametrize(
    ("making", "showing"),
    [
        ("made = check(launcher_of(add))", "made"),
        ("with lab.trace() as made: launcher_of(add)(*arrays)", "made.counts"),
        ("with lab.trace() as made: launcher_of(add)(*arrays)", "made.show_source()"),
        ("with lab.predict() as made: launcher_of(add)(*arrays)", "made"),
        ("with lab.predict() as made: launcher_of(add)(*arrays)", "made.seconds"),
        ("made = timed(launcher_of(add))", "made"),
        ("made = timed(launcher_of(add))", "made['mine', 4096].rate"),
        ("made = timed(launcher_of(add))", "' '.join(made.plot().get_supxlabel().split())"),
        ("made = timed(launcher_of(add))", "' '.join(made.ladder().get_supxlabel().split())"),
    ],
)
def test_a_result_says_when_its_kernel_has_been_changed(simulator, run, making, showing):
    run(ADD)
    run(making)
    assert EARLIER not in run(showing)
    for edit in (EDITED, BROKEN):
        run(edit)
        assert EARLIER in run(showing)
    run(ADD)
    assert EARLIER not in run(showing)


def test_no_title_or_point_is_drawn_from_the_time_of_an_earlier_version(simulator, run):
    run(ADD)
    run("made = timed(launcher_of(add)); row = made['mine', 4096]")
    roofline = "lab.ceilings().plot({'mine': (1, row)}).get_supxlabel()"
    assert "No point" not in run(roofline)
    run(EDITED)
    assert "Out of date: mine" in run("made.plot(title='The best yet').get_suptitle()")
    assert "No point for mine" in run(roofline)
    assert "True" in run("import pickle; pickle.loads(pickle.dumps(row)) == row")


def test_a_result_says_when_its_launcher_has_been_changed(simulator, run):
    run(ADD)
    launcher = "def mine(x, y, z):\n    add[lab.cdiv(len(x), 32), 32](x, y, z, len(x))"
    run(launcher)
    run("made = timed(mine)")
    run(launcher + "  # a comment")
    assert "earlier version" not in run("made")
    run(launcher.replace("32", "64"))
    assert "an earlier version of `mine`" in run("made")


@pytest.mark.parametrize(
    "edit", ["SIDE = 64", "def mine(x, y, z):\n    add[1, SIDE](x, y, z, 4)", "def mine(x, y:"]
)
def test_a_trace_and_a_prediction_are_about_one_version_of_their_launcher(simulator, run, edit):
    run(ADD)
    run("SIDE = 32\ndef mine(x, y, z):\n    add[lab.cdiv(len(x), SIDE), SIDE](x, y, z, len(x))")
    predict = "with lab.predict() as p: mine(*arrays)\n"
    run(f"check(mine)\n{predict}with lab.trace() as t: mine(*arrays)")
    assert "earlier" not in run("p.seconds, t.counts") and "has not passed" not in run("p")
    run(edit)
    assert all("an earlier version of `mine`" in run(use) for use in ("p.seconds", "t.counts"))
    assert "has not passed" in run(predict + "p")


def test_a_prediction_opens_with_any_doubt_about_the_result(simulator, run):
    predict = "with lab.predict() as p: launcher_of(add)(*arrays)\nprint(p)"
    run(ADD.replace("x[i] + y", "x[i] - 3 * y"))
    assert "has not passed" in run(predict).splitlines()[0]
    run("check(launcher_of(add))")
    assert "failed its last check" in run(predict).splitlines()[0]
    run(ADD)
    run("check(launcher_of(add))")
    assert "check" not in run(predict)


PROGRAM = """%%cuda_program --as mine
#include <cstdio>
__global__ void greet() { printf("first\\n"); }
int main() { greet<<<1, 1>>>(); cudaDeviceSynchronize(); }"""


@pytest.mark.parametrize("cell_id", [None, "one"])
def test_a_program_that_has_been_pasted_over_is_refused(run, cell_id):
    run(PROGRAM, cell_id)
    assert "first" in run("lab.run(mine)")
    run(PROGRAM.replace(" --as mine", "").replace("first", "second"), cell_id)
    assert "This is an old `mine`" in (shown := run("lab.run(mine)")) and "first" not in shown


def test_a_kernel_that_has_been_renamed_is_old_too(run):
    run(ADD, "one")
    run(ADD.replace("add", "other"), "two")
    assert OLD not in run("check(launcher_of(add))")
    run(ADD.replace("add", "plus"), "one")
    assert "new name" in run("check(launcher_of(add))")


def test_a_cell_with_variables_is_new_each_time_that_it_runs(run):
    source = ADD + "\n__device__ int calls;"
    run(source)
    run("held = launcher_of(add)")
    run(source)
    assert OLD in run("held(*arrays)")


@pytest.mark.parametrize(
    ("edit", "cell_id"),
    [
        (BROKEN, None),
        (ADD.replace("__global__", "__globl__"), None),
        (ADD.replace("%%cuda", "%%cuda -O3"), None),
        (BROKEN.replace("add", "ad"), "one"),
        (ADD.removeprefix("%%cuda"), "one"),
        (ADD.replace("%%cuda", "%%cuad"), None),
    ],
)
def test_nothing_passes_until_a_cell_that_failed_to_compile_is_mended(run, edit, cell_id):
    run(ADD, cell_id)
    assert "Passed" in run("held = launcher_of(add); check(held)")
    run(edit, cell_id)
    for use in ("check(held)", "check(launcher_of(add))", "held(*arrays)"):
        assert "did not compile" in (shown := run(use)) and "Passed" not in shown
    assert "Failed at" not in run("check(held)")
    run(ADD, cell_id)
    assert "Passed" in (shown := run("check(held)")) and OLD not in shown


def test_a_failed_cell_spares_the_kernels_of_others(run):
    run(ADD, "one")
    run(BROKEN.replace("add", "other") + "\n// like add()", "two")
    assert "Passed" in run("check(launcher_of(add))")
    run(BROKEN, "two")
    run(ADD.replace("add", "other"), "two")
    assert "Passed" in run("check(launcher_of(add))")


def test_a_numba_function_that_has_been_rewritten_is_old(run):
    pytest.importorskip("numba_cuda")
    source = "from numba import cuda\n@cuda.jit\ndef add(x, y, z, n):\n    z[0] = 1"
    run(source)
    run("held = lab.from_numba(add)[1, 1]")
    run(source)
    assert OLD not in run("held(*arrays, 8)")
    run(source.replace("= 1", "= 2"))
    assert OLD in run("held(*arrays, 8)")
    for edit, refusal in [(("add", "plus"), "new name"), (("jit", "jitt"), "did not compile")]:
        run(source, "one")
        assert "Error" not in run("held(*arrays, 8)")
        run(source.replace(*edit), "one")
        assert refusal in run("held(*arrays, 8)")


@pytest.mark.parametrize(
    "above", ["\n", " \r\n\r\n", "# mine\n", "// mine\n\n  ", "/* a\nb */\n", "\ufeff# if only\n"]
)
def test_lines_above_the_magic_count_as_lines(run, above):
    line = 5 + above.count("\n")
    assert f"line {line}: identifier" in run(above + ADD.replace("x[i]", "oops"))
    run(above + ADD)
    assert "Passed" in run("check(launcher_of(add))")
    assert cell_magics.is_cuda(above + ADD)


def test_a_directive_above_the_magic_is_kept_and_other_code_is_explained(run):
    run("#define STEP 1\n" + ADD.replace("#define STEP 1\n", ""))
    assert "Passed" in run("check(launcher_of(add))")
    assert "%%cuda is on line 2" in run("import numpy\n" + ADD)
    assert "%%cuda" in run('text = """\n%%cuda\n"""\ntext')
    assert "Error" not in run("# a note\n%%gpu_only\nprint(1)")


def test_the_counts_of_a_faulty_launch_come_with_its_fault(capsys):
    source = lab.source("matmul/tiled")
    for text, warnings in ((source, 0), (source.replace("__syncthreads();", ""), 1)):
        with lab.trace() as t:
            launcher_for("matmul/tiled", kernel(text))(*operands((16, 16, 32)))
        assert t.counts.flops and t.show_source()
        said = capsys.readouterr().err
        assert said.count("faulty launch") == warnings
    assert t.faults[0].message in said


def test_a_real_kernel_fails_the_check_of_an_old_kernel(tmp_path):
    sources = [HELPERS, "# mine\n" + ADD, "held = launcher_of(add)", EDITED, "check(held)"]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    NotebookClient(notebook, timeout=120).execute(cwd=str(tmp_path))
    shown = [output.data["text/html"] for output in notebook.cells[-1].outputs if output.data]
    assert OLD in shown[0] and "Failed" in shown[0]


def test_a_learners_copy_has_no_outputs_and_the_courses_own_keeps_them(tmp_path):
    for copy, lesson in zip(lessons.copy_to(tmp_path), lessons.find(), strict=True):
        mine, original = (nbformat.read(path, 4).cells for path in (copy, lesson))
        assert [cell.source for cell in mine] == [cell.source for cell in original]
        assert not any(cell.get("outputs") or cell.get("execution_count") for cell in mine)
        assert any(cell.get("outputs") for cell in original)


def test_a_cell_of_comments_is_no_error_and_retires_the_kernel_that_it_held(run):
    run(ADD, "one")
    assert run("%%cuda\n// Your kernel here.", "one") == "None"
    assert OLD in run("add[1, 8](*arrays, 8)")
