"""A verdict as text and as HTML, with a map of the output if some of it was wrong."""

import html
import itertools
import math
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
_MOST_LINES, _MOST_CHARACTERS = 40, 4000  # of what a kernel printed
_MOST_ALIKE = 0.7  # of the marks, for a map to be worth showing
_MOST_CHANGES, _FEWEST_ROWS = 0.3, 12  # from a mark to the next, in so many rows that all differ


def _patch(cells: npt.NDArray[Any]) -> list[int]:
    """The rows and the columns that one mark stands for."""
    shape = math.prod(cells.shape[:-1]), cells.shape[-1]
    return [-(-n // most) for n, most in zip(shape, _LARGEST_MAP, strict=True)]


def _cell_map(cells: npt.NDArray[Any]) -> str:
    """A map of the output. In a large one, a mark is the worst cell of a patch."""
    steps, cells = _patch(cells), cells.reshape(-1, cells.shape[-1])
    for axis, step in enumerate(steps):
        cells = np.maximum.reduceat(cells, np.arange(0, cells.shape[axis], step), axis=axis)
    return "\n".join("".join(_MARKS[cell] for cell in row) for row in cells)


def _has_pattern(marks: str) -> bool:
    """A map that is speckled, or nearly all bad in one way, shows only which were right by luck."""
    counts, rows = [marks.count(mark) for mark in _MARKS], marks.split()
    changes = sum(a != b for row in rows for a, b in itertools.pairwise(row))
    is_speckled = len(set(rows)) >= _FEWEST_ROWS and changes > _MOST_CHANGES * sum(counts)
    return max(counts[1:]) <= _MOST_ALIKE * sum(counts) and not is_speckled


def _key(cells: npt.NDArray[Any]) -> str:
    key, (rows, columns) = ". right   X wrong   ? unwritten", _patch(cells)
    if rows * columns > 1:
        key += f"   (each mark stands for {rows} x {columns} elements)"
    return key


def _coloured(marks: str) -> str:
    for mark, style in _MARK_STYLES.items():
        marks = marks.replace(mark, f'<span style="{style}">{mark}</span>')
    return f'<pre style="line-height:1;margin:6px 0">{marks}</pre>'


def _printed(text: str) -> str:
    lines = text[:_MOST_CHARACTERS].splitlines()[:_MOST_LINES]
    is_cut = len("\n".join(lines)) < len(text.rstrip())
    return "\n".join(["It printed:", *lines, *["[and more]"] * is_cut]) if text else ""


def show_verdict(verdict: Verdict) -> Shown:
    paragraphs = [t for t in (verdict.details, *verdict.caveats, _printed(verdict.printed)) if t]
    lines = [verdict.heading, *paragraphs]
    markup = f"<b>{html.escape(verdict.heading)}</b>" + "".join(map(block, paragraphs))
    if verdict.cells is not None and _has_pattern(marks := _cell_map(verdict.cells)):
        key = _key(verdict.cells)
        lines += [marks, key]
        markup += _coloured(marks) + block(key)
    markup += varying(remark(verdict.note))
    return Shown("\n".join(lines), panel(_COLOURS.get(verdict.status, _UNDECIDED), markup))
