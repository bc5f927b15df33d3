"""What the stored outputs of lessons 28 and 29 do not show."""

import subprocess
import sys

import nbformat
import pytest

import matmul_lab as lab
from matmul_lab.course import exercises, lessons
from support import ROOT, run_cell

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("simulator")]


def scope_after(number, last):
    """Run a lesson's cells, up to the one that has the text `last`."""
    scope = {}
    for cell in nbformat.read(lessons.find([number])[0], 4).cells[2:]:
        is_figure = "alt" in cell.metadata
        if cell.cell_type == "code" and not is_figure:
            run_cell(cell.source, scope)
            if last in cell.source:
                return scope
    raise AssertionError(f"No cell has {last!r}.")


def test_attention_takes_scores_whose_powers_would_overflow():
    scope = scope_after("28", "def on_tensor_cores")
    large = lab.Operation(
        "attention",
        scope["attention"],
        lambda rng, H, N: [8 * a for a in scope["inputs"](rng, H, N)],
        [(1, 64), (2, 129), (1, 300)],
        rtol=2e-3,
        atol=2e-2,
    )
    for name in ("in_three_kernels", "in_one_kernel", "on_tensor_cores"):
        assert lab.check(scope[name], op=large), name


@pytest.fixture(scope="module")
def model():
    return scope_after("29", "def write(")


def test_the_worked_solutions_write_numpys_tokens(model, capsys):
    names = {"layer_norm": "block-layer-norm", "linear": "four-row-linear"}
    names["choose"] = "greedy-choice"
    mine = {step: exercises.worked_answer(name) for step, name in names.items()}
    model["write"](model["STEPS"] | mine, count=4)
    assert "These are NumPy's tokens." in capsys.readouterr().out


@pytest.mark.parametrize(
    ("kernel", "old", "new", "step"),
    [
        ("embed", " + positions[t * N + i]", "", "embed"),
        ("layer_norm", " * gain[i]", "", "layer_norm"),
        ("linear", "0.5f + 0.5f *", "0.5f - 0.5f *", "linear with GELU"),
        ("linear", "rest[row] + sum", "sum", "linear with residual"),
        ("attend", "int j = 0", "int j = max(0, t - 2)", "attend"),
        ("attend", "qkv[width + mine]", "qkv[mine]", "attend"),
        ("attend", "most = -INFINITY", "most = INFINITY", "attend"),
    ],
)
def test_the_wrong_step_is_named(model, kernel, old, new, step, monkeypatch, capsys):
    wrong = lab.compile(lab.source(f"model/{kernel}").replace(old, new))[kernel]
    monkeypatch.setitem(model, kernel, wrong)
    model["write"](model["STEPS"], count=4)
    assert f"The step `{step}` is wrong" in capsys.readouterr().out


def test_with_no_network_and_no_cache_the_lesson_says_so(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    cells = [c.source for c in nbformat.read(lessons.find(["29"])[0], 4).cells[2:]]
    code = "\n".join(text for text in cells if text.startswith(("import", "PACKAGES")))
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "SetupError: The model is not on this machine yet" in result.stderr


def test_our_side_of_the_benchmark_is_right():
    script = ROOT / "benchmarks" / "beside_pytorch.py"
    assert "are right" in subprocess.check_output([sys.executable, script, "--check"], text=True)
