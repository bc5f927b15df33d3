"""Put a submission back in the form in which it was released, with the student's work in it.

Colab ignores a cell's lock, and moves its id. So tests may have been deleted, copied or stripped of
nbgrader's metadata, and nbgrader would then leave their points out, or refuse the notebook.
"""

import re
from pathlib import Path
from typing import Any

from nbformat import v4
from nbgrader.utils import is_locked

from ...errors import InputError
from .. import lessons
from ..exports import own
from .step import Step

# A student's HTML would run in the teacher's browser. An invisible character keeps it text.
_TAG = re.compile(r"<(?=[a-zA-Z/!?])")
_NEW_CELL: dict[str, Any] = {
    "code": v4.new_code_cell,
    "markdown": v4.new_markdown_cell,
    "raw": v4.new_raw_cell,
}


def _grade_id(cell: Any) -> str | None:
    name: str | None = (cell.metadata.get("nbgrader") or {}).get("grade_id")
    return name


def _id(cell: Any) -> str | None:
    name: str | None = cell.metadata.get("id") or cell.get("id")
    return name


def _is_setup(cell: Any) -> bool:
    return lessons.is_colab_setup(cell) or _id(cell) in ("colab-setup", "own-files")


def _bare(cell: Any) -> Any:
    """A cell without its outputs, or whatever else an editor has hung on it."""
    bare = _NEW_CELL[cell.cell_type](cell.source)
    if cell.cell_type != "code" and cell.get("attachments"):
        bare.attachments = cell.attachments
    return bare


def _place(released: Any, cells: list[Any]) -> int | None:
    """Where a released cell now is. Of several copies, the last of its own type counts."""
    for key in (_grade_id, _id):
        if key(released) and (found := [i for i, c in enumerate(cells) if key(c) == key(released)]):
            return max(found, key=lambda i: (cells[i].cell_type == released.cell_type, i))
    return None


def _work_in(notebook: Any, release: Any) -> tuple[str, ...]:
    """The text of its cells that is not in the release."""
    given = {cell.source.strip() for cell in release.cells} | {""}
    texts = (cell.source.strip() for cell in notebook.cells if not _is_setup(cell))
    return tuple(text for text in texts if text not in given)


def _is_copy(notebook: Any, release: Any) -> bool:
    """Whether it has most of the released cells, as a lesson or a page of notes would not."""
    places = [_place(cell, notebook.cells) for cell in release.cells if _grade_id(cell)]
    return 2 * places.count(None) < len(places)


def handed_in(folder: Path, released: Path) -> Any:
    """The notebook of a student's folder that has their work on this one; None if there is none.

    It may have any name, such as Colab's "Copy of a3.ipynb", and lie beside an untouched one.
    """
    release, others = own.read(released), {path.name for path in released.parent.glob("*.ipynb")}
    others.remove(released.name)
    paths = sorted(p for p in folder.glob("[!.]*") if p.suffix.lower() == ".ipynb")
    if len(paths) == 1 and not others:
        return own.read(paths[0])
    notebooks = {path.name: own.read(path) for path in paths if path.name not in others}
    copies = {n: nb for n, nb in notebooks.items() if n == released.name or _is_copy(nb, release)}
    works = {work: name for name, nb in copies.items() if (work := _work_in(nb, release))}
    if len(works) > 1:
        raise InputError(
            f"{' and '.join(works.values())} each have work in them. Leave only the one to be "
            f"marked in {folder}."
        )
    return next((copies[name] for name in (*works.values(), *copies)), None)


def restored(submitted: Any, release: Any) -> Any:
    theirs = [cell for cell in submitted.cells if not _is_setup(cell)]
    groups = [[_bare(cell)] for cell in theirs]
    missing = []
    for released in filter(_grade_id, release.cells):
        role, place = released.metadata.nbgrader, _place(released, theirs)
        if place is None and role.solution and not role.grade:
            continue  # its stub would undo an answer that is in a cell of the student's own
        cell = _bare(released if place is None or is_locked(released) else theirs[place])
        cell.metadata, cell.id = released.metadata, released.get("id", cell.id)
        missing.append(cell)
        if place is not None:  # those that were deleted come back just above it
            groups[place], missing = missing, []
    cells = [cell for group in (*groups, missing) for cell in group]
    given = {cell.source for cell in release.cells}
    for cell in cells:
        if cell.cell_type != "code" and cell.source not in given:
            cell.source = _TAG.sub("<\N{WORD JOINER}", cell.source)
    return v4.new_notebook(cells=cells, metadata=release.metadata)


class RestoreCells(Step):
    """It also drops the set-up cell, which has no place on a feedback page."""

    def preprocess(self, nb: Any, resources: Any) -> tuple[Any, Any]:
        release = self.master("release", resources)
        if not release.exists():
            return nb, resources
        work = handed_in(Path(resources["metadata"]["path"]), release)
        return restored(work, own.read(release)), resources
