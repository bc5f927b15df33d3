"""A batch of marking that is stopped, in each way, and started again."""

import csv
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from matmul_lab.course.exports import classroom
from submissions import NAME, enrol

GRADE = [sys.executable, "-m", "matmul_lab", "grade", NAME, "--jobs", "2"]


def nbgrader(course, *words):
    subprocess.run([sys.executable, "-m", "nbgrader", *words], cwd=course, check=True)


def scores(course):
    nbgrader(course, "export")
    with open(course / "grades.csv", encoding="utf-8") as file:
        return {row["student_id"]: float(row["score"]) for row in csv.DictReader(file)}


@pytest.fixture
def course(tmp_path):
    classroom.export(tmp_path)
    nbgrader(tmp_path, "generate_assignment", NAME)
    return tmp_path


def test_no_mark_is_lost_and_nothing_is_left_running(course):
    due = enrol(course, ["blank", "right", "racy", "untiled", "unguarded", "miscounted"])
    for stop in (signal.SIGINT, signal.SIGKILL):
        with psutil.Popen(GRADE, cwd=course, stdout=subprocess.PIPE, process_group=0) as batch:
            next(line for line in batch.stdout if line.startswith(b"[1/"))
            time.sleep(2)
            family = batch.children(recursive=True)
            os.killpg(batch.pid, stop)
        _, alive = psutil.wait_procs(family, timeout=20)
        assert all(process.status() == psutil.STATUS_ZOMBIE for process in alive)
    done = len(list(course.glob("autograded/*/*/receipt.json")))
    assert 2 <= done < len(due)
    last = subprocess.run(GRADE, cwd=course, check=True, capture_output=True, text=True)
    assert last.stdout.startswith(f"{len(due) - done} to mark, and {done} marked before.")
    assert scores(course) == due
    assert len(list(course.glob("feedback/*/*/*.html"))) == len(due)


def test_nbgraders_own_commands_give_the_same_marks(course):
    due = enrol(course, ["untiled", "racy"])
    for saved in course.glob("submitted/*/*/Copy of *"):
        saved.rename(saved.with_name(f"{NAME}.ipynb"))
    nbgrader(course, "autograde", NAME)
    nbgrader(course, "generate_feedback", NAME)
    assert scores(course) == due
    assert all("linenos" in page.read_text("utf-8") for page in course.glob("feedback/*/*/*.html"))
