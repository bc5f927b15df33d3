"""Timings and ceilings as tables, in text and in HTML."""

from ..results.ceilings import Ceilings
from ..results.timings import Timings, Untimed
from .notebook import Shown, block, remark, table, text_table
from .numerals import duration, rounded


def _cells(timings: Timings) -> list[list[str]]:
    cells = [["", "size", "median", "spread", timings.unit, f"of {timings.baseline}"]]
    for row in timings.rows:
        numbers = [row.origin, "", "", ""]
        if row.seconds and row.rate and row.high and row.low:
            share, spread = timings.share(row), (row.high - row.low) / row.seconds
            percent = "" if share is None else f"{share:.1%}"
            numbers = [duration(row.seconds), f"{spread:.1%}", rounded(row.rate), percent]
        cells.append([row.name, row.size, *numbers])
    return [row if timings.baseline else row[:-1] for row in cells]


def show_timings(timings: Timings) -> Shown:
    cells = _cells(timings)
    text = "\n".join([text_table(cells), timings.origin, *timings.notes])
    origins = "".join(map(remark, timings.origin.split("\n")))
    markup = table(cells) + origins + "".join(map(block, timings.notes))
    summary = "<Timings>" + "".join(f"\n{name}: {Untimed.WRONG}" for name in timings.wrong)
    return Shown(text, markup, summary)


def show_ceilings(ceilings: Ceilings) -> Shown:
    text = (
        f"memory     {ceilings.gb_per_s:>8,.0f} GB/s\n"
        f"arithmetic {ceilings.gflop_per_s:>8,.0f} GFLOP/s\n"
        f"({ceilings.origin})"
    )
    return Shown(text, summary="<Ceilings>")
