"""A block's warps side by side in time, with the places where they wait for each other."""

import textwrap
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from matplotlib.patches import Patch

from ..results.schedules import Activity, Span
from .canvas import BLUE, GREY, INK, ORANGE, PALE, SKY, Canvas, literal

_STYLES: dict[Activity, dict[str, Any]] = {
    Activity.MULTIPLIES: {"facecolor": BLUE, "edgecolor": "white"},
    Activity.COPIES: {"facecolor": ORANGE, "edgecolor": "white"},
    Activity.WORKS: {"facecolor": SKY, "edgecolor": SKY},
    Activity.WAITS: {"facecolor": PALE, "edgecolor": "white", "hatch": "///"},
}
_MOST_SPANS = 200  # in a row
_LABELLED = 0.025  # a wait of this share of the width has room for its line


def _waiting(spans: Sequence[Span]) -> float:
    """The share of a row that is spent waiting."""
    waited = sum(span.stop - span.start for span in spans if span.activity is Activity.WAITS)
    return waited / spans[-1].stop if spans else 0


def waits(who: str, rows: Mapping[str, Sequence[Span]], code: Callable[[int], str]) -> Canvas:
    """A row for each group of warps, with time running across. `code` gives a line's text."""
    cuts = [spans[_MOST_SPANS].start for spans in rows.values() if len(spans) > _MOST_SPANS]
    end = min(cuts, default=max((spans[-1].stop for spans in rows.values() if spans), default=1))
    shown = {name: [span for span in spans if span.start < end] for name, spans in rows.items()}
    labelled = [
        (height, span)
        for height, spans in enumerate(shown.values())
        for span in spans
        if span.line and min(span.stop, end) - span.start > _LABELLED * end
    ]
    lines = sorted({span.line for _, span in labelled})
    canvas = Canvas(8.5, 1.9 + 0.45 * len(rows) + 0.15 * len(lines), f"the waits of {who}")
    name, spans = next(iter(rows.items()))
    verb = "wait" if name.startswith("warps") else "waits"
    canvas.headline(f"In {who}, {name} {verb} for {_waiting(spans):.0%} of the steps")
    axes = canvas.subplots()
    for height, spans in enumerate(shown.values()):
        for start, stop, activity, _ in spans:
            axes.barh(height, stop - start, 0.7, start, linewidth=0.4, **_STYLES[activity])
    for height, span in labelled:
        middle = (span.start + min(span.stop, end)) / 2
        axes.text(middle, height, str(span.line), ha="center", va="center", color=INK, fontsize=8.5)
    axes.set(xlim=(0, end), ylim=(len(rows) - 0.5, -0.5), xticks=[], frame_on=False)
    axes.set_yticks(range(len(rows)), list(rows), fontsize=9.5)
    axes.tick_params(length=0)
    first = "The first of the" if cuts else "The"
    axes.set_xlabel(
        f"{first} simulator's steps, which are not a GPU's times", color=GREY, fontsize=9
    )
    used = {span.activity for spans in shown.values() for span in spans}
    keys = [Patch(label=each.value, **_STYLES[each]) for each in Activity if each in used]
    axes.legend(
        handles=keys, loc="lower left", bbox_to_anchor=(0, 1), ncols=4, frameon=False, fontsize=9
    )
    quoted = [f"{n:>3} | {textwrap.shorten(code(n), 95, placeholder=' …')}" for n in lines]
    canvas.supxlabel(
        literal("\n".join(quoted)), x=0.01, ha="left", family="monospace", fontsize=8.5
    )
    return canvas
