"""Establish that a launcher does its job at a size that is too large to simulate whole.

An `int` can overflow, or a grid can stop growing, only at the size that is timed. So a sample of
each launch says how much of the arrays it covers. Then the launches are run on real data: whole if
they are quick, as those that skip work are, and otherwise a few blocks.
"""

import contextlib
import operator
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..devices.simulator.device import SIMULATOR
from ..devices.simulator.loops import OVERHEAD
from ..devices.simulator.run import Part, Simulation, telling_blocks
from ..devices.simulator.sampling import Sample, sample
from ..errors import InputError, KernelFault, Unsupported
from ..launch import routing, variables
from ..launch.arrays import as_buffer
from ..runtime.device import using
from ..runtime.launch import Launch
from ..runtime.memory import Allocation, Array, Buffer, DType, Shape
from ..runtime.specs import WARP
from . import tolerance
from .dry_runs import Launcher, launches_on, placeholders
from .operations import RANDOM, Operation
from .problems import WHOLE, BuiltIn, numbers
from .trials import Failure, Trial, mismatch

_LEAST_COVER = 0.8  # of an array. A sample of the blocks tells no more exactly than that.
_MOST_FORMS = 32  # of launch that are sampled, of a launcher with a loop
_MOST_BYTES = 512 << 20  # of the arrays that are really made
# Instructions times threads, of launches that are run whole: always, or when in doubt.
_QUICK_WORK, _MOST_WORK = 3e8, 3e9
_MOST_STEPS = 1_000_000  # instructions of one thread
_STOCK = 1_048_573  # a prime, so that repeating so many numbers repeats no row or column
_Moved = Counter[tuple[Allocation, bool]]  # the bytes of each that are written, or else read


class InDoubt(Unsupported):
    """A launcher seems not to do its job, and is too slow to simulate to make sure."""


@dataclass(frozen=True)
class _Survey:
    """What samples tell of a launcher's launches."""

    launches: int
    work: float  # instructions times threads
    steps: float  # instructions of the average thread, in the longest launch
    shortfall: str  # which array they do not cover, if any
    is_certain: bool  # whether the same holds for any data, and any choice of blocks


def _steps(sampled: Sample, launch: Launch) -> float:
    executed = sum(runs * len(block.instructions) for block, runs in sampled.runs.items())
    return executed / -(-launch.threads // WARP)


def _shortfall(
    task: Operation, arguments: Sequence[Any], moved: _Moved, at_most: _Moved
) -> tuple[str, bool]:
    """Every output that starts unwritten must be written. With none, every input must be read.

    Also whether the sample can be believed: in too large a grid, it may miss the blocks that work.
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
            return f"Its launches {verb} {amount} of {name}.", is_fair
    return "", True


def _survey(launcher: Launcher, task: Operation, shape: Shape, dtype: DType) -> _Survey | None:
    """None if its launches cannot be sampled. It raises KernelFault if a sample has a fault."""
    arrays = placeholders(task, shape, dtype)
    try:
        launches = launches_on(launcher, arrays)
    except Exception:  # such as for a launcher that hands its arrays to CuPy
        return None
    samples: dict[object, Sample] = {}
    moved, at_most, work, steps = _Moved(), _Moved(), 0.0, 0.0
    for launch in launches:
        if (form := (launch.program, launch.form())) not in samples:
            if len(samples) == _MOST_FORMS:
                return None
            variables.copy_to(SIMULATOR, launch.program.module)
            try:
                SIMULATOR.require_known(launch.program)
                samples[form] = sample(launch, lambda _: None, telling_blocks(launch).tolist())
            except Unsupported:
                return None
        allocations = {pointer.name: pointer.buffer.allocation for pointer in launch.pointers()}
        for footprint in samples[form].touched:
            if allocation := allocations.get(footprint.region.name):
                use = allocation, footprint.is_written
                moved[use] += round(footprint.bytes * launch.blocks)
                at_most[use] += round(footprint.most_bytes * launch.blocks)
        steps = max(steps, own := _steps(samples[form], launch))
        work += own * (launch.blocks * launch.threads + OVERHEAD)
    shortfall, is_fair = _shortfall(task, arrays, moved, at_most)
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


def _run(launcher: Launcher, trial: _LargeTrial, is_whole: bool) -> Failure | None:
    """Run all the blocks or a few, and compare what they write with the reference."""
    simulations: list[Simulation] = []

    def simulate(launch: Launch) -> Simulation:
        blocks = np.arange(launch.blocks) if is_whole else telling_blocks(launch)
        simulations.append(SIMULATOR.run(launch, part=Part(blocks, 2 * _MOST_STEPS, False)))
        if faults := simulations[-1].faults:
            raise KernelFault("\n\n".join(fault.message for fault in faults), faults)
        if not simulations[-1].is_finished:
            raise Unsupported("Its loops are too long.")
        return simulations[-1]

    inputs = trial.inputs()
    with using(SIMULATOR), np.errstate(all="ignore"):
        arguments, outputs = trial.device_arguments(inputs)
        with routing.diverted(lambda launch: routing.run_on(SIMULATOR, launch, simulate, True)):
            launcher(*arguments)
    if not is_whole and any(use.kind == "atomic" for each in simulations for use in each.uses):
        return None  # the other blocks would have added to what these wrote
    failures = (trial.examine(inputs, n, out, is_whole) for n, out in enumerate(outputs))
    return next(filter(None, failures), None)


_ADVICE = "Does the grid grow with the arrays, or else the loop in the kernel? Can an int overflow?"


def failure_at(
    launcher: Launcher, task: Operation, shape: Shape, dtype: DType, compares: bool
) -> Failure | None:
    """What is wrong at a large shape. Values are compared if it `compares`, or when in doubt.

    It raises KernelFault for a fault, and InDoubt if it cannot tell.
    """
    survey = _survey(launcher, task, shape, dtype)
    if survey is None or not (survey.shortfall or compares):
        return None
    is_whole = survey.work <= (_MOST_WORK if survey.shortfall else _QUICK_WORK)
    can_run = task.nbytes(shape, dtype) <= _MOST_BYTES and survey.steps <= _MOST_STEPS
    failure, has_run = None, False
    if can_run and (is_whole or survey.launches == 1):  # a later launch needs all of an earlier one
        kind = WHOLE if isinstance(task, BuiltIn) else RANDOM
        with contextlib.suppress(Unsupported, InputError):  # such as for inputs too large to make
            failure, has_run = _run(launcher, _LargeTrial(task, shape, dtype, kind), is_whole), True
    if failure:
        return Failure(" ".join(filter(None, [failure.reason, survey.shortfall, _ADVICE])))
    if survey.shortfall and survey.is_certain and not (has_run and is_whole):
        raise InDoubt(f"{survey.shortfall} That is an estimate from a few blocks. {_ADVICE}")
    return None
