"""The step of `nbgrader autograde` that runs a submission, in place of nbgrader's own."""

import fnmatch
from importlib.machinery import all_suffixes
from pathlib import Path
from typing import Any

from nbformat import v4
from nbgrader.preprocessors import ClearHiddenTests, Execute
from traitlets import List, Unicode

from ... import confinement
from ..cell_magics import is_cuda
from ..exports import own
from ..judging.examination import Setting, examine, is_test, role_of
from .step import Step, files_in

_BACKSTOP = 600  # seconds, for a cell whose work is limited in another way


def _is_limited(cell: Any) -> bool:
    """Whether a cell runs none of a student's Python, except through `grading`."""
    if is_test(cell):
        return "grading.require" in cell.source
    return bool(role_of(cell).get("locked") or (role_of(cell) and is_cuda(cell.source)))


class ExecuteApart(Step, Execute):  # type: ignore[misc]
    """Runs the student's cells in one process, and the tests in another."""

    readable = List(
        Unicode(), help="More folders that a submission may read, such as one of data sets."
    ).tag(config=True)

    def _seconds(self, cell: Any) -> Any:
        if self.timeout_func:
            return self.timeout_func(cell)
        return _BACKSTOP if _is_limited(cell) else self.timeout

    def _visible(self, cell: Any) -> Any:
        test = v4.new_code_cell(cell.source, metadata=cell.metadata)
        return ClearHiddenTests(config=self.config).preprocess_cell(test, {}, 0)[0].source

    def _setting(self, resources: Any) -> Setting:
        autograde, assignment = self.parent.parent, resources["nbgrader"]["assignment"]
        files = files_in(Path(resources["metadata"]["path"]))
        exchange = self.config.Exchange.get("root")
        editable = autograde.exclude_overwriting.get(assignment, ())
        teachers = files_in(self.master("source", resources).parent).keys() - editable
        # The judge may read a student's files, but must never import one.
        modules = {name for s in all_suffixes() for name in fnmatch.filter(files, f"*{s}")}
        return Setting(
            self._seconds,
            self._visible,
            students_files={name: files[name] for name in files.keys() - self.held_back(resources)},
            judges_files={name: files[name] for name in files.keys() - (modules - teachers)},
            hidden=[Path(name).absolute() for name in (autograde.coursedir.root, exchange) if name],
            readable=[Path(name).absolute() for name in self.readable],
        )

    def preprocess(self, nb: Any, resources: Any) -> tuple[Any, Any]:
        master = own.read(self.master("source", resources))
        if master.metadata.get("kernelspec", {}).get("language", "python") != "python":
            return super().preprocess(nb, resources)  # type: ignore[no-any-return]
        if warning := confinement.shortfall():
            self.log.warning(warning)
        examine(nb, master, self._setting(resources))
        nb.metadata.language_info = {"name": "python", "pygments_lexer": "ipython3"}
        return nb, resources
