"""Establish that a launcher does its job at a size that is too large to simulate whole.

An `int` can overflow, or a grid can stop growing, only at the size that is timed. So the shapes at
which the grid changes its ways are tried whole (see `growth`), and a sample of each launch says how
much of the arrays it covers, and how much arithmetic it does. Then the launches are run on real
data: whole if they are quick, as those that skip work are, and otherwise a few blocks.
"""

import contextlib
import math
import operator
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..devices.simulator import OVERHEAD, SIMULATOR, Part, Simulation, telling_blocks
from ..devices.simulator.analyses.counts.counting import flops
from ..devices.simulator.analyses.sampling import Sample, sample
from ..errors import Fault, InputError, KernelFault, Unsupported
from ..launch import devices, routing, variables
from ..launch.arrays import as_buffer
from ..runtime.device import using
from ..runtime.launch import Launch
from ..runtime.memory import Allocation, Array, Buffer, DType, Shape
from ..runtime.specs import WARP
from . import growth, tolerance
from .dry_runs import Launcher, launches_on, placeholders
from .operations import RANDOM, Operation
from .problems import WHOLE, BuiltIn, numbers
from .trials import Failure, Trial, mismatch

_LEAST_COVER = 0.8  # of an array, or of the arithmetic. A sample tells no more exactly than that.
_MOST_FORMS = 32  # of launch that are sampled, of a launcher with a loop
_MOST_BYTES = 512 << 20  # of the arrays that are really made
# Instructions times threads, of launches that are run whole: always, or when in doubt.
_QUICK_WORK, _MOST_WORK = 3e8, 3e9
_SEARCHED_WORK = 3e7  # and of those in which races and the like are sought too
_MOST_STEPS = 1_000_000  # instructions of one thread
_STOCK = 1_048_573  # a prime, so that repeating so many numbers repeats no row or column
_Moved = Counter[tuple[Allocation, bool]]  # the bytes of each that are written, or else read


class WrongAt(Exception):
    """A launcher fails at a large shape."""

    def __init__(self, shape: Shape, reason: str, faults: Sequence[Fault] = ()) -> None:
        super().__init__(reason)
        self.shape, self.faults = shape, faults


class InDoubt(Unsupported):
    """A launcher seems not to do its job, and is too slow to simulate to make sure."""


@dataclass(frozen=True)
class _Survey:
    """What samples tell of a launcher's launches."""

    launches: int
    work: float  # instructions times threads
    steps: float  # instructions of a thread of the busiest block
    shortfall: str  # which array they do not cover, or what else they lack
    is_certain: bool  # whether the same holds for any data, and any choice of blocks


def _shortfall(
    task: Operation, arguments: Sequence[Any], moved: _Moved, at_most: _Moved
) -> tuple[str, bool]:
    """Every output that starts unwritten must be written. With none, every input must be read.

    Also whether that settles it. In too large a grid a sample may miss the blocks that work, and an
    operation may need only some of an input.
    """
    needs = [] if task.zeroed else [(place, True) for place in task.outputs if place >= task.arity]
    if not needs or isinstance(task, BuiltIn):
        needs += [(i, False) for i in range(task.arity) if not np.isscalar(arguments[i])]
    for place, is_written in needs:
        name, buffer = task.names[place], as_buffer(arguments[place])
        if (share := moved[buffer.allocation, is_written] / buffer.nbytes) < _LEAST_COVER:
            verb = "write" if is_written else "read"
            amount = f"only about {100 * share:.2g}%" if share else "none"
            is_fair = _LEAST_COVER * at_most[buffer.allocation, is_written] <= buffer.nbytes
            is_needed = is_written or isinstance(task, BuiltIn)
            return f"Its launches {verb} {amount} of {name}.", is_fair and is_needed
    return "", True


def _survey(launcher: Launcher, task: Operation, shape: Shape, dtype: DType) -> _Survey | None:
    """None if its launches cannot be sampled. It raises KernelFault if a sample has a fault."""
    arrays = placeholders(task, shape, dtype)
    try:
        launches = launches_on(launcher, arrays)
    except Exception:  # such as for a launcher that hands its arrays to CuPy
        return None
    samples: dict[object, Sample] = {}
    moved, at_most, work, steps, done = _Moved(), _Moved(), 0.0, 0.0, 0.0
    for launch in launches:
        if (form := (launch.program, launch.form())) not in samples:
            if len(samples) == _MOST_FORMS:
                return _Survey(len(launches), math.inf, steps, "", False)
            variables.copy_to(SIMULATOR, launch.program.module)
            try:
                samples[form] = sample(launch, lambda _: None, telling_blocks(launch).tolist())
            except Unsupported:
                return None
        allocations = {pointer.name: pointer.buffer.allocation for pointer in launch.pointers()}
        for footprint in samples[form].touched:
            if allocation := allocations.get(footprint.region.name):
                use = allocation, footprint.is_written
                moved[use] += round(footprint.bytes * launch.blocks)
                at_most[use] += round(footprint.most_bytes * launch.blocks)
        steps = max(steps, own := samples[form].most_steps)
        work += own * (launch.blocks * launch.threads + OVERHEAD)
        of_block = (runs * sum(map(flops, b.body)) for b, runs in samples[form].runs.items())
        done += WARP * launch.blocks * sum(of_block)
    shortfall, is_fair = _shortfall(task, arrays, moved, at_most)
    # Blocks share a product's inputs, so sums that stop early can still seem to read them all.
    is_product = isinstance(task, BuiltIn) and task.flops
    if not shortfall and is_product and 0 < done < _LEAST_COVER * task.work(shape, dtype):
        shortfall, is_fair = "Its launches do too little arithmetic.", False
    is_certain = is_fair and not any(each.reads_data for each in samples.values())
    return _Survey(len(launches), work, steps, shortfall, is_certain)


class _LargeTrial(Trial):
    """A built-in problem is tried on whole numbers, which are quick to make and exact."""

    def inputs(self) -> list[Array]:
        if not isinstance(self.problem, BuiltIn):
            return super().inputs()
        stock = numbers(np.random.default_rng(0), (_STOCK,), self.dtype, WHOLE)
        a, b, _ = self.problem.array_shapes(self.shape)
        return [np.resize(stock, a), np.resize(stock[::-1], b)]

    def expected(self, inputs: list[Array], number: int, wanted: Array) -> Array:
        """An output, in which only the `wanted` elements need be right."""
        if not isinstance(self.problem, BuiltIn):
            return self.problem.result(inputs, number)
        a, b = (array.astype(np.float32, copy=False) for array in inputs)
        if self.problem.reference is not operator.matmul or b.ndim == 1:
            return np.asarray(self.problem.reference(a, b), self.dtype)
        rows, columns = wanted.any(axis=1), wanted.any(axis=0)
        result = np.zeros(wanted.shape, self.dtype)
        result[np.ix_(rows, columns)] = a[rows] @ b[:, columns]
        return result

    def _rounded(self, inputs: list[Array], number: int, got: Array, expected: Array) -> Array:
        """The full comparison runs the reference a dozen times, so a quick one goes first."""
        task = self.problem
        with np.errstate(all="ignore"):
            if task.rtol is task.atol is None and tolerance.are_all_near(inputs, expected, got):
                return np.ones(got.shape, bool)
            return task.compare(inputs, got, self.shape, self.kind, number)[0]

    def compare(
        self, inputs: list[Array], number: int, got: Array, written: Array
    ) -> Failure | None:
        """What is wrong with the elements that were written."""
        expected = self.expected(inputs, number, written)
        right = (got == expected) | ~written
        if not right.all() and not isinstance(self.problem, BuiltIn):  # it may be only rounding
            right |= self._rounded(inputs, number, np.where(written, got, expected), expected)
        if right.all():
            return None
        where = np.unravel_index(right.argmin(), right.shape)
        name = self.problem.names[self.problem.outputs[number]]
        return Failure(mismatch(name, tuple(map(int, where)), got, expected))

    def examine(
        self, inputs: list[Array], number: int, out: Buffer, is_whole: bool
    ) -> Failure | None:
        """What is wrong with an output, after all the blocks have run or only a few."""
        got, place = out.array, self.problem.outputs[number]
        shadow, written = out.unwritten(got), np.ones(got.shape, bool)
        if shadow is not None:
            written = shadow.view(f"u{got.itemsize}").reshape(got.shape) == 0
        if not is_whole:
            written &= got != (inputs[place] if place in self.problem.updated else 0)
        elif left := written.size - int(np.count_nonzero(written)):
            name = self.problem.names[place]
            return Failure(f"It leaves {left:,} of the {got.size:,} elements of {name} unwritten.")
        return self.compare(inputs, number, got, written)


def _run(
    launcher: Launcher, trial: _LargeTrial, is_whole: bool, seeks_faults: bool
) -> Failure | None:
    """Run all the blocks or a few, and compare what they write with the reference."""
    simulations: list[Simulation] = []

    def simulate(launch: Launch) -> Simulation:
        blocks = np.arange(launch.blocks) if is_whole else telling_blocks(launch)
        simulations.append(SIMULATOR.run(launch, part=Part(blocks, 2 * _MOST_STEPS, seeks_faults)))
        if faults := simulations[-1].faults:
            raise KernelFault("\n\n".join(fault.message for fault in faults), faults)
        if not simulations[-1].is_finished:
            raise Unsupported("Its loops are too long.")
        return simulations[-1]

    inputs = trial.inputs()
    with using(devices.simulator()), np.errstate(all="ignore"):
        arguments, outputs = trial.device_arguments(inputs)
        with routing.diverted(lambda launch: routing.run_on(SIMULATOR, launch, simulate, True)):
            launcher(*arguments)
    if not is_whole and any(use.kind == "atomic" for each in simulations for use in each.uses):
        return None  # the other blocks would have added to what these wrote
    failures = (trial.examine(inputs, n, out, is_whole) for n, out in enumerate(outputs))
    return next(filter(None, failures), None)


_ADVICE = "Does the grid grow with the arrays, or else the loop in the kernel? Can an int overflow?"


@dataclass
class _Inquiry:
    """The tries of one launcher at large shapes."""

    launcher: Launcher
    task: Operation
    dtype: DType
    surveys: dict[Shape, _Survey | None] = field(default_factory=dict)
    tried: dict[Shape, Failure | None] = field(default_factory=dict)  # the shapes that ran whole
    has_compared: bool = False  # at the last shape that was attempted

    def survey(self, shape: Shape) -> _Survey | None:
        if shape not in self.surveys:
            self.surveys[shape] = _survey(self.launcher, self.task, shape, self.dtype)
        return self.surveys[shape]

    def attempt(self, shape: Shape, most_work: float, in_part: bool = False) -> Failure | None:
        """Run it whole if that takes at most so much work; or else, if asked, `in_part`."""
        self.has_compared = shape in self.tried
        if shape in self.tried or not (survey := self.survey(shape)):
            return self.tried.get(shape)
        is_whole = survey.work <= most_work
        fits = self.task.nbytes(shape, self.dtype) <= _MOST_BYTES and survey.steps <= _MOST_STEPS
        # A later launch needs all of an earlier one.
        if not fits or not (is_whole or (in_part and survey.launches == 1)):
            return None
        kind = WHOLE if isinstance(self.task, BuiltIn) else RANDOM
        trial = _LargeTrial(self.task, shape, self.dtype, kind)
        try:
            failure = _run(self.launcher, trial, is_whole, survey.work <= _SEARCHED_WORK)
        except (Unsupported, InputError):  # such as for inputs that are too large to make
            return None
        self.has_compared = True
        failure = failure and Failure(f"{failure.reason} {_ADVICE}")
        if is_whole:
            self.tried[shape] = failure
        return failure

    def _largest_quick(self, path: growth.Path) -> list[Shape]:
        if not (survey := self.survey(top := path.shapes[-1])):
            return []
        most = _QUICK_WORK / survey.work * math.prod(top) if survey.work else math.inf
        return [shape for shape in path.shapes if math.prod(shape) <= most][-1:]

    def _suits(self, path: growth.Path) -> bool:
        """Whether it takes such shapes at all. It may be for square matrices only."""
        with contextlib.suppress(KernelFault):
            return not self.attempt(path.shapes[0], _QUICK_WORK) and self.has_compared
        return False

    def along(self, path: growth.Path, to_the_end: bool) -> None:
        """Try the shapes of a path that could tell of a mistake. It raises WrongAt for one."""
        shapes = [*filter(None, [path.first_split]), *path.lags]
        if not (shapes or to_the_end) or not self._suits(path):
            return
        with _at(path.shapes[-1]):
            shapes += self._largest_quick(path) if path.lags or to_the_end else []
        for shape in shapes:
            with _at(shape):
                if failure := self.attempt(shape, _MOST_WORK):
                    raise WrongAt(shape, failure.reason)


@contextlib.contextmanager
def _at(shape: Shape) -> Iterator[None]:
    try:
        yield
    except KernelFault as fault:
        raise WrongAt(shape, str(fault), fault.faults) from None


def require_right(
    launcher: Launcher, task: Operation, shape: Shape, dtype: DType, compares: bool
) -> None:
    """Raises WrongAt if the launcher fails at this shape or on the way there, or else InDoubt.

    The values at the shape itself are compared if it `compares`, or when in doubt.
    """
    inquiry = _Inquiry(launcher, task, dtype)
    with _at(shape):
        if not (survey := inquiry.survey(shape)):
            return
    paths = list(growth.paths(launcher, task, shape, dtype))
    for path in paths:
        inquiry.along(path, to_the_end=False)
    outputs = growth.path(launcher, task, shape, dtype, growth.output_axes(task, dtype))
    if outputs and outputs.is_fixed:
        inquiry.along(outputs, to_the_end=True)
    if not (survey.shortfall or compares):
        return
    with _at(shape):
        most_work = _MOST_WORK if survey.shortfall else _QUICK_WORK
        if failure := inquiry.attempt(shape, most_work, in_part=True):
            raise WrongAt(shape, failure.reason)
    if compares and not inquiry.has_compared:  # then each axis alone, at its full length
        for path in paths[: len(shape)]:
            inquiry.along(path, to_the_end=True)
    if survey.shortfall and survey.is_certain and shape not in inquiry.tried:
        raise InDoubt(f"{survey.shortfall} That is an estimate from a few blocks. {_ADVICE}")
