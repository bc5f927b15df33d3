"""Tests that install packages, start servers or kill processes. They run only when named."""

import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import pytest

from matmul_lab.course.exports import students


@pytest.fixture(autouse=True)
def scripts(monkeypatch):
    """nbgrader looks for alembic on the PATH."""
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=":")


@pytest.fixture(scope="session")
def shared():
    """A folder that every account can read, which pytest's own are not."""
    with tempfile.TemporaryDirectory(prefix="matmul-lab-") as folder:
        Path(folder).chmod(0o755)
        yield Path(folder)


@pytest.fixture(scope="session")
def repository(shared):
    """What `export students` writes, as a git repository."""
    students.export(folder := shared / "repository")
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for words in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "The course"]):
        subprocess.run([*git, *words], cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture(scope="session")
def new_python(shared):
    """Makes a virtual environment with some packages, and returns its Python."""

    def make(name, *packages, base=sys.executable):
        subprocess.run([base, "-m", "venv", "--without-pip", shared / name], check=True)
        python = shared / name / "bin" / "python"
        pip = [sys.executable, "-m", "pip", "--python", python, "install", "-q", "--no-compile"]
        subprocess.run([*pip, "pip", *packages], check=True)
        return python

    return make
