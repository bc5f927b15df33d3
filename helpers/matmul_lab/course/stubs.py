"""The step of `nbgrader generate_assignment` that removes solutions. Only nbgrader imports this."""

from typing import Any

from nbgrader.preprocessors import ClearSolutions

from .cell_magics import is_cuda
from .exports.colab import carry_library


class ClearCudaSolutions(ClearSolutions):  # type: ignore[misc]
    """Leaves a C++ comment in a `%%cuda` cell, where nbgrader's Python stub would not compile."""

    def preprocess(self, nb: Any, resources: Any) -> Any:
        carry_library(nb)  # which an older export lacks; its settings name no other step of ours
        return super().preprocess(nb, resources)

    def preprocess_cell(self, cell: Any, resources: Any, cell_index: int) -> tuple[Any, Any]:
        self.code_stub.setdefault("cuda", "// YOUR CODE HERE")
        language = "cuda" if is_cuda(cell.source) else resources["language"]
        cell, _ = super().preprocess_cell(cell, {**resources, "language": language}, cell_index)
        return cell, resources
