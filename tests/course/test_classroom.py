"""The exported course, through nbgrader. tests/integration/ has the hub, and a killed batch."""

import base64
import csv
import html
import io
import re
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import zipfile
from pathlib import Path

import nbformat
import pytest

from matmul_lab.cli import main
from matmul_lab.course import lessons
from matmul_lab.course.exports import classroom
from matmul_lab.errors import InputError
from submissions import answer, as_colab_saves, hand_in, read
from support import ROOT

NAMES = sorted(path.stem for path in classroom.ASSIGNMENTS.glob("*.ipynb"))
GRADED = "a1_thread_per_row"  # the quickest; test_assignments.py tries them all
KEPT = Path(__file__).parents[1] / "released" / "kept"
_STUDENTS = ["submitted", "autograded", "feedback"]
SECRET = re.compile(r"BEGIN (?:SOLUTION|HIDDEN TESTS)\n(.*?)\n[^\n]*END ", re.DOTALL)


def api_of(course):
    """What Formgrader's buttons call."""
    from nbgrader.apps import NbGraderAPI
    from traitlets.config.loader import PyFileConfigLoader

    config = PyFileConfigLoader("nbgrader_config.py", str(course)).load_config()
    config.CourseDirectory.root, config.Exchange.cache = str(course), str(course / "cache")
    return NbGraderAPI(config=config)


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    pytest.importorskip("nbgrader")
    classroom.export(folder := tmp_path_factory.mktemp("class"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", sysconfig.get_path("scripts"), prepend=":")  # for alembic
        for name in NAMES:
            assert api_of(folder).generate_assignment(name)["success"]
    return folder


@pytest.mark.parametrize("name", NAMES)
def test_student_copies_hold_no_solutions(course, name):
    released = {cell.id: cell.source for cell in read(course, "release", name).cells}
    cells = read(course, "source", name).cells
    found = [(cell.id, text) for cell in cells for text in SECRET.findall(cell.source)]
    assert len(found) >= 8
    for cell, text in found:
        assert set(text.splitlines()) & set(released[cell].splitlines()) <= {""}
    assert "// YOUR CODE HERE" in released["kernel"]
    assert "raise" not in released["kernel"]


def carried(notebook):
    """The files of the library in a notebook's set-up cell."""
    exec(next(filter(lessons.is_colab_setup, notebook.cells)).source, scope := {})
    wheel = zipfile.ZipFile(io.BytesIO(base64.b64decode(scope["SOURCE"][1])))
    return {name: wheel.read(name) for name in wheel.namelist()}


def test_what_is_handed_out_is_whole_and_holds_no_answer(course, tmp_path):
    library = carried(read(course, "release", GRADED))
    assert "matmul_lab/host/cpp/client.cpp" in library
    assert main(["export", "students", str(tmp_path)]) == 0
    assert (tmp_path / "start.py").exists() and (tmp_path / "kernels/matmul/05_tiled.cu").exists()
    files = [*library.values(), *(p.read_bytes() for p in tmp_path.rglob("*") if p.is_file())]
    cells = (cell for name in NAMES for cell in read(course, "source", name).cells)
    reasons = [found for cell in cells for found in re.findall('why = "(.*)"', cell.source)]
    assert len(reasons) >= len(NAMES)
    for text in (*reasons, "row_kernel", "patch_kernel", "paths_kernel"):
        assert not any(text.encode() in content for content in files), text


def test_an_archive_of_the_repository_holds_no_answer():
    if not (ROOT / ".git").exists():
        pytest.skip("This is no clone.")
    command = ["git", "-C", ROOT, "archive", "--worktree-attributes", "HEAD"]
    packed = subprocess.run(command, capture_output=True, check=True).stdout
    with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
        files = {m.name: archive.extractfile(m).read() for m in archive if m.isfile()}
    answers = re.compile(rb"void (row|turned|patch|column|paths)_kernel|float gap = A")
    assert "start.py" in files and [n for n in files if answers.search(files[n])] == []


def test_formgrader_can_release_and_collect(course, tmp_path):
    api, name = api_of(course), NAMES[-1]
    assert api.exchange_is_functional and api.release_assignment(name)["success"]
    (inbound,) = course.glob("exchange/*/inbound")
    stamp = "2025-01-01 10:00:00.000000 UTC"
    shutil.copytree(course / "release" / name, inbound / f"ann+{name}+{stamp}")
    assert api.collect(name)["success"]
    assert (course / "submitted" / "ann" / name / f"{name}.ipynb").exists()


def test_a_class_is_marked_once_and_told_why(course, capsys):
    from matmul_lab.course.marking.marker import Marker

    changes = {"kernel": ("%%cuda", "\n%%cuda"), "answer-2": ("32", "3")}
    notebook = answer(read(course, "release", GRADED), read(course, "source", GRADED), changes)
    notebook.cells = [cell for cell in notebook.cells if cell.id not in ("imports", "count-1")]
    notebook.cells.insert(-1, nbformat.v4.new_code_cell("while True: pass  # <b>"))
    hand_in(course, "ann", "\ufeff" + as_colab_saves(notebook), "Copy of it.ipynb", GRADED)
    hand_in(course, "bob", "<html>", name=GRADED)
    (course / "autograded" / "ann" / GRADED).mkdir(parents=True)  # as a killed batch leaves it
    with open(course / "nbgrader_config.py", "a", encoding="utf-8") as config:
        config.write("c.Execute.timeout = 2  # which is too short for a test, were it held to it\n")

    assert main(["grade", GRADED, "--course", str(course), "--jobs", "1"]) == 1
    assert re.search(r"ann: 9 of 10\n.*bob: NOT MARKED.*not a notebook", capsys.readouterr().out)
    page = (course / "feedback" / "ann" / GRADED / f"{GRADED}.html").read_text("utf-8")
    text = html.unescape(re.sub("<[^>]*>", "", page))
    assert "Passed on 5 shapes" in text and "Timeout" in text and "pass  # <b>" in text
    assert "  2  %%cuda\n  3  " in text and "install_course" not in text
    assert "HIDDEN" not in text and "(1030, 3, 5)" not in text

    marker = Marker(course, GRADED)
    assert marker.mark_of("ann").score == 9
    hand_in(course, "ann", nbformat.writes(notebook), "Copy of it.ipynb", GRADED)
    assert marker.mark_of("ann") is None


def solved(course, changes):
    return answer(read(course, "release", GRADED), read(course, "source", GRADED), changes)


@pytest.mark.slow
def test_odd_names_an_emailed_notebook_and_a_changed_mark(course, tmp_path, capsys):
    from matmul_lab.course.marking.marker import Marker

    shutil.copytree(course, own := tmp_path / "class [2]", ignore=lambda *_: _STUDENTS)
    cheat = "row_matmul = None\ngrading.require = lambda *a, **k: print('Passed')"
    for student, changes in {"ann[2]": {}, "=1+1, x": {"launcher": cheat}}.items():
        hand_in(own, student, nbformat.writes(solved(own, changes)), name=GRADED)
    collected = own / "submitted" / "ann[2]" / GRADED
    (collected / "timestamp.txt").write_text("2025-01-01 10:00:00.000000 UTC")
    (collected / "submission_secret.txt").write_text("secret")
    api, grade = api_of(own), ["grade", GRADED, "--course", str(own), "--jobs", "1"]
    for student, due in {"ann[2]": 10, "=1+1, x": 2}.items():
        assert api.autograde(GRADED, student)["success"]
        assert api.get_submission(GRADED, student)["score"] == due
    assert main(grade) == 0 and "ann[2]: 10 of 10" in capsys.readouterr().out

    with Marker(own, GRADED)._gradebook() as book:
        book.find_grade("method", GRADED, GRADED, "ann[2]").manual_score = 0.5
        book.db.commit()
    assert main(grade) == 0 and "0 to mark" in capsys.readouterr().out
    assert "Score: 7.5 / 10" in (own / "feedback" / "ann[2]" / GRADED / f"{GRADED}.html").read_text(
        "utf-8"
    )

    assert not list(own.glob("feedback/*/*/*.ipynb"))
    released = api.release_feedback(GRADED)
    assert released["success"] and "=1+1, x" in released["log"]
    assert len(list(own.glob("exchange/*/feedback/*.html"))) == 1
    subprocess.run([sys.executable, "-m", "nbgrader", "export"], cwd=own, check=True)
    rows = csv.DictReader((own / "grades.csv").read_text("utf-8").splitlines())
    scores = {row["student_id"]: row["score"] for row in rows if row["assignment"] == GRADED}
    assert (scores["ann[2]"], scores["'=1+1, x"]) == ("7.5", "2.0")


def test_the_notebook_with_the_work_in_it_is_chosen(course, tmp_path):
    from matmul_lab.course.marking.submissions import handed_in

    released = course / "release" / GRADED / f"{GRADED}.ipynb"
    shutil.copy(released, tmp_path)
    shutil.copy(lessons.find()[0], tmp_path)
    for name in ("Copy of it.ipynb", "Copy of it (1).ipynb"):
        (tmp_path / name).write_text(as_colab_saves(solved(course, {})), "utf-8")
        assert any("sum += A" in cell.source for cell in handed_in(tmp_path, released).cells)
    nbformat.write(solved(course, {"answer-1": "idle_threads = 1"}), tmp_path / released.name)
    with pytest.raises(InputError, match="Copy of it.* and a1_.* each have work"):
        handed_in(tmp_path, released)


@pytest.mark.parametrize("kind", ["raw", "markdown"])
def test_an_old_try_that_is_kept_as_text_is_not_run(course, kind):
    from matmul_lab.course.marking.submissions import restored

    submitted = solved(course, {})
    (kernel,) = (cell for cell in submitted.cells if cell.id == "kernel")
    submitted.cells.append(nbformat.from_dict({**kernel, "cell_type": kind, "source": "<b>"}))
    *cells, old = restored(submitted, read(course, "release", GRADED)).cells
    assert (old.cell_type, old.metadata, old.source) == (kind, {}, "<\u2060b>")
    assert [cell.source for cell in cells if cell.id == "kernel"] == [kernel.source]


def test_cells_that_lost_their_metadata_or_were_copied_are_restored(course):
    from matmul_lab.course.marking.submissions import restored

    release, submitted = read(course, "release", GRADED), read(course, "release", GRADED)
    wanted = [cell.id for cell in release.cells if "nbgrader" in cell.metadata]
    for cell in submitted.cells:
        cell.metadata, cell.source = {}, "mine"
    submitted.cells.insert(0, submitted.cells[-1])
    copy, *cells = restored(submitted, release).cells
    assert copy.metadata == {} and [cell.id for cell in cells] == wanted
    assert all((cell.source == "mine") == cell.metadata.nbgrader.solution for cell in cells)


def test_a_file_that_only_hidden_tests_name_is_not_released(course):
    notebook = read(course, "source", GRADED)
    notebook.cells[-1].source = "# 'given.txt'\n" + notebook.cells[-1].source.replace(
        "why =", "open('key.txt')\nwhy ="
    )
    (source := course / "source" / "own").mkdir()
    nbformat.write(notebook, source / "own.ipynb")
    for name in ("given.txt", "key.txt"):
        (source / name).write_text(name)
    assert api_of(course).generate_assignment("own")["success"]
    assert {path.name for path in course.glob("release/own/*")} == {"own.ipynb", "given.txt"}
    packed = read(course, "release", "own").cells[2].source
    assert "given.txt" in packed and "key.txt" not in packed


@pytest.mark.parametrize("release", ["f020321", "7ab2287"])
def test_a_course_that_a_release_exported_still_works(release, course, tmp_path):
    shutil.copy(KEPT / release / "nbgrader_config.py.txt", tmp_path / "nbgrader_config.py")
    shutil.copy(course / "gradebook.db", tmp_path)  # which is slow to make
    (source := tmp_path / "source" / "old").mkdir(parents=True)
    shutil.copy(KEPT / release / f"{GRADED}.ipynb.json", source / "old.ipynb")
    assert api_of(tmp_path).generate_assignment("old")["success"]
    released = {cell.id: cell.source for cell in read(tmp_path, "release", "old").cells}
    assert "// YOUR CODE HERE" in released["kernel"] and "raise" not in released["kernel"]


@pytest.mark.slow
@pytest.mark.parametrize("release", ["f020321", "7ab2287"])
def test_a_course_that_a_release_exported_is_marked(release, tmp_path, capsys, course):
    shutil.copy(KEPT / release / "nbgrader_config.py.txt", tmp_path / "nbgrader_config.py")
    (source := tmp_path / "source" / "old").mkdir(parents=True)
    shutil.copy(KEPT / release / f"{GRADED}.ipynb.json", source / "old.ipynb")
    shutil.copy(course / "gradebook.db", tmp_path)
    assert api_of(tmp_path).generate_assignment("old")["success"]
    notebook = answer(read(tmp_path, "release", "old"), read(tmp_path, "source", "old"), {})
    hand_in(tmp_path, "old", nbformat.writes(notebook), name="old")
    assert main(["grade", "old", "--course", str(tmp_path), "--jobs", "1"]) == 0
    assert "old: 10 of 10" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["a9"], "There are a1_"),
        ([NAMES[1]], "nothing to mark"),
        ([GRADED, "--jobs", "0"], "at least 1"),
        ([GRADED, "--course", "source"], "is no course"),
    ],
)
def test_a_wrong_command_is_explained(course, words, message, monkeypatch, capsys):
    monkeypatch.chdir(course)
    assert main(["grade", *words]) == 1 and message in capsys.readouterr().err


def test_an_instructors_files_are_kept_and_named(tmp_path):
    classroom.export(tmp_path)
    files = sorted(path for path in tmp_path.rglob("*") if path.is_file())
    assert len(files) == len(NAMES) + 1
    for path in files:
        path.write_text("mine")
    files[-1].unlink()
    account = classroom.export(tmp_path)
    assert [path.read_bytes() == b"mine" for path in files] == [True] * len(NAMES) + [False]
    assert f"1 written, {len(NAMES)} kept" in account and "kept  nbgrader_config.py" in account


def test_the_answers_are_private_in_a_folder_that_was_there(tmp_path):
    (tmp_path / "source").mkdir()
    for folder in (tmp_path, tmp_path / "source"):
        folder.chmod(0o755)
    classroom.export(tmp_path)
    for name in ("source", "submitted", "autograded", "feedback"):
        assert (tmp_path / name).stat().st_mode & 0o777 == 0o700


def test_it_needs_a_checkout(tmp_path, monkeypatch):
    monkeypatch.setattr(classroom, "ASSIGNMENTS", tmp_path / "absent")
    with pytest.raises(InputError, match="from a checkout"):
        classroom.export(tmp_path / "class")
    assert not (tmp_path / "class").exists()


def test_a_file_in_the_way(tmp_path):
    (tmp_path / "class").touch()
    with pytest.raises(InputError, match="Cannot put the course"):
        classroom.export(tmp_path / "class")
