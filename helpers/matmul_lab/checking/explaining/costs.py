"""The lines that spend a count, for a launcher that is over its budget."""

from ...launch.trace import Trace, counts_by_line
from ...results.counts import WORKLOAD

_MOST_LINES = 3
# Of the counts whose names do not say it all.
_MEANINGS = {
    "writing_threads": "the threads that store to global memory",
    "max_thread_flops": "the arithmetic of the busiest thread, in which a multiply-add is two",
    "max_thread_loads": "the loads of the busiest thread, from global and shared memory",
    "barriers": "the barriers that one thread passes",
    "shared_bytes": "a block's shared memory, both declared and asked for at launch",
    "constant_load_bytes": "what the threads load from __constant__ variables",
    "float64_flops": "arithmetic in float64, usually from a constant, or in Numba from a sum that "
    "starts at 0 or 0.0. Write 0.0f in C, and float32(0) in Numba",
}
# The totals that show where the busiest thread is likely to spend its share.
_TOTALS = {"max_thread_flops": ("flops", " operations of all threads")}


def meaning(name: str) -> list[str]:
    return [f"  It counts {_MEANINGS[name]}."] if name in _MEANINGS else []


def spending(trace: Trace, name: str) -> list[str]:
    """What a count that is too high means, and where it goes."""
    return meaning(name) + costliest_lines(trace, *_TOTALS.get(name, (name, "")))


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
            namer.quote(line),
        ]
    return quoted
