"""Timings and ceilings as tables, in text and in HTML."""

from ..results.ceilings import Ceilings
from ..results.timings import Row, Timing, Timings
from .captions import origins, withheld_in, yardstick
from .notebook import Shown, block, remark, table, text_table
from .numerals import duration, rough_duration, roughly, rounded

_ON_PREDICTIONS = (
    "≈ marks a prediction. Compare it with other predictions, which share much of the model's "
    "error, and not with real times."
)


def _real(timings: Timings, row: Timing) -> dict[str, str]:
    if not (row.seconds and row.rate and row.high and row.low):
        reason = timings.reasons.get((row.name, row.shape))
        return {"median": reason.label if reason else row.origin}
    share = timings.share(row)
    return {
        "median": duration(row.seconds),
        "spread": f"{(row.high - row.low) / row.seconds:.1%}",
        "rate": rounded(row.rate),
        "share": "" if share is None else f"{share:.1%}",
    }


def _predicted(timings: Timings, row: Timing) -> dict[str, str]:
    share, prediction = timings.share(row), timings.predictions.get((row.name, row.shape))
    return {
        "predicted": f"≈ {rough_duration(row.seconds or 0)}",
        "predicted rate": f"≈ {roughly(row.rate or 0)}",
        "predicted share": "" if share is None else f"≈ {share:.0%}",
        "limit": prediction.limited_by if prediction else "",
    }


def _cells(timings: Timings) -> list[list[str]]:
    """A line for each launcher and size. Predictions have columns of their own."""
    lines: dict[Row, dict[str, str]] = {}
    for row in timings.shown:
        line = lines.setdefault((row.name, row.shape), {"name": row.name, "size": row.size})
        line |= (_predicted if row.is_predicted else _real)(timings, row)
    unit, share = timings.unit, f"of {timings.baseline}"
    headings = {"name": "", "size": "size", "median": "median", "spread": "spread", "rate": unit}
    headings |= {"share": share} if timings.baseline else {}
    if timings.has_predictions:
        headings |= {"predicted": "predicted", "predicted rate": unit, "predicted share": share}
        headings |= {"limit": "kernel's limit"}
        used = {column for line in lines.values() for column, cell in line.items() if cell}
        headings = {column: heading for column, heading in headings.items() if column in used}
    return [[line.get(column, "") for column in headings] for line in (headings, *lines.values())]


def show_timings(timings: Timings) -> Shown:
    cells, remarks = _cells(timings), origins(timings)
    if timings.has_predictions:
        remarks.append(f"{_ON_PREDICTIONS} {yardstick(timings)}".strip())
    text = "\n".join([text_table(cells), *remarks, *timings.notes])
    markup = table(cells) + "".join(map(remark, remarks)) + "".join(map(block, timings.notes))
    summary = "\n".join(["<Timings>", *withheld_in([timings])])
    return Shown(text, markup, summary)


def show_ceilings(ceilings: Ceilings) -> Shown:
    text = (
        f"memory     {ceilings.gb_per_s:>8,.0f} GB/s\n"
        f"arithmetic {ceilings.gflop_per_s:>8,.0f} GFLOP/s\n"
        f"({ceilings.origin})"
    )
    return Shown(text, summary="<Ceilings>")
