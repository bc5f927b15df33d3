"""`%timeit`, which would otherwise simulate a kernel thousands of times, and time the simulator."""

import re
from typing import Any

from .events import CLOCK, Stream

_OPTIONS = re.compile(r"(?:\s*-(?:[nrp]\s*\d+|[tcqo]+)(?=\s|$))*")


def install(ipython: Any) -> None:
    if not (shell := ipython.get_ipython()):
        return
    from IPython.core.magic import needs_local_scope, no_var_expand
    from IPython.core.magics.execution import TimeitResult

    plain = shell.find_line_magic("timeit")

    def timeit(line: str, cell: str | None = None, local_ns: Any = None) -> Any:
        """Run the GPU's work only once. If it launches a kernel, give the predicted time."""
        options = _OPTIONS.findall(line)[0]
        start, launches, calls = Stream.null.record(), CLOCK.launches, CLOCK.calls_of_numpy
        seconds = plain(f"-n 1 -r 1 -q -o {line[len(options) :]}", cell, local_ns).best
        if CLOCK.launches > launches:
            seconds, where = start.elapsed_time(Stream.null.record()) / 1000, "the GPU, predicted"
        elif CLOCK.calls_of_numpy > calls:
            where = "this CPU, where NumPy does CuPy's arithmetic"
        else:
            return plain(line, cell, local_ns)
        if "q" not in options:
            print(f"{seconds * 1e6:,.1f} µs on {where}. It was run once.")
        return TimeitResult(1, 1, seconds, seconds, [seconds], 0, 3) if "o" in options else None

    shell.register_magic_function(needs_local_scope(no_var_expand(timeit)), "line_cell")
