"""The lines that spend a count, for a launcher that is over its budget."""

from ...launch.trace import Trace, counts_by_line
from ...results.counts import WORKLOAD

_MOST_LINES = 3


def costliest_lines(trace: Trace, name: str, unit: str = "") -> list[str]:
    """The lines with most of a count, each quoted with its figure. Some counts have no lines."""
    if name in (*WORKLOAD, "flops_per_byte"):
        return []
    lines = counts_by_line(trace)
    spent = [(getattr(counts, name), namer, line) for namer, line, counts in lines if line]
    spent = sorted((entry for entry in spent if entry[0]), key=lambda entry: -entry[0])
    has_kernels = len({namer.program.name for namer, _, _ in lines}) > 1
    quoted = []
    for figure, namer, line in spent[:_MOST_LINES]:
        place = f"line {line}" + f" in `{namer.program.name}`" * has_kernels
        quoted += [
            f"  {round(figure, 1):,.10g}{unit} on {place}:",
            f"{line:>5} | {namer.code(line)}",
        ]
    return quoted
