"""The step of `nbgrader generate_assignment` that removes solutions.

Exported classes import it from here, in their `nbgrader_config.py`.
"""

from typing import Any

from nbgrader.preprocessors import ClearSolutions

from .cell_magics import is_cuda


class ClearCudaSolutions(ClearSolutions):  # type: ignore[misc]
    """Leaves a C++ comment in a `%%cuda` cell, where nbgrader's Python stub would not compile."""

    def preprocess_cell(self, cell: Any, resources: Any, cell_index: int) -> tuple[Any, Any]:
        self.code_stub.setdefault("cuda", "// YOUR CODE HERE")
        language = "cuda" if is_cuda(cell.source) else resources["language"]
        cell, _ = super().preprocess_cell(cell, {**resources, "language": language}, cell_index)
        return cell, resources
