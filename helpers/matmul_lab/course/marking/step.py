"""What the course's steps for nbgrader share."""

from pathlib import Path
from typing import Any

from nbgrader.preprocessors import NbGraderPreprocessor


class Step(NbGraderPreprocessor):  # type: ignore[misc]
    def master(self, stage: str, resources: Any) -> Path:
        """The teacher's copy of the notebook in hand. `stage` is "source" or "release"."""
        course, names = self.parent.parent.coursedir, resources["nbgrader"]
        folder = course.format_path(getattr(course, f"{stage}_directory"), ".", names["assignment"])
        return Path(folder, f"{names['notebook']}.ipynb")
