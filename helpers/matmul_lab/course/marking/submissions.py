"""Put a submission back in the form in which it was released, with the student's work in it.

Colab ignores a cell's lock, and moves its id. So tests may have been deleted, copied or stripped of
nbgrader's metadata, and nbgrader would then leave their points out, or refuse the notebook.
"""

from typing import Any

from nbformat import v4
from nbgrader.utils import is_locked

from .. import lessons
from ..exports import own
from .step import Step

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
    """Where a released cell now is. Of several copies, the last counts, as it does in nbgrader."""
    for key in (_grade_id, _id):
        if key(released) and (found := [i for i, c in enumerate(cells) if key(c) == key(released)]):
            return found[-1]
    return None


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
    return v4.new_notebook(cells=cells, metadata=release.metadata)


class RestoreCells(Step):
    """It also drops the set-up cell, which has no place on a feedback page."""

    def preprocess(self, nb: Any, resources: Any) -> tuple[Any, Any]:
        release = self.master("release", resources)
        return restored(nb, own.read(release)) if release.exists() else nb, resources
