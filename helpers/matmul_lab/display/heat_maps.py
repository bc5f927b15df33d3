"""Plot a sweep as a heat map, with the first half of its settings down and the rest across."""

import textwrap

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from ..results.sweeps import Settings, Sweep
from ..results.timings import Untimed
from ..results.versions import outdated
from .canvas import GREY, INK, WINE, Canvas, chart, literal
from .captions import footnotes
from .numerals import roughly, rounded

_CELL_LETTERS = 13


def _finding(sweep: Sweep) -> str:
    row = sweep.row(sweep.best) if sweep.best else None
    if not row:
        return "There is no time to show for these settings"
    if (count := len(sweep.leaders)) > 1:
        return f"The model cannot tell the best {count} settings apart"
    if sweep.timings.has_predictions:
        return f"{row.name} is predicted to be best"
    share = sweep.timings.share(row)
    of_peer = f", at {share:.0%} of {sweep.timings.baseline}" if share else ""
    return f"{row.name} is best{of_peer}"


def _words(sweep: Sweep, settings: Settings) -> tuple[str, str]:
    """What a cell says, and its colour if the cell has no rate to be coloured by."""
    row, rate = sweep.row(settings), sweep.rate(settings)
    if not row:
        return "", GREY
    if not row.rate:
        reason = sweep.timings.reasons.get((row.name, row.shape))
        text = textwrap.fill(reason.label if reason else row.origin, _CELL_LETTERS)
        return text, WINE if reason and reason.kind != Untimed.NOT_COMPILED else GREY
    if not sweep.timings.has_predictions:
        return rounded(rate), INK
    lines = [f"≈ {roughly(rate)}"] if rate else []
    lines += [] if row.is_predicted else [f"({rounded(row.rate)})"]
    return "\n".join(lines), INK


def _hatch(axes: Axes, row: int, column: int) -> None:
    corner = (column - 0.5, row - 0.5)
    axes.add_patch(Rectangle(corner, 1, 1, fill=False, hatch="//", edgecolor="white", alpha=0.6))


def plot_sweep(sweep: Sweep, title: str | None) -> Canvas:
    names, timings = list(sweep.options), sweep.timings
    sides = names[: len(names) // 2], names[len(names) // 2 :]
    down, across = map(sweep.combinations, sides)
    rates = np.array([[sweep.rate(a | b) or np.nan for b in across] for a in down])
    about = "a sweep" + (f"; {len(timings.wrong)} with a {Untimed.WRONG}" if timings.wrong else "")
    canvas = Canvas(max(8, 0.9 * len(across)), 1.9 + 0.6 * len(down), about, varies=True)
    axes, top = canvas.subplots(), np.nanmax(rates) if sweep.best else 1.0
    image = axes.imshow(rates, cmap="viridis", vmin=0.4 * top, vmax=top, aspect="auto")
    leaders = sweep.leaders
    for (i, j), rate in np.ndenumerate(rates):
        (text, colour), backing = _words(sweep, down[i] | across[j]), None
        if rate > 0:
            colour = INK if rate > 0.8 * top else "white"
        if rate > 0 and timings.has_predictions:
            _hatch(axes, i, j)
            backing = {"color": image.cmap(image.norm(rate)), "pad": 1.5, "linewidth": 0}
        weight = "bold" if down[i] | across[j] in leaders else "normal"
        look = {"color": colour, "weight": weight, "bbox": backing}
        axes.text(j, i, literal(text), look, ha="center", va="center", size=9)
    for axis, side in ((axes.yaxis, down), (axes.xaxis, across)):
        times = "\n× " if axis is axes.xaxis and len(side[0]) > 2 else " × "  # or they would touch
        ticks = [literal(times.join(map(str, settings.values()))) for settings in side]
        axis.set_ticks(range(len(side)), ticks)
    ranked = (row for row in timings.like_with_like().rows if row.rate)
    origins = {row.origin: 0 for row in ranked if row.is_predicted == timings.has_predictions}
    origin = f"{timings.unit} at size {timings.rows[0].size}"
    y_label, x_label = (literal(" × ".join(side)) for side in sides)
    chart(axes, ", ".join([origin, *origins]), x_label, y_label)
    axes.grid(False)
    finding = title if title and sweep.best else _finding(sweep)
    canvas.headline(
        "Out of date: the code has been changed" if outdated(sweep.versions) else finding
    )
    notes = footnotes([timings], "Hatched")
    variants = (row for row in timings.rows if row.name != timings.baseline)
    real = {row.origin: 0 for row in variants if row.rate and not row.is_predicted}
    notes += [f"In brackets: {origin}." for origin in real if timings.has_predictions]
    canvas.footnote(notes, is_alarming=bool(timings.wrong))
    return canvas
