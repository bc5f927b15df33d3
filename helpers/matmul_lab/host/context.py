"""All that the runtime knows of one running program, which every call is given."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from ..devices.gpu import Gpu
from ..launch.preflight import Preflights
from ..runtime.memory import Array
from .channel import Channel
from .clocks import Clocks
from .heap import NAMELESS, Block, Heap
from .lines import LineTable
from .matrices import RowMajorReading
from .modules import Modules
from .process import Process
from .registered import Registered
from .repeats import Repeats
from .report import Code, Failure, Mistake, Report
from .sources import NOWHERE, Place
from .tensor_maps import TensorMaps
from .timeline import Access, Point, Stopwatch, Stream, Timeline

Call = TypeVar("Call", bound=Callable[..., int | None])
CALLS: dict[str, Callable[..., int | None]] = {}  # by the names that `cpp/` gives them
CLOSED, READ_ONLY, OPEN = 0, 1, 3  # what the host may do with a page, as `cpp/system.h` has it


def call(function: Call) -> Call:
    """Mark a function as what a call does. It takes the context, and then the call's arguments."""
    CALLS[function.__name__] = function
    return function


def signed(number: int, bits: int = 32) -> int:
    """An argument that was an `int`, or a signed number of another width."""
    return (number + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


@dataclass
class Context:
    process: Process
    channel: Channel
    report: Report
    lines: LineTable
    heap: Heap
    modules: Modules
    gpu: Gpu | None
    stopwatch: Stopwatch
    timeline: Timeline = field(default_factory=Timeline)
    repeats: Repeats = field(init=False)
    preflights: Preflights = field(default_factory=Preflights)
    results: dict[object, list[bool]] = field(default_factory=dict)  # the pointers that each writes
    place: Place = NOWHERE  # of the call in progress
    last_error: Code = Code.SUCCESS
    # After a kernel's fault, every call fails. But the host hears of it only when it next waits.
    coming_error: Code | None = None
    sticky_error: Code | None = None
    failed_launches: dict[Place, str] = field(default_factory=dict)  # each with what went wrong
    noticed_launches: set[Place] = field(default_factory=set)
    unprinted: list[tuple[Place, str]] = field(default_factory=list)  # by kernels
    stack: int = 0  # an address near the start of the program's
    tensor_maps: TensorMaps = field(default_factory=TensorMaps)
    has_read_a_time: bool = False
    clocks: Clocks = field(default_factory=Clocks)
    registered: list[Registered] = field(default_factory=list)
    polls: Counter[object] = field(default_factory=Counter)  # that found work unfinished
    # What the host had waited for when a callback began, and what it had not.
    before_callback: tuple[dict[Stream, int], dict[object, Access]] | None = None
    blas_handles: dict[int, list[int]] = field(default_factory=dict)  # with their settings
    last_product: dict[object, Array] = field(default_factory=dict)
    row_major_readings: dict[Place, RowMajorReading | None] = field(default_factory=dict)
    _guards: set[tuple[range, int]] = field(default_factory=set)

    def refuse(self, code: Code, what: str, cure: str) -> Failure:
        """Report an argument that CUDA turns down."""
        why = "the call fails and does nothing. It returns an error code, which is easily missed."
        self.report.fault(Mistake.BAD_ARGUMENT, self.place, (what, why, cure))
        return Failure(code)

    def handle(self, table: dict[int, Any], handle: int, kind: str) -> Any:
        if handle not in table:
            raise self.refuse(
                Code.INVALID_HANDLE,
                f"This {kind} was never created, or has been destroyed.",
                f"call cuda{kind.title()}Create before its first use, and destroy it last of all.",
            )
        return table[handle]

    def stream(self, handle: int) -> Stream:
        stream: Stream = self.handle(self.timeline.streams, handle, "stream")
        return stream

    def wait_for(self, point: Point | None = None) -> None:
        """Wait for some work, or for all of it."""
        if point:
            self.timeline.wait_for(point)
        else:
            self.timeline.wait_for_all()
        self.deliver()
        if self.unprinted:
            self.channel.print("".join(text for _, text in self.unprinted))
            self.unprinted.clear()
        if self.coming_error:
            self.sticky_error = self.coming_error
            raise Failure(self.sticky_error)

    def add_access(self, access: Access) -> None:
        """Note what some work uses, and report any work of another stream that races with it."""
        for other in self.timeline.unordered(access):
            mine, theirs = ("copy" if a.is_copy else "kernel" for a in (access, other))
            what = (
                f"This {mine} {'writes' if access.is_write else 'reads'} {access.block.name} while "
                f"the {theirs} on {self.report.where(other.place)}, which is in another stream, "
                f"may still be {'writing' if other.is_write else 'reading'} it."
            )
            if access.is_copy or other.is_copy:
                why = "two streams run in any order, so the result can change from run to run."
                cure = (
                    "put both in one stream, or have this one wait, with cudaStreamWaitEvent or "
                    "cudaStreamSynchronize."
                )
                self.report.fault(
                    Mistake.NOT_WAITED_FOR, access.place, (what, why, cure), other.place
                )
            else:
                self.report.warning(Mistake.NOT_WAITED_FOR, access.place, what)
        self.timeline.note(access)

    def deliver(self) -> None:
        """Let the copies to registered memory arrive, as far as they have been waited for."""
        for block in (block for block in self.registered if block.in_flight):
            self.lift_guards()
            pending = self.timeline.pending.values()
            block.deliver({a.first for a in pending if a.block is block and a.is_write})

    def lift_guards(self) -> None:
        """Until this call ends."""
        for pages, _ in self._guards:
            self.channel.protect(pages.start, len(pages), OPEN)
        self._guards = set()

    def guard(self) -> None:
        """Protect the host's pages that unfinished work uses, so that its use of one traps."""
        wanted = {
            (pages, CLOSED if a.is_write else READ_ONLY)
            for a in self.timeline.pending.values()
            if (a.is_write or a.is_copy) and (pages := a.block.pages(a.first, a.last))
        }
        if wanted != self._guards:
            self.lift_guards()
            for pages, allowed in sorted(wanted, key=lambda guard: -guard[1]):
                self.channel.protect(pages.start, len(pages), allowed)
            self._guards = wanted

    def registered_at(self, address: int, size: int = 1) -> Registered | None:
        return next((r for r in self.registered if 0 <= address - r.address <= r.size - size), None)

    def described(self, block: Block) -> str:
        """Its name and its origin, as in "d_A, which was allocated on line 21"."""
        verb = "registered" if isinstance(block, Registered) else "allocated"
        origin = f"was {verb} on {self.report.where(block.place)}"
        if block.is_variable:
            return f"`{block.name}`"
        return (
            f"{block.name}, which {origin}"
            if block.name != NAMELESS
            else f"the array that {origin}"
        )

    def report_freed(self, block: Block, use: str) -> None:
        """`use` is such as "This copy reads"."""
        assert block.freed_at
        words = (
            f"{use} {self.described(block)} and freed on {self.report.where(block.freed_at)}.",
            "freed memory may be gone, or may have been given to another array.",
            "free it once, after its last use.",
        )
        self.report.fault(Mistake.USE_AFTER_FREE, self.place, words, block.place, block.freed_at)
