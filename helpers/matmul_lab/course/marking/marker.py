"""Mark one submission with nbgrader, and leave a receipt once all of that is safely done.

nbgrader takes a submission for marked as soon as its folder exists under `autograded/`, even if
it was killed in the middle. The receipt is written last, and says just what was marked.
"""

import contextlib
import hashlib
import json
import logging
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nbgrader.api import Gradebook, MissingEntry
from nbgrader.converters import Autograde, GenerateAssignment, GenerateFeedback, NbGraderException
from nbgrader.coursedir import CourseDirectory
from nbgrader.utils import find_all_files, rmtree
from traitlets.config.loader import Config, PyFileConfigLoader

from ...errors import InputError
from ...files import write_atomically
from .. import lessons
from ..exports import own
from ..judging.examination import TIMEOUT
from ..labs import notebooks as labs
from . import settings
from .submissions import handed_in

SCRATCH = ".grading"
_RECEIPT, _FORMAT = "receipt.json", 1


@dataclass(frozen=True)
class Mark:
    score: float
    most: float
    was_cut_off: bool  # whether the clock stopped one of the assignment's own cells


class _LastError(logging.Handler):
    """nbgrader logs the cause of a failure, and raises an error that only points to the log."""

    def __init__(self) -> None:
        super().__init__(logging.ERROR)
        self.cause = ""

    def emit(self, record: logging.LogRecord) -> None:
        if (text := record.getMessage().strip()).startswith("Traceback"):
            self.cause = text.splitlines()[-1]


class Marker:
    """One assignment of one course."""

    def __init__(self, course: Path, assignment: str) -> None:
        self.course, self.assignment = course, assignment
        self.config: Any = Config(
            PyFileConfigLoader("nbgrader_config.py", str(course)).load_config()
        )
        settings.add_steps(self.config)
        self.config.CourseDirectory.root = str(course)
        self._layout = CourseDirectory(config=self.config)

    def folder(self, stage: str, student: str = ".") -> Path:
        name = getattr(self._layout, f"{stage}_directory")
        return Path(self._layout.format_path(name, student, self.assignment))

    def students(self) -> list[str]:
        """Those who have handed something in."""
        folders = (self.course / self._layout.submitted_directory).glob("[!.]*")
        names = {path.name for path in folders} - {*self._layout.student_id_exclude.split(",")}
        return sorted(name for name in names if self.folder("submitted", name).is_dir())

    def _gradebook(self) -> Any:
        return Gradebook(self._layout.db_url, self._layout.course_id)

    def generate_lab(self) -> None:
        """Make a lab's notebook and enter its tests in the gradebook, if they have changed."""
        path = self.folder("source") / f"{self.assignment}.ipynb"
        master, old = labs.master(path.parent), path.read_bytes() if path.exists() else None
        if old and not labs.is_master(own.read(path)):
            raise InputError(f"The lab's notebook would take the place of {path}. Move that away.")
        if master != old:
            with self._gradebook() as book, contextlib.suppress(MissingEntry):
                for submission in book.assignment_submissions(self.assignment):
                    book.remove_submission(self.assignment, submission.student.id)
            shutil.rmtree(self.folder("release"), ignore_errors=True)
            write_atomically(path, master, overwrite=True)
        if not self.is_generated():
            self._convert(GenerateAssignment, ".")

    def is_generated(self) -> bool:
        if not any(self.folder("release").glob("*.ipynb")):
            return False
        with self._gradebook() as book:
            return any(found.name == self.assignment for found in book.assignments)

    def _digest(self, student: str) -> str:
        """Of a submission, and of the tests as they were last generated."""
        digest = hashlib.sha256()
        files = find_all_files(str(self.folder("submitted", student)), self._layout.ignore)
        files += find_all_files(str(self.folder("source")), [*self._layout.ignore, "*.ipynb"])
        for path in sorted(map(Path, files)):
            digest.update(path.name.encode(errors="replace") + path.read_bytes())
        with self._gradebook() as book:
            for notebook in book.find_assignment(self.assignment).notebooks:
                digest.update(str(sorted(c.checksum for c in notebook.source_cells)).encode())
        return digest.hexdigest()

    def _grades(self, student: str) -> str:
        """A digest of what a feedback page shows of the gradebook, which Formgrader may change."""
        with self._gradebook() as book:
            submission = book.find_submission(self.assignment, student)
            shown = [str(submission.late_submission_penalty)]
            for notebook in submission.notebooks:
                shown += [f"{notebook.name} {g.name} {g.score}" for g in notebook.grades]
                shown += [f"{notebook.name} {c.name} {c.comment}" for c in notebook.comments]
        return hashlib.sha256(json.dumps(sorted(shown)).encode()).hexdigest()

    def _receipt(self, student: str) -> Any:
        try:
            return json.loads((self.folder("autograded", student) / _RECEIPT).read_bytes())
        except (OSError, ValueError):
            return {}

    def has_feedback(self, student: str) -> bool:
        """Whether a marked submission has a page, and that shows its marks as they are now."""
        pages = self.folder("feedback", student).glob("*.html")
        return any(pages) and self._receipt(student).get("feedback") == self._grades(student)

    def mark_of(self, student: str) -> Mark | None:
        """None unless this very submission has been marked to the end."""
        folder = self.folder("autograded", student)
        try:
            if self._receipt(student).get("of") != self._digest(student):
                return None
            with self._gradebook() as book:
                submission = book.find_submission(self.assignment, student)
                score = max(0, submission.score - submission.late_submission_penalty)
                most = submission.max_score
        except (OSError, MissingEntry):
            return None
        cells = (cell for path in folder.glob("*.ipynb") for cell in own.read(path).cells)
        outputs = (o for c in cells if "nbgrader" in c.metadata for o in c.get("outputs", ()))
        return Mark(score, most, any(o.get("ename") == TIMEOUT for o in outputs))

    def forget(self, student: str) -> None:
        (self.folder("autograded", student) / _RECEIPT).unlink(missing_ok=True)

    def _stage(self, student: str, staged: Path) -> None:
        """Copy a submission, with its notebooks clean and under the names that they were given."""
        submitted = self.folder("submitted", student)
        if labs.is_lab(source := self.folder("source")):  # whose own files none of these may join
            notebook = labs.of_submission(submitted, source)
            write_atomically(staged / f"{self.assignment}.ipynb", notebook)
            for stamp in (
                *submitted.glob("timestamp.txt"),
                *submitted.glob("submission_secret.txt"),
            ):
                shutil.copy(stamp, staged)
            return
        shutil.copytree(submitted, staged, ignore=shutil.ignore_patterns("*.ipynb", _RECEIPT))
        wanted = {
            path.name: handed_in(submitted, path) for path in self.folder("release").glob("*.ipynb")
        }
        if not any(wanted.values()):
            there = ", ".join(sorted(path.name for path in submitted.glob("*.ipynb")))
            raise InputError(
                f"Expected {', '.join(wanted)} in {submitted}, which has {there or 'no notebook'}."
            )
        for name in filter(wanted.get, wanted):
            (staged / name).write_bytes(lessons.serialised(wanted[name]))

    def _convert(self, converter: Any, student: str, **layout: str) -> None:
        log = logging.Logger("nbgrader")
        log.addHandler(errors := _LastError())
        names = {"assignment_id": self.assignment, "student_id": student}
        course = CourseDirectory(config=self.config, **names, **layout)
        try:
            converter(course, config=self.config, log=log, force=True).start()
        except NbGraderException as error:
            raise InputError(f"nbgrader could not mark it: {errors.cause or error}") from None

    def _autograde(self, student: str) -> None:
        self.forget(student)
        staged = Path(self._layout.format_path(SCRATCH, student, self.assignment))
        try:
            if staged.exists():
                rmtree(staged)
            self._stage(student, staged)
            self._convert(Autograde, student, submitted_directory=SCRATCH)
        finally:
            shutil.rmtree(self.course / SCRATCH / student, ignore_errors=True)

    def mark(self, student: str) -> None:
        """Put its marks in the gradebook, unless they are there, and write its feedback."""
        receipt = {"format": _FORMAT, "of": self._digest(student)}
        if not self.mark_of(student):
            self._autograde(student)
        receipt["feedback"] = self._grades(student)
        self._convert(GenerateFeedback, student)
        (self.folder("feedback", student) / _RECEIPT).unlink(missing_ok=True)
        (path := self.folder("autograded", student) / _RECEIPT).unlink(missing_ok=True)
        write_atomically(path, json.dumps(receipt).encode())
