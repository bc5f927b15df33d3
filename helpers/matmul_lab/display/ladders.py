"""The plots that hold many of the course's kernels at once: the ladder, and the roofline."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator

from ..results.ceilings import Ceilings
from ..results.timings import Timing, Timings, Untimed
from .canvas import GREY, INK, PALE, Canvas, bar_style, chart, colours, literal, plain_numbers
from .captions import compared, footnotes, key_to, predicted_finding, yardstick
from .numerals import roughly, rounded

_LINE = 0.048  # the height of a label, as a share of the axes'


def _rungs(timings: Timings) -> list[Timing]:
    """Each launcher's real and predicted rows, at its largest size that has a time, if any has."""
    rungs = []
    for name in dict.fromkeys(row.name for row in timings.shown):
        rows = [row for row in timings.shown if row.name == name]
        largest = max(rows, key=lambda row: (bool(row.rate), row.work))
        rungs += [row for row in rows if row.shape == largest.shape]
    return rungs


def _figure(timings: Timings, row: Timing) -> str:
    """What is written at the end of a bar."""
    if not row.rate:
        reason = timings.reasons.get((row.name, row.shape))
        return reason.label if reason else row.origin
    share = timings.share(row) if row.name != timings.baseline else None
    if row.is_predicted:
        return f"≈ {roughly(row.rate)}" + (f"  (≈ {share:.0%})" if share else "")
    return rounded(row.rate) + (f"  ({share:.0%})" if share else "")


def _heading(timings: Timings, rows: list[Timing]) -> str:
    origins = dict.fromkeys(row.origin for row in rows if row.rate)
    sizes = dict.fromkeys(row.size for row in rows if row.rate)
    return ", ".join(
        [timings.dtype, f"n = {' and '.join(sizes)}", *origins][: None if sizes else 1]
    )


def plot_ladder(groups: Sequence[Timings], title: str | None) -> Canvas:
    rungs = [_rungs(timings) for timings in groups]
    everyone = [row for rows in rungs for row in rows]
    timed = [row for row in everyone if row.rate]
    wrong = "".join(
        f"; {row.name}: {row.origin}" for row in everyone if row.origin == Untimed.WRONG
    )
    lines = len(everyone) + 1.3 * len(groups)
    canvas = Canvas(8, 1.1 + 0.25 * lines, f"timings{wrong}", varies=True)
    axes, rates = canvas.subplots(), [row.rate or 0 for row in timed] or [1.0]
    left, y, labels = min(rates) / 3, -0.3, {}
    for timings, rows in zip(groups, rungs, strict=True):
        axes.text(1.2 * left, y + 0.3, literal(_heading(timings, rows)), color=GREY, size=9)
        palette = colours([row.name for row in rows])
        for row in rows:
            y += 1
            labels[y] = literal(f"≈ {row.name}" if row.is_predicted else row.name)
            style, text = bar_style(palette[row.name], row.is_predicted), _figure(timings, row)
            axes.barh(y, (row.rate or left) - left, 0.75, left, **style)
            axes.text(1.15 * (row.rate or left), y, text, va="center", size=9, color=INK)
        y += 1.3
    axes.set(
        xscale="log", xlim=(left, max(rates) * (max(rates) / left) ** 0.2), ylim=(y - 0.6, -0.8)
    )
    axes.set_yticks(list(labels), list(labels.values()), size=9)
    axes.xaxis.set_major_formatter(plain_numbers())
    axes.minorticks_off()
    peers = " or ".join(dict.fromkeys(group.baseline for group in groups if group.baseline))
    brackets = f"; in brackets, as a share of {peers} for the same type" if peers else ""
    chart(axes, "", f"speed ({groups[0].unit}){brackets}", "")
    axes.grid(False, axis="y")
    axes.grid(axis="x", color=PALE)
    canvas.headline(title or _span(groups, timed))
    notes = [*footnotes(groups, "Hatched"), *filter(None, dict.fromkeys(map(yardstick, groups)))]
    canvas.footnote(notes, is_alarming=any(group.reasons for group in groups))
    return canvas


def _span(groups: Sequence[Timings], timed: list[Timing]) -> str:
    names = {row.name for group in groups for row in group.rows if row.name != group.baseline}
    own = [row for row in timed if row.name in names]
    if not own:
        return "There is no time to show for these kernels"
    predicted = [row for row in own if row.is_predicted]  # compared only with one another
    slowest, *_, fastest = sorted(2 * (predicted or own), key=lambda row: row.rate or 0)
    if predicted and fastest is slowest:
        return predicted_finding(next(group for group in groups if group.has_predictions))
    if predicted:
        return compared(fastest, slowest)
    ratio = float(f"{(fastest.rate or 0) / (slowest.rate or 1):.2g}")
    return f"Our fastest kernel is about {ratio:,.10g} times as fast as {slowest.name}"


def _label_points(
    axes: Axes, points: Mapping[str, tuple[float, float]], predicted: Collection[str]
) -> None:
    """Name each point. Names that would collide move down, with a line back to their points."""
    palette, lowest = colours(list(points)), dict[float, float]()
    for name in sorted(points, key=lambda name: -points[name][1]):
        x, y = (axes.transScale + axes.transLimits).transform(points[name])
        column = round(x, 1)
        height = lowest[column] = min(y, lowest.get(column, 2) - _LINE)
        fill, label = ("none", f"≈ {name}") if name in predicted else (palette[name], name)
        axes.plot(*points[name], "o", color=palette[name], markersize=7, markerfacecolor=fill)
        axes.annotate(
            literal(label), points[name], (x + 0.045, height), textcoords="axes fraction",
            color=palette[name], weight="bold", va="center",
            arrowprops={"arrowstyle": "-", "color": palette[name], "lw": 0.7, "relpos": (0, 0.5)},
        )  # fmt: skip


def plot_roofline(
    roof: Ceilings,
    kernels: Mapping[str, tuple[float | None, float]],
    predicted: Collection[str],
    title: str | None,
) -> Canvas:
    is_crowded = len(kernels) > 4
    canvas = Canvas(8, 5.6 if is_crowded else 4.6, "the roofline", varies=True)
    axes, ridge = canvas.subplots(), roof.gflop_per_s / roof.gb_per_s
    across = np.array([1 / 8, ridge, 256])
    axes.loglog(across, np.minimum(across * roof.gb_per_s, roof.gflop_per_s), color=INK)
    axes.text(
        256, roof.gflop_per_s * 1.07, f"arithmetic: {roof.gflop_per_s:,.0f} GFLOP/s", ha="right"
    )
    axes.text(0.9, 0.75 * roof.gb_per_s, f"memory: {roof.gb_per_s:,.0f} GB/s", va="top")
    points = {}
    for name, (x, y) in kernels.items():
        if x is None:
            axes.axhline(y, color=GREY, linestyle="--", linewidth=1)
            label = f"≈ {name}" if name in predicted else name
            axes.text(1 / 8, y * 1.05, literal(label), color=INK, weight="bold")
        else:
            points[name] = (x, y)
            axes.plot([x, x], [y, min(x * roof.gb_per_s, roof.gflop_per_s)], ":", color=GREY)
    rates = [y for _, y in kernels.values()]
    lowest_roof = roof.gb_per_s / (2 if is_crowded else 10)  # many labels need the height
    floor = min([lowest_roof, *(0.7 * rate for rate in rates)])
    axes.set(xlim=axes.get_xlim(), ylim=(floor, 1.35 * max([roof.gflop_per_s, *rates])))
    _label_points(axes, points, predicted)
    ticks = [0.25, 1, 4, 16, 64, 256]
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.minorticks_off()
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.yaxis.set_major_formatter(plain_numbers())
    origin = roof.origin[0].upper() + roof.origin[1:]
    chart(axes, origin, "operations per byte loaded (FLOP/B)", "speed (GFLOP/s)")
    finding = f"Below {ridge:.0f} operations per byte, memory cannot keep the arithmetic busy"
    canvas.headline(title or finding)
    canvas.footnote([key_to("Hollow")] if predicted else [], is_alarming=False)
    return canvas
