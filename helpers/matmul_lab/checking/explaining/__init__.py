"""Say why a launcher's numbers are wrong, when it has broken no rule.

`patterns` says where the bad elements lie. `slips` finds a usual mistake that gives this very
output. `story` follows one wrong element back to its inputs, and sets them beside those that
`expected` finds in the reference. `unwritten` follows the thread that should have written an
element. None of it runs unless a check has failed.
"""

import contextlib
import io
from collections.abc import Callable
from typing import Any

from ...launch.trace import Trace, launches_of
from ..problems import OnCpu
from ..trials import UNWRITTEN, Failure, Trial
from . import patterns, rebinding, slips, story, unwritten

# Both the launcher and the reference are the user's code, and may not care to be run again, or on
# other data. The verdict stands all the same, with as much explanation as there is by then.
TOLERATED: tuple[type[Exception], ...] = (Exception,)


def explain(
    trial: Trial, launcher: Callable[..., Any], failure: Failure, trace: Trace | None
) -> str:
    """The details of a verdict. `trace` is that of the trial, if the simulator ran it."""
    if (output := failure.output) is None:
        return failure.reason
    launches = None if trace is None or isinstance(launcher, OnCpu) else launches_of(trace)
    summary = [
        failure.reason,
        *patterns.describe(output, launches),
    ]
    summary += rebinding.find(launcher, output.place)
    summary += [str(failure.rounding)] if failure.rounding else []
    paragraphs: list[str] = []
    with contextlib.redirect_stdout(io.StringIO()), contextlib.suppress(*TOLERATED):
        if output.cell is not None:
            summary += slips.find(trial, launcher, output, is_simulated=trace is not None)
            if launches:
                paragraphs.extend(story.tell(trial, launcher, output, output.cell))
        if launches and (output.cells == UNWRITTEN).any():
            paragraphs += unwritten.tell(trial, launcher, output)
    return "\n\n".join(["\n".join(summary), *paragraphs])
