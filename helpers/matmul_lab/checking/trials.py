"""One trial of a launcher: make inputs, run it, and judge what it left."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..compiler import numba_cuda
from ..devices.simulator.allocator import require_room
from ..errors import InputError, KernelFault, LaunchError, SetupError, Unsupported
from ..launch import devices
from ..launch.arrays import as_buffer, empty, to_device
from ..launch.trace import Trace, tracing
from ..runtime.memory import HOST, Array, Fill
from .problems import OnCpu, Problem, Shape

RIGHT, WRONG, UNWRITTEN = 0, 1, 2
WHOLE, RANDOM, INFINITE = "small whole numbers", "random numbers", "an infinity in A's last row"
LARGE = "whole numbers whose sums need more than float16's 11 bits"
_TYPES = "float16, float32, float64 or int32"
_LARGE_SUM = 6000  # well above 2048, where float16 starts to skip, and well below its largest


@dataclass(frozen=True)
class Failure:
    reason: str
    cells: Array | None = None  # RIGHT, WRONG or UNWRITTEN for each element of the output


def _reason(error: Exception) -> str:
    if numba_cuda.is_from_plain_numba(error):
        return numba_cuda.USE_FROM_NUMBA
    if isinstance(error, LaunchError | KernelFault):
        return str(error)
    return f"It raised {type(error).__name__}: {error}"


def element_type(dtype: Any) -> np.dtype[Any]:
    try:
        found: np.dtype[Any] = np.dtype(dtype)
    except TypeError:
        raise InputError(f"dtype must be {_TYPES}, not {dtype!r}.") from None
    if found.name not in ("float16", "float32", "float64", "int32"):
        raise InputError(f"dtype must be {_TYPES}, not {found}.")
    return found


def numbers(rng: np.random.Generator, shape: Shape, dtype: np.dtype[Any], kind: str) -> Array:
    """Test data. The whole numbers have no zeros, so that no missing term can hide."""
    if kind != RANDOM:
        return rng.choice(np.array([-3, -2, -1, 1, 2, 3], dtype), shape)
    values = rng.standard_normal(shape)
    # Integers large enough that a kernel which adds them up as floats is caught.
    return (values * 2000 if dtype.kind == "i" else values).astype(dtype)


@dataclass(frozen=True)
class Trial:
    problem: Problem
    shape: Shape
    dtype: np.dtype[Any]
    kind: str
    seed: int = 0

    def inputs(self) -> list[Array]:
        rng = np.random.default_rng([self.seed, *self.shape])
        shapes = self.problem.array_shapes(self.shape)[:2]
        if self.kind == LARGE:
            most = max(3, round((3 * _LARGE_SUM / self.problem.terms(self.shape) ** 0.5) ** 0.5))
            return [rng.integers(-most, most + 1, shape).astype(self.dtype) for shape in shapes]
        a, b = (numbers(rng, shape, self.dtype, self.kind) for shape in shapes)
        if self.kind == INFINITE:
            a[-1] = np.inf
        return [a, b]

    def _slack(self, a: Array, b: Array) -> Array:
        """How far rounding can move each sum, in any order of addition."""
        if self.kind != RANDOM or self.dtype.kind != "f":
            return np.zeros(1)
        # Halves are summed in float32, but tensor cores truncate, each term and then the total.
        step = (
            2 * np.finfo(np.float32).eps if self.dtype == np.float16 else np.finfo(self.dtype).eps
        )
        scale = self.problem.reference(np.abs(a), np.abs(b))
        return np.asarray((self.problem.terms(self.shape) + 1) * step * scale)

    def judge(self, a: Array, b: Array, got: Array, shadow: Array | None = None) -> Failure | None:
        """Whole numbers must come out exactly; others within what rounding can explain.

        `shadow` says which bytes of the result nothing wrote.
        """
        wide = [each.astype(np.float64) if self.dtype.kind == "f" else each for each in (a, b)]
        with np.errstate(all="ignore"):
            expected, slack = self.problem.reference(*wide), self._slack(*wide)
            if self.dtype == np.float16:  # the sum is rounded once more, to be stored
                low, high = ((expected + each).astype(np.float16) for each in (-slack, slack))
                right, expected = (low <= got) & (got <= high), expected.astype(np.float16)
            else:
                right = np.abs(got.astype(np.float64) - expected) <= slack  # false for a NaN
        untouched: Any = np.zeros(got.shape, bool)
        if shadow is not None:
            untouched = shadow.reshape(*got.shape, -1).any(axis=-1)
        if self.kind == INFINITE:
            right[-1] = True  # what matters is that the other rows are not affected
        if right.all():
            return None
        cells = np.where(right, RIGHT, np.where(untouched, UNWRITTEN, WRONG))
        name, facts = self.problem.names[2], []
        if unwritten := int((cells == UNWRITTEN).sum()):
            facts.append(
                f"{unwritten:,} of the {got.size:,} elements of {name} were left unwritten."
            )
            facts.append("Is every element reached, and set rather than only added to?")
        if wrong := int((cells == WRONG).sum()):
            where = tuple(int(i) for i in np.argwhere(cells == WRONG)[0])
            digits = 6 if self.dtype in (np.float16, np.float32) else 12
            facts.append(f"{wrong:,} of the {got.size:,} elements of {name} are wrong.")
            facts.append(
                f"{name}{list(where)} is {got[where]:.{digits}g}, and should be "
                f"{expected[where]:.{digits}g}."
            )
            if got.ndim == 2 and np.array_equal(got.ravel(), expected.T.ravel()):
                facts.append("The result is transposed: rows and columns have changed places.")
            if self.dtype == np.float16 and self.kind in (RANDOM, LARGE):
                facts.append("Are the products and the sum kept in float, and rounded only once?")
            if self.kind == INFINITE:
                facts.append(
                    "Values from one row of A reach the sums of another. Check the guards."
                )
        return Failure(" ".join(facts), cells)

    def run(self, launcher: Callable[..., Any], trace: Trace | None) -> Failure | None:
        """Try the launcher: inside `trace` if there is one, or else on the device."""
        if not isinstance(launcher, OnCpu) and (trace or not devices.gpu()):
            require_room(self.problem.elements(self.shape) * self.dtype.itemsize)
        inputs, out_shape = self.inputs(), self.problem.array_shapes(self.shape)[2]
        arrays: list[Any]
        if isinstance(launcher, OnCpu):
            out = HOST.allocate(out_shape, self.dtype, Fill.POISON)
            arrays = [*(array.copy() for array in inputs), out.array]
        else:
            arrays = [*map(to_device, inputs), empty(out_shape, self.dtype)]
            out = as_buffer(arrays[2])
        try:
            with tracing(trace) if trace else contextlib.nullcontext(), np.errstate(all="ignore"):
                launcher(*arrays)
            *after, got = (each if isinstance(each, np.ndarray) else each.get() for each in arrays)
        except (Unsupported, SetupError):
            raise
        except Exception as error:  # the learner's own code, so any error is part of the verdict
            return Failure(_reason(error))
        if trace and trace.faults:
            return Failure("\n\n".join(fault.message for fault in trace.faults))
        for name, before, now in zip(self.problem.names, inputs, after, strict=False):
            if before.tobytes() != now.tobytes():
                return Failure(f"It changed its input {name}. Only the output may be written.")
        return self.judge(inputs[0], inputs[1], got, out.unwritten(got))
