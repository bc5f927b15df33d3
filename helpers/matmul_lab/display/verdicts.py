"""A verdict as text and as HTML, with a map of the output if some of it was wrong."""

import html
from typing import Any

import numpy as np
import numpy.typing as npt

from ..results.verdict import Status, Verdict
from .notebook import Shown, block, panel, remark, varying

_COLOURS = {Status.PASSED: "#009E73", Status.FAILED: "#D55E00"}
_UNDECIDED = "#999"
_MARKS = ".X?"  # right, wrong, unwritten
_MARK_STYLES = {"X": "background:#D55E00;color:#fff", "?": "background:#56B4E9;color:#000"}
_LARGEST_MAP = (24, 64)  # rows and columns


def _cell_map(cells: npt.NDArray[Any]) -> tuple[str, str]:
    """A map of the output, and its key. In a large one, a mark is the worst cell of a patch."""
    cells = np.atleast_2d(cells)
    steps = [-(-n // most) for n, most in zip(cells.shape, _LARGEST_MAP, strict=True)]
    for axis, step in enumerate(steps):
        cells = np.maximum.reduceat(cells, np.arange(0, cells.shape[axis], step), axis=axis)
    key = ". right   X wrong   ? unwritten"
    if steps != [1, 1]:
        key += f"   (each mark stands for {steps[0]} x {steps[1]} elements)"
    return "\n".join("".join(_MARKS[cell] for cell in row) for row in cells), key


def _coloured(marks: str) -> str:
    for mark, style in _MARK_STYLES.items():
        marks = marks.replace(mark, f'<span style="{style}">{mark}</span>')
    return f'<pre style="line-height:1;margin:6px 0">{marks}</pre>'


def show_verdict(verdict: Verdict) -> Shown:
    paragraphs = [text for text in (verdict.details, *verdict.caveats) if text]
    lines = [verdict.heading, *paragraphs]
    markup = f"<b>{html.escape(verdict.heading)}</b>" + "".join(map(block, paragraphs))
    if verdict.cells is not None:
        marks, key = _cell_map(verdict.cells)
        lines += [marks, key]
        markup += _coloured(marks) + block(key)
    markup += varying(remark(verdict.note))
    return Shown("\n".join(lines), panel(_COLOURS.get(verdict.status, _UNDECIDED), markup))
