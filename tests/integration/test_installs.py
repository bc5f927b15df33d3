"""The set-up cell, with real pip in a bare environment. A variable stands in for Colab itself."""

import json
import os
import subprocess

import nbformat

from matmul_lab.cli import main
from matmul_lab.course import lessons
from matmul_lab.course.exports import classroom

_RUN = """
import json, sys
from IPython import InteractiveShell
for source in json.load(sys.stdin):
    InteractiveShell.instance().run_cell(source).raise_error()
"""


def run_in_colab(python, sources):
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(
        [python, "-c", _RUN],
        input=json.dumps(sources),
        env=env | {"COLAB_RELEASE_TAG": "stand-in", "PIP_COMPILE": "false"},
        cwd=python.parent,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "The course is installed." in done.stdout
    return done.stdout


def code_of(path):
    return [cell.source for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]


def test_a_lesson_installs_from_a_git_url(new_python, repository, tmp_path):
    assert main(["export", "colab", str(tmp_path), "--repo", f"{repository.as_uri()}@main"]) == 0
    setup, *rest = code_of(tmp_path / lessons.find()[0].name)
    assert "git+file://" in setup
    assert "Passed on" in run_in_colab(new_python("from-git", "ipython"), [setup, *rest])


def test_an_assignment_installs_the_library_that_it_carries(new_python, tmp_path):
    classroom.export(tmp_path)
    (path,) = tmp_path.glob("source/a6_*/*.ipynb")  # which needs the host's C++ files too
    assert run_in_colab(new_python("carried", "ipython"), code_of(path)).count("Passed on") == 6
