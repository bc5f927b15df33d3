"""`lab.Operation`: what a launcher should compute, and the data to try it on."""

import contextlib
import copy
import functools
import inspect
import math
import numbers
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Self

import numpy as np

from ..errors import InputError
from ..runtime.memory import Array, DType, Shape, is_numeric
from . import tolerance
from .shapes import Layout, as_shape, extrapolated, is_several, listed
from .tolerance import Rounding

RANDOM = "random numbers"
_OUT = "out"
_MOST_ELEMENTS = 1 << 28  # that `inputs` is asked to make, on the host
_QUICK = 1 << 16  # the product of a shape up to which its arrays are simply made
_LONGEST_BASE = 32  # of an axis, in the small shape from which large ones are worked out


def _required(function: Callable[..., Any]) -> list[str]:
    """The names of the positional parameters that have no default, if they can be known."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    return [
        p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD and p.default is p.empty
    ]


def _axes(inputs: Callable[..., Any], sizes: list[Any]) -> Sequence[str]:
    named = _required(inputs)[1:]
    count = next((len(size) for size in sizes if is_several(size)), len(named)) or 1
    return named if len(named) == count else [f"n{i + 1}" for i in range(count)]


def _several(returned: Any) -> Sequence[Any]:
    return returned if isinstance(returned, tuple | list) else [returned]


def as_argument(value: Array) -> Any:
    """A copy of an input. A scalar, which is kept as an array of no axes, becomes a number again.

    Python's own types stay Python's, with which NumPy does not widen an array.
    """
    if value.ndim:
        return value.copy()
    return value.item() if value.dtype in (np.float64, np.int64, np.bool_) else value[()]


def _sizes(layouts: list[Layout] | None) -> list[tuple[Shape, DType]]:
    return [(layout.lengths, layout.dtype) for layout in layouts or []]


class Operation:
    """Anything that `op=` takes. Its launchers are `f(*inputs, *outputs)`.

    `inputs(rng, *shape)` returns NumPy arrays and numbers, and `reference(*inputs)` the right
    output or a tuple of them, in the types that they are to have. The inputs named in `updates`
    are changed in place, and the reference returns their new values first. Integers must be exact,
    and floats within what rounding can explain, unless `rtol` or `atol` is given. With `zeroed`,
    the outputs start as zeros. A race on an array named in `allow_races` is no fault. With
    `flops(*shape)`, speeds are in GFLOP/s. Budgets are counted at `budget_shape`, which is by
    default the largest of the `shapes`.
    """

    large_shape: Shape | None = None  # at which its launches must be legal, though they are not run

    def __init__(
        self,
        name: str,
        reference: Callable[..., Any],
        inputs: Callable[..., Any],
        shapes: Iterable[Any],
        *,
        rtol: float | None = None,
        atol: float | None = None,
        zeroed: bool = False,
        updates: str | Iterable[str] = (),
        allow_races: str | Iterable[str] = (),
        flops: Callable[..., float] | None = None,
        budget_shape: Any = None,
    ) -> None:
        if not isinstance(name, str) or not name.strip():
            raise InputError(f'An operation begins with its name, as in "softmax", not {name!r}.')
        for call, function in [
            ("reference(*inputs)", reference),
            ("inputs(rng, *shape)", inputs),
            ("flops(*shape)", math.prod if flops is None else flops),
        ]:
            if not callable(function):
                raise InputError(f"{name} needs a function {call}, not {type(function).__name__}.")
        for limit in (rtol, atol):
            if limit is not None and not (isinstance(limit, numbers.Real) and 0 <= limit < np.inf):
                raise InputError(f"rtol and atol are numbers, and not negative; not {limit!r}.")
        if not (sizes := listed(shapes)):
            raise InputError(f"{name} needs at least one shape, as in shapes=[(3, 5), (64, 64)].")
        self.name, self.reference, self.inputs = name, reference, inputs
        self.rtol, self.atol, self.zeroed, self.flops = rtol, atol, zeroed, flops
        self.axes = _axes(inputs, sizes)
        self.shapes = tuple(self.shapes_of(sizes))
        self.smallest, largest = (f(self.shapes, key=math.prod) for f in (min, max))
        self.budget_shape = largest if budget_shape is None else self.shape_of(budget_shape)
        self._made = functools.cache(self._made_layouts)
        first = self._drawn(np.random.default_rng(0), self.smallest)
        self.arity, named = len(first), _required(reference)  # how many inputs it has
        numbered = [f"input {i + 1}" for i in range(self.arity)]
        self.names = named if len(named) == self.arity else numbered
        arrays = [place for place, value in enumerate(first) if value.ndim]
        # Places among a launcher's arguments. `outputs` has one for each of the reference's.
        self.updated = self._places_of("updates", updates, arrays)
        added = len(self._made(self.smallest)) - self.arity
        self.outputs = (*self.updated, *range(self.arity, self.arity + added))
        self.names += [_OUT] if added == 1 else [f"{_OUT}{i + 1}" for i in range(added)]
        self.racy = self._places_of("allow_races", allow_races, self.outputs)

    def _places_of(self, option: str, names: Any, among: Sequence[int]) -> tuple[int, ...]:
        places = {self.names[place]: place for place in among}
        if unknown := [name for name in listed(names) if str(name) not in places]:
            raise InputError(
                f"In the operation {self.name}, {option} takes names from {list(places)}, not "
                f"{unknown[0]!r}."
            )
        return tuple(sorted({places[name] for name in listed(names)}))

    def __repr__(self) -> str:
        return f"<Operation {self.name}: f({', '.join(self.names)})>"

    def shape_of(self, size: Any) -> Shape:
        return as_shape(size, self.axes, self.name)

    def shapes_of(self, sizes: Any) -> list[Shape]:
        """Several sizes, or one number, as distinct shapes."""
        return list(dict.fromkeys(map(self.shape_of, listed(sizes))))

    def counted_at(self, size: Any) -> Self:
        """The same operation with its budgets counted at this size, if that is not None."""
        if size is None:
            return self
        moved = copy.copy(self)
        moved.budget_shape = self.shape_of(size)
        return moved

    def named_for(self, launcher: Callable[..., Any]) -> Self:
        """The same operation, with the launcher's own names for outputs that have none yet."""
        own, inputs = _required(launcher), self.names[: self.arity]
        is_named = not all(name.startswith(_OUT) for name in self.names[self.arity :])
        if is_named or len(own) != len(self.names) or set(own[self.arity :]) & set(inputs):
            return self
        renamed = copy.copy(self)
        renamed.names = [*inputs, *own[self.arity :]]
        return renamed

    def describe(self, shape: Shape) -> str:
        return ", ".join(f"{axis} = {n}" for axis, n in zip(self.axes, shape, strict=True))

    def element_type(self, dtype: Any) -> DType:
        """The type to go by, given a caller's `dtype`. The inputs have chosen theirs already."""
        types = [layout.dtype for layout in self._made(self.smallest) if layout.shape]
        with contextlib.suppress(TypeError):
            if np.dtype(dtype) in (np.float32, *types):
                return types[0]
        raise InputError(f"The types of {self.name} are set by its inputs. Leave out dtype.")

    def _call(self, role: str, function: Callable[..., Any], args: Sequence[Any]) -> Any:
        """Call one of the definition's functions. Its mistakes are not the launcher's."""
        try:
            with np.errstate(all="ignore"):
                return function(*args)
        except Exception as error:
            raise InputError(
                f"In the operation {self.name}, {role} raised {type(error).__name__}: {error}"
            ) from error

    def _array(self, role: str, value: Any) -> Array:
        if not isinstance(value, np.ndarray | np.generic) or not is_numeric(value.dtype):
            found = getattr(value, "dtype", "") if isinstance(value, np.ndarray) else ""
            raise InputError(
                f"In the operation {self.name}, {role} returned {found or type(value).__name__} "
                "where a NumPy array of integers or floats belongs. A result that is one number "
                "needs a type, as in np.float32(2)."
            )
        return np.ascontiguousarray(value)  # which gives a single number the shape (1,)

    def _input(self, role: str, value: Any) -> Array:
        if np.isscalar(value) and is_numeric(np.asarray(value).dtype):
            return np.asarray(value)
        return self._array(role, value)

    def cases(self, shapes: list[Shape], dtype: DType) -> Iterator[tuple[Shape, str]]:
        """The trials of a check: each a shape, and a kind of data."""
        return ((shape, RANDOM) for shape in shapes)

    def draw(self, rng: np.random.Generator, shape: Shape, dtype: DType, kind: str) -> list[Array]:
        """The inputs of one trial."""
        if math.prod(shape) > _QUICK and self.elements(shape) > 2 * _MOST_ELEMENTS:
            raise self._too_large(shape)
        return self._drawn(rng, shape)

    def _drawn(self, rng: np.random.Generator, shape: Shape) -> list[Array]:
        role = f"inputs(rng, {', '.join(map(str, shape))})"
        return [
            self._input(role, a) for a in _several(self._call(role, self.inputs, (rng, *shape)))
        ]

    def results(self, inputs: Sequence[Array]) -> list[Array]:
        """The reference's outputs. It is given copies, since it may work in place."""
        role = f"reference({', '.join(f'{a.dtype} {a.shape}' for a in inputs)})"
        returned = self._call(role, self.reference, [*map(as_argument, inputs)])
        outputs = [self._array(role, each) for each in _several(returned)]
        if not outputs or not all(output.size for output in outputs):
            raise InputError(f"In the operation {self.name}, {role} returned an empty array.")
        return outputs

    def result(self, inputs: Sequence[Array], number: int = 0) -> Array:
        return self.results(inputs)[number]

    def compare(
        self, inputs: Sequence[Array], got: Array, shape: Shape, kind: str, number: int = 0
    ) -> tuple[Array, Array]:
        """Which elements of the `number`-th output are right, and what they all should be."""
        plain = (result := functools.partial(self.result, number=number))(inputs)
        if (plain.shape, plain.dtype) != (got.shape, got.dtype):
            raise InputError(
                f"In the operation {self.name}, the output's shape or type changes with the data "
                f"at {self.describe(shape)}. It may depend on the shape alone."
            )
        is_float = tolerance.is_float(got.dtype)
        expected = tolerance.precise(result, inputs, plain) if is_float else plain
        right = (got == plain) | ((got != got) & (plain != plain))
        if (self.rtol or self.atol) and (is_float or not self._has_float_output):
            wide = expected.astype(np.float64)
            slack = (self.atol or 0) + (self.rtol or 0) * np.abs(wide)
            right |= np.isfinite(wide) & (np.abs(got.astype(np.float64) - wide) <= slack)
        elif is_float and self.rtol is self.atol is None and not right.all():
            right |= tolerance.within_rounding(result, inputs, plain, expected, got)
        return right, expected

    @property
    def _has_float_output(self) -> bool:
        layouts = self._made(self.smallest)
        return any(tolerance.is_float(layouts[place].dtype) for place in self.outputs)

    def rounding(self, inputs: Sequence[Array], got: Array, number: int) -> Rounding | None:
        """The tolerance that an output needs, if rounding can explain all of its errors."""
        result = functools.partial(self.result, number=number)
        found = tolerance.rounding_in(result, inputs, got)
        return found and found | Rounding(self.rtol or 0, self.atol or 0)

    def _too_large(self, shape: Shape) -> InputError:
        return InputError(
            f"The inputs of {self.name} are made in NumPy, and at {self.describe(shape)} they are "
            f"too large. Give smaller sizes, each as ({', '.join(self.axes)})."
        )

    def _made_layouts(self, shape: Shape) -> list[Layout]:
        if math.prod(shape) > _MOST_ELEMENTS:
            raise self._too_large(shape)
        inputs = self._drawn(np.random.default_rng(0), shape)
        outputs = self.results(inputs)
        for place in self.updated:
            old, new = inputs[place], outputs.pop(0) if outputs else None
            if new is None or (new.shape, new.dtype) != (old.shape, old.dtype):
                raise InputError(
                    f"In the operation {self.name}, the reference must first return the new value "
                    f"of each input that is updated, in the inputs' order. {self.names[place]} is "
                    f"{old.dtype} {old.shape}, and it returned "
                    f"{'nothing more' if new is None else f'{new.dtype} {new.shape}'}."
                )
        return [
            Layout(a.shape, a.dtype, None if a.ndim else as_argument(a)) for a in inputs + outputs
        ]

    def layouts(self, shape: Shape, dtype: DType | None = None) -> list[Layout]:
        """A launcher's arguments at a shape. Large ones are not made, if that can be helped."""
        if math.prod(shape) > _QUICK:
            base = tuple(min(n, _LONGEST_BASE) for n in self.smallest)
            factor = max(2, round((_QUICK / math.prod(base)) ** (1 / len(base))))
            known = tuple(factor * n for n in base)  # on which the stretching is tried first
            with contextlib.suppress(InputError):  # a stretched shape may be no shape of its
                if _sizes(extrapolated(self._made, base, known)) == _sizes(self._made(known)):
                    return extrapolated(self._made, base, shape) or self._made(shape)
        return self._made(shape)

    def array_shapes(self, shape: Shape) -> list[Shape]:
        return [layout.shape for layout in self.layouts(shape)]

    def elements(self, shape: Shape) -> int:
        """The elements that any kernel must move at least once."""
        return sum(map(math.prod, self.array_shapes(shape)))

    def nbytes(self, shape: Shape, dtype: DType) -> int:
        return sum(layout.nbytes for layout in self.layouts(shape, dtype))

    def traffic(self, shape: Shape, dtype: DType) -> int:
        """The bytes of the inputs and of the outputs, so an array that is both counts twice."""
        layouts = self.layouts(shape, dtype)
        return self.nbytes(shape, dtype) + sum(layouts[place].nbytes for place in self.updated)

    def work(self, shape: Shape, dtype: DType) -> int:
        """What a speed is reckoned in: operations if they are known, or else bytes."""
        if self.flops is None:
            return self.traffic(shape, dtype)
        return int(self._call("flops(*shape)", self.flops, shape))
