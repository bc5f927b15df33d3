"""A prediction as text and as HTML: a bar for each resource, the limit, and what to do about it."""

import html
import math
import textwrap
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

from ..errors import Index3
from ..results.predictions import Demand, LaunchTime, Prediction
from .advice import ADVICE
from .notebook import Shown, text_table
from .numerals import counted, duration, large, rough_duration, roughly

_SUMMARY = "<Prediction>"  # all that nbval compares: the figures depend on the compiler's version
_LEAST_BAR = 0.01  # of the longest; a shorter one is left out
_LEAST_SHARE, _MOST_LINES = 0.05, 4  # of the source lines that are quoted
_MOST_GROUPS = 8  # of launches that are listed
_MOST_REMARKS = 6  # hidden costs, or caveats
_BAR_LETTERS, _TEXT_WIDTH = 24, 96
_LIMIT, _OTHER = "#D55E00", "#56B4E9"
_TABLE = "margin:4px 0;border:0;table-layout:auto;font-size:95%;color:inherit"
_CELL = "padding:1px 12px 1px 0;border:0;vertical-align:middle;"
_LEFT, _RIGHT = "text-align:left", "text-align:right;white-space:nowrap"


class _Part(NamedTuple):
    text: str
    markup: str


def _paragraph(lead: str, rest: str = "") -> _Part:
    """Some prose, whose first words are bold."""
    return _Part(
        textwrap.fill(f"{lead} {rest}".strip(), _TEXT_WIDTH),
        f'<div style="margin:6px 0"><b>{html.escape(lead)}</b> {html.escape(rest)}</div>',
    )


def _grid(rows: Sequence[Sequence[str]], styles: Sequence[str]) -> str:
    """A table of cells that are markup already, without a notebook's stripes and centring."""
    cells = (zip(row, styles, strict=True) for row in rows)
    body = "".join(
        '<tr style="background:none">'
        + "".join(f'<td style="{_CELL}{style}">{cell}</td>' for cell, style in row)
        + "</tr>"
        for row in cells
    )
    return f'<table style="{_TABLE}">{body}</table>'


def _headline(prediction: Prediction) -> list[_Part]:
    doubts = " ".join(f"`{name}` {doubt}." for name, doubt in prediction.doubts.items())
    lead = f"About {rough_duration(prediction.seconds)}, {prediction.origin}."
    parts = [_paragraph("This may be the time of a wrong result.", doubts)] if doubts else []
    parts.append(_paragraph(lead, f"The limit is {prediction.limited_by}."))
    if prediction.observed:
        seconds, origin = prediction.observed
        ratio = f"The prediction is {prediction.seconds / seconds:.0%} of that."
        parts.append(_paragraph(f"{duration(seconds)}, {origin}.", ratio))
    return parts


def _extent(index: Index3, noun: str) -> str:
    """Such as "16 × 16 threads"."""
    axes = list(index)
    while len(axes) > 1 and axes[-1] == 1:
        axes.pop()
    return " × ".join(f"{n:,}" for n in axes) + f" {noun}" + ("s" if math.prod(axes) > 1 else "")


def _shape(launch: LaunchTime) -> str:
    return f"{_extent(launch.grid, 'block')} of {_extent(launch.block, 'thread')}"


def _total(launches: Sequence[LaunchTime]) -> float:
    return sum(launch.seconds for launch in launches)


def _longest(launches: Sequence[LaunchTime]) -> LaunchTime:
    return max(launches, key=lambda launch: launch.seconds)


def _grouped(
    launches: Sequence[LaunchTime], key: Callable[[LaunchTime], Hashable]
) -> list[list[LaunchTime]]:
    groups = defaultdict(list)
    for launch in launches:
        groups[key(launch)].append(launch)
    return sorted(groups.values(), key=_total, reverse=True)


def _groups(launches: Sequence[LaunchTime]) -> list[list[LaunchTime]]:
    """Like launches together, the costliest first. If there are many shapes, shape is ignored."""
    groups = _grouped(launches, lambda launch: (launch.kernel, launch.source, _shape(launch)))
    if len(groups) <= _MOST_GROUPS:
        return groups
    return _grouped(launches, lambda launch: (launch.kernel, launch.source))


def _overview(groups: list[list[LaunchTime]]) -> _Part:
    rows = [["kernel", "launches", "shape", "time in all", "limit"]]
    for group in groups[:_MOST_GROUPS]:
        shapes, longest = set(map(_shape, group)), _longest(group)
        shape = shapes.pop() if len(shapes) == 1 else f"{len(shapes):,} different"
        time = f"≈ {rough_duration(_total(group))}"
        rows.append([longest.kernel, f"{len(group):,}", shape, time, longest.limited_by])
    if rest := [launch for group in groups[_MOST_GROUPS:] for launch in group]:
        others = counted(len(groups) - _MOST_GROUPS, "other")
        rows.append([others, f"{len(rest):,}", "", f"≈ {rough_duration(_total(rest))}", ""])
    cells = [[html.escape(cell) for cell in row] for row in rows]
    cells[0] = [f"<i>{heading}</i>" for heading in cells[0]]
    return _Part(text_table(rows), _grid(cells, [_LEFT, _RIGHT, _LEFT, _RIGHT, _LEFT]))


def _setting(launch: LaunchTime, is_alone: bool) -> _Part:
    which = "" if is_alone else f", one launch of about {rough_duration(launch.seconds)}"
    waves = f"{roughly(launch.waves)} waves"
    if launch.waves < 1:
        waves = f"{roughly(100 * launch.waves)}% of one wave"
    return _paragraph(
        f"{launch.kernel}{which}:",
        f"{_shape(launch)}. An SM can hold {launch.blocks_per_sm} at once, so they make "
        f"{waves}. Each bar is the time that one resource alone would need.",
    )


def _bars(demands: Sequence[Demand]) -> _Part:
    longest = demands[0].seconds
    shown = [demand for demand in demands if demand.seconds >= _LEAST_BAR * longest]
    width = max(len(demand.resource) for demand in shown)
    lines, rows = [], []
    for demand in shown:
        share, is_limit = demand.seconds / longest if longest else 0.0, demand is demands[0]
        time, amount = rough_duration(demand.seconds), f"{large(demand.amount)} {demand.unit}"
        bar = "#" * max(1, round(share * _BAR_LETTERS))
        lines.append(f"  {demand.resource:<{width}}  {bar:<{_BAR_LETTERS}} {time:>9}  {amount}")
        colour = _LIMIT if is_limit else _OTHER
        bar = f'<div style="width:{share:.1%};height:0.9em;background:{colour}"></div>'
        name = f"<b>{demand.resource}</b>" if is_limit else demand.resource
        rows.append([name, f'<div style="width:16em">{bar}</div>', time, html.escape(amount)])
    return _Part("\n".join(lines), _grid(rows, [_RIGHT, _LEFT, _RIGHT, f"{_LEFT};opacity:0.75"]))


def _spenders(launch: LaunchTime) -> list[_Part]:
    """The source lines that ask most of the limiting resource."""
    source, shares = launch.source.split("\n"), launch.demands[0].lines
    numbers = [n for n in sorted(shares, key=lambda n: -shares[n]) if 0 < n <= len(source)]
    numbers = numbers[:1] + [n for n in numbers[1:_MOST_LINES] if shares[n] >= _LEAST_SHARE]
    if not numbers:
        return []
    rows = [[f"{shares[n]:.0%}", f"line {n}", source[n - 1].strip()] for n in numbers]
    text = "\n".join(f"  {share:>4}  {line:>9} | {code}" for share, line, code in rows)
    cells = [[html.escape(cell) for cell in row] for row in rows]
    styles = [_RIGHT, f"{_RIGHT};opacity:0.75", f"{_LEFT};font-family:monospace"]
    return [_paragraph("The lines that spend the longest bar:"), _Part(text, _grid(cells, styles))]


def _remarks(lead: str, remarks: Sequence[tuple[str, str]], is_alone: bool) -> list[_Part]:
    """Remarks on kernels, each once."""
    texts = [text if is_alone else f"({kernel}) {text}" for kernel, text in dict.fromkeys(remarks)]
    parts = [_paragraph(lead, text) for text in texts[:_MOST_REMARKS]]
    if len(texts) > _MOST_REMARKS:
        parts.append(_paragraph(f"And {len(texts) - _MOST_REMARKS:,} more."))
    return parts


def _parts(prediction: Prediction) -> list[_Part]:
    if not prediction.launches:
        return [_paragraph("Nothing was launched inside this prediction, so it has no time.")]
    groups, is_alone = _groups(prediction.launches), len(prediction.launches) == 1
    launches, costliest = [launch for group in groups for launch in group], _longest(groups[0])
    costs = [(launch.kernel, cost) for launch in launches for cost in launch.hidden_costs]
    caveats = [(launch.kernel, caveat) for launch in launches for caveat in launch.caveats]
    return [
        *_headline(prediction),
        *([] if is_alone else [_overview(groups)]),
        _setting(costliest, is_alone),
        _bars(costliest.demands),
        *_spenders(costliest),
        _paragraph("What usually helps:", ADVICE[costliest.limited_by]),
        *_remarks("A hidden cost:", costs, is_alone),
        *_remarks("A caveat:", caveats, is_alone),
    ]


def show_prediction(prediction: Prediction) -> Shown:
    parts = _parts(replace(prediction, versions=set()))  # of which the reader is told once
    frame = "border-left:4px dashed #999;padding:0 10px;max-width:62em"  # dashed, as in the plots
    markup = f'<div style="{frame}">{"".join(part.markup for part in parts)}</div>'
    return Shown("\n".join(part.text for part in parts), markup, _SUMMARY)
