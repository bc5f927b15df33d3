"""The model against the GPU: a scatter of predicted and measured times, with the misses named."""

import math
from collections.abc import Sequence
from typing import Protocol

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter

from .canvas import BLUE, GREY, INK, PALE, RED, Canvas, chart, literal
from .numerals import rough_duration, roughly

_CLOSE = 0.25  # the error, as a share of the measured time, up to which a prediction is good
_MOST_NAMED = 6
_LINE = 0.05  # the height of a label, as a share of the axes'


class Point(Protocol):
    """One launch, with its two times in seconds."""

    @property
    def name(self) -> str: ...
    @property
    def family(self) -> str: ...
    @property
    def measured(self) -> float: ...
    @property
    def predicted(self) -> float: ...
    @property
    def held_out(self) -> bool: ...


def _is_close(point: Point) -> bool:
    return abs(point.predicted / point.measured - 1) <= _CLOSE


def _worst(points: Sequence[Point]) -> list[Point]:
    """The worst miss of each family, for the families that miss most."""
    misses = [point for point in points if not _is_close(point)]
    misses.sort(key=lambda point: -abs(math.log(point.predicted / point.measured)))
    worst: dict[str, Point] = {}
    for point in misses:
        worst.setdefault(point.family, point)
    return list(worst.values())[:_MOST_NAMED]


def _name_misses(axes: Axes, misses: Sequence[Point]) -> None:
    """The corners are empty: too long a time is named above the diagonal, too short a one below."""
    misses = sorted(misses, key=lambda point: -point.predicted)
    over = [point for point in misses if point.predicted > point.measured]
    under = [point for point in misses if point.predicted < point.measured]
    places = [(point, 0.02, 0.8 - i * _LINE, "left") for i, point in enumerate(over)]
    places += [(point, 0.99, 0.03 + i * _LINE, "right") for i, point in enumerate(under[::-1])]
    for point, x, y, side in places:
        line = {"arrowstyle": "-", "color": RED, "lw": 0.6, "relpos": (side == "left", 0.5)}
        axes.annotate(
            f"{literal(point.name)} (× {roughly(point.predicted / point.measured)})",
            (point.measured, point.predicted), (x, y), textcoords="axes fraction",
            ha=side, va="center", size=8.5, color=RED, arrowprops=line,
        )  # fmt: skip


def _finding(points: Sequence[Point]) -> str:
    unseen = [point for point in points if point.held_out]
    judged = unseen or points
    share = sum(map(_is_close, judged)) / len(judged)
    which = "launches that it was not fitted to" if unseen else "launches"
    return f"The model is within {_CLOSE:.0%} on {share:.0%} of the {len(judged)} {which}"


def plot_accuracy(points: Sequence[Point], gpu: str) -> Canvas:
    canvas = Canvas(8, 6, "predicted against measured times", varies=False)
    axes = canvas.subplots()
    times = [time for point in points for time in (point.measured, point.predicted)]
    ends = np.array([min(times) / 2, max(times) * 2])
    band = ends * (1 - _CLOSE), ends * (1 + _CLOSE)
    axes.fill_between(ends, *band, color="#D0D0D0", lw=0, label=f"within {_CLOSE:.0%}")
    for held_out, label, colour, marker in (
        (False, "used in fitting the model", GREY, "+"),
        (True, "held out of the fitting", BLUE, "o"),
    ):
        if chosen := [point for point in points if point.held_out == held_out]:
            x, y = [point.measured for point in chosen], [point.predicted for point in chosen]
            axes.plot(x, y, marker, color=colour, markersize=4, label=label)
    axes.set(xscale="log", yscale="log", xlim=ends, ylim=ends)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(FuncFormatter(lambda t, _: rough_duration(t).replace(".0 ", " ")))
    axes.minorticks_off()
    _name_misses(axes, _worst(points))
    axes.legend(loc="upper left", frameon=False, fontsize=9, labelcolor=INK)
    about = f"{gpu}. Named: the worst misses, one for each kind of kernel"
    chart(axes, about, "measured time", "predicted time")
    axes.grid(axis="x", color=PALE)
    canvas.headline(_finding(points))
    return canvas
