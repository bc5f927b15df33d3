"""A race, drawn as the timelines of two threads."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

from matplotlib.axes import Axes

from .canvas import BLUE, GREY, INK, ORANGE, RED, Canvas, literal

_VERBS = {"read": "reads", "write": "writes", "atomic": "updates"}


@dataclass(frozen=True)
class Side:
    thread: str
    kind: str
    line: int
    code: str


def _order(
    axes: Axes,
    title: str,
    element: str,
    sides: Sequence[Side],
    times: Sequence[float],
    barrier: int,
) -> None:
    for height, side, time in zip((1, 0), sides, times, strict=True):
        axes.annotate("", (10, height), (0, height), arrowprops={"arrowstyle": "->", "color": GREY})
        colour, ink = (BLUE, "white") if side.kind == "read" else (ORANGE, INK)
        axes.text(
            time,
            height,
            literal(f"line {side.line}: {_VERBS[side.kind]} {element}"),
            ha="center",
            va="center",
            color=ink,
            fontsize=9.5,
            bbox={"boxstyle": "round,pad=0.4", "color": colour},
        )
    axes.vlines(0.3, -0.35, 1.35, GREY, linewidth=3)
    axes.text(
        0,
        -0.45,
        f"barrier, line {barrier}" if barrier else "start",
        color=GREY,
        va="top",
        fontsize=9,
    )
    axes.text(10, -0.45, "time", color=GREY, ha="right", va="top", fontsize=9)
    axes.set(xlim=(0, 10), ylim=(-0.9, 1.5), xticks=[], frame_on=False)
    axes.set_yticks([1, 0], [side.thread for side in sides], fontsize=9.5)
    axes.tick_params(length=0)
    axes.set_title(title, loc="left", fontsize=10)


def race(element: str, sides: Sequence[Side], barrier: int, between_blocks: bool) -> Canvas:
    canvas = Canvas(8.5, 4.2, f"a race for {element}, on lines {sides[0].line} and {sides[1].line}")
    canvas.headline(f"Nothing decides which of two threads reaches {element} first")
    one, other = canvas.subplots(2, 1)
    _order(one, "One order", element, sides, (2.8, 7.4), barrier)
    _order(other, "The other order, which is just as possible", element, sides, (7.4, 2.8), barrier)
    one.vlines(5.1, -0.35, 1.35, RED, linestyle="--", linewidth=2)
    missing = "no barrier spans two blocks" if between_blocks else "a barrier is missing here"
    one.text(5.1, -0.45, missing, color=RED, ha="center", va="top", weight="bold", fontsize=9.5)
    quoted = {side.line: textwrap.shorten(side.code, 95, placeholder=" …") for side in sides}
    listing = "\n".join(f"{line:>3} | {code}" for line, code in sorted(quoted.items()))
    canvas.supxlabel(literal(listing), x=0.01, ha="left", family="monospace", fontsize=8.5)
    return canvas
