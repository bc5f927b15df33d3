"""A kernel's source, with each line's memory traffic beside it."""

import html
from collections.abc import Mapping
from dataclasses import dataclass

from .notebook import WRAPPED, Shown

_HEADINGS = ("global requests", "sectors/request", "shared requests", "bank conflicts")
_FULL_REQUEST = 4  # sectors, for 32 lanes of 4 bytes
_FIGURE = "padding:0 6px;white-space:nowrap;vertical-align:top"
# A line that is too long for the page goes on below, indented.
_CODE = f"padding:0 0 0 20ch;text-indent:-20ch;text-align:left;{WRAPPED}"


@dataclass(frozen=True)
class LineNote:
    global_requests: int = 0
    sectors: int = 0
    shared_requests: int = 0
    conflicts: int = 0

    def cells(self) -> list[tuple[str, bool]]:
        """The text of each column, and whether it deserves attention."""
        each = self.sectors / max(self.global_requests, 1)
        blank = [("", False)] * 2
        in_global = [
            (f"{self.global_requests:,}", False),
            (f"{each:.1f}", each > 1.5 * _FULL_REQUEST),
        ]
        in_shared = [
            (f"{self.shared_requests:,}", False),
            (f"{self.conflicts:,}", self.conflicts > 0),
        ]
        return (in_global if self.global_requests else blank) + (
            in_shared if self.shared_requests else blank
        )


def _stacked(heading: str) -> str:
    """A heading on two lines, which leaves the width to the code."""
    return heading.replace(" ", "<br>").replace("/", " per<br>")


def annotate(source: str, first: int, last: int, notes: Mapping[int, LineNote]) -> Shown:
    """Lines `first` to `last` of a source."""
    columns = 4 if any(note.shared_requests for note in notes.values()) else 2
    headings = _HEADINGS[:columns]
    text = ["  ".join(headings)]
    markup = [
        "<tr>"
        + "".join(f'<th style="{_FIGURE}">{_stacked(heading)}</th>' for heading in headings)
        + "<th></th><th></th></tr>"
    ]
    for number, line in list(enumerate(source.expandtabs(4).split("\n"), start=1))[
        first - 1 : last
    ]:
        cells = notes.get(number, LineNote()).cells()[:columns]
        figures = "  ".join(
            cell.rjust(len(h)) for (cell, _), h in zip(cells, headings, strict=True)
        )
        text.append(f"{figures} {number:>4} | {line}".rstrip())
        row = "".join(
            f'<td style="{_FIGURE};{"background:#D55E00;color:#fff" * marked}">{cell}</td>'
            for cell, marked in cells
        )
        markup.append(
            f'<tr>{row}<td style="{_FIGURE};opacity:0.6">{number}</td>'
            f'<td style="{_CODE}">{html.escape(line)}</td></tr>'
        )
    return Shown("\n".join(text), f'<table style="table-layout:auto">{"".join(markup)}</table>')
