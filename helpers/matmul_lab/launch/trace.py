"""`with lab.trace() as t:` runs launches in the simulator and keeps what it saw."""

import contextlib
import contextvars
import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ..compiler.program import Program
from ..devices.simulator import SIMULATOR, Namer, Simulation
from ..display.notebook import Shown, warn
from ..errors import Fault, InputError
from ..results.counts import Counts, total
from ..results.versions import Version, collecting, outdated
from ..runtime.launch import Launch, Order
from ..runtime.memory import duplicate
from . import routing
from .origins import note_callers
from .traced import Traced

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_KEPT_BYTES = 32 << 20  # of inputs, over all of a trace's launches


class Trace:
    """The faults, counts and pictures of some launches. A picture shows the last launch."""

    def __init__(
        self, quiet: bool = False, count: bool = True, order: Order = Order.LOCKSTEP
    ) -> None:
        self._traced: list[Traced] = []
        self._quiet, self._count, self._order = quiet, count, order
        self._room = 0 if quiet else _KEPT_BYTES
        self._versions: set[Version] = set()
        self._name = object()  # by which its warnings are told from another trace's

    def _simulate(self, launch: Launch) -> Simulation:
        inputs = None
        if launch.nbytes <= self._room:
            self._room -= launch.nbytes
            inputs = launch.with_buffers(
                lambda pointer: duplicate(pointer.buffer, SIMULATOR.memory)
            )
        outcome = SIMULATOR.run(replace(launch, order=self._order), self._count)
        has_doubles = any(pointer.buffer.dtype == np.float64 for pointer in launch.pointers())
        self._traced.append(Traced(launch.program, outcome, inputs, has_doubles))
        if not self._quiet:
            note_callers()
            print(outcome.printed, end="")
        return outcome

    @property
    def faults(self) -> list[Fault]:
        """One diagnosis for each mistake, with the root cause first."""
        self._warn_if_outdated()
        found: dict[tuple[str, str, int], Fault] = {}
        for traced in self._traced:
            for fault in traced.outcome.faults:
                found.setdefault((traced.program.fingerprint, fault.kind, fault.line), fault)
        return list(found.values())

    def _warn_if_outdated(self) -> None:
        if notice := outdated(self._versions):
            warn(notice)

    def _warn_if_faulty(self) -> None:
        """Counts are easily read without a look at the faults, which make nonsense of them."""
        if not self._quiet and (faults := self.faults):
            warning = "These are the counts of a faulty launch, so do not trust them."
            warn(f"{warning}\n{faults[0].message}", about=self._name)

    @property
    def counts(self) -> Counts:
        """The totals of all launches. `by_line` covers those that share the last one's source."""
        self._warn_if_faulty()
        source = self._traced[-1].program.source if self._traced else ""
        return total(
            traced.outcome.counts
            if traced.program.source == source
            else replace(traced.outcome.counts, by_line={})
            for traced in self._traced
        )

    @property
    def caveats(self) -> list[str]:
        """What was left unchecked, such as the blocks outside the sample of a large launch."""
        return list(dict.fromkeys(c for traced in self._traced for c in traced.outcome.caveats))

    def _hidden_doubles(self) -> Iterator[str]:
        """A word on float64 arithmetic in kernels whose arrays do not call for it."""
        for traced in self._traced:
            zero = "float32(0)" if traced.program.language == "numba" else "0.0f"
            for line, counts in traced.outcome.counts.by_line.items():
                if counts.float64_flops and not traced.has_doubles:
                    yield (
                        f"Line {line} of `{traced.program.name}` computes in float64, though none "
                        "of the arrays holds it. That is slow on most GPUs. The usual cause is a "
                        f"constant such as 0.0, where {zero} was meant."
                    )

    def __repr__(self) -> str:
        count = len(self._traced)
        clean = [f"No faults in {count} launch{'' if count == 1 else 'es'}."]
        clean += itertools.islice(self._hidden_doubles(), 1)
        clean += dict.fromkeys(
            f"This ran the arms of `#if __CUDA_ARCH__` that the oldest GPU compiles. `lab.check` "
            f"tries the others of `{program.name}` too."
            for program in programs_in(self)
            if program.arms
        )
        findings = [fault.message for fault in self.faults] or clean
        return "\n\n".join(findings + self.caveats)

    def _last(self) -> Traced:
        self._warn_if_outdated()
        if not self._traced:
            raise InputError("Nothing was launched inside this trace, so there is nothing to show.")
        return self._traced[-1]

    def show_source(self) -> Shown:
        """The source, with each line's sectors per request and bank conflicts beside it."""
        from . import pictures

        self._warn_if_faulty()
        return pictures.source(self._last())

    def show_cells(self, block: Any = 0, warp: int | None = None, thread: Any = None) -> "Figure":
        """The cells of each array that one block, or one warp or thread of it, touches."""
        from . import pictures

        return pictures.cells(self._last(), block, warp, thread)

    def show_reads(self, beside: "Trace | None" = None) -> "Figure":
        """How often each cell is read from global memory, perhaps beside another trace."""
        from . import pictures

        traces = [trace for trace in (self, beside) if trace]
        for trace in traces:
            trace._warn_if_faulty()
        return pictures.reads([trace._last() for trace in traces])

    def show_sectors(self, line: int | None = None, block: Any = 0, warp: int = 0) -> "Figure":
        """One warp's first request to each global array, laid over 32-byte sectors."""
        from . import pictures

        self._warn_if_faulty()
        return pictures.requests(self._last(), "global", line, block, warp)

    def show_banks(self, line: int | None = None, block: Any = 0, warp: int = 0) -> "Figure":
        """One warp's first request to each shared array, laid over the 32 banks."""
        from . import pictures

        self._warn_if_faulty()
        return pictures.requests(self._last(), "shared", line, block, warp)

    def show_lanes(self, block: Any = 0, warp: int = 0) -> "Figure":
        """The lines that one warp runs, in order, and which of its lanes take part in each."""
        from . import pictures

        return pictures.lanes(self._last(), block, warp)

    def show_waits(self, block: Any = 0) -> "Figure":
        """A timeline of one block's warps: when each works, and where it waits for the others."""
        from . import pictures

        return pictures.waits(self._last(), block)

    def show_phases(self, block: Any = 0) -> Shown:
        """One block's work from barrier to barrier, with the numbers in small arrays."""
        from . import pictures

        return pictures.phases(self._last(), block)

    def show_steps(self, block: Any = 0, thread: Any = 0) -> Shown:
        """One thread's lines in order, with its variables' values and its loads and stores."""
        from . import pictures

        return pictures.steps(self._last(), block, thread)

    def show_race(self) -> "Figure":
        """The first race as two threads' timelines, with the place of the missing barrier."""
        from . import pictures

        self._warn_if_outdated()
        return pictures.race(self._traced)


def launches_of(trace: Trace) -> list[Namer]:
    """The kernel and the shape of each launch."""
    return [traced.outcome.namer for traced in trace._traced]


def programs_in(trace: Trace) -> list[Program]:
    return list(dict.fromkeys(traced.program for traced in trace._traced))


def threads_in_any_order(trace: Trace) -> int:
    """The threads of its launches whose results might depend on the order in which they run."""
    return sum(traced.outcome.unordered_threads for traced in trace._traced)


def printed_in(trace: Trace) -> str:
    """What its kernels printed, which a quiet trace does not show."""
    return "".join(traced.outcome.printed for traced in trace._traced)


def counts_by_line(trace: Trace) -> list[tuple[Namer, int, Counts]]:
    """The counts of each line of each kernel, over all of that kernel's launches."""
    kernels: dict[str, list[Simulation]] = {}
    for traced in trace._traced:
        kernels.setdefault(traced.program.fingerprint, []).append(traced.outcome)
    return [
        (outcomes[0].namer, line, counts)
        for outcomes in kernels.values()
        for line, counts in total(outcome.counts for outcome in outcomes).by_line.items()
    ]


_innermost = contextvars.ContextVar[Trace | None]("innermost", default=None)


@contextlib.contextmanager
def tracing(into: Trace) -> Iterator[Trace]:
    """A check's trace is quiet. A launcher that has a trace of its own hides nothing from it."""
    outer, token = _innermost.get(), _innermost.set(into)
    try:
        with (
            collecting(into._versions),
            routing.diverted(
                lambda launch: routing.run_on(SIMULATOR, launch, into._simulate, True)
            ),
        ):
            yield into
    finally:
        _innermost.reset(token)
        if outer and outer._quiet and not into._quiet:
            outer._traced += into._traced


def trace() -> contextlib.AbstractContextManager[Trace]:
    """Simulate the launches inside, and collect their faults instead of raising them."""
    return tracing(Trace())
