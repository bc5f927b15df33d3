"""The course's own steps, which a class's `nbgrader_config.py` adds to nbgrader's."""

import glob
import os
from typing import Any

from nbgrader.converters import Autograde, BaseConverter, GenerateAssignment, GenerateFeedback
from nbgrader.preprocessors import ClearSolutions, Execute

from ..stubs import ClearCudaSolutions
from .feedback import numbered
from .judged import ExecuteApart
from .release import SortFiles
from .returning import Grades, KeepTestsHidden, ReleaseCollected
from .step import folders_of
from .submissions import RestoreCells

_find_by_pattern = BaseConverter.init_notebooks


def _find_notebooks(converter: Any) -> None:
    """nbgrader takes each folder's name for a pattern, and so never finds a student `ann[2]`."""
    course = converter.coursedir
    found = {
        folder: glob.glob(os.path.join(glob.escape(folder), f"{course.notebook_id}.ipynb"))
        for folder in folders_of(course, converter._input_directory)
    }
    converter.notebooks, converter.assignments = [], {k: v for k, v in found.items() if v}
    for folder in found.keys() - converter.assignments.keys():
        converter.log.warning("There is no notebook in %s.", folder)
    if not converter.assignments:
        _find_by_pattern(converter)  # for its error


def _steps(c: Any, converter: Any, setting: str) -> list[Any]:
    swaps = {ClearSolutions: ClearCudaSolutions, Execute: ExecuteApart}
    steps = c[converter.__name__].get(setting, getattr(converter, setting).default())
    return [swaps.get(step, step) for step in steps]


def add_steps(c: Any) -> None:
    """Add them to a configuration, unless it has them."""
    if SortFiles in (steps := _steps(c, GenerateAssignment, "preprocessors")):
        return
    c.GenerateAssignment.preprocessors = [*steps, SortFiles]
    steps = _steps(c, Autograde, "sanitize_preprocessors")
    c.Autograde.sanitize_preprocessors = [RestoreCells, *steps]
    c.Autograde.autograde_preprocessors = _steps(c, Autograde, "autograde_preprocessors")
    steps = _steps(c, GenerateFeedback, "preprocessors")
    c.GenerateFeedback.preprocessors = [KeepTestsHidden, *steps]
    c.HTMLExporter.setdefault("filters", {"highlight_code": numbered})
    c.ExchangeFactory.setdefault("release_feedback", ReleaseCollected)
    c.ExportApp.setdefault("plugin_class", Grades)
    BaseConverter.init_notebooks = _find_notebooks  # for which there is no setting
