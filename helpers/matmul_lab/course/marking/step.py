"""What the course's steps for nbgrader share."""

import glob
import os
from pathlib import Path
from typing import Any

from nbgrader.preprocessors import NbGraderPreprocessor


def files_in(folder: Path) -> dict[str, Path]:
    """All but its notebooks, by their paths within it."""
    paths = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".ipynb")
    return {path.relative_to(folder).as_posix(): path for path in paths}


def folders_of(course: Any, stage: str) -> list[str]:
    """Those of the chosen student and assignment. Only a name that no folder has is a pattern."""
    named = course.format_path(stage, course.student_id or "*", course.assignment_id)
    pattern = named.replace(course.root, glob.escape(course.root), 1)
    return [named] if os.path.isdir(named) else sorted(glob.glob(pattern))


class Step(NbGraderPreprocessor):  # type: ignore[misc]
    def master(self, stage: str, resources: Any, student: str = ".") -> Path:
        """The notebook in hand, at a stage such as "source" or "release"."""
        course, names = self.parent.parent.coursedir, resources["nbgrader"]
        stage = getattr(course, f"{stage}_directory")
        folder = course.format_path(stage, student, names["assignment"])
        return Path(folder, f"{names['notebook']}.ipynb")

    def held_back(self, resources: Any) -> set[str]:
        """The assignment's files that students were not given."""
        source, release = (self.master(stage, resources).parent for stage in ("source", "release"))
        return files_in(source).keys() - files_in(release).keys()
