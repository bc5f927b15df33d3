"""A lab as an nbgrader assignment, so that it is marked, shown and exported as any other is.

The teacher's notebook has a test cell for each run. A submission becomes a notebook with a cell
for each of its files.
"""

import html
import re
from pathlib import Path
from typing import Any

from nbformat import v4

from ...compiler.fingerprints import digest
from ...compiler.headers import read_file
from ...errors import InputError
from .. import lessons
from ..exports import own
from . import description
from .description import Run

FILE_MAGIC = "%%writefile "
_TITLE = "lab-title"
_KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}


def is_lab(source: Path) -> bool:
    return (source / description.FILE).is_file()


def _locked(cell: Any, name: str, points: float | None = None) -> Any:
    role = {"grade_id": name, "locked": True, "solution": False, "task": False}
    role |= {"grade": False} if points is None else {"grade": True, "points": points}
    cell.id, cell.metadata.nbgrader = name, {**role, "schema_version": 3}
    return cell


def _test(run: Run) -> Any:
    words = ", ".join(map(repr, [run.title, *filter(None, [run.data])]))
    readable = re.sub(r"[^a-z0-9]+", "-", f"{run.title} {run.data}".lower()).strip("-")[:50]
    cell = v4.new_code_cell(f"grading.require_lab(submission, {words})")
    return _locked(cell, f"{readable}-{digest(words)[:4]}", run.test.points)


def master(source: Path) -> bytes:
    """The teacher's notebook for the lab in a folder."""
    title = v4.new_markdown_cell(f"# {html.escape(source.name)}")
    imports = v4.new_code_cell("from matmul_lab import grading")
    cells = [_locked(title, _TITLE), _locked(imports, "imports")]
    cells += map(_test, description.read(source))
    return lessons.serialised(v4.new_notebook(cells=cells, metadata={"kernelspec": _KERNEL}))


def is_master(notebook: Any) -> bool:
    return any(cell.get("id") == _TITLE for cell in notebook.cells)


def _handed_in(folder: Path, names: list[str]) -> dict[str, Path]:
    """A file may lie in a subfolder. One that is alone of its kind may have been renamed."""
    files = [
        path
        for path in sorted(folder.rglob("*"))
        if path.is_file() and not path.is_symlink()
        if not any(part.startswith((".", "__MACOSX")) for part in path.relative_to(folder).parts)
    ]
    found = {}
    for name in names:
        suffix = Path(name).suffix.lower()
        fitting = [path for path in files if path.name.lower() == name.lower()]
        if not fitting and sum(other.lower().endswith(suffix) for other in names) == 1:
            fitting = [path for path in files if path.suffix.lower() == suffix]
        if len({path.read_bytes() for path in fitting}) > 1:
            rivals = " and ".join(str(path.relative_to(folder)) for path in fitting)
            raise InputError(f"{rivals} could each be {name}. Leave only one in {folder}.")
        if fitting:
            found[name] = fitting[0]
    if not found:
        there = ", ".join(path.name for path in files) or "no file"
        raise InputError(f"Expected {', '.join(names)} in {folder}, which has {there}.")
    return found


def of_submission(folder: Path, source: Path) -> bytes:
    """The notebook that is marked for the files in a student's folder."""
    names = [name for run in description.read(source) for name in run.test.submit]
    files = _handed_in(folder, list(dict.fromkeys(names)))
    cells = [f"{FILE_MAGIC}{name}\n{read_file(path).rstrip()}\n\n" for name, path in files.items()]
    cells.append(f'submission = {{f: open(f, encoding="utf-8").read() for f in {[*files]}}}')
    notebook = own.read(source / f"{source.name}.ipynb")
    notebook.cells[1:1] = map(v4.new_code_cell, cells)
    return lessons.serialised(notebook)
