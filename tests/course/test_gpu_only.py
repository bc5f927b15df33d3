"""What a `%%gpu_only` cell needs, on a stand-in for a GPU, and when it shows a recording."""

import ast
import json
import os
import re
import sys
import types
from types import SimpleNamespace as Bag

import nbformat
import pytest

import matmul_lab as lab
import stand_in
from matmul_lab.compiler import fingerprints
from matmul_lab.course import cell_uses, gpu_only, lessons
from matmul_lab.timing import recordings
from shell import new_notebook


def torch(has_cuda):
    return Bag(cuda=Bag(is_available=lambda: has_cuda))


@pytest.mark.parametrize(
    ("needs", "arch", "packages", "lack"),
    [
        ("torch", 75, {}, "PyTorch with CUDA"),
        ("torch", 75, {"torch": torch(False)}, "PyTorch with CUDA"),
        ("Torch", 75, {"torch": torch(True)}, None),
        ("triton", 90, {"torch": torch(True)}, "Triton"),
        ("torch triton", 90, {"triton": Bag()}, "PyTorch with CUDA"),
        ("triton", 75, {"torch": torch(True), "triton": Bag()}, "a GPU that Triton supports"),
        ("triton", 80, {"torch": torch(True), "triton": Bag()}, None),
    ],
)
def test_a_cell_runs_only_with_its_packages(needs, arch, packages, lack, monkeypatch):
    stand_in.install(monkeypatch, "Some GPU", arch)
    for name in ("torch", "triton"):
        monkeypatch.setitem(sys.modules, name, packages.get(name))
    shown = repr(gpu_only.run(needs, "print(6 * 7)", {}))
    assert shown.startswith(f"Not run here, because it needs {lack}" if lack else "42")


@pytest.mark.parametrize(
    ("needs", "installed", "lack"),
    [
        ("torch", "torch", None),
        ("triton", "torch triton", None),
        ("triton", "torch", "Triton."),
        ("triton", "", "Triton and PyTorch."),
        ("torch sm_90", "torch", "a GPU."),
    ],
)
def test_a_cell_that_needs_only_packages_runs_with_no_gpu(
    needs, installed, lack, simulator, monkeypatch
):
    for name in ("torch", "triton"):
        monkeypatch.setitem(sys.modules, name, Bag() if name in installed else None)
    shown = repr(new_notebook()(f"%%needs {needs}\nprint(6 * 7)"))
    assert shown.startswith(f"Not run here, because it needs {lack}" if lack else "42")


def test_the_source_of_a_cells_function_can_be_found(monkeypatch):
    stand_in.install(monkeypatch, "Some GPU", 90)
    for body in ("return 1", "return 2"):
        code = f"import inspect\ndef f():\n    {body}\nprint(inspect.getsource(f))"
        assert repr(gpu_only.run("", code, {})).startswith(f"def f():\n    {body}\n")


def put_on_path(folder, monkeypatch, name, script):
    (folder / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)


def cell_that_needs(tool):
    cells = (cell for path in lessons.find() for cell in nbformat.read(path, 4).cells)
    return next(c.source for c in cells if c.source.startswith(f"%%gpu_only {tool}\n"))


@pytest.mark.parametrize(
    ("tool", "message", "ending"),
    [
        ("compute-sanitizer", "Unable to find injection library", "; exit 13"),
        ("compute-sanitizer", "Device not supported", ""),
        ("nvcc", "Value native is not defined for option gpu-architecture", " >&2; exit 1"),
    ],
)
def test_a_broken_tool_has_its_say_and_the_recording_follows(
    tool, message, ending, tmp_path, monkeypatch
):
    stand_in.install(monkeypatch, "T4", 75)
    put_on_path(tmp_path, monkeypatch, tool, f"echo {message}{ending}")
    monkeypatch.setattr(recordings, "first_with", lambda _: (Bag(gpu="H100"), {"text": "kept\n"}))
    code = cell_that_needs(tool).partition("\n")[2]
    assert repr(gpu_only.run(tool, code, {"lab": lab})).splitlines() == [
        f"{tool} does not work here:",
        message,
        "kept",
        f"Not run here, because it needs a working {tool}. Output recorded on H100.",
    ]


def test_a_cells_own_fault_is_not_blamed_on_a_tool_that_works(tmp_path, monkeypatch):
    stand_in.install(monkeypatch, "T4", 75)
    put_on_path(tmp_path, monkeypatch, "compute-sanitizer", "echo RACECHECK SUMMARY: 0 hazards")
    with pytest.raises(AssertionError, match="mine"):
        gpu_only.run("compute-sanitizer", "assert False, 'mine'", {})


EARLIER = [
    "import functools\nimport numpy as np\nimport matmul_lab as lab",
    "%%cuda\n__global__ void fill(float* x) { x[0] = 1; }",
    """
SIZE, TABLE, unused = 8, np.arange(3), 0
def helper(n):  # which calls itself
    return helper(n - 1) if n else SIZE
def wrap(kernel, threads=32):
    return lambda x: kernel[helper(1), threads](x)
class Scale:
    def __init__(self, by): self.by = by
    def __call__(self, x): return x * self.by
held = {
    "closure": wrap(fill),
    "partial": functools.partial(max, 5),
    "object": Scale(2),
    "copies": lab.with_copies(lambda x: x + TABLE),
    "course": lab.launcher("matmul/tiled", TILE=16),
    "shape": fill[1, 64],
}
name = "first"
""",
]
CELL = "%%gpu_only\nfor name in held:\n    pass\nprint('passed')"


@pytest.fixture
def own_folder(tmp_path, monkeypatch, simulator):
    monkeypatch.setattr(recordings, "user_folder", lambda: tmp_path)
    monkeypatch.setattr(recordings, "IS_CHECKOUT", False)
    return tmp_path


@pytest.mark.parametrize(
    ("old", "new", "is_same"),
    [
        ("# which calls itself", "", True),
        ("x[0] = 1;", "x[0]=1; /* one */", True),
        ("np.arange(3), 0", "np.arange(3), 1", True),
        ('"first"', '"second"', True),  # which the cell assigns before it reads it
        ("x[0] = 1", "x[0] = 2", False),
        ("= 8,", "= 9,", False),
        ("arange(3)", "arange(1, 4)", False),
        ("n - 1", "n - 2", False),
        ("threads=32", "threads=16", False),
        ("max, 5", "min, 5", False),
        ("Scale(2)", "Scale(3)", False),
        ("x * self.by", "x + self.by", False),
        ("x + TABLE", "x - TABLE", False),
        ("TILE=16", "TILE=8", False),
        ("[1, 64]", "[1, 32]", False),
        ("held =", "other =", False),
    ],
)
def test_a_recording_is_shown_only_for_the_code_that_it_ran(
    old, new, is_same, own_folder, monkeypatch
):
    def shown(cells):
        return repr(list(map(new_notebook(), [*cells, CELL]))[-1])

    with monkeypatch.context() as patch, recordings.keeping(journal := own_folder / "journal"):
        patch.setattr(gpu_only, "_lack", lambda *_: "")
        shown(EARLIER)
    recordings.save("Own GPU", recordings.read_journal(journal))
    assert any(old in cell for cell in EARLIER)
    again = shown(cell.replace(old, new) for cell in EARLIER)
    assert again.startswith("passed") if is_same else "no recording for this code" in again


def test_a_figure_at_the_end_of_a_cell_is_recorded_with_its_text(own_folder, monkeypatch):
    code = "import matplotlib.pyplot as plt\nprint('timed')\nplt.title('a < \"b\"').figure"
    with monkeypatch.context() as patch, recordings.keeping(journal := own_folder / "journal"):
        patch.setattr(gpu_only, "_lack", lambda *_: "")
        live = gpu_only.run("", code, {})._repr_mimebundle_()["text/html"]
    assert not sys.modules["matplotlib.pyplot"].get_fignums()
    recordings.save("Own GPU", recordings.read_journal(journal))
    shown = gpu_only.run("sm_1", code, {})
    assert repr(shown).startswith('timed\n<Figure: a < "b">\nNot run here')
    (image,) = re.findall(
        r'<img src="data:image/png;base64,iVBOR.*? alt="a &lt; &quot;b&quot;"', live
    )
    assert image in shown._repr_mimebundle_()["text/html"]


def test_a_teachers_cell_of_format_1_is_shown_but_vouches_for_no_other_code(own_folder):
    key = fingerprints.of_python(ast.parse("print(mine())"))
    entries = {key: {"what": "cell", "text": "its output"}}
    stored = {"format": 1, "gpu": "Old GPU", "date": "2026-12-25", "entries": entries}
    (own_folder / "old.json").write_text(json.dumps(stored))
    first, second = repr(gpu_only.run("", "print(mine())", {"mine": int})).splitlines()
    assert "which `mine` it ran" in first and second.startswith("its output")
    assert "has no recording" in repr(gpu_only.run("", "print(mine)", {"mine": int}))


def test_a_package_is_a_library_wherever_it_is_installed(tmp_path):
    modules = {}
    for name in ("installed", "own"):
        modules[name] = types.ModuleType(name)
        modules[name].__file__ = str(tmp_path / name / "package" / "__init__.py")
    (tmp_path / "installed" / "package-1.0.dist-info").mkdir(parents=True)
    assert list(cell_uses.uses(compile("installed, own", "", "eval"), modules)) == ["own"]
