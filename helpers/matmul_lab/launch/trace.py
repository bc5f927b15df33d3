"""`with lab.trace() as t:` runs launches in the simulator and keeps what it saw."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ..devices.simulator.run import Outcome, allocate, simulate
from ..display.notebook import Shown
from ..errors import Fault, InputError
from ..results.counts import Counts, total
from ..runtime.launch import Launch
from . import routing
from .devices import SIMULATOR

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_KEPT_BYTES = 32 << 20  # of inputs, over all of a trace's launches


@dataclass(frozen=True)
class Traced:
    """One launch of a trace. Pictures run it again, from a copy of its inputs."""

    launch: Launch  # without its arguments, if they were too large to keep
    outcome: Outcome


def _snapshot(launch: Launch) -> Launch:
    copies = {}
    for arg in launch.args:
        if isinstance(arg, np.ndarray):
            copies[id(arg)] = allocate(arg.shape, arg.dtype, start=arg.ctypes.data)
            copies[id(arg)][...] = arg
    return replace(launch, args=tuple(copies.get(id(arg), arg) for arg in launch.args))


class Trace:
    """The faults, counts and pictures of some launches. A picture shows the last launch."""

    def __init__(self, quiet: bool = False, count: bool = True) -> None:
        self._traced: list[Traced] = []
        self._quiet, self._count = quiet, count
        self._room = 0 if quiet else _KEPT_BYTES

    def _simulate(self, launch: Launch) -> None:
        size = sum(arg.nbytes for arg in launch.args)
        kept = _snapshot(launch) if size <= self._room else replace(launch, args=())
        self._room -= size if kept.args else 0
        outcome = simulate(launch, self._count)
        self._traced.append(Traced(kept, outcome))
        if not self._quiet:
            print(outcome.printed, end="")

    @property
    def faults(self) -> list[Fault]:
        """One diagnosis for each mistake, with the root cause first."""
        found: dict[tuple[str, str, int], Fault] = {}
        for each in self._traced:
            for fault in each.outcome.faults:
                found.setdefault((each.launch.program.fingerprint, fault.kind, fault.line), fault)
        return list(found.values())

    @property
    def counts(self) -> Counts:
        """The totals of all launches. `by_line` covers those that share the last one's source."""
        source = self._traced[-1].launch.program.source if self._traced else ""
        return total(
            each.outcome.counts
            if each.launch.program.source == source
            else replace(each.outcome.counts, by_line={})
            for each in self._traced
        )

    @property
    def caveats(self) -> list[str]:
        """What was left unchecked, such as the blocks outside the sample of a large launch."""
        return list(dict.fromkeys(t.outcome.caveat for t in self._traced if t.outcome.caveat))

    def __repr__(self) -> str:
        count = len(self._traced)
        clean = [f"No faults in {count} launch{'' if count == 1 else 'es'}."]
        return "\n\n".join(([fault.message for fault in self.faults] or clean) + self.caveats)

    def _last(self) -> Traced:
        if not self._traced:
            raise InputError("Nothing was launched inside this trace, so there is nothing to show.")
        return self._traced[-1]

    def show_source(self) -> Shown:
        """The source, with each line's sectors per request and bank conflicts beside it."""
        from . import pictures

        return pictures.source(self._last())

    def show_cells(self, block: Any = 0, warp: int | None = None, thread: Any = None) -> "Figure":
        """The cells of each array that one block, or one warp or thread of it, touches."""
        from . import pictures

        return pictures.cells(self._last(), block, warp, thread)

    def show_reads(self, beside: "Trace | None" = None) -> "Figure":
        """How often each cell is read from global memory, perhaps beside another trace."""
        from . import pictures

        return pictures.reads([each._last() for each in (self, beside) if each])

    def show_sectors(self, line: int | None = None, block: Any = 0, warp: int = 0) -> "Figure":
        """One warp's first request to each global array, laid over 32-byte sectors."""
        from . import pictures

        return pictures.requests(self._last(), "global", line, block, warp)

    def show_banks(self, line: int | None = None, block: Any = 0, warp: int = 0) -> "Figure":
        """One warp's first request to each shared array, laid over the 32 banks."""
        from . import pictures

        return pictures.requests(self._last(), "shared", line, block, warp)

    def show_phases(self, block: Any = 0) -> Shown:
        """One block's work from barrier to barrier, with a control to step through it."""
        from . import pictures

        return pictures.phases(self._last(), block)

    def show_race(self) -> "Figure":
        """The first race as two threads' timelines, with the place of the missing barrier."""
        from . import pictures

        return pictures.race(self._traced)


@contextlib.contextmanager
def tracing(into: Trace) -> Iterator[Trace]:
    with routing.diverted(lambda launch: routing.run_on(SIMULATOR, launch, into._simulate)):
        yield into


def trace() -> contextlib.AbstractContextManager[Trace]:
    """Simulate the launches inside, and collect their faults instead of raising them."""
    return tracing(Trace())
