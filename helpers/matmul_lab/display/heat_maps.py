"""Plot a sweep as a heat map, with the first half of its settings down and the rest across."""

import numpy as np

from ..results.sweeps import Sweep
from ..results.timings import Untimed
from .canvas import GREY, INK, Canvas, chart, literal
from .numerals import rounded


def _finding(sweep: Sweep) -> str:
    row = sweep.row(sweep.best) if sweep.best else None
    if not row:
        return "There is no time to show for these settings"
    share = sweep.timings.share(row)
    of_peer = f", at {share:.0%} of {sweep.timings.baseline}" if share else ""
    return f"{row.name} is best{of_peer}"


def plot_sweep(sweep: Sweep, title: str | None) -> Canvas:
    names, timings = list(sweep.options), sweep.timings
    sides = names[: len(names) // 2], names[len(names) // 2 :]
    down, across = map(sweep.combinations, sides)
    rates = np.array([[sweep.rate(a | b) or np.nan for b in across] for a in down])
    about = "a sweep" + (f"; {len(timings.wrong)} with a {Untimed.WRONG}" if timings.wrong else "")
    canvas = Canvas(max(8, 0.9 * len(across)), 1.9 + 0.6 * len(down), about, varies=True)
    axes, top = canvas.subplots(), np.nanmax(rates) if sweep.best else 1.0
    axes.imshow(rates, cmap="viridis", vmin=0.4 * top, vmax=top, aspect="auto")
    for (i, j), rate in np.ndenumerate(rates):
        row = sweep.row(down[i] | across[j])
        if row and row.rate:
            text, colour = rounded(rate), INK if rate > 0.8 * top else "white"
        else:
            text, colour = (row.origin if row else "does not compile").replace(" ", "\n"), GREY
        weight = "bold" if rate == top else "normal"
        axes.text(j, i, text, ha="center", va="center", color=colour, weight=weight, size=9)
    for axis, side in ((axes.yaxis, down), (axes.xaxis, across)):
        ticks = [literal(" × ".join(map(str, settings.values()))) for settings in side]
        axis.set_ticks(range(len(side)), ticks)
    origins = dict.fromkeys(row.origin for row in timings.rows if row.rate)
    origin = f"{timings.unit} at size {timings.rows[0].size}"
    y_label, x_label = (literal(" × ".join(side)) for side in sides)
    chart(axes, ", ".join([origin, *origins]), x_label, y_label)
    axes.grid(False)
    canvas.headline(title or _finding(sweep))
    return canvas
