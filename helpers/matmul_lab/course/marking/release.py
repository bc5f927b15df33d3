"""Which of an assignment's files its students get. nbgrader itself would release them all."""

import shutil
from typing import Any

from ..exports import colab, own
from ..labs.notebooks import is_lab
from .step import Step


class SortFiles(Step):
    """Holds back those that only solutions and hidden tests name, and packs the rest for Colab."""

    def preprocess(self, nb: Any, resources: Any) -> tuple[Any, Any]:
        source = self.master("source", resources)
        if is_lab(source.parent):  # of which nothing is handed out from here
            release = self.master("release", resources).parent
            shutil.rmtree(release)
            release.mkdir()
            return nb, resources
        given = own.files_of(source, nb)
        for name, content in own.files_of(source, own.read(source)).items():
            if any(name in cell.source for cell in nb.cells if cell.cell_type == "markdown"):
                given[name] = content
            if name not in given:
                (self.master("release", resources).parent / name).unlink(missing_ok=True)
                self.log.warning("Not releasing %s, which only hidden code names.", name)
        own.add_setup(nb, given)
        colab.carry_library(nb)
        return nb, resources
