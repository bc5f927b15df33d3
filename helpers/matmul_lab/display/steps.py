"""One thread's steps as a listing, with what happened beside each line and long loops abridged."""

import html
import itertools
import re
import textwrap
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..results.steps import Action, Event, LineRun, Steps
from .notebook import WRAPPED, Shown, remark
from .numerals import counted

_MOST_ROWS, _MOST_EVENTS = 150, 16
_WIDEST_CODE = 64  # letters; a longer line's values go below it
# The iterations to show at a loop's start and end, while there is room. The very last is usually
# only the test that fails.
_KEPT = ((2, 2), (1, 2), (1, 1))
# A comment after a statement would take the room of its values. Python's `//` has no `;` before it.
_REMARK = re.compile(r"""(?<=[;{}])\s+//[^"']*$|(?<=\S)\s\s+#[^"']*$""")
_ROW = "display:flex;flex-wrap:wrap;column-gap:2ch;border-top:1px solid #8883;padding:1px 0"
_CODE = "flex:1 1 {}ch;padding-left:9ch;text-indent:-9ch;box-sizing:border-box"
_VALUES = "flex:1 1 34ch;padding-left:1ch;border-left:3px solid {}"


class Row(NamedTuple):
    line: int  # 0 for a remark
    text: str
    is_faulty: bool = False


def _said(events: Sequence[Event]) -> str:
    faults = [event for event in events[_MOST_EVENTS:] if event.action is Action.FAULTS]
    phrases = []
    for action, alike in itertools.groupby([*events[:_MOST_EVENTS], *faults], lambda e: e.action):
        parts = (f"{e.subject} = {e.value}" if e.value else e.subject for e in alike)
        phrases.append(f"{action.value} {', '.join(parts)}".strip())
    more = len(events) - _MOST_EVENTS - len(faults)
    return "; ".join(phrases + [f"and {more:,} more"] * (more > 0))


def _rows(runs: Sequence[LineRun], depth: int, kept: tuple[int, int]) -> Iterator[Row]:
    def loop_of(run: LineRun) -> int | None:
        return run.iterations[depth].loop if len(run.iterations) > depth else None

    for loop, group in itertools.groupby(runs, loop_of):
        if loop is None:
            yield from (Row(run.line, _said(run.events), run.is_faulty) for run in group)
        else:
            each = itertools.groupby(group, lambda run: run.iterations[depth].number)
            yield from _loop_rows([list(iteration) for _, iteration in each], depth, kept)


def _loop_rows(iterations: list[list[LineRun]], depth: int, kept: tuple[int, int]) -> Iterator[Row]:
    """An iteration in the middle is shown only if it is the first to run a line, or to fault."""
    seen: set[tuple[int, bool]] = set()
    shown = []
    for number, runs in enumerate(iterations):
        lines = {(run.line, run.is_faulty) for run in runs}
        shown.append(not kept[0] <= number < len(iterations) - kept[1] or not lines <= seen)
        seen |= lines
    for is_shown, pairs in itertools.groupby(zip(shown, iterations, strict=True), lambda p: p[0]):
        stretch = [runs for _, runs in pairs]
        if is_shown or len(stretch) == 1:
            for runs in stretch:
                yield from _rows(runs, depth + 1, kept)
        else:
            faulty = sum(any(run.is_faulty for run in runs) for runs in stretch)
            left_out = f"{counted(len(stretch), 'more iteration')} from line {stretch[0][0].line}"
            yield Row(0, f"... {left_out}{f', {faulty:,} with a fault' * bool(faulty)} ...")


def _abridged(runs: Sequence[LineRun]) -> list[Row]:
    for kept in _KEPT:
        if len(rows := list(_rows(runs, 0, kept))) <= _MOST_ROWS:
            return rows
    half = _MOST_ROWS // 2
    middle = [row for row in rows[half:-half] if row.is_faulty][:1]
    gap = Row(0, "... more steps ...")
    return [*rows[:half], gap, *middle, *[gap] * len(middle), *rows[-half:]]


def _div(style: str, markup: str) -> str:
    return f'<div style="{style}">{markup}</div>'


def listing(title: str, source: str, steps: Steps, notes: Sequence[str]) -> Shown:
    lines = dict(enumerate(source.expandtabs(4).split("\n"), start=1))
    lines = {number: _REMARK.sub("", line) for number, line in lines.items()}
    runs = [run for run in steps.runs if run.events or lines.get(run.line, "").strip(" {}\r")]
    rows = [*_abridged(runs), Row(0, steps.ending.value)]
    used = sorted({row.line for row in rows} - {0})
    dedented = textwrap.dedent("\n".join(lines.get(line, "").rstrip() for line in used)).split("\n")
    code = {line: f"{line:>4} | {text}" for line, text in zip(used, dedented, strict=False)}
    width = max((n for n in map(len, code.values()) if n <= _WIDEST_CODE), default=0)
    text, markup = [title], [f"<b>{html.escape(title)}</b>"]
    for line, said, is_faulty in rows:
        left, right = (code[line], said) if line else (f"     | {said}", "")
        gap = " " * (width - len(left)) if len(left) <= width else "\n" + "     |".ljust(width)
        text.append(f"{left}{gap}  {right}" if right else left)
        colour = "#D55E00" if is_faulty else "#0072B2" if right else "transparent"
        right = right.replace(" = ", "\N{NO-BREAK SPACE}=\N{NO-BREAK SPACE}")
        cells = _div(_CODE.format(width + 2) + ";opacity:0.7" * (not line), html.escape(left))
        markup.append(_div(_ROW, cells + _div(_VALUES.format(colour), html.escape(right))))
    body = _div(f"{WRAPPED};font-size:90%", "".join(markup)) + remark(" ".join(notes))
    return Shown("\n".join([*text, *notes]), body)
