"""`matmul-lab export class`: an nbgrader course that holds the assignments."""

from pathlib import Path

from ...errors import InputError
from ...files import NOTEBOOKS, write_atomically
from .. import lessons
from . import colab, own

ASSIGNMENTS = NOTEBOOKS / "assignments"
_PRIVATE = ("source", "submitted", "autograded", "feedback")  # from other accounts

_CONFIG = '''\
"""nbgrader's settings for this course. Run nbgrader in this folder."""

import os
from pathlib import Path

from matmul_lab.course.marking.settings import add_steps

c = get_config()  # noqa: F821
here = Path(__file__).resolve().parent

c.CourseDirectory.course_id = "matmul-lab"
c.CourseDirectory.root = str(here)

# Where Release puts an assignment, and Collect finds the submissions. For students to use it, name
# a folder that they can write to, outside this one. The hub's settings do so, by this variable.
c.Exchange.root = os.environ.get("MATMUL_LAB_EXCHANGE") or str(here / "exchange")

# Seconds for a cell of a student's own Python. A test is limited by its work instead.
c.Execute.timeout = 60
c.Execute.interrupt_on_timeout = True

add_steps(c)
'''


def configure(folder: Path) -> None:
    """Make a folder a course with no assignments of ours, unless it is one."""
    write_atomically(folder / "nbgrader_config.py", _CONFIG.encode())


def _files(path: Path) -> dict[Path, bytes]:
    """An assignment that can set itself up in Colab, and the files that it names."""
    assignment = own.read_to_export(path)
    files = own.files_of(path, assignment)
    own.add_setup(assignment, {})
    colab.carry_library(assignment)
    lessons.clear_outputs(assignment)
    files[path.name] = lessons.serialised(assignment)
    return {Path("source", path.stem, name): content for name, content in files.items()}


def _account(folder: Path, written: list[Path], kept: list[Path]) -> str:
    if not kept:
        return f"Exported to {folder}"
    heading = (
        f"{folder} has a course already: {len(written)} written, {len(kept)} kept as they were."
    )
    lines = [f"  wrote {name}" for name in written] + [f"  kept  {name}" for name in kept]
    return "\n".join([heading, *lines, "To renew a file, move it away and export again."])


def export(folder: Path, extra: Path | None = None) -> str:
    """Write the files of the course that `folder` lacks, and say which. Nothing is overwritten."""
    sources = own.joined([*ASSIGNMENTS.glob("*.ipynb")], own.notebooks(extra, "assignments"))
    if not sources:
        raise InputError(
            "The assignments hold their solutions, so they are not in the package that students "
            "install. Install Matmul Lab from a checkout of its repository, with "
            "`pip install -e`, and export from there."
        )
    files = {name: content for path in sources for name, content in _files(path).items()}
    files[Path("nbgrader_config.py")] = _CONFIG.encode()
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        for private in (folder / name for name in _PRIVATE):  # for a folder that was there already
            private.mkdir(exist_ok=True)
            private.chmod(private.stat().st_mode & ~0o077)
        written = [name for name in files if write_atomically(folder / name, files[name])]
        (folder / "exchange").mkdir(exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot put the course in {folder}: {error.strerror}.") from None
    return _account(folder, written, [name for name in files if name not in written])
