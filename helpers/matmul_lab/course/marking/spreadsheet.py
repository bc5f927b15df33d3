"""`grades.csv`, in which a name stays text whatever characters it has."""

import csv
import io
from collections.abc import Iterable
from pathlib import Path

from ...files import write_atomically


def _cell(value: object) -> object:
    """A spreadsheet would run text that starts like a formula, unless an apostrophe comes first."""
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value


def write_spreadsheet(path: Path, rows: Iterable[Iterable[object]]) -> None:
    """The first row is the heading."""
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(
        map(_cell, row) for row in rows
    )
    write_atomically(path, text.getvalue().encode(errors="replace"), overwrite=True)
