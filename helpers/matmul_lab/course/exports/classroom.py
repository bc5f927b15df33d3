"""`matmul-lab export class`: an nbgrader course that holds the assignments."""

from pathlib import Path

import nbformat

from ...errors import InputError
from ...files import NOTEBOOKS, write_atomically
from .. import lessons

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


def _with_setup(path: Path) -> bytes:
    """An assignment, with the lessons' cell that installs the course in Colab after its title."""
    assignment, lesson = (nbformat.read(file, 4) for file in (path, lessons.find()[0]))
    setup = [cell for cell in lesson.cells if lessons.is_colab_setup(cell)]
    assignment.cells[1:1] = setup
    lessons.clear_outputs(assignment)
    return lessons.serialised(assignment)


def export(folder: Path) -> None:
    """Write the files of the course that `folder` lacks. Nothing is ever overwritten."""
    sources = sorted(ASSIGNMENTS.glob("*.ipynb"))
    if not sources:
        raise InputError(
            "The assignments hold their solutions, so they are not in the package that students "
            "install. Install Matmul Lab from a checkout of its repository, with "
            "`pip install -e`, and export from there."
        )
    files = {folder / "source" / path.stem / path.name: _with_setup(path) for path in sources}
    files[folder / "nbgrader_config.py"] = _CONFIG.encode()
    try:
        for path, content in files.items():
            write_atomically(path, content)
    except OSError as error:
        raise InputError(f"Cannot put the course in {folder}: {error.strerror}.") from None
