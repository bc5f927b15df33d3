"""Serve a program's calls, from its first to its last."""

import contextlib
import functools
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import IO, NoReturn

from ..devices.simulator import SIMULATOR
from ..display.progress import Progress
from ..errors import Interrupted, Unsupported
from ..launch import devices
from ..results.runs import ProgramRun
from . import running
from .calls import signals
from .channel import Channel, Ended, Request, Signalled
from .context import CALLS, Context
from .heap import Heap
from .lines import LineTable
from .modules import Modules
from .process import Process, Terminal
from .repeats import Repeats
from .report import Code, Failure, Mistake, Report, Stop
from .sources import NOWHERE, Sources
from .timeline import Stopwatch

_OUR_OWN = {"hello", "enrol_unit", "enrol_kernel", "enrol_variable", "start", "exit", "signal"}
_OUR_OWN |= {"device_only", "lacks", "callback_end"}
_ABOUT_ERRORS = {"get_last_error", "peek_at_last_error"}  # which tell only of earlier calls


def _perform(c: Context, request: Request) -> int:
    c.place = request.place
    try:
        if c.sticky_error and request.name not in _OUR_OWN | _ABOUT_ERRORS:
            raise Failure(c.sticky_error)
        return CALLS[request.name](c, *request.args) or Code.SUCCESS
    except Failure as failure:
        c.last_error = failure.code or c.last_error
        return failure.code
    except Signalled as crash:
        return _perform(c, crash.request)
    except Unsupported as error:
        where = f"{c.report.where(c.place)}: " if c.place.line else ""
        where += "in this kernel, " if where and str(error).startswith("line ") else ""
        raise Unsupported("\n".join([f"{where}{error}", *c.report.quoted([c.place])])) from None


def _serve(c: Context) -> NoReturn:
    clock = time.monotonic if c.gpu else time.thread_time  # which a busy machine does not hasten
    while True:
        request, began = c.channel.next_request(), clock()
        c.process.look(is_in_call=True)
        if c.process.exceeded and request.place.line:
            signals.report_limit(c, c.process.exceeded, request.place)
            raise Stop
        if request.clock_reads > c.clocks.reads:
            c.timeline.is_timed = True
            c.has_read_a_time |= c.timeline.worked > 0
        c.clocks.look(request.clock_reads, c.timeline.is_idle, request.name == "exit", c.report)
        c.timeline.advance(request.busy)
        timeline, now = c.timeline, c.timeline.host.seconds
        code = _perform(c, request)
        c.guard()
        c.channel.reply(code, timeline.host.seconds - now)
        c.process.charge(clock() - began)


def _result(c: Context, status: int, profile: bool) -> ProgramRun:
    report = c.report
    kinds = {fault.kind for fault in report.faults.values()}
    if c.process.exceeded and Mistake.LIMIT.value not in kinds:
        signals.report_limit(c, c.process.exceeded, NOWHERE)
    elif status < 0 and not kinds:
        signals.report_crash(c, -status, NOWHERE)
    for place in sorted(c.noticed_launches) if status == 0 else ():  # the program has dealt with it
        del report.faults[Mistake.FAILED_LAUNCH, place]
        report.warning(Mistake.FAILED_LAUNCH, place, c.failed_launches[place])
    note = f"Run on {c.gpu.name}." if c.gpu else "Run in the simulator."
    if (profile or c.has_read_a_time) and c.timeline.worked:
        note += f" {c.stopwatch.note}"
        report.caveats |= dict.fromkeys(c.stopwatch.caveats)
    faults, warnings = (tuple(found.values()) for found in (report.faults, report.warnings))
    caveats, times = tuple(report.caveats), c.timeline.profile if profile else None
    return ProgramRun(c.process.output, status, faults, warnings, caveats, note, profile=times)


def _context(sources: Sources, process: Process, executable: Path, stopwatch: Stopwatch) -> Context:
    gpu, channel = devices.running_gpu(), Channel(process)
    heap = Heap(gpu or SIMULATOR, channel, executable.parent)
    modules, lines = Modules(sources, gpu or SIMULATOR, heap), LineTable(executable, sources.texts)
    c = Context(process, channel, Report(sources), lines, heap, modules, gpu, stopwatch)
    c.repeats = Repeats(functools.partial(running.simulate, c))
    return c


def run(
    linked: bytes,
    sources: Sources,
    argv: Sequence[str],
    stdin: IO[bytes] | None,
    terminal: Terminal | None,
    seconds: float,
    stopwatch: Stopwatch,
    profile: bool,
) -> ProgramRun:
    """Run a program, whose objects add their files to `sources`. With no `stdin`, it reads ours."""
    with tempfile.TemporaryDirectory(prefix="matmul-lab-") as folder:
        (executable := Path(folder, "program")).touch(0o700)  # if confined, it cannot chmod later
        executable.write_bytes(linked)
        with Process(executable, argv, stdin, terminal, seconds) as process:
            c = _context(sources, process, executable, stopwatch)
            c.timeline.is_timed = profile
            try:
                with contextlib.nullcontext() if terminal else Progress("Running the program"):
                    _serve(c)
            except (Ended, Stop) as end:
                return _result(c, process.end(wait=isinstance(end, Ended)), profile)
            except KeyboardInterrupt:
                last = f" Its last CUDA call was on {sources.where(c.place)}." * bool(c.place.line)
                raise Interrupted(f"the program was stopped.{last}") from None
            finally:
                for block in c.heap:
                    c.heap.release(block)
                del c.repeats  # whose cycle would keep the arrays alive
