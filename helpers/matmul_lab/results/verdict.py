"""A verdict that shows itself, with a map of the output if some of it was wrong."""

import html
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt

from ..display.notebook import Bundle, block, panel, remark, varying

_COLOURS = {"passed": "#009E73", "failed": "#D55E00"}
_MARKS = ".X?"  # right, wrong, unwritten
_MARK_STYLES = {"X": "background:#D55E00;color:#fff", "?": "background:#56B4E9;color:#000"}
_MOST = (24, 64)  # rows and columns of a map


def cell_map(cells: npt.NDArray[Any]) -> tuple[list[str], str]:
    """The rows of a map, and its key. In a large one, a mark is the worst cell of a patch."""
    cells = np.atleast_2d(cells)
    steps = [-(-n // most) for n, most in zip(cells.shape, _MOST, strict=True)]
    for axis, step in enumerate(steps):
        cells = np.maximum.reduceat(cells, np.arange(0, cells.shape[axis], step), axis=axis)
    scale = f"   (each mark stands for {steps[0]} x {steps[1]} elements)" * (steps != [1, 1])
    return [
        "".join(_MARKS[c] for c in row) for row in cells
    ], f". right   X wrong   ? unwritten{scale}"


@dataclass(frozen=True, eq=False)
class Verdict:
    """True only if `status` is "passed". The others are "failed", "not checked" and "not done"."""

    status: str
    heading: str
    details: str = ""
    cells: npt.NDArray[Any] | None = None
    note: str = ""  # where it was checked, which differs between machines

    def __bool__(self) -> bool:
        return self.status == "passed"

    def __repr__(self) -> str:
        rows, key = cell_map(self.cells) if self.cells is not None else ([], "")
        return "\n".join(filter(None, [self.heading, self.details, *rows, key]))

    def _repr_mimebundle_(self, **_: Any) -> Bundle:
        parts = [f"<b>{html.escape(self.heading)}</b>", block(self.details) if self.details else ""]
        if self.cells is not None:
            rows, key = cell_map(self.cells)
            marks = "\n".join(rows)
            for mark, style in _MARK_STYLES.items():
                marks = marks.replace(mark, f'<span style="{style}">{mark}</span>')
            parts += [f'<pre style="line-height:1;margin:6px 0">{marks}</pre>', block(key)]
        markup = "".join(parts) + varying(remark(self.note))
        return {
            "text/plain": repr(self),
            "text/html": panel(_COLOURS.get(self.status, "#999"), markup),
        }
