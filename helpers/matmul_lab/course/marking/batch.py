"""`matmul-lab grade`: mark a class on every core, in a way that can be killed and started again."""

import contextlib
import multiprocessing
import os
import sqlite3
import sys
import threading
from collections.abc import Generator, Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, as_completed
from pathlib import Path

from ... import confinement
from ...errors import InputError, LabError
from ...runtime.specs import cpu_cores
from ..exports import classroom
from ..judging.processes import collect_less_garbage, family, kill
from ..labs.notebooks import is_lab
from .marker import SCRATCH, Mark, Marker


def _start_worker(log: Path) -> None:
    """A worker never outlives its batch. Nor does it see Ctrl+C, which would fail a right test."""

    def follow_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            kill(family(os.getpid())[::-1])

    if sys.platform != "win32":
        os.setsid()
    with open(log, "ab") as file:  # for the warnings of nbgrader's libraries, and of the kernels
        os.dup2(file.fileno(), sys.stderr.fileno())
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    collect_less_garbage()
    threading.Thread(target=follow_parent, daemon=True).start()


def _mark(course: Path, assignment: str, student: str) -> str:
    """Why it could not be marked; "" if it was."""
    try:
        Marker(course, assignment).mark(student)
    except Exception as error:  # one strange file must not stop the class
        return str(error) if isinstance(error, LabError) else repr(error)
    return ""


@contextlib.contextmanager
def _alone_in(course: Path) -> Iterator[None]:
    """SQLite's lock works on any system, and ends with its process."""
    (course / SCRATCH).mkdir(exist_ok=True)
    with contextlib.closing(sqlite3.connect(course / SCRATCH / ".lock", timeout=1)) as lock:
        try:
            lock.execute("BEGIN EXCLUSIVE")
        except sqlite3.OperationalError:
            raise InputError(f"Another `matmul-lab grade` is at work in {course}.") from None
        yield


def _results(
    marker: Marker, students: list[str], jobs: int
) -> Generator[tuple[str, str], None, None]:
    """Each student, as soon as done, with what `_mark` says."""
    context, log = multiprocessing.get_context("spawn"), marker.course / SCRATCH / ".log"
    with ProcessPoolExecutor(jobs, context, _start_worker, (log,)) as pool:
        try:
            work = {pool.submit(_mark, marker.course, marker.assignment, s): s for s in students}
            for future in as_completed(work):
                yield work[future], future.result()
        except BaseException as error:
            kill([p for worker in context.active_children() for p in family(worker.pid)])
            if isinstance(error, BrokenExecutor | KeyboardInterrupt):
                raise KeyboardInterrupt("Stopped. The same command goes on from here.") from None
            raise


def _described(mark: Mark) -> str:
    warning = "  The clock stopped a cell: see the feedback." * mark.was_cut_off
    return f"{mark.score:g} of {mark.most:g}{warning}"


def _open(course: Path, assignment: str) -> Marker:
    if is_lab(course / "source" / assignment):
        classroom.configure(course)
    if not (course / "nbgrader_config.py").is_file():
        raise InputError(f"{course} is no course. Run this in the folder that `export class` made.")
    marker = Marker(course, assignment)
    if is_lab(marker.folder("source")):
        with _alone_in(course):
            marker.generate_lab()
    if not assignment or not any(marker.folder("source").glob("*.ipynb")):
        names = ", ".join(sorted(p.name for p in (course / "source").glob("[!.]*")))
        raise InputError(f"There is no assignment {assignment!r}. There are {names}.")
    if not marker.is_generated():
        raise InputError(f"First run `nbgrader generate_assignment {assignment} --force`.")
    if not marker.students():
        raise InputError(
            f"There is nothing to mark. Collect the submissions, or put each in "
            f"{marker.folder('submitted', 'STUDENT')}."
        )
    return marker


def grade(course: Path, assignment: str, jobs: int | None = None, force: bool = False) -> bool:
    """Mark what is new or changed, or with `force` all. Returns whether all have marks."""
    if jobs is not None and jobs < 1:
        raise InputError(f"--jobs must be at least 1, not {jobs}.")
    marker, failed = _open(course, Path(assignment).name), []
    with _alone_in(course):
        students = marker.students()
        for student in students if force else ():  # first, so that a restart needs no `force`
            marker.forget(student)
        waiting = [student for student in students if not marker.mark_of(student)]
        print(
            f"{len(waiting)} to mark, and {len(students) - len(waiting)} marked before.", flush=True
        )
        if waiting and (warning := confinement.shortfall()):
            print(warning, flush=True)
        if stale := [s for s in students if s not in waiting and not marker.has_feedback(s)]:
            print(f"{len(stale)} of those need new feedback.", flush=True)
            waiting += stale
        with contextlib.closing(_results(marker, waiting, jobs or cpu_cores())) as results:
            for done, (student, reason) in enumerate(results, 1):
                if not reason and (mark := marker.mark_of(student)):
                    outcome = _described(mark)
                else:
                    outcome = f"NOT MARKED. {reason or 'It changed while it was being marked.'}"
                    failed.append(student)
                print(f"[{done}/{len(waiting)}] {student}: {outcome}", flush=True)
    print(f"{len(students) - len(failed)} of {len(students)} have their marks and feedback.")
    if failed:
        print(f"Not marked: {', '.join(sorted(failed))}")
    return not failed
