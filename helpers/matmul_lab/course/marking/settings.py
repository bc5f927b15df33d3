"""The course's own steps, which a class's `nbgrader_config.py` adds to nbgrader's."""

from typing import Any

from nbgrader.converters import Autograde, GenerateAssignment
from nbgrader.preprocessors import ClearSolutions

from ..cell_magics import is_cuda
from ..stubs import ClearCudaSolutions
from .feedback import numbered
from .release import SortFiles
from .submissions import RestoreCells

_BACKSTOP = 600  # seconds, for a cell whose work is limited in another way


def _is_limited(cell: Any) -> bool:
    """Whether a cell runs none of a student's Python, except through `grading`."""
    role = cell.metadata.get("nbgrader", {})
    if role.get("grade") and not role.get("solution"):
        return "grading.require" in cell.source
    return bool(role.get("locked") or (role and is_cuda(cell.source)))


def add_steps(c: Any) -> None:
    """Add them to a configuration, unless it has them."""
    steps = c.GenerateAssignment.get("preprocessors", GenerateAssignment.preprocessors.default())
    if SortFiles in steps:
        return
    steps = [ClearCudaSolutions if step is ClearSolutions else step for step in steps]
    c.GenerateAssignment.preprocessors = [*steps, SortFiles]
    steps = c.Autograde.get("sanitize_preprocessors", Autograde.sanitize_preprocessors.default())
    c.Autograde.sanitize_preprocessors = [RestoreCells, *steps]
    c.HTMLExporter.setdefault("filters", {"highlight_code": numbered})

    def seconds(cell: Any) -> Any:
        return _BACKSTOP if _is_limited(cell) else c.Execute.get("timeout", _BACKSTOP)

    c.Execute.setdefault("timeout_func", seconds)
