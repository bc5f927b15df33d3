"""What a `%%gpu_only` cell needs, on a stand-in for a GPU."""

import os
import sys
from types import SimpleNamespace as Bag

import nbformat
import pytest

import matmul_lab as lab
import stand_in
from matmul_lab.course import gpu_only, lessons
from matmul_lab.timing import recordings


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
