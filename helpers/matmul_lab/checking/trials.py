"""One trial of a launcher: make inputs, run it, and judge what it left."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..compiler import numba_cuda
from ..devices.simulator import require_room
from ..errors import KernelFault, LaunchError, SetupError, Unsupported
from ..launch import devices
from ..launch.arrays import DeviceArray, as_buffer, empty, to_device, zeros
from ..launch.trace import Trace, tracing
from ..runtime.memory import HOST, Array, Buffer, Fill, Shape
from .operations import RANDOM, Operation, as_argument
from .problems import INFINITE, LARGE, BuiltIn, OnCpu
from .tolerance import Rounding

RIGHT, WRONG, UNWRITTEN = 0, 1, 2


@dataclass(frozen=True)
class Output:
    """An output of which some is bad."""

    got: Array
    expected: Array
    cells: Array  # RIGHT, WRONG or UNWRITTEN for each element
    cell: Shape | None  # the wrong element that serves as the example, if any is wrong
    name: str
    number: int  # among the outputs
    place: int  # among the launcher's arguments


@dataclass(frozen=True)
class Failure:
    reason: str
    output: Output | None = None
    error: Exception | None = None  # that the launcher raised
    rounding: Rounding | None = None  # if that explains all that is wrong

    @property
    def cells(self) -> Array | None:
        return self.output.cells if self.output else None


def _reason(error: Exception) -> str:
    if numba_cuda.is_from_plain_numba(error):
        return numba_cuda.USE_FROM_NUMBA
    if isinstance(error, LaunchError | KernelFault):
        return str(error)
    raised = f"It raised {type(error).__name__}: {error}"
    if type(error) is NameError:
        raised += (
            ".\nIf that is a kernel, its cell has not been run, or did not compile, or gives it "
            "another name."
        )
    return raised


def _share(part: int, whole: int) -> str:
    return "The one element" if whole == 1 else f"{part:,} of the {whole:,} elements"


def mismatch(name: str, where: Shape, got: Array, expected: Array) -> str:
    """A sentence on one wrong element."""
    form = ".12g" if got.itemsize > 4 else ".6g"
    ours, theirs = (
        int(array[where]) if got.dtype.kind in "iu" else format(float(array[where]), form)
        for array in (got, expected)
    )
    return f"{name}{list(where)} is {ours}, and should be {theirs}."


@dataclass(frozen=True)
class Trial:
    problem: Operation
    shape: Shape
    dtype: np.dtype[Any]
    kind: str
    seed: int = 0

    def inputs(self) -> list[Array]:
        rng = np.random.default_rng([self.seed, *self.shape])
        return self.problem.draw(rng, self.shape, self.dtype, self.kind)

    def host_arguments(self, inputs: Sequence[Array]) -> tuple[list[Any], list[Buffer]]:
        """What a function for the CPU is called with, and the buffers of its outputs."""
        task, arguments = self.problem, [*map(as_argument, inputs)]
        fill = Fill.ZEROS if task.zeroed else Fill.POISON
        layouts = task.layouts(self.shape, self.dtype)[task.arity :]
        added = [HOST.allocate(layout.shape, layout.dtype, fill) for layout in layouts]
        updated = [HOST.adopt(arguments[place]) for place in task.updated]
        return [*arguments, *(buffer.array for buffer in added)], updated + added

    def device_outputs(self) -> list[DeviceArray]:
        """Those that follow the inputs, in the state in which a launcher gets them."""
        allocate = zeros if self.problem.zeroed else empty
        layouts = self.problem.layouts(self.shape, self.dtype)[self.problem.arity :]
        return [allocate(layout.shape, layout.dtype) for layout in layouts]

    def device_arguments(self, inputs: Sequence[Array]) -> tuple[list[Any], list[Buffer]]:
        """What a launcher is called with, and the buffers of its outputs."""
        arguments = [to_device(each) if each.ndim else as_argument(each) for each in inputs]
        arguments += self.device_outputs()
        for place, array in enumerate(arguments):
            if isinstance(array, DeviceArray):
                allocation = as_buffer(array).allocation
                allocation.is_given, allocation.may_race = True, place in self.problem.racy
        return arguments, [as_buffer(arguments[place]) for place in self.problem.outputs]

    def judge(self, *arrays: Array, shadows: Sequence[Array | None] = ()) -> Failure | None:
        """What is wrong with the outputs, which follow the inputs as they were in `arrays`.

        `shadows` say which bytes of each output nothing wrote.
        """
        task = self.problem
        inputs, outputs = arrays[: task.arity], arrays[task.arity :]
        failures = [
            failure
            for number, got in enumerate(outputs)
            if (
                failure := self.judge_one(inputs, got, number, shadows[number] if shadows else None)
            )
        ]
        if not failures:
            return None
        first, *others = failures
        if names := [each.output.name for each in others if each.output]:
            first = replace(first, reason=f"{first.reason} Also wrong: {', '.join(names)}.")
        rounding = Rounding(0, 0)
        for number, got in enumerate(outputs):
            with np.errstate(all="ignore"):
                if not (own := task.rounding(inputs, got, number)):
                    return first
            rounding |= own
        return replace(first, rounding=rounding if rounding.rtol else None)

    def judge_one(
        self, inputs: Sequence[Array], got: Array, number: int, shadow: Array | None = None
    ) -> Failure | None:
        """What is wrong with the `number`-th output."""
        with np.errstate(all="ignore"):
            right, expected = self.problem.compare(inputs, got, self.shape, self.kind, number)
        untouched: Any = np.zeros(got.shape, bool)
        if shadow is not None:
            untouched = shadow.reshape(*got.shape, -1).any(axis=-1)
        if got.dtype.kind not in "iu":  # poison passes for a NaN, or for True
            right &= ~untouched
        if right.all():
            return None
        cells = np.where(right, RIGHT, np.where(untouched, UNWRITTEN, WRONG))
        place = self.problem.outputs[number]
        name, facts, where = self.problem.names[place], [], None
        if unwritten := int((cells == UNWRITTEN).sum()):
            verb = "was" if unwritten == 1 else "were"
            facts.append(f"{_share(unwritten, got.size)} of {name} {verb} left unwritten.")
            facts.append("Is every element reached, and set rather than only added to?")
        if wrong := int((cells == WRONG).sum()):
            telling = (cells == WRONG) & (got != 0)  # a zero may have been made of nothing
            where = tuple(np.argwhere(telling if telling.any() else cells == WRONG)[0].tolist())
            facts.append(
                f"{_share(wrong, got.size)} of {name} {'is' if wrong == 1 else 'are'} wrong."
            )
            facts.append(mismatch(name, where, got, expected))
            if place in self.problem.updated and got.tobytes() == inputs[place].tobytes():
                facts.append(f"{name} is just as it was, and is to be updated in place.")
            is_half = isinstance(self.problem, BuiltIn) and self.dtype == np.float16
            if is_half and self.kind in (RANDOM, LARGE):
                facts.append("Are the products and the sum kept in float, and rounded only once?")
            if self.kind == INFINITE:
                facts.append(
                    "Values from one row of A reach the sums of another. Check the guards."
                )
        return Failure(" ".join(facts), Output(got, expected, cells, where, name, number, place))

    def _widening(self, error: Exception) -> str:
        """A word for a refused launch, if the reference may have widened its result by accident."""
        types = [each.dtype for each in self.problem.layouts(self.shape, self.dtype) if each.shape]
        inputs = types[: len(types) - len(self.problem.names) + self.problem.arity]
        out = next((own for own in types if own.itemsize >= 8 and own not in inputs), None)
        if not isinstance(error, LaunchError) or out is None:
            return ""
        return (
            f"\nThe output holds {out}, because the reference of {self.problem.name} returns "
            f"{out}. If that is not meant, end the reference with .astype(...)."
        )

    def run(self, launcher: Callable[..., Any], trace: Trace | None) -> Failure | None:
        """Try the launcher: inside `trace` if there is one, or else on the device."""
        if not isinstance(launcher, OnCpu) and (trace or not devices.gpu()):
            require_room(self.problem.nbytes(self.shape, self.dtype))
        inputs = self.inputs()
        prepare = self.host_arguments if isinstance(launcher, OnCpu) else self.device_arguments
        arguments, buffers = prepare(inputs)
        try:
            with tracing(trace) if trace else contextlib.nullcontext(), np.errstate(all="ignore"):
                launcher(*arguments)
            after = [each.get() if isinstance(each, DeviceArray) else each for each in arguments]
        except (Unsupported, SetupError):
            raise
        except Exception as error:  # the learner's own code, so any error is part of the verdict
            return Failure(_reason(error) + self._widening(error), error=error)
        if trace and trace.faults:
            return Failure("\n\n".join(fault.message for fault in trace.faults))
        for place, before in enumerate(inputs):
            is_kept = before.ndim and place not in self.problem.updated
            if is_kept and before.tobytes() != after[place].tobytes():
                name = self.problem.names[place]
                return Failure(f"It changed its input {name}. Only the output may be written.")
        outputs = [after[place] for place in self.problem.outputs]
        shadows = [buffer.unwritten(got) for buffer, got in zip(buffers, outputs, strict=True)]
        return self.judge(*inputs, *outputs, shadows=shadows)
