"""Pictures of arrays, cell by cell: which are touched, how often, and in which phase."""

import base64
import html
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import ListedColormap, LogNorm
from matplotlib.figure import FigureBase
from matplotlib.image import imsave

from .canvas import BLUE, GREY, INK, ORANGE, PALE, PINK, Canvas, literal
from .notebook import Shown
from .numerals import counted

_MARKS = ListedColormap([PALE, BLUE, ORANGE, PINK])  # untouched, read, written, both
_KEY = "blue: read    orange: written    pink: both"
_STILL_STEPS = 3
_MOST_NUMBERED = 8  # rows of an array whose numbers are shown
_POINTS_A_DIGIT, _SMALLEST_TYPE, _LARGEST_TYPE = 0.66, 5, 11  # the first, for each point of size


@dataclass(frozen=True)
class Panel:
    name: str
    cells: npt.NDArray[Any]
    space: str
    values: npt.NDArray[Any] | None = None  # masked where nothing has been written

    @property
    def caption(self) -> str:
        read, written = (int(np.count_nonzero(self.cells & bit)) for bit in (1, 2))
        counts = [f"{n:,} {how}" for n, how in ((read, "read"), (written, "written")) if n]
        where = " (shared)" * (self.space == "shared")
        return literal(f"{self.name}{where}\n{', '.join(counts) or 'not touched'}")


def _numbers(panel: Panel) -> dict[tuple[int, ...], str]:
    if panel.values is None or len(panel.values) > _MOST_NUMBERED:
        return {}
    return {
        place: f"{value:.0f}" if 10 <= abs(value) < 1e4 else f"{value:.2g}"
        for place, value in np.ma.ndenumerate(panel.values)
    }


def _write_numbers(axes: Axes, panel: Panel) -> None:
    """Put each number in its cell, if the type can be large enough to read."""
    for old in list(axes.texts):
        old.remove()
    numbers, (rows, columns) = _numbers(panel), panel.cells.shape
    box = axes.get_window_extent()
    width, height = (72 / axes.figure.dpi * n for n in (box.width / columns, box.height / rows))
    digits = max(map(len, numbers.values()), default=1)
    size = min(width / (_POINTS_A_DIGIT * digits), 0.7 * height, _LARGEST_TYPE)
    for (row, column), text in numbers.items() if size >= _SMALLEST_TYPE else ():
        colour = "white" if panel.cells[row, column] == 1 else INK
        axes.text(column, row, text, size=size, color=colour, ha="center", va="center_baseline")


def _draw(axes: Axes, cells: npt.NDArray[Any], title: str, **style: Any) -> Any:
    rows, columns = cells.shape
    image = axes.imshow(cells, interpolation="nearest", **style)
    axes.set_aspect(float(np.clip(rows / columns, 0.08, 3)) * columns / rows)
    if max(rows, columns) <= 64:
        axes.hlines(np.arange(rows - 1) + 0.5, -0.5, columns - 0.5, "white", linewidth=0.3)
        axes.vlines(np.arange(columns - 1) + 0.5, -0.5, rows - 0.5, "white", linewidth=0.3)
    axes.set(xticks=sorted({0, columns - 1}), yticks=sorted({0, rows - 1}), frame_on=False)
    axes.tick_params(length=0, labelsize=8, colors=GREY)
    axes.set_title(title, fontsize=9.5, y=1)
    return image


def _row(figure: FigureBase, panels: Sequence[Panel]) -> list[Any]:
    """Panels side by side, on about one scale."""
    widest = max(panel.cells.shape[1] for panel in panels)
    widths = [max(panel.cells.shape[1], 0.55 * widest) for panel in panels]
    row = figure.subplots(1, len(panels), squeeze=False, width_ratios=widths)[0]
    return [
        _draw(axes, panel.cells, panel.caption, cmap=_MARKS, vmin=0, vmax=3)
        for axes, panel in zip(row, panels, strict=True)
    ]


def touched(kernel: str, who: str, panels: Sequence[Panel]) -> Canvas:
    summary = "; ".join(panel.caption.replace("\n", " ") for panel in panels)
    canvas = Canvas(8, 3.4, f"{who}: {summary}")
    read, written = (sum(np.count_nonzero(p.cells & bit) for p in panels) for bit in (1, 2))
    canvas.headline(f"In {kernel}, {who} reads {counted(int(read), 'cell')} and writes {written:,}")
    if panels:
        _row(canvas, panels)
    canvas.supxlabel(f"rows run down, columns across    {_KEY}", fontsize=9, color=GREY)
    return canvas


def read_counts(rows: Sequence[tuple[str, Sequence[Panel]]]) -> Canvas:
    """A row of heat maps for each kernel, all on one scale."""
    means = {
        name: float(np.mean([p.cells[p.cells > 0].mean() for p in panels])) for name, panels in rows
    }
    finding = ", and ".join(f"{mean:.3g} times by {name}" for name, mean in means.items())
    panels = [(name, panel) for name, row in rows for panel in row]
    canvas = Canvas(9, 3.1, f"a cell is read {finding}")
    canvas.headline(f"On average a cell is read {finding}")
    row = canvas.subplots(1, len(panels), squeeze=False)[0]
    scale = LogNorm(1, max(2, *(panel.cells.max() for _, panel in panels)))
    for axes, (name, panel) in zip(row, panels, strict=True):
        title = literal(f"{name}: {panel.name}\n{counted(int(panel.cells.sum()), 'read')}")
        image = _draw(axes, np.ma.masked_equal(panel.cells, 0), title, cmap="cividis_r", norm=scale)
    ticks = 4 ** np.arange(12)
    bar = canvas.colorbar(
        image, ax=row, label="reads of a cell", shrink=0.7, ticks=ticks, format="%d"
    )
    bar.minorticks_off()
    return canvas


def _frames(titles: Sequence[str], steps: Sequence[Sequence[Panel]]) -> Iterator[npt.NDArray[Any]]:
    """The pixels of each step. One figure is laid out once and reused, which is much faster."""
    canvas = Canvas(9, 2.6, "")
    canvas.supxlabel(_KEY, fontsize=9, color=GREY)
    drawn, painter = _row(canvas, steps[0]), FigureCanvasAgg(canvas)
    for title, panels in zip(titles, steps, strict=True):
        canvas.headline(title)
        for image, panel in zip(drawn, panels, strict=True):
            image.set_data(panel.cells)
            image.axes.title.set_text(panel.caption)
        if canvas.get_constrained_layout():
            canvas.draw_without_rendering()
            canvas.set_layout_engine("none")
        for image, panel in zip(drawn, panels, strict=True):
            _write_numbers(image.axes, panel)
        painter.draw()  # type: ignore[no-untyped-call]
        yield np.array(painter.buffer_rgba())  # type: ignore[no-untyped-call]


def _image(pixels: npt.NDArray[Any], about: str, shown: bool) -> str:
    style, file = f"max-width:100%;display:{'block' if shown else 'none'}", io.BytesIO()
    imsave(file, pixels, format="png", metadata={"Software": ""})
    data = base64.b64encode(file.getvalue()).decode()
    return f'<img alt="{html.escape(about)}" style="{style}" src="data:image/png;base64,{data}">'


def _as_text(panel: Panel) -> list[str]:
    if not (numbers := _numbers(panel)):
        return []
    width, (rows, columns) = max(map(len, numbers.values())), panel.cells.shape
    lines = (
        " ".join(numbers.get((row, column), "?").rjust(width) for column in range(columns))
        for row in range(rows)
    )
    return [f"  {panel.name}", *(f"    {line}" for line in lines)]


def stepper(who: str, steps: Sequence[tuple[str, Sequence[Panel]]]) -> Shown:
    """A picture of each step and a slider to choose one. It opens on a still of the first few."""
    titles = [f"Step {i} of {len(steps)}: {end}" for i, (end, _) in enumerate(steps, start=1)]
    frames = list(_frames(titles, [panels for _, panels in steps]))
    still = np.vstack(frames[:_STILL_STEPS])
    images = [_image(still, f"The first steps of {who}", shown=True)]
    images += [
        _image(frame, title, shown=False) for frame, title in zip(frames, titles, strict=True)
    ]
    choose = (
        "this.closest('div').querySelectorAll('img').forEach("
        "(image, i) => image.style.display = i == this.value ? 'block' : 'none')"
    )
    keys = 'data-lm-suppress-shortcuts="true"'  # or JupyterLab would take the arrow keys
    span = f'min="0" max="{len(steps)}" value="0"'
    slider = f'<input type="range" {span} {keys} oninput="{html.escape(choose)}">'
    markup = (
        f"<div><label>{slider} Drag to step through the block's work</label>{''.join(images)}</div>"
    )
    text = [who]
    for title, (_, panels) in zip(titles, steps, strict=True):
        text += [title, *(line for p in panels if p.space == "shared" for line in _as_text(p))]
    return Shown("\n".join(text), markup, summary=f"<{who}, in {counted(len(steps), 'step')}>")
