"""Plot a benchmark: lines over square sizes, or bars over shapes."""

import textwrap
from typing import Any

from matplotlib.axes import Axes
from matplotlib.path import Path
from matplotlib.ticker import LogLocator
from matplotlib.transforms import Bbox

from ..results.timings import ON_THIS_CPU, Timing, Timings
from .canvas import GREY, INK, Canvas, bar_style, chart, colours, literal, plain_numbers
from .captions import at_size, footnotes, origins, overruling, predicted_finding, withheld_in
from .numerals import roughly, rounded

Series = dict[str, list[Timing]]
_MOST_TICKS = 8
_LETTERS_AN_INCH = 13  # of small type, across the axes
_SLANTED_LETTER = 3.5  # the points by which each letter lowers the end of a slanted name
_BAR_INCHES, _WIDEST = 0.62, 13  # a bar must be as wide as "≈ 50,000"


def _value(row: Timing, y: str) -> tuple[float, float, float]:
    """The median, and the two ends of the spread."""
    times = [time or row.seconds or 0.0 for time in (row.seconds, row.low, row.high)]
    median, low, high = times if y == "time" else [row.work / time / 1e9 for time in times]
    return median, min(low, high), max(low, high)


def _finding(timings: Timings, series: Series) -> str:
    """The headline: how the fastest contender does at the last size that it shares with others."""
    if timings.has_predictions:
        return predicted_finding(timings)
    own = {name: rows for name, rows in series.items() if name != timings.baseline}
    if not own:
        return "There is no time to show for these kernels"
    best = max((rows[-1] for rows in own.values()), key=lambda row: row.rate or 0)
    at = at_size(best)
    if share := timings.share(best):
        return f"{best.name} reaches {share:.0%} of {timings.baseline} {at}"
    slowest = min((rows[-1] for rows in own.values()), key=lambda row: row.rate or 0)
    for row in own[best.name]:
        if row.shape == slowest.shape and row is not slowest and row.rate and slowest.rate:
            ratio = rounded(row.rate / slowest.rate)
            return f"{best.name} is {ratio} times as fast as {slowest.name} at n = {row.shape[0]:,}"
    return f"{best.name} reaches {rounded(best.rate or 0)} {timings.unit} {at}"


def _label(name: str, is_predicted: bool) -> str:
    return f"≈\N{NO-BREAK SPACE}{name}" if is_predicted else name


def _label_ends(axes: Axes, ends: dict[str, tuple[float, float]], palette: dict[str, str]) -> None:
    """Name each line at its end, moving names apart where they would collide."""
    to_axes = axes.transScale + axes.transLimits
    places = {name: to_axes.transform(end) for name, end in ends.items()}
    curves = [line for line in axes.lines if line.get_marker() == "o"]  # not the ceiling
    lines = [Path(to_axes.transform(line.get_xydata())) for line in curves]
    floors: dict[float, float] = {}
    for name in sorted(places, key=lambda name: places[name][1]):
        x, height = places[name]
        height = floors[x] = max(height, floors.get(x, -1) + 0.045)
        style: dict[str, Any] = {"color": palette[name], "weight": "bold", "va": "center"}
        beside = Bbox.from_bounds(x + 0.015, height - 0.03, 0.02 * len(name), 0.06)
        if not any(line.intersects_bbox(beside, filled=False) for line in lines):
            axes.text(x + 0.015, height, literal(name), transform=axes.transAxes, **style)
        else:  # another line goes on from here, so keep out of its way
            axes.text(
                x, height + 0.04, literal(name), transform=axes.transAxes, ha="right", **style
            )


def _lines(axes: Axes, series: Series, y: str, palette: dict[str, str]) -> None:
    ends = {}
    for name, rows in series.items():
        rows = sorted(rows, key=lambda row: row.shape)
        sizes = [row.shape[0] for row in rows]
        medians, lows, highs = zip(*(_value(row, y) for row in rows), strict=True)
        style = "--" if rows[0].origin == ON_THIS_CPU else "-"
        look: dict[str, Any] = {"linestyle": style, "markersize": 4}
        if rows[0].is_predicted:
            look = {"linestyle": ":", "markersize": 7, "markerfacecolor": "none"}
        axes.plot(sizes, medians, marker="o", color=palette[name], **look)
        axes.vlines(sizes, lows, highs, color=palette[name], alpha=0.4, linewidth=1)
        if name == rows[0].name or rows[0].name not in series:  # a kernel's two lines share a name
            ends[name] = (float(sizes[-1]), medians[-1])
    ticks = sorted({row.shape[0] for rows in series.values() for row in rows})
    if ticks[-1] > 4 * ticks[0] or len(ticks) <= _MOST_TICKS:
        axes.set_xscale("log", base=2)
    ticks = ticks[:: -(-len(ticks) // _MOST_TICKS)]
    axes.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
    axes.minorticks_off()
    axes.autoscale_view()
    _label_ends(axes, ends, palette)


def _bars(axes: Axes, series: Series, y: str, palette: dict[str, str], letters: int) -> None:
    """A group of bars for each shape, with the shape's name under the bars' own."""
    shapes = list(dict.fromkeys(row.shape for rows in series.values() for row in rows))
    names, backing = {}, {"color": "white", "pad": 0.5, "linewidth": 0}
    for i, (name, rows) in enumerate(series.items()):
        for row in rows:
            x, value = shapes.index(row.shape) * (len(series) + 1) + i, _value(row, y)[0]
            bar = axes.bar(x, value, 0.9, **bar_style(palette[name], row.is_predicted))
            text = f"≈ {roughly(value)}" if row.is_predicted else rounded(value)
            axes.bar_label(bar, [text], padding=2, fontsize=8, color=INK, bbox=backing)
            names[x] = literal(name)
    slant: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
    wrapped = {x: textwrap.fill(name, 12, break_long_words=False) for x, name in names.items()}
    longest = max(len(line) for name in wrapped.values() for line in name.split("\n"))
    crowded = longest * (max(names) + 2) > letters or (len(shapes) > 1 and len(names) > 6)
    names = names if crowded else wrapped
    lines = max(name.count("\n") for name in names.values())
    axes.set_xticks(list(names), list(names.values()), fontsize=9, **(slant if crowded else {}))
    middles = [i * (len(series) + 1) + (len(series) - 1) / 2 for i in range(len(shapes))]
    groups = axes.secondary_xaxis("bottom")
    sizes = [" × ".join(map(str, shape)) if shape[1:] else f"n = {shape[0]:,}" for shape in shapes]
    groups.set_xticks(middles, sizes, weight="bold")
    slanted = max(66, 14 + _SLANTED_LETTER * max(map(len, names.values())))
    groups.tick_params(length=0, pad=slanted if crowded else 24 + 11 * lines)


def plot_timings(timings: Timings, y: str, title: str | None, ceiling: float | None) -> Canvas:
    series: Series = {}
    kernel_colours, palette = colours(list({r.name: 0 for r in timings.shown if r.seconds})), {}
    for row in timings.shown:
        if row.seconds:
            label = _label(row.name, row.is_predicted)
            series.setdefault(label, []).append(row)
            palette[label] = kernel_colours[row.name]
    shapes = {row.shape for row in timings.rows}
    as_lines = len(shapes) > 1 and all(len(set(shape)) == 1 for shape in shapes)
    width = 8.0
    if timings.has_predictions and not as_lines:  # which about doubles the number of bars
        width = min(max(width, _BAR_INCHES * len(shapes) * (len(series) + 1)), _WIDEST)
    canvas = Canvas(width, 4.8, "; ".join(["timings", *withheld_in([timings])]), varies=True)
    axes, letters = canvas.subplots(), int((width - 1) * _LETTERS_AN_INCH)
    values = [_value(row, y)[0] for rows in series.values() for row in rows]
    if values and as_lines and (y == "time" or max(values) > 12 * min(values)):
        axes.set_yscale("log")
        if max(values) < 300 * min(values):
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    if ceiling and y == "rate":
        axes.axhline(ceiling, color=GREY, linestyle=":")
        axes.text(
            0.01,
            ceiling,
            "a plain copy",
            transform=axes.get_yaxis_transform(),
            color=GREY,
            va="bottom",
        )
    if values:
        if as_lines and axes.get_yscale() == "linear":
            axes.set_ylim(0, 1.08 * max(*values, ceiling or 0))
        if as_lines:
            _lines(axes, series, y, palette)
        else:
            _bars(axes, series, y, palette, letters)
    axes.yaxis.set_major_formatter(plain_numbers())
    y_label = "time (seconds)" if y == "time" else f"speed ({timings.unit})"
    origin = "\n".join(textwrap.fill(line, letters) for line in origins(timings))
    chart(axes, origin, "size n" if as_lines else "", y_label)
    canvas.headline(overruling([timings]) or title or _finding(timings, series))
    canvas.footnote(
        footnotes([timings], "Dotted" if as_lines else "Hatched"), is_alarming=bool(timings.reasons)
    )
    return canvas
