"""Where in the output the bad elements lie, in words."""

import operator
from collections.abc import Sequence

import numpy as np

from ...devices.simulator import Namer, by, listed
from ...display.numerals import counted
from ...runtime.memory import Array
from ..trials import RIGHT, UNWRITTEN, WRONG, Output

_FEW = 3  # that are simply listed


def _span(noun: str, chosen: Array) -> str:
    """Such as "rows 4 to 9" or "columns 1, 3, ... 15"; "" if they follow no rule."""
    numbers = np.flatnonzero(chosen).tolist()
    steps = set(np.diff(numbers).tolist())
    if len(numbers) == 1:
        return f"{noun} {numbers[0]}"
    if steps == {1} and len(numbers) > 2:
        return f"{noun}s {numbers[0]} to {numbers[-1]}"
    if len(numbers) <= _FEW:
        return f"{noun}s {listed(numbers)}"
    return f"{noun}s {numbers[0]}, {numbers[1]}, ... {numbers[-1]}" if len(steps) == 1 else ""


def _region(marked: Array) -> str:
    """Words for exactly the marked elements, or ""."""
    if marked.ndim == 1:
        return _span("element", marked)
    if marked.ndim > 2:
        return ""
    rows, columns = (np.asarray(marked.any(axis=axis)) for axis in (1, 0))
    if not np.array_equal(marked, np.outer(rows, columns)):
        return ""
    spans = [
        _span(noun, axis) for noun, axis in (("row", rows), ("column", columns)) if not axis.all()
    ]
    return " of ".join(spans[::-1]) if all(spans) else ""


def _where(cells: Array, mark: int, adjective: str) -> str:
    marked = cells == mark
    if marked.all() or not marked.any() or (mark == WRONG and marked.sum() == 1):
        return ""
    if region := _region(marked):
        return f"The {adjective} part is {region}."
    if mark == UNWRITTEN and (region := _region(~marked)):
        return f"The part that was written is {region}."
    right = cells == RIGHT
    if mark == WRONG and right.sum() > _FEW and (region := _region(right)):
        return f"The part that is right is {region}."
    return ""


def _threads(launch: Namer) -> list[int]:
    return [blocks * size for blocks, size in zip(launch.grid, launch.block, strict=True)]


def _covers(launch: Namer, cells: Array) -> bool:
    """Whether there is a thread for each element, with the columns on x."""
    return cells.ndim <= 3 and all(map(operator.ge, _threads(launch), cells.shape[::-1]))


def _launch(last: Namer) -> str:
    threads = _threads(last)
    axes = 3 if threads[2] > 1 else 2 if threads[1] > 1 else 1
    grid, block, whole = by(last.grid[:axes]), by(last.block[:axes]), by(threads[:axes], "thread")
    return (
        f"`{last.program.name}` was launched with a grid of {grid} and blocks of {block}, which "
        f"makes {whole}{', x first' if axes > 1 else ''}."
    )


def describe(output: Output, launches: Sequence[Namer] | None) -> list[str]:
    """`launches` is None if they were not seen."""
    cells, name = output.cells, output.name
    lines = [_where(cells, UNWRITTEN, "unwritten"), _where(cells, WRONG, "wrong")]
    if launches is not None and not launches:
        lines.append("The launcher launched no kernel.")
    elif launches and (cells == UNWRITTEN).any():
        size = counted(cells.size, "element")
        if cells.ndim == 2:
            size = f"{counted(len(cells), 'row')} and {counted(cells.shape[1], 'column')}"
        lines.append(f"{name} has {size}. {_launch(launches[-1])}")
        if _covers(launches[-1], cells) and (cells != UNWRITTEN).any():
            lines.append(f"Those are enough, so look at the guard, and at the index into {name}.")
    return [line for line in lines if line]
