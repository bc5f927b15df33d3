"""The plots that hold many of the course's kernels at once: the ladder, and the roofline."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator

from ..results.ceilings import Ceilings
from ..results.timings import Timing, Timings, is_same_gpu
from .canvas import GREY, INK, PALE, Canvas, bar_style, chart, colours, literal, plain_numbers
from .captions import (
    compared,
    footnotes,
    key_to,
    overruling,
    predicted_finding,
    withheld_in,
    yardstick,
)
from .numerals import roughly, rounded

_LINE = 0.048  # the height of a label, as a share of the axes'
_EARLIER = "#BBBBBB"  # the colour of a bar that is drawn again, on the next scale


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


def _flight(axes: Axes, timings: Timings, rows: list[Timing], earlier: Timing | None) -> None:
    """One benchmark's bars on a linear scale, after the best of the last for comparison."""
    palette, labels = colours([row.name for row in rows]), []
    bars = [(earlier, _EARLIER, f"{rounded(earlier.rate or 0)}, from above")] if earlier else []
    bars += [(row, palette[row.name], _figure(timings, row)) for row in rows]
    for y, (row, colour, text) in enumerate(bars):
        labels.append(literal(f"≈ {row.name}" if row.is_predicted else row.name))
        bar = axes.barh(y, row.rate or 0, 0.75, **bar_style(colour, row.is_predicted))
        axes.bar_label(bar, [text], padding=3, size=9, color=GREY if row is earlier else INK)
    longest = max(row.rate or 0 for row, _, _ in bars) or 1
    axes.set(xlim=(0, 1.25 * longest), ylim=(len(bars) - 0.4, -0.6))
    axes.set_yticks(range(len(bars)), labels, size=9)
    if earlier:
        axes.get_yticklabels()[0].set_color(GREY)
    axes.xaxis.set_major_locator(MaxNLocator(6))
    axes.xaxis.set_major_formatter(plain_numbers())
    axes.tick_params(axis="x", labelsize=8)
    chart(axes, _heading(timings, rows), "", "")
    axes.grid(False, axis="y")
    axes.grid(axis="x", color=PALE)


def _best(timings: Timings, rows: list[Timing]) -> Timing | None:
    """The fastest of a benchmark's own launchers that has a real time."""
    own = [row for row in rows if row.rate and not row.is_predicted]
    own = [row for row in own if row.name != timings.baseline]
    return max(own, key=lambda row: row.rate or 0, default=None)


def _on_one_gpu(groups: Sequence[Timings]) -> tuple[list[Timings], list[str]]:
    """The benchmarks of the first GPU among these, and a line on each other GPU."""
    gpus = [next((row.gpu for row in group.rows if row.gpu), "") for group in groups]
    first = next(filter(None, gpus), "")
    others = dict.fromkeys(gpu for gpu in gpus if gpu and not is_same_gpu(gpu, first))
    kept = [group for group, gpu in zip(groups, gpus, strict=True) if gpu not in others]
    return kept, [f"Times for the {gpu} are left out: these are the {first}'s." for gpu in others]


def plot_ladder(groups: Sequence[Timings], title: str | None) -> Canvas:
    """On one scale, the steps between CPU and GPU would dwarf those between kernels."""
    groups, left_out = _on_one_gpu(groups)
    title = None if left_out else title
    rungs = [_rungs(timings) for timings in groups]
    everyone = [row for rows in rungs for row in rows]
    about = "; ".join(["timings", *withheld_in(groups)])
    earlier = [None, *map(_best, groups[:-1], rungs)]
    heights = [len(rows) + bool(best) for rows, best in zip(rungs, earlier, strict=True)]
    canvas = Canvas(8, 0.7 + 0.55 * len(groups) + 0.24 * sum(heights), about, True)
    panels = canvas.subplots(len(groups), squeeze=False, height_ratios=heights)[:, 0]
    for flight in zip(panels, groups, rungs, earlier, strict=True):
        _flight(*flight)
    peers = " or ".join(dict.fromkeys(group.baseline for group in groups if group.baseline))
    scales = ", each panel to its own scale" if len(groups) > 1 else ""
    brackets = f"; in brackets, the share of {peers}" if peers else ""
    panels[-1].set_xlabel(f"speed ({groups[0].unit}){scales}{brackets}")
    timed = [row for row in everyone if row.rate]
    canvas.headline(overruling(groups) or title or _span(groups, timed))
    notes = [*footnotes(groups, "Hatched"), *filter(None, dict.fromkeys(map(yardstick, groups)))]
    canvas.footnote(notes + left_out, is_alarming=any(group.reasons for group in groups))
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
    left_out: Mapping[str, str],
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
    canvas.headline(title if title and not left_out else finding)
    notes = [f"No point for {name}: {why}." for name, why in left_out.items()]
    canvas.footnote(notes + [key_to("Hollow")] * bool(predicted), is_alarming=bool(left_out))
    return canvas
