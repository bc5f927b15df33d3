"""Run one build of a kernel over a launch's blocks as machine code, on every core."""

import threading
import weakref
from collections.abc import Callable, Collection
from concurrent.futures import Future, wait
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from ....display.progress import Progress
from ....errors import TooLarge
from ....runtime.launch import Launch
from ....runtime.memory import Array
from ....runtime.specs import WARP, cpu_cores
from ...ptx.values import Registers
from ..analyses.counts.counting import Counting, flops
from ..analyses.counts.workload import Workload
from ..engine.executable import Executable
from ..engine.execution import FEW_THREADS
from ..engine.layout import lay_out
from ..engine.loops import OVERHEAD, Loop
from ..loader import collector_paused
from .driver import Driver
from .kernel import Tracer
from .pruning import outline
from .records import TOTALS, Mode
from .tracing import Library
from .workers import Habits, Job, NoOutline, Restart, Worker

MOST_WORK = 3e11  # instructions times threads, of a launch
_CHUNK = 1_000_000  # instructions of warps, that a worker takes on at a time
_SAMPLE = 16  # blocks, from which the work of all is estimated
_GOLDEN = (5**0.5 - 1) / 2  # steps of this share of the grid fall into no pattern of its rows
_STOPPING = 2e5  # the interpreter does so much work in the time that it takes to note a failure
_POLL = 0.05  # seconds between looks at the workers
_Form = tuple[Mode, frozenset[str]]
_compiled = weakref.WeakKeyDictionary[Executable, dict[_Form, tuple[Tracer, Library]]]()
_without_outline = weakref.WeakSet[Executable]()
T = TypeVar("T")


def _in_thread(function: Callable[[], T]) -> Future[T]:
    """Python cannot interrupt compiled code or LLVM, so the learner's thread only waits."""
    future = Future[T]()

    def work() -> None:
        try:
            with np.errstate(all="ignore"):
                future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=work, name="simulator", daemon=True).start()
    return future


def _varying(registers: Registers, threads: int) -> frozenset[str]:
    """The built-in registers that differ within some warp."""
    leaders = np.arange(threads) // WARP * WARP
    wide = ((name, values[0]) for name, values in registers.items() if values.size > 1)
    return frozenset(name for name, row in wide if (row[:threads] != row[leaders]).any())


def _compile(build: Executable, mode: Mode, varying: frozenset[str]) -> tuple[Tracer, Library]:
    @collector_paused()
    def make() -> tuple[Tracer, Library]:
        code = outline(build) if mode is Mode.OUTLINE else {b: b.body for b in build.blocks}
        if not code:
            _without_outline.add(build)
            raise NoOutline
        tracer = Tracer(build, code, mode, varying)
        library = Library([Driver(tracer).f, tracer.f])
        tracer.forget_code()
        return tracer, library

    forms, form = _compiled.setdefault(build, {}), (mode, varying & build.blocks[0].live)
    if mode is Mode.OUTLINE and build in _without_outline:
        raise NoOutline
    if form not in forms:
        compiling = _in_thread(make)
        while wait([compiling], _POLL).not_done:
            pass
        forms[form] = compiling.result()
    return forms[form]


class Stop(NamedTuple):
    """A block that compiled code did not finish."""

    block: int
    worker: Worker  # which still has its state, if it ran out of fuel
    steps: int  # that its warps had taken
    partner: list[int]  # the block that it may race with, if any
    loop: Loop | None  # in which it ran out of fuel, if it did

    @property
    def depth(self) -> int:
        """The steps that the interpreter would take to get as far."""
        return self.steps // len(self.worker.frames)


class Task(NamedTuple):
    """What to run."""

    launch: Launch
    build: Executable
    blocks: Array
    mode: Mode
    fuel: int  # the instructions that the warps of one block may take
    patience: float  # the work of failed blocks, in the interpreter, at which it gives up
    depth: int = 0  # the steps that a block is known to take there
    written: Collection[int] = ()  # the windows of the arrays that a screen watches for races
    counting: Counting | None = None  # which says what each request costs


class Pass:
    """It changes its layout's memory, and does not take that back."""

    def __init__(self, task: Task, job: Job, workers: int) -> None:
        self.task, self.job, self.memory = task, job, job.layout.memory
        self.workers = [Worker(job) for _ in range(workers)]
        self.stops: list[Stop] = []
        self.is_cut_short = False  # whether some blocks were not even begun
        self._budget, self._regions = task.launch.budget, len(self.memory.regions)
        self._lock, self._queue, self._size = threading.Lock(), np.zeros(0, np.int64), 1
        self._sampled: list[int] = []
        self._begun = 0
        for worker in self.workers:
            worker.context["fuel"] = task.fuel

    @property
    def work(self) -> int:
        """Instructions times threads."""
        return WARP * sum(int(worker.context["work"]) for worker in self.workers)

    @property
    def longest(self) -> int:
        """The instructions of an average warp of the busiest block."""
        steps = [*(w.context["longest"] for w in self.workers), *(s.steps for s in self.stops)]
        return int(max(steps)) // len(self.workers[0].frames)

    @property
    def has_new_regions(self) -> bool:
        """Whether it has used an array that no argument is a pointer to."""
        return len(self.memory.regions) > self._regions

    @property
    def line(self) -> int:
        """Of the loop that has run out of fuel, or else of one that is running."""
        loop = self.overdue.loop if self.overdue else self._loop(self.workers[0])
        return loop.line if loop else 0

    def _loop(self, worker: Worker) -> Loop | None:
        loops = {loop.end.rank: loop for loop in self.task.build.loops}
        return loops.get(int(worker.context["rank"]))

    @property
    def overdue(self) -> Stop | None:
        """The first block that ran out of fuel."""
        return next((stop for stop in self.stops if stop.loop), None)

    def add_counts(self, lines: Counting, threads: Workload) -> None:
        context = max((worker.context for worker in self.workers), key=lambda c: c["path_length"])
        path = [self.task.build.blocks[rank] for rank in context["path"][: context["path_length"]]]
        lines.add_runs(np.sum([worker.runs for worker in self.workers], axis=0), path)
        for worker in self.workers:
            assert worker.requests
            totals = {name: int(worker.context[name]) for name in TOTALS}
            threads.add(totals | {"constant_load_bytes": worker.requests.constant_bytes})
            for line, counts in worker.requests.by_line.items():
                lines.add(line, counts)

    def go(self, blocks: Array, is_sample: bool = False) -> None:
        """Run some of the task's blocks. Those of a sample tell how much work all would be."""
        self._queue = np.ascontiguousarray(blocks, np.int64)
        futures: list[Future[None]] = []
        try:
            futures += (_in_thread(partial(self._serve, each, is_sample)) for each in self.workers)
            with Progress(f"Simulating {self.job.launch.program.name}") as bar:
                while not all(future.done() for future in futures):
                    wait(futures, _POLL)
                    bar.update(self._begun / len(self.task.blocks))
        except BaseException:
            self._halt()
            wait(futures)  # so that no store comes after memory has been restored
            raise
        for future in futures:
            future.result()
        if len(blocks):
            self.stops.sort(
                key=lambda stop: int(np.argmax(blocks == stop.block)) if stop.loop else 0
            )

    def _halt(self) -> None:
        self.is_cut_short = True
        for worker in self.workers:
            worker.context["fuel"] = -1

    def _serve(self, worker: Worker, is_sample: bool) -> None:
        try:
            while True:
                with self._lock:
                    if self.is_cut_short or not len(self._queue):
                        return
                    size = 1 if is_sample else min(self._size, len(self._queue) // 8 + 1)
                    chunk, self._queue = self._queue[:size], self._queue[size:]
                    if not self._begun:
                        worker.context["path_frame"] = worker.context["frames"]
                    self._begun += len(chunk)
                self._run(worker, chunk, is_sample)
        except BaseException:
            self._halt()
            raise

    def _run(self, worker: Worker, chunk: Array, is_sample: bool) -> None:
        context, before, size = worker.context, int(worker.context["work"]), len(chunk)
        while len(chunk := chunk[worker.run(chunk) :]):
            self._note_stop(worker, int(chunk[0]))
            if not len(chunk := chunk[1:]) or self.is_cut_short:
                break
        steps = int(context["work"]) - before
        with self._lock:
            self._size = max(min(_CHUNK * size // (steps + 1), 8 * size), 1)
            self._sampled += [steps] * is_sample
            if self._budget:
                self._budget.charge(steps * WARP)
        if not self.task.mode.screens:
            self._require_affordable()

    def _note_stop(self, worker: Worker, block: int) -> None:
        if worker.context["fuel"] < 0:
            return
        overdue = None if worker.context["has_failed"] else self._loop(worker)
        self.stops.append(
            Stop(block, worker, int(worker.context["steps"]), worker.partner, overdue)
        )
        each = max(self.longest, self.task.depth) * (len(worker.frames) * WARP + OVERHEAD // 16)
        if overdue:  # the blocks that have begun go on, so that the first to run out is known
            self.is_cut_short = True
        elif self.is_in_doubt or len(self.stops) * (each + _STOPPING) > self.task.patience:
            self._halt()

    @property
    def is_in_doubt(self) -> bool:
        """Whether which blocks have failed may depend on which core was the quicker."""
        return bool(self.stops) and self.task.mode.screens and len(self.workers) > 1

    def _require_affordable(self) -> None:
        """The busiest block of the sample is left out, since it may be the only one of its kind."""
        usual, blocks = sorted(self._sampled)[:-1], len(self.task.blocks)
        expected = WARP * sum(usual) * blocks / max(min(_SAMPLE, blocks) - 1, 1)
        if max(expected, self.work) > MOST_WORK:
            excess = max(WARP * np.mean(usual or [0]) * blocks, self.work) / MOST_WORK
            raise TooLarge(
                f"This launch of `{self.job.launch.program.name}` is too large for the simulator, "
                f"which stops at {MOST_WORK:.0e} instructions over all threads: about a product "
                "of two 4096 x 4096 matrices. Use smaller ones, or a GPU.",
                float(excess),
                self.longest,
            )


def _spread(blocks: Array) -> Array:
    """Where in the list the blocks of a sample are."""
    if len(blocks) <= _SAMPLE:
        return np.arange(len(blocks))
    return np.unique((np.arange(_SAMPLE) * _GOLDEN % 1 * len(blocks)).astype(int))


def _may_race(launch: Launch) -> bool:
    return any(pointer.buffer.allocation.may_race for pointer in launch.pointers())


def shows_order(launch: Launch, build: Executable) -> bool:
    """Whether a result that has no fault could depend on which threads run first."""
    return any(map(flops, build.atomics)) or _may_race(launch) or build.may_depend_on_order


def _is_ordered(launch: Launch, build: Executable, mode: Mode) -> bool:
    """Whether its blocks must run one after another."""
    updates = any("shared" not in atomic.mods for atomic in build.atomics)
    return mode is not Mode.OUTLINE and (updates or _may_race(launch) or build.has_atomic_loads)


def _attempt(going: Pass, blocks: Array, needs_sample: bool) -> bool:
    """Returns whether that was the run itself, and not only a sample that must be taken back."""
    if needs_sample:
        going.go(blocks[sample := _spread(blocks)], is_sample=True)
        if len(going.workers) == 1 and len(sample) < len(blocks) and not going.overdue:
            return False
        blocks = np.delete(blocks, sample)
    going.go(blocks)
    return True


def run(task: Task, on_start: Callable[[Pass], None]) -> Pass:
    """If it raises, memory is as it was."""
    launch, build, blocks, mode = task[:4]
    is_ordered = _is_ordered(launch, build, mode)
    workers = 1 if is_ordered else min(cpu_cores(), len(blocks))
    # In the interpreter's order, so that atomics that are made once by each thread agree with it
    if is_ordered and len(blocks) * launch.warps * WARP > FEW_THREADS:
        blocks = np.concatenate([blocks[:1], blocks[-1:], blocks[1:-1]])
    needs_sample, habits, allowance = not mode.screens, Habits(), launch.budget
    spent = allowance.used if allowance else 0
    while True:
        layout = lay_out(launch, build, is_checked=mode.screens)
        tracer, library = _compile(build, mode, _varying(layout.registers, launch.threads))
        job = Job(launch, layout, tracer, library, task.written, task.counting, habits, workers > 1)
        on_start(going := Pass(task, job, workers))
        try:
            if _attempt(going, blocks, needs_sample) and not going.is_in_doubt:
                for worker in going.workers:
                    worker.finish()
                return going
            needs_sample, workers = False, 1
        except Restart:
            pass
        except BaseException:
            layout.memory.undo()
            raise
        layout.memory.undo()
        if allowance:
            allowance.used = spent
