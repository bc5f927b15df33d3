"""Run one build of a kernel over a launch's blocks as machine code, on every core."""

import threading
import weakref
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from ....display.progress import Progress
from ....errors import TooLarge
from ....runtime.memory import Array
from ....runtime.specs import WARP, cpu_cores
from ...ptx.values import Registers
from ..analyses.counts.workload import Workload
from ..engine.executable import Executable
from ..engine.layout import lay_out
from ..engine.loops import OVERHEAD, Loop
from ..loader import collector_paused
from ..turns import shows_order
from .driver import Driver
from .kernel import Tracer
from .pruning import outline
from .records import TOTALS, Mode
from .tracing import Library
from .workers import Habits, Job, NoOutline, Restart, Task, Worker

MOST_WORK = 3e11  # instructions times threads, of a launch
_CHUNK = 1_000_000  # instructions of warps, that a worker takes on at a time
_LOGGED_CHUNK = 200_000  # the same if it takes turns, so that its log is seldom full
_LONG_BLOCK = 20_000  # one that is worth a chunk of its own, if it waits for its turn part way
_SAMPLE = 16  # blocks, from which the work of all is estimated
_GOLDEN = (5**0.5 - 1) / 2  # steps of this share of the grid fall into no pattern of its rows
_STOPPING = 2e5  # the interpreter does so much work in the time that it takes to note a failure
_ALONE = 0.004  # seconds before more workers join the first, so that a short pass needs none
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


class Pass:
    """It changes its layout's memory, and does not take that back."""

    def __init__(self, job: Job) -> None:
        self.task, self.job, self.memory = job.task, job, job.layout.memory
        self.workers = [Worker(job)]
        self.stops: list[Stop] = []
        self.is_cut_short = False  # whether some blocks were not even begun
        self._budget, self._regions = job.task.launch.budget, len(self.memory.regions)
        self._lock, self._queue, self._size = threading.Lock(), np.zeros(0, np.int64), 1
        self._sampled: list[int] = []
        self._begun, self._last_turn = 0, threading.Event()
        self._last_turn.set()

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

    def add_counts(self, threads: Workload) -> None:
        """To this, and to the task's `counting`."""
        for worker in self.workers:
            assert worker.tally
            worker.tally.commit()
            totals = {name: int(worker.context[name]) for name in TOTALS}
            threads.add(totals | {"constant_load_bytes": worker.tally.constant_bytes})

    def go(self, blocks: Array, is_sample: bool = False) -> None:
        """Run some of the task's blocks. Those of a sample tell how much work all would be."""
        self._queue = np.ascontiguousarray(blocks, np.int64)
        futures: list[Future[None]] = []
        try:
            for number in range(self.job.workers):
                if number == len(self.workers):
                    if number == 1 and not wait(futures, _ALONE).not_done:
                        break
                    with self.job.lock:
                        self.workers.append(Worker(self.job))
                futures.append(_in_thread(partial(self._serve, self.workers[number], is_sample)))
            with Progress(f"Simulating {self.task.launch.program.name}") as bar:
                while not all(future.done() for future in futures):
                    wait(futures, _POLL)
                    bar.update(self._begun / len(self.task.blocks))
        except BaseException:
            self._halt()
            wait(futures)  # so that no store comes after memory has been restored
            raise
        for future in futures:
            future.result()
        self.stops.sort(key=lambda stop: int(np.argmax(blocks == stop.block)) if stop.loop else 0)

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
                    self._begun += len(chunk)
                    turn = threading.Event()
                    if self.job.takes_turns:
                        worker.queue_behind(self._last_turn)
                        self._last_turn = turn
                try:
                    self._run(worker, chunk, is_sample)
                    if self.job.takes_turns:
                        worker.take_turn()
                finally:
                    turn.set()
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
            self._size = max(min(self._chunk_work(steps / size) * size // (steps + 1), 8 * size), 1)
            self._sampled += [steps] * is_sample
            if self._budget:
                self._budget.charge(steps * WARP)
        if not self.task.mode.screens:
            self._require_affordable()

    def _chunk_work(self, of_block: float) -> int:
        if not self.job.takes_turns:
            return _CHUNK
        may_wait = self.task.build.has_ticket or self.job.habits.contested
        return 0 if may_wait and of_block > _LONG_BLOCK else _LOGGED_CHUNK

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
                f"This launch of `{self.task.launch.program.name}` is too large for the simulator, "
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


def _attempt(going: Pass, needs_sample: bool) -> bool:
    """Returns whether that was the run itself, and not only a sample that must be taken back."""
    launch, build, blocks = going.task[:3]
    if needs_sample:
        going.go(blocks[sample := _spread(blocks)], is_sample=True)
        if shows_order(launch, build) and len(sample) < len(blocks) and not going.overdue:
            return False
        blocks = np.delete(blocks, sample)
    if len(blocks):
        going.go(blocks)
    return True


def run(task: Task, on_start: Callable[[Pass], None]) -> Pass:
    """The blocks' atomics take effect in the task's order. If it raises, memory is as it was."""
    launch, build, blocks, mode = task[:4]
    updates = any("shared" not in i.mods for i in build.atomics) or build.has_atomic_loads
    has_turns = mode is not Mode.OUTLINE and (updates or launch.may_race)
    workers, layout, habits = min(cpu_cores(), len(blocks)), task.layout, Habits()
    needs_sample, allowance = not mode.screens, launch.budget
    spent = allowance.used if allowance else 0
    while True:
        layout = layout or lay_out(launch, build, is_checked=mode.screens)
        try:
            tracer, library = _compile(build, mode, _varying(layout.registers, launch.threads))
            job = Job(task, layout, tracer, library, habits, workers, has_turns and workers > 1)
            on_start(going := Pass(job))
            if _attempt(going, needs_sample) and not going.is_in_doubt:
                for worker in going.workers:
                    worker.finish()
                return going
            needs_sample, workers = False, 1 if going.is_in_doubt else workers
        except Restart:
            pass
        except BaseException:
            layout.memory.undo()
            raise
        layout.memory.undo()
        layout = None
        if allowance:
            allowance.used = spent
