"""The exported course, the whole way through nbgrader: generate, autograde, feedback and CSV."""

import csv
import html
import os
import re
import subprocess
import sys
import sysconfig

import nbformat
import pytest

from matmul_lab.course.exports import classroom
from matmul_lab.errors import InputError

NAMES = sorted(path.stem for path in classroom.ASSIGNMENTS.glob("*.ipynb"))
GRADED = "a1_thread_per_row"  # the quickest; test_assignments.py tries them all
ANSWERS = ("kernel", "launcher", "answer-1", "answer-2")
SPIN = "while K == 3: pass\n    ### BEGIN"  # the first thing that the test of any shape meets

# Each student's replacements in the right answers, the score out of 10, and words of the feedback.
STUDENTS = {
    "right": ({}, 10, "Passed on 5 shapes"),
    "blank": (None, 0, "It raised NotImplementedError"),
    "endless_python": ({"launcher": ("### BEGIN", SPIN)}, 7, "KeyboardInterrupt|Timeout"),
    "broken": ({"kernel": ("float sum", "flaot sum"), "answer-2": ("32", "3")}, 1, "CompileError"),
}

# Added to the course's settings, so that the endless cell alone need not wait its minute.
IMPATIENCE = f"""
def seconds_for(cell, launcher=[""]):
    if cell.id == "launcher":
        launcher[0] = cell.source
    return 1 if cell.id == "any-shape" and {SPIN[:12]!r} in launcher[0] else c.Execute.timeout

c.Execute.timeout_func = seconds_for
"""


def nbgrader(course, *args):
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])  # for alembic
    command, env = [sys.executable, "-m", "nbgrader", *args], {**os.environ, "PATH": path}
    done = subprocess.run(command, cwd=course, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def read(course, step, name):
    return nbformat.read(course / step / name / f"{name}.ipynb", 4)


def submit(course, name, student, changes):
    """Hand in the student's copy, with the right answers and then `changes` written into it."""
    notebook = read(course, "release", name)
    right = {cell.id: cell.source for cell in read(course, "source", name).cells}
    for cell in notebook.cells:
        if changes is not None and cell.id in ANSWERS:
            cell.source = right[cell.id].replace(*changes.get(cell.id, ("", "")))
    folder = course / "submitted" / student / name
    folder.mkdir(parents=True)
    nbformat.write(notebook, folder / f"{name}.ipynb")


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    pytest.importorskip("nbgrader")
    folder = tmp_path_factory.mktemp("class")
    classroom.export(folder)
    with open(folder / "nbgrader_config.py", "a", encoding="utf-8") as config:
        config.write(IMPATIENCE)
    nbgrader(folder, "generate_assignment", "*")
    return folder


@pytest.fixture(scope="module")
def scores(course):
    """By assignment and student. All are graded at once, since nbgrader is slow to start."""
    for student, (changes, _, _) in STUDENTS.items():
        submit(course, GRADED, student, changes)
    nbgrader(course, "autograde", GRADED)
    nbgrader(course, "export")
    with open(course / "grades.csv", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert {float(row["max_score"]) for row in rows} == {10}
    return {(row["assignment"], row["student_id"]): float(row["score"]) for row in rows}


@pytest.mark.parametrize("name", NAMES)
def test_student_copies_hold_no_solutions(course, name):
    released = {cell.id: cell.source for cell in read(course, "release", name).cells}
    secret = re.compile(r"BEGIN (?:SOLUTION|HIDDEN TESTS)\n(.*?)\n[^\n]*END ", re.DOTALL)
    found = [
        (c.id, s) for c in read(course, "source", name).cells for s in secret.findall(c.source)
    ]
    assert len(found) >= 8
    for cell, text in found:
        assert set(text.splitlines()) & set(released[cell].splitlines()) <= {""}
    assert "// YOUR CODE HERE" in released["kernel"]
    assert "raise" not in released["kernel"]
    assert "google.colab" in list(released.values())[1]


def test_each_kind_of_submission_loses_the_right_points(course, scores):
    got = {student: scores[GRADED, student] for student in STUDENTS}
    assert got == {student: score for student, (_, score, _) in STUDENTS.items()}
    nbgrader(course, "generate_feedback", GRADED)
    for student, (_, _, words) in STUDENTS.items():
        page = course / "feedback" / student / GRADED / f"{GRADED}.html"
        assert re.search(words, html.unescape(page.read_text(encoding="utf-8"))), student


def test_an_instructors_files_are_kept(tmp_path):
    classroom.export(tmp_path)
    files = sorted(path for path in tmp_path.rglob("*") if path.is_file())
    assert len(files) == len(NAMES) + 1
    for path in files:
        path.write_text("mine")
    files[-1].unlink()
    classroom.export(tmp_path)
    assert [path.read_bytes() == b"mine" for path in files] == [True] * len(NAMES) + [False]


def test_it_needs_a_checkout(tmp_path, monkeypatch):
    monkeypatch.setattr(classroom, "ASSIGNMENTS", tmp_path / "absent")
    with pytest.raises(InputError, match="from a checkout"):
        classroom.export(tmp_path / "class")
    assert not (tmp_path / "class").exists()


def test_a_file_in_the_way(tmp_path):
    (tmp_path / "class").touch()
    with pytest.raises(InputError, match="Cannot put the course"):
        classroom.export(tmp_path / "class")
