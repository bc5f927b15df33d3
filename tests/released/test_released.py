"""What worked with a release still works: its API, its stored files and its notebooks.

The files in `kept/` were made by the releases whose commits name its folders (see `keep.py`). They
are never to be brought up to date: a failure here is a broken promise, and needs a migration.
"""

import dataclasses
import functools
import json
import linecache
import re
import shutil
import tomllib
from pathlib import Path

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient
from numba import cuda, float32

import matmul_lab as lab
from matmul_lab.checking.problems import PROBLEMS
from matmul_lab.cli import main
from matmul_lab.display.diagrams import DIAGRAMS
from matmul_lab.runtime import calibrations
from matmul_lab.timing import contenders, recordings
from numba_kernels import KERNEL
from released import surface
from shell import new_notebook

KEPT = Path(__file__).parent / "kept"
FIRST, SECOND = RELEASES = ("f020321", "7ab2287")
pytestmark = pytest.mark.usefixtures("simulator")


@pytest.fixture(params=RELEASES)
def release(request):
    return request.param


@functools.cache
def kept(release, name):
    return json.loads((KEPT / release / f"{name}.json").read_text(encoding="utf-8"))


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


def test_every_name_and_signature(release):
    objects = surface.objects()
    for path, old in kept(release, "surface")["attributes"].items():
        owner, name = path.split(".")
        new = surface.describe(getattr(objects[owner], name))
        assert name in getattr(objects[owner], "__all__", [name])
        assert set(old.get("bases", ())) <= set(new.get("bases", ())), path
        if "parameters" in old:
            assert accepts_all_calls_of(old["parameters"], new["parameters"]), path


def test_every_command_and_flag(release):
    for command, options in kept(release, "surface")["commands"].items():
        assert set(options) <= set(surface.options(command)), command


def test_every_exercise_figure_file_and_launcher(release):
    names = kept(release, "surface")["names"]
    assert all(lab.exercise(name).solution() for name in names["exercise"])
    assert all(lab.source(name) for name in names["source"])
    assert all(callable(lab.launcher(name)) for name in names["launcher"])
    assert set(names["figure"]) <= set(DIAGRAMS)


# Recordings


@pytest.fixture
def only_recording(release, tmp_path, monkeypatch):
    """The released recording is a user's own, and the package has none."""
    shutil.copyfile(KEPT / release / "recording.json", tmp_path / "nvidia-h100-80gb-hbm3.json")
    monkeypatch.setattr(recordings, "user_folder", lambda: tmp_path)
    monkeypatch.setattr(recordings, "PACKAGED", tmp_path / "none")
    monkeypatch.setattr(recordings, "IS_CHECKOUT", False)
    return kept(release, "recording")


@functools.cache
def kernel(number, release=FIRST):
    row = kept(release, "keys")["kernels"][number]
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


def test_every_kernel_keeps_its_name_and_its_fingerprint(release):
    changed = [
        (row.get("file"), row["name"], row["defines"])
        for number, row in enumerate(kept(release, "keys")["kernels"])
        if kernel(number, release)._definition.fingerprint != row["fingerprint"]
    ]
    assert changed == []


def test_so_does_a_numba_kernel_with_a_device_function():
    kernels = (KERNEL, KERNEL.with_defines(TILE=8))
    assert [k._definition.fingerprint for k in kernels] == ["d89b9f06f5a3a3bf", "ad7e3e01ce812984"]


def test_every_launcher_keeps_its_keys():
    changed = [
        kept(FIRST, "recording")["entries"][key]["what"]
        for key, (op, dtype, shape, recipe) in kept(FIRST, "keys")["lookups"].items()
        if contenders.key_of(launcher(recipe), PROBLEMS[op], tuple(shape), np.dtype(dtype)) != key
    ]
    assert changed == []


def test_the_recording_opens_whole(only_recording):
    (recording,) = recordings.available()
    assert (recording.gpu, recording.date) == (only_recording["gpu"], only_recording["date"])
    assert list(recording.entries.values()) == list(only_recording["entries"].values())
    copy = only_recording["entries"]["copy of 512 MB"]["seconds"][0]
    assert lab.ceilings().gb_per_s == pytest.approx(2**30 / copy / 1e9)


def test_recording_again_writes_format_2_and_drops_no_entry(only_recording):
    (before,) = recordings.available()
    new = {"new": {"what": "cell", "text": ""}}
    assert json.loads(recordings.save(before.gpu, new).read_bytes())["format"] == 2
    (after,) = recordings.available()
    assert after.entries == before.entries | new
    assert len(after.entries) == len(only_recording["entries"]) + 1


def outputs_of_gpu_only_cells(release):
    for cells in kept(release, "gpu_only").values():
        run = new_notebook()
        shown = [(cell, run(cell)) for cell in cells]
        yield from (repr(output) for cell, output in shown if cell.startswith("%%gpu_only"))


def test_each_gpu_only_cell_finds_its_output(release, only_recording):
    texts = [entry["text"] for entry in only_recording["entries"].values() if "text" in entry]
    found = [shown.partition("Not run here")[0] for shown in outputs_of_gpu_only_cells(release)]
    assert sorted(found) == sorted(texts)


def test_and_does_so_in_the_courses_recording(release):
    for shown in outputs_of_gpu_only_cells(release):
        assert "Output recorded on NVIDIA H100" in shown and "does not say" not in shown


@pytest.mark.parametrize("release", [SECOND])
@pytest.mark.parametrize(
    ("lesson", "old", "new"),
    [
        ("11b_hopper", r"(STAGES(?: =)?) \d", r"\1 1"),
        ("13_real_work", r"my_matmul = .*", "def my_matmul(A, B, C): pass"),
        ("13_real_work", '"matmul/pipelined"', '"matmul/tiled"'),
        ("02_naive_kernel", '"first"', '"fir st"'),
    ],
)
def test_edited_code_does_not(release, only_recording, lesson, old, new):
    run = new_notebook()
    for cell in kept(release, "gpu_only")[lesson]:
        shown = repr(run(re.sub(old, new, cell)))
        if cell.startswith("%%gpu_only"):
            break
    assert shown.startswith("Not run here") and "no recording" in shown


def test_bench_keeps_its_fields_and_its_values(release, only_recording, capsys):
    main(["bench", "--json"])
    printed, bench = json.loads(capsys.readouterr().out), kept(release, "bench")
    assert printed["format"] == 1
    assert bench["launch_overhead"].items() <= printed["launch_overhead"].items()
    assert bench.get("mixes", {}).items() <= printed["mixes"].items()
    for old in bench["timings"]:
        assert any(old.items() <= row.items() for row in printed["timings"]), old


# Calibrations and sheets


def test_a_calibration_opens_whole_and_predicts(tmp_path, monkeypatch):
    shutil.copy(KEPT / SECOND / "calibration.json", tmp_path)
    monkeypatch.setattr(calibrations, "user_folder", lambda: tmp_path)
    monkeypatch.setattr(calibrations, "PACKAGED", tmp_path / "none")
    found, stored = dataclasses.asdict(calibrations.find("H100")), kept(SECOND, "calibration")
    assert all(stored[part].items() <= found[part].items() for part in ("spec", "rates"))
    recorded = next(r for r in kept(SECOND, "bench")["timings"] if r["name"] == "naive")
    with lab.predict() as predicted:
        lab.launcher("matmul/naive")(*(lab.zeros(recorded["shape"][:2]) for _ in "ABC"))
    assert predicted.seconds == pytest.approx(recorded["seconds"], rel=0.3)


def test_a_teachers_sheet_passes_its_solution_and_fails_a_wrong_one():
    sheet = KEPT / SECOND / "sheet.toml"
    cuda = tomllib.loads(sheet.read_text(encoding="utf-8"))["clip"]["cuda"]

    def verdict(source):
        clip = lab.compile(source)["clip"]
        exercise = lab.exercise("clip", sheet=sheet)
        return exercise.check(lambda x, out: clip[lab.cdiv(x.size, 256), 256](x, out, x.size))

    assert verdict(cuda) and not verdict(cuda.replace("-1.0f", "0.0f"))


# Notebooks


def run(release, name, folder):
    """The text of all that a kept notebook shows. A cell that raises fails the test."""
    notebook = nbformat.read(KEPT / release / f"{name}.ipynb.json", 4)
    NotebookClient(notebook, timeout=300).execute(cwd=str(folder))
    outputs = [output for cell in notebook.cells for output in cell.outputs]
    return "\n".join(o.get("text") or o.data.get("text/plain", "") for o in outputs)


def test_a_learners_lesson_runs(release, tmp_path):
    shown = run(release, "00_start_here", tmp_path)
    assert "Passed on" in shown and "not done yet" in shown and "wrong result" not in shown


@pytest.mark.parametrize(("release", "checks"), [(FIRST, 5), (SECOND, 7)])
def test_an_exported_assignment_runs(release, checks, tmp_path):
    assert run(release, "a1_thread_per_row", tmp_path).count("Passed on") == checks
