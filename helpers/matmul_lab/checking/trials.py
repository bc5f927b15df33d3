"""One trial of a launcher: make inputs, run it, and judge what it left."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..compiler import numba_cuda
from ..devices.simulator.allocator import require_room
from ..errors import KernelFault, LaunchError, SetupError, Unsupported
from ..launch import devices
from ..launch.arrays import DeviceArray, as_buffer, empty, to_device, zeros
from ..launch.trace import Trace, tracing
from ..runtime.memory import HOST, Array, Buffer, Fill, Shape
from .operations import RANDOM, Operation
from .problems import INFINITE, LARGE, BuiltIn, OnCpu

RIGHT, WRONG, UNWRITTEN = 0, 1, 2


@dataclass(frozen=True)
class Output:
    """An output of which some is bad."""

    got: Array
    expected: Array
    cells: Array  # RIGHT, WRONG or UNWRITTEN for each element
    cell: Shape | None  # the wrong element that serves as the example, if any is wrong


@dataclass(frozen=True)
class Failure:
    reason: str
    output: Output | None = None
    error: Exception | None = None  # that the launcher raised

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

    def host_output(self) -> Buffer:
        """An output in the state in which a function for the CPU gets it."""
        fill = Fill.ZEROS if self.problem.zeroed else Fill.POISON
        return HOST.allocate(*self.problem.layouts(self.shape, self.dtype)[-1], fill)

    def device_output(self) -> DeviceArray:
        allocate = zeros if self.problem.zeroed else empty
        return allocate(*self.problem.layouts(self.shape, self.dtype)[-1])

    def judge(self, *arrays: Array, shadow: Array | None = None) -> Failure | None:
        """What is wrong with an output, which follows its inputs in `arrays`.

        `shadow` says which bytes of it nothing wrote.
        """
        *inputs, got = arrays
        with np.errstate(all="ignore"):
            right, expected = self.problem.compare(inputs, got, self.shape, self.kind)
        untouched: Any = np.zeros(got.shape, bool)
        if shadow is not None:
            untouched = shadow.reshape(*got.shape, -1).any(axis=-1)
        if got.dtype.kind not in "iu":  # poison passes for a NaN, or for True
            right &= ~untouched
        if right.all():
            return None
        cells = np.where(right, RIGHT, np.where(untouched, UNWRITTEN, WRONG))
        name, facts, where = self.problem.names[-1], [], None
        if unwritten := int((cells == UNWRITTEN).sum()):
            verb = "was" if unwritten == 1 else "were"
            facts.append(f"{_share(unwritten, got.size)} of {name} {verb} left unwritten.")
            facts.append("Is every element reached, and set rather than only added to?")
        if wrong := int((cells == WRONG).sum()):
            telling = (cells == WRONG) & (got != 0)  # a zero may have been made of nothing
            where = tuple(np.argwhere(telling if telling.any() else cells == WRONG)[0].tolist())
            digits = 6 if got.dtype.kind not in "iu" and got.itemsize <= 4 else 12
            facts.append(
                f"{_share(wrong, got.size)} of {name} {'is' if wrong == 1 else 'are'} wrong."
            )
            facts.append(
                f"{name}{list(where)} is {float(got[where]):.{digits}g}, and should be "
                f"{float(expected[where]):.{digits}g}."
            )
            is_half = isinstance(self.problem, BuiltIn) and self.dtype == np.float16
            if is_half and self.kind in (RANDOM, LARGE):
                facts.append("Are the products and the sum kept in float, and rounded only once?")
            if self.kind == INFINITE:
                facts.append(
                    "Values from one row of A reach the sums of another. Check the guards."
                )
        return Failure(" ".join(facts), Output(got, expected, cells, where))

    def _widening(self, error: Exception) -> str:
        """A word for a refused launch, if the reference may have widened its result by accident."""
        *inputs, out = (layout.dtype for layout in self.problem.layouts(self.shape, self.dtype))
        if not isinstance(error, LaunchError) or out.itemsize < 8 or out in inputs:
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
        arrays: list[Any]
        if isinstance(launcher, OnCpu):
            out = self.host_output()
            arrays = [*(array.copy() for array in inputs), out.array]
        else:
            arrays = [*map(to_device, inputs), self.device_output()]
            out = as_buffer(arrays[-1])
            for array in arrays:
                as_buffer(array).allocation.is_given = True
        try:
            with tracing(trace) if trace else contextlib.nullcontext(), np.errstate(all="ignore"):
                launcher(*arrays)
            *after, got = (each if isinstance(each, np.ndarray) else each.get() for each in arrays)
        except (Unsupported, SetupError):
            raise
        except Exception as error:  # the learner's own code, so any error is part of the verdict
            return Failure(_reason(error) + self._widening(error), error=error)
        if trace and trace.faults:
            return Failure("\n\n".join(fault.message for fault in trace.faults))
        for name, before, now in zip(self.problem.names, inputs, after, strict=False):
            if before.tobytes() != now.tobytes():
                return Failure(f"It changed its input {name}. Only the output may be written.")
        return self.judge(*inputs, got, shadow=out.unwritten(got))
