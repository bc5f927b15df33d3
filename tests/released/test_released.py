"""What worked with version 0.1 still works: its API, its stored files and its notebooks.

The files in `kept/` were made by that version (see `keep.py`). They are never to be brought up to
date: a failure here is a broken promise, and needs a migration.
"""

import functools
import json
import linecache
import shutil
from pathlib import Path

import nbformat
import numpy as np
import pytest
from IPython.core.inputtransformer2 import TransformerManager
from nbclient import NotebookClient
from numba import cuda, float32
from traitlets.config import PyFileConfigLoader

import matmul_lab as lab
from matmul_lab.checking.problems import PROBLEMS
from matmul_lab.cli import main
from matmul_lab.course import gpu_only
from matmul_lab.display.diagrams import DIAGRAMS
from matmul_lab.timing import contenders, recordings
from numba_kernels import KERNEL
from released import surface

KEPT = Path(__file__).parent / "kept"
SURFACE, KEYS, BENCH, RECORDING = (
    json.loads((KEPT / f"{name}.json").read_text(encoding="utf-8"))
    for name in ("surface", "keys", "bench", "recording")
)
pytestmark = pytest.mark.usefixtures("simulator")


# The API


def accepts_all_calls_of(old, new):
    """Whether one list of parameters has all of another, in order, and needs nothing more."""
    in_order = [[p for p in both if p[1].startswith("POSITIONAL")] for both in (old, new)]
    added = [p for p in new if p not in old]
    return (
        in_order[1][: len(in_order[0])] == in_order[0]
        and all(parameter in new for parameter in old)
        and all(default or kind.startswith("VAR") for _, kind, default in added)
    )


@pytest.mark.parametrize(
    ("new", "is_compatible"),
    [
        (lambda a, b=1, c=2, *, d=3: 0, True),
        (lambda a, c=2, b=1: 0, False),
        (lambda x, b=1: 0, False),
        (lambda a, b=2: 0, False),
        (lambda a, *, b=1: 0, False),
        (lambda a, b=1, *, c: 0, False),
    ],
)
def test_a_changed_signature_is_noticed(new, is_compatible):
    old = surface.parameters(lambda a, b=1: 0)
    assert accepts_all_calls_of(old, surface.parameters(new)) == is_compatible


def test_every_name_and_signature():
    objects = surface.objects()
    for path, old in SURFACE["attributes"].items():
        owner, name = path.split(".")
        new = surface.describe(getattr(objects[owner], name))
        assert name in getattr(objects[owner], "__all__", [name])
        assert set(old.get("bases", ())) <= set(new.get("bases", ())), path
        if "parameters" in old:
            assert accepts_all_calls_of(old["parameters"], new["parameters"]), path


@pytest.mark.parametrize("command", SURFACE["commands"])
def test_every_command_and_flag(command):
    assert set(SURFACE["commands"][command]) <= set(surface.options(command))


def test_every_exercise_figure_file_and_launcher():
    names = SURFACE["names"]
    assert all(lab.exercise(name).solution() for name in names["exercise"])
    assert all(lab.source(name) for name in names["source"])
    assert all(callable(lab.launcher(name)) for name in names["launcher"])
    assert set(names["figure"]) <= set(DIAGRAMS)


# Recordings


@pytest.fixture
def only_recording(tmp_path, monkeypatch):
    """The released recording is a user's own, and the package has none."""
    shutil.copyfile(KEPT / "recording.json", tmp_path / "h100.json")
    monkeypatch.setattr(recordings, "user_folder", lambda: tmp_path)
    monkeypatch.setattr(recordings, "PACKAGED", tmp_path / "none")


@functools.cache
def kernel(number):
    row = KEYS["kernels"][number]
    if "file" in row:
        return lab.load(row["file"], row["defines"])[row["name"]]
    if "cuda" in row:
        return lab.compile(row["cuda"], row["defines"])[row["name"]]
    file, text = f"<released kernel {number}>", row["numba"]
    linecache.cache[file] = (len(text), None, text.splitlines(keepends=True), file)
    scope = {"__name__": "lesson", "cuda": cuda, "float32": float32, "np": np, **row["defines"]}
    exec(compile(text, file, "exec"), scope)
    return lab.from_numba(scope[row["name"]])


def replay(launches, *given):
    arrays = dict(enumerate(given))

    def argument(value):
        if isinstance(value, dict):
            return lab.tensor_map(argument(value["matrix"]), tuple(value["box"]), value["swizzle"])
        if not isinstance(value, list):
            return value
        number, shape, dtype = value
        if number not in arrays:
            arrays[number] = lab.empty(shape, dtype)
        return arrays[number]

    for number, grid, block, shared_bytes, *args in launches:
        kernel(number)[tuple(grid), tuple(block)](*map(argument, args), shared_bytes=shared_bytes)


def launcher(recipe):
    match recipe:
        case {"with_copies": inner}:
            return lab.with_copies(launcher(inner))
        case {"named": name}:
            return contenders.library if name == "library" else getattr(lab, name)
        case {"launcher": name, "defines": defines}:
            return lab.launcher(name, **defines)
    return functools.partial(replay, recipe["launches"])


def test_every_kernel_keeps_its_name_and_its_fingerprint():
    changed = [
        (row.get("file"), row["name"], row["defines"])
        for number, row in enumerate(KEYS["kernels"])
        if kernel(number)._definition.fingerprint != row["fingerprint"]
    ]
    assert changed == []


def test_so_does_a_numba_kernel_with_a_device_function():
    kernels = (KERNEL, KERNEL.with_defines(TILE=8))
    assert [k._definition.fingerprint for k in kernels] == ["d89b9f06f5a3a3bf", "ad7e3e01ce812984"]


def test_every_launcher_keeps_its_keys():
    changed = [
        RECORDING["entries"][key]["what"]
        for key, (op, dtype, shape, recipe) in KEYS["lookups"].items()
        if contenders.key_of(launcher(recipe), PROBLEMS[op], tuple(shape), np.dtype(dtype)) != key
    ]
    assert changed == []


def test_these_tests_look_up_the_whole_recording():
    rest = [e["what"] for key, e in RECORDING["entries"].items() if key not in KEYS["lookups"]]
    assert {what.split()[0] for what in rest} == {"cell", "ceiling", "launch"}


def test_the_recording_opens_whole(only_recording):
    (recording,) = recordings.available()
    assert (recording.gpu, recording.date) == (RECORDING["gpu"], RECORDING["date"])
    assert list(recording.entries.values()) == list(RECORDING["entries"].values())
    copy = RECORDING["entries"]["copy of 512 MB"]["seconds"][0]
    assert lab.ceilings().gb_per_s == pytest.approx(2**30 / copy / 1e9)


def shown_for(cell):
    line, code = cell.removeprefix("%%gpu_only").split("\n", 1)
    return repr(gpu_only.run(line, TransformerManager().transform_cell(f"pass\n{code}"), {}))


def test_each_gpu_only_cell_finds_its_output(only_recording):
    texts = [entry["text"] for entry in RECORDING["entries"].values() if "text" in entry]
    found = [shown_for(cell).partition("Not run here")[0] for cell in KEYS["cells"]]
    assert sorted(found) == sorted(texts)


@pytest.mark.parametrize("source", ["released", "packaged"])
def test_an_edited_cell_does_not(source, request):
    if source == "released":
        request.getfixturevalue("only_recording")
    cell = KEYS["cells"][0]
    assert "has no recording" in shown_for(cell.replace('"first"', '"fir st"'))


def test_bench_keeps_its_fields_and_its_values(only_recording, capsys):
    main(["bench", "--json"])
    printed = json.loads(capsys.readouterr().out)
    assert printed["format"] == 1
    assert BENCH["launch_overhead"].items() <= printed["launch_overhead"].items()
    for old in BENCH["timings"]:
        assert any(old.items() <= row.items() for row in printed["timings"]), old


# Notebooks


def run(name, folder):
    """The text of all that a kept notebook shows. A cell that raises fails the test."""
    notebook = nbformat.read(KEPT / f"{name}.ipynb.json", 4)
    NotebookClient(notebook, timeout=300).execute(cwd=str(folder))
    outputs = [output for cell in notebook.cells for output in cell.outputs]
    return "\n".join(o.get("text") or o.data.get("text/plain", "") for o in outputs)


def test_a_learners_lesson_runs(tmp_path):
    shown = run("00_start_here", tmp_path)
    assert "Passed on" in shown and "not done yet" in shown and "wrong result" not in shown


def test_an_exported_assignment_runs(tmp_path):
    assert run("a1_thread_per_row", tmp_path).count("Passed on") == 5


def test_an_exported_course_keeps_its_settings():
    pytest.importorskip("nbgrader")
    config = PyFileConfigLoader("nbgrader_config.py.txt", str(KEPT)).load_config()
    assert "ClearCudaSolutions" in [s.__name__ for s in config.GenerateAssignment.preprocessors]
