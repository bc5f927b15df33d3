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
        """Run the statement once. If it launches a kernel, give the GPU's predicted time."""
        options = _OPTIONS.findall(line)[0]
        start, launches = Stream.null.record(), CLOCK.launches
        plain(f"-n 1 -r 1 -q {line[len(options) :]}", cell, local_ns)
        if CLOCK.launches == launches:
            return plain(line, cell, local_ns)
        seconds = start.elapsed_time(Stream.null.record()) / 1000
        if "q" not in options:
            print(f"{seconds * 1e6:,.1f} µs on the GPU, predicted. It was run once.")
        return TimeitResult(1, 1, seconds, seconds, [seconds], 0, 3) if "o" in options else None

    shell.register_magic_function(needs_local_scope(no_var_expand(timeit)), "line_cell")
