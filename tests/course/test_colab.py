"""The lessons' set-up cell, the export for Colab, and what macOS is told."""

import base64
import importlib.metadata
import importlib.util
import io
import subprocess
import sys
import types
import zipfile
from pathlib import Path
from unittest import mock
from urllib.parse import urlparse

import nbformat
import pytest

from matmul_lab.cli import main
from matmul_lab.course import lessons


def setup_cell(path):
    cell = next(c for c in nbformat.read(path, 4).cells if c.cell_type == "code")
    assert cell.metadata.tags == ["colab-setup"]
    return cell.source


CPU = {"numpy": "2.0.2", "numba": "0.60.0"}
GPU = {**CPU, "cupy": "14.0.1", "numba-cuda": "0.22.2"}


def pip_arguments(source, monkeypatch, present=CPU, upload=None, in_colab=True):
    """Run a set-up cell as if on Colab, and return what it asks pip to install."""

    def version(name):
        if name not in present:
            raise importlib.metadata.PackageNotFoundError(name)
        return present[name]

    colab = types.SimpleNamespace(files=types.SimpleNamespace(upload=lambda: upload))
    pip = mock.Mock(return_value=mock.Mock(returncode=0))
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "google", types.SimpleNamespace(colab=colab))
        if in_colab:
            patch.setitem(sys.modules, "google.colab", colab)
        patch.setattr(importlib.util, "find_spec", lambda name: name in present)
        patch.setattr(importlib.metadata, "version", version)
        patch.setattr(subprocess, "run", pip)
        exec(source, {})
    return pip.call_args[0][0][5:] if pip.called else []


def test_every_lesson_has_the_same_cell_and_it_is_idle_once_installed(monkeypatch):
    (source,) = set(map(setup_cell, lessons.find()))
    assert pip_arguments(source, monkeypatch, present=["matmul_lab"]) == []


def test_any_other_jupyter_installs_from_what_lies_near(monkeypatch, tmp_path):
    def wanted():
        return pip_arguments(with_source(""), monkeypatch, in_colab=False)[0].split(" @ ")[1]

    (here := tmp_path / "notebooks").mkdir()
    monkeypatch.chdir(here)
    with pytest.raises(SystemExit, match="SOURCE"):
        wanted()
    (tmp_path / "helpers" / "matmul_lab").mkdir(parents=True)
    assert wanted() == tmp_path.as_uri()
    (wheel := here / "matmul_lab-0.2.0-py3-none-any.whl").touch()
    assert wanted() == wheel.as_uri()


@pytest.mark.parametrize(
    ("present", "name"),
    [
        (GPU, "matmul-lab"),
        (CPU, "matmul-lab[simulator]"),
        ({**GPU, "numba-cuda": "0.19.2rc0"}, "matmul-lab[simulator]"),
    ],
)
def test_an_upload_is_installed_around_colabs_own_packages(monkeypatch, present, name):
    upload = {"matmul_lab-0.1.0-py3-none-any (1).whl": b"wheel"}
    wanted, *kept = pip_arguments(setup_cell(lessons.find()[0]), monkeypatch, present, upload)
    file = Path(urlparse(wanted.removeprefix(f"{name} @ ")).path)
    assert (file.name, file.read_bytes()) == ("matmul_lab-0.1.0-py3-none-any.whl", b"wheel")
    assert kept == ["numpy==2.0.2", "numba==0.60.0"]
    with pytest.raises(SystemExit, match="not a .zip"):
        pip_arguments(setup_cell(lessons.find()[0]), monkeypatch, present, {"notes.pdf": b""})


def with_source(source):
    return setup_cell(lessons.find()[0]).replace('SOURCE = ""', f"SOURCE = {source!r}")


def test_the_cell_pins_only_what_is_there_and_says_what_it_does(monkeypatch, capsys):
    wanted = pip_arguments(with_source("git+https://example.org/lab"), monkeypatch, present={})
    assert wanted == ["matmul-lab[simulator] @ git+https://example.org/lab"]
    assert capsys.readouterr().out.startswith("Installing the course")


def test_kaggle_takes_a_path_and_never_colabs_upload(monkeypatch, tmp_path):
    monkeypatch.setenv("KAGGLE_KERNEL_RUN_TYPE", "Interactive")
    with pytest.raises(SystemExit, match="as an input"):
        pip_arguments(with_source(""), monkeypatch)
    (wheel := tmp_path / "my course.whl").touch()
    wanted = pip_arguments(with_source(str(wheel)), monkeypatch, GPU)[0]
    assert wanted == f"matmul-lab @ {wheel.as_uri()}"


def test_an_exported_lesson_carries_a_library_that_works(tmp_path):
    assert main(["export", "colab", str(tmp_path)]) == 0
    path, scope = tmp_path / lessons.find()[0].name, {}
    exec(setup_cell(path), scope)
    zipfile.ZipFile(io.BytesIO(base64.b64decode(scope["SOURCE"][1]))).extractall(tmp_path / "site")
    code = """if True:
        import os, matmul_lab as lab
        assert lab.__file__.startswith(os.getcwd())
        assert lab.check(lab.matmul, shapes=[5]) and lab.ceilings() and lab.exercise("case-1")"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path / "site", check=True)
    assert ".ipynb)" not in path.read_text(encoding="utf-8")
    path.write_text("my notes")
    assert main(["export", "colab", str(tmp_path)]) == 1 and path.read_text() == "my notes"


def test_with_a_repository_lessons_install_from_it_and_have_badges(tmp_path, monkeypatch):
    (tmp_path / ".git").mkdir()
    folder, repo = tmp_path / "for class", "https://github.com/OWNER/NAME.git@spring"
    assert main(["export", "colab", str(folder), "--repo", repo]) == 0
    for lesson in lessons.find():
        title = nbformat.read(folder / lesson.name, 4).cells[0].source
        assert f"/github/OWNER/NAME/blob/spring/for%20class/{lesson.name})" in title
    wanted = pip_arguments(setup_cell(folder / lesson.name), monkeypatch, GPU)[0]
    assert wanted == f"matmul-lab @ git+{repo}"
    assert main(["export", "colab", str(tmp_path / "other"), "--repo", "not an address"]) == 1
