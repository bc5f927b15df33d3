"""`matmul-lab export class`: an nbgrader course that holds the assignments."""

from pathlib import Path

from ...errors import InputError
from ...files import NOTEBOOKS, write_atomically
from .. import lessons
from . import own

ASSIGNMENTS = NOTEBOOKS / "assignments"

_CONFIG = '''\
"""nbgrader's settings for this course. Run nbgrader in this folder."""

from nbgrader.converters import GenerateAssignment
from nbgrader.preprocessors import ClearSolutions

from matmul_lab.course.stubs import ClearCudaSolutions

c = get_config()  # noqa: F821

c.CourseDirectory.course_id = "matmul-lab"

# The usual steps, with a C++ stub in place of a solution in a %%cuda cell.
c.GenerateAssignment.preprocessors = [
    ClearCudaSolutions if step is ClearSolutions else step
    for step in GenerateAssignment.preprocessors.default()
]

# Seconds for one cell. An endless loop in Python is then interrupted, and grading goes on.
c.Execute.timeout = 60
c.Execute.interrupt_on_timeout = True
'''


def _files(path: Path) -> dict[Path, bytes]:
    """An assignment that can set itself up in Colab, and the files that it names."""
    assignment = own.read(path)
    files = own.files_of(path, assignment)
    own.add_setup(assignment, {})
    lessons.clear_outputs(assignment)
    files[path.name] = lessons.serialised(assignment)
    return {Path("source", path.stem, name): content for name, content in files.items()}


def export(folder: Path, extra: Path | None = None) -> None:
    """Write the files of the course that `folder` lacks. Nothing is ever overwritten."""
    sources = own.joined([*ASSIGNMENTS.glob("*.ipynb")], own.notebooks(extra, "assignments"))
    if not sources:
        raise InputError(
            "The assignments hold their solutions, so they are not in the package that students "
            "install. Install Matmul Lab from a checkout of its repository, with "
            "`pip install -e`, and export from there."
        )
    files = {folder / name: content for path in sources for name, content in _files(path).items()}
    files[folder / "nbgrader_config.py"] = _CONFIG.encode()
    try:
        for path, content in files.items():
            write_atomically(path, content)
    except OSError as error:
        raise InputError(f"Cannot put the course in {folder}: {error.strerror}.") from None
