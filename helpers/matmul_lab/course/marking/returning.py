"""What goes back after marking: feedback to the students, and `grades.csv` to the teacher."""

import glob
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from nbgrader.api import MissingEntry
from nbgrader.exchange.default import ExchangeReleaseFeedback
from nbgrader.plugins import CsvExportPlugin
from nbgrader.preprocessors import ClearHiddenTests

from ..judging.examination import is_test
from .spreadsheet import write_spreadsheet
from .step import Step, folders_of

_COLUMNS = [
    "assignment",
    "duedate",
    "timestamp",
    "student_id",
    "last_name",
    "first_name",
    "email",
    "raw_score",
    "late_submission_penalty",
    "score",
    "max_score",
]


class KeepTestsHidden(Step, ClearHiddenTests):  # type: ignore[misc]
    """Leaves hidden tests off a feedback page, and unreleased files out of its folder."""

    def preprocess_cell(self, cell: Any, resources: Any, index: int) -> Any:
        return (
            super().preprocess_cell(cell, resources, index) if is_test(cell) else (cell, resources)
        )

    def preprocess(self, nb: Any, resources: Any) -> Any:
        folder = self.master("feedback", resources, resources["nbgrader"]["student"]).parent
        # nbgrader copies the notebook too, if the folder's name looks like a pattern.
        copied = [path.name for path in folder.glob("*.ipynb")]
        for name in (*self.held_back(resources), *copied):
            (folder / name).unlink(missing_ok=True)
        return super().preprocess(nb, resources)


class ReleaseCollected(ExchangeReleaseFeedback):  # type: ignore[misc]
    """The exchange knows only its own submissions, and nbgrader would stop at any other."""

    def copy_files(self) -> None:
        for folder in folders_of(self.coursedir, self.coursedir.feedback_directory):
            if all(Path(folder, n).exists() for n in ("timestamp.txt", "submission_secret.txt")):
                self.src_path = glob.escape(folder)
                super().copy_files()
            else:
                self.log.warning(
                    "Send the page in %s yourself: that work did not come through the exchange, so "
                    "its student cannot fetch feedback from there.",
                    folder,
                )


class Grades(CsvExportPlugin):  # type: ignore[misc]
    """nbgrader's own columns. It would write a comma or a formula in a name just as it is."""

    def _rows(self, book: Any) -> Iterator[list[object]]:
        tasks, students = ({*map(str, chosen)} for chosen in (self.assignment, self.student))
        for task in (task for task in book.assignments if not tasks or task.name in tasks):
            for who in (who for who in book.students if not students or who.id in students):
                try:
                    work = book.find_submission(task.name, who.id)
                    when, raw, penalty = work.timestamp, work.score, work.late_submission_penalty
                except MissingEntry:
                    when, raw, penalty = None, 0.0, 0.0
                person = [who.id, who.last_name, who.first_name, who.email]
                scores = [raw, penalty, max(0.0, raw - penalty), task.max_score]
                yield [task.name, task.duedate, when, *person, *scores]

    def export(self, gradebook: Any) -> None:
        self.log.info("Exporting grades to %s", path := self.to or "grades.csv")
        write_spreadsheet(Path(path), [_COLUMNS, *self._rows(gradebook)])
