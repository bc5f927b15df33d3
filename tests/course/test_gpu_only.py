"""What a `%%gpu_only` cell needs, on a stand-in for a GPU."""

import sys
from types import SimpleNamespace as Bag

import pytest

import stand_in
from matmul_lab.course import gpu_only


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
