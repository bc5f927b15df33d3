"""Folders that hold the lessons under the names that version 0.1 gave them."""

import hashlib
import json
import os

import nbformat
import pytest
from nbformat.v4 import new_markdown_cell, new_notebook

import matmul_lab as lab
from matmul_lab.cli import main
from matmul_lab.course import lessons, renamed
from matmul_lab.course.exports import own


def write(path, text):
    nbformat.write(new_notebook(cells=[new_markdown_cell(text)]), path)
    return path.read_bytes()


@pytest.fixture
def opened(tmp_path, monkeypatch, capsys):
    """Runs `open` on a folder, in a course whose lessons are quick to copy."""
    monkeypatch.setattr(lessons, "for_learner", lambda lesson: b"blank")

    def run():
        assert main(["open", str(tmp_path), "--copy-only"]) == 0
        return capsys.readouterr().out

    return run


def test_a_worked_copy_takes_its_new_name_and_gets_no_blank_twin(tmp_path, opened):
    worked = {old: write(tmp_path / f"{old}.ipynb", old) for old in renamed.NEW_NAMES}
    assert "Your 06_matrix_vector.ipynb is now 07_part1_matrix_vector.ipynb" in opened()
    assert " 0 copied" in opened()
    assert sorted(os.listdir(tmp_path)) == [path.name for path in lessons.find()]
    for old, new in renamed.NEW_NAMES.items():
        assert (tmp_path / f"{new}.ipynb").read_bytes() == worked[old]


def test_an_untouched_copy_is_set_aside_for_todays_lesson(tmp_path, opened, monkeypatch):
    old = write(tmp_path / "10_capstone.ipynb", "as it was handed out")
    digest = hashlib.sha256(json.dumps(json.loads(old), sort_keys=True).encode()).hexdigest()
    monkeypatch.setattr(renamed, "_AS_HANDED_OUT", digest[:16])
    opened()
    assert (tmp_path / lessons.UNUSED / "10_capstone.ipynb").read_bytes() == old
    assert (tmp_path / "17_part3_capstone.ipynb").read_bytes() == b"blank"


def test_work_under_both_names_is_left_alone(tmp_path, opened):
    (tmp_path / "10_capstone.ipynb").write_bytes(b"not even JSON")
    new = write(tmp_path / "17_part3_capstone.ipynb", "later work")
    assert "You have both" in opened()
    assert (tmp_path / "10_capstone.ipynb").read_bytes() == b"not even JSON"
    assert (tmp_path / "17_part3_capstone.ipynb").read_bytes() == new


@pytest.mark.parametrize(
    ("name", "number"),
    [("4", "04"), ("09C", "16"), ("notebooks/06_matrix_vector.ipynb", "07"), ("11b", "21")],
)
def test_an_old_name_finds_its_lesson(name, number):
    assert [path.name[:2] for path in lessons.find([name])] == [number]


def test_an_unknown_name_lists_the_lessons():
    with pytest.raises(lab.InputError, match="04_part1_tiles"):
        lessons.find(["04b"])


def test_a_teachers_copy_still_replaces_its_lesson_and_its_links_follow(tmp_path):
    write(theirs := tmp_path / "06_matrix_vector.ipynb", "[Next](07_bug_hunt.ipynb#top)")
    found = own.all_lessons(tmp_path)
    assert found[7] == theirs and list(map(own.name_of, found)) == [p.name for p in lessons.find()]
    assert own.read_to_export(theirs).cells[0].source == "[Next](11_part2_bug_hunt.ipynb#top)"
