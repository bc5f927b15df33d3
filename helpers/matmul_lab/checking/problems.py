"""The operations that `op=` knows by name, with the data and the bounds that suit a product."""

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import InputError
from ..runtime.memory import Array, DType, Shape
from .operations import RANDOM, Operation
from .shapes import Layout

WHOLE, INFINITE = "small whole numbers", "an infinity in A's last row"
LARGE = "whole numbers whose sums need more than float16's 11 bits"
_TYPES = "float16, float32, float64 or int32"
_FLOAT32 = np.dtype(np.float32)
_LARGE_SUM = 6000  # well above 2048, where float16 starts to skip, and well below its largest
_LONGEST_SUM = 2**24 // 9  # past this, sums of small whole numbers are not exact in float32


def numbers(rng: np.random.Generator, shape: Shape, dtype: DType, kind: str) -> Array:
    """Test data. The whole numbers have no zeros, so that no missing term can hide."""
    if kind != RANDOM:
        return rng.choice(np.array([-3, -2, -1, 1, 2, 3], dtype), shape)
    values = rng.standard_normal(shape)
    # Integers large enough that a kernel which adds them up as floats is caught.
    return (values * 2000 if dtype.kind == "i" else values).astype(dtype)


class BuiltIn(Operation):
    """A sum or a product of two arrays of any one type. Its rounding has a proven bound."""

    def __init__(
        self,
        name: str,
        axes: str,  # such as "MNK"
        arrays: tuple[tuple[str, str], ...],  # the two inputs and the output: a name, and its axes
        reference: Callable[[Any, Any], Any],
        shapes: tuple[Shape, ...],  # square, rectangular, ragged, 1-wide, long sums, wide and tall
        budget_shape: Shape,
        large_shape: Shape,
        flops: Callable[..., float] | None = None,
    ) -> None:
        self.arrays, self.large_shape = arrays, large_shape
        self._places = [[axes.index(axis) for axis in own] for _, own in arrays]
        super().__init__(
            name,
            reference,
            lambda rng, *shape: self.draw(rng, shape, _FLOAT32, RANDOM),
            shapes,
            flops=flops,
            budget_shape=budget_shape,
        )
        self.axes, self.names = axes, [name for name, _ in arrays]

    def layouts(self, shape: Shape, dtype: DType | None = None) -> list[Layout]:
        dtype = _FLOAT32 if dtype is None else np.dtype(dtype)
        return [Layout(tuple(shape[i] for i in places), dtype) for places in self._places]

    def terms(self, shape: Shape) -> int:
        """The length of each sum."""
        return math.prod(shape) // math.prod(self.array_shapes(shape)[2])

    def element_type(self, dtype: Any) -> DType:
        try:
            found: DType = np.dtype(dtype)
        except TypeError:
            raise InputError(f"dtype must be {_TYPES}, not {dtype!r}.") from None
        if found.name not in ("float16", "float32", "float64", "int32"):
            raise InputError(f"dtype must be {_TYPES}, not {found}.")
        return found

    def cases(self, shapes: list[Shape], dtype: DType) -> Iterator[tuple[Shape, str]]:
        if max(map(self.terms, shapes)) > _LONGEST_SUM:
            raise InputError(
                f"shapes needs at least one shape, with sums of at most {_LONGEST_SUM:,} terms."
            )
        yield from ((shape, kind) for shape in shapes for kind in (WHOLE, RANDOM))
        if self.reference is not operator.matmul:
            return
        if dtype == np.float16:
            # In a long sum of random numbers, what float32 may lose would hide what float16 does.
            yield max(shapes, key=self.terms), LARGE
        if dtype.kind == "f":
            several_rows = [shape for shape in shapes if shape[0] > 1 and self.terms(shape) % 8]
            yield from ((shape, INFINITE) for shape in several_rows[1:2])

    def draw(self, rng: np.random.Generator, shape: Shape, dtype: DType, kind: str) -> list[Array]:
        shapes = self.array_shapes(shape)[:2]
        if kind == LARGE:
            most = max(3, round((3 * _LARGE_SUM / self.terms(shape) ** 0.5) ** 0.5))
            return [rng.integers(-most, most + 1, own).astype(dtype) for own in shapes]
        a, b = (numbers(rng, own, dtype, kind) for own in shapes)
        if kind == INFINITE:
            a[-1] = np.inf
        return [a, b]

    def _slack(self, a: Array, b: Array, shape: Shape, dtype: DType) -> Array:
        """How far rounding can move each sum, in any order of addition."""
        # Halves are summed in float32, but tensor cores truncate, each term and then the total.
        step = 2 * np.finfo(np.float32).eps if dtype == np.float16 else np.finfo(dtype).eps
        return np.asarray((self.terms(shape) + 1) * step * self.reference(np.abs(a), np.abs(b)))

    def compare(
        self, inputs: Sequence[Array], got: Array, shape: Shape, kind: str, number: int = 0
    ) -> tuple[Array, Array]:
        """Whole numbers must come out exactly; others within what rounding can explain."""
        dtype = inputs[0].dtype
        a, b = (array.astype(np.float64) if dtype.kind == "f" else array for array in inputs)
        expected, is_rounded = self.reference(a, b), kind == RANDOM and dtype.kind == "f"
        slack = self._slack(a, b, shape, dtype) if is_rounded else np.zeros(1)
        if dtype == np.float16:  # the sum is rounded once more, to be stored
            low, high = ((expected + side).astype(np.float16) for side in (-slack, slack))
            right, expected = (low <= got) & (got <= high), expected.astype(np.float16)
        else:
            right = np.abs(got.astype(np.float64) - expected) <= slack  # false for a NaN
        if kind == INFINITE:
            right[-1] = True  # what matters is that the other rows are not affected
        return right, expected

    def rounding(self, inputs: Sequence[Array], got: Array, number: int) -> None:
        """Its bound is proven, and no option changes it."""


PROBLEMS = {
    "matmul": BuiltIn(
        "matmul", "MNK", (("A", "MK"), ("B", "KN"), ("C", "MN")), operator.matmul,
        ((1, 1, 1), (4, 4, 4), (5, 7, 3), (1, 40, 9), (40, 1, 9), (20, 35, 1), (19, 37, 45),
         (3, 2, 1100), (64, 64, 64), (135, 20, 70), (34, 261, 33), (1, 4100, 2), (4100, 1, 2)),
        (64, 64, 64), (4096, 4096, 4096), flops=lambda M, N, K: 2 * M * N * K,
    ),
    "matvec": BuiltIn(
        "matvec", "MN", (("A", "MN"), ("x", "N"), ("y", "M")), operator.matmul,
        ((1, 1), (4, 4), (5, 7), (1, 70), (70, 1), (37, 45), (64, 64), (3, 4100), (4100, 6),
         (261, 300)),
        (256, 256), (4096, 4096),
    ),
    "add": BuiltIn(
        "add", "n", (("x", "n"), ("y", "n"), ("z", "n")), operator.add,
        ((1,), (10,), (256,), (300,), (1024,), (5001,)),
        (4096,), (4096 * 4096,),
    ),
}  # fmt: skip


def problem(op: str | Operation) -> Operation:
    if isinstance(op, Operation):
        return op
    if (found := PROBLEMS.get(str(op).strip().lower())) is None:
        names = ", ".join(map(repr, PROBLEMS))
        raise InputError(f"op must be one of {names}, or a lab.Operation; not {op!r}.")
    return found


@dataclass(frozen=True)
class OnCpu:
    """A function that fills its NumPy output on the CPU, in place of a launcher."""

    function: Callable[..., Any]
    up_to: int | None

    def __call__(self, *arrays: Any) -> None:
        self.function(*arrays)


def on_cpu(function: Callable[..., Any], up_to: int | None = None) -> OnCpu:
    """Mark `function(A, B, C)` as CPU code. A benchmark skips its sizes above `up_to`."""
    return OnCpu(function, up_to)
