"""What should go into one element of the output, found by changing the reference's inputs."""

import contextlib
import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ...devices.simulator.analyses.provenance.log import Lost
from ...devices.simulator.analyses.provenance.sources import Element
from ...errors import InputError
from ...runtime.memory import Array, Shape
from ..operations import RANDOM
from ..problems import BuiltIn
from ..trials import Output, Trial

Terms = dict[tuple[Element, ...], float]  # each product's factors in order, and its constant
_MOST_CALLS, _MOST_WORK = 20_000, 2e8  # of the reference; and those times its elements
_MOST_RIVALS = 4  # elements of the output, that are tried as the owner of a sum
_FAR = 8  # a change that no maximum or threshold can hide, in units of the largest input


def _built_in_terms(task: BuiltIn, shape: Shape, cell: Shape) -> Terms:
    """The axes that the output lacks are summed over. With none, the inputs are added."""
    *inputs, (_, out_axes) = task.arrays
    summed = [axis for axis in task.axes if axis not in out_axes]
    index = dict(zip(out_axes, cell, strict=True)) | dict.fromkeys(
        summed, np.arange(task.terms(shape))
    )
    columns = [
        [Element(number, position) for position in np.ravel(flat).tolist()]
        for number, ((_, axes), own) in enumerate(
            zip(inputs, task.array_shapes(shape), strict=False)
        )
        for flat in [np.ravel_multi_index([index[axis] for axis in axes], own)]
    ]
    return dict.fromkeys(zip(*columns, strict=True) if summed else map(tuple, columns), 1.0)


class Expected:
    """The reference, as a function for one element of the output."""

    def __init__(self, trial: Trial, number: int, cell: Shape) -> None:
        self._result = functools.partial(trial.problem.result, number=number)
        self._task, self._cell, self._inputs = trial.problem, cell, trial.inputs()
        self._calls_left = min(_MOST_CALLS, _MOST_WORK // self._task.elements(trial.shape))
        self.terms: Terms | None  # None unless it is a sum of elements, or of products of two
        if isinstance(self._task, BuiltIn):
            self.terms = _built_in_terms(self._task, trial.shape, cell)
            self.elements = {element for term in self.terms for element in term}
            return
        # Not small whole numbers, whose changes could cancel.
        others = replace(trial, kind=RANDOM, seed=trial.seed + 1).inputs()
        # A scalar is a constant to a kernel, so it is never varied.
        self._others = [b if a.ndim else a for a, b in zip(self._inputs, others, strict=True)]
        arrays = [i for i, array in enumerate(self._inputs) if array.ndim]
        result = self._result(self._inputs)
        self._value = float(result[cell])
        # A change in an element that does not matter may still change how the others are rounded.
        if not math.isfinite(self._value):
            raise Lost  # no change would show in it
        sizes = np.abs(result.astype(float))
        typical = max(abs(self._value), float(sizes[np.isfinite(sizes)].mean()))
        precision = 0 if result.dtype.kind in "biu" else 2.0 ** (-3 * result.itemsize)
        self._noise = precision * typical
        self.elements = {e for i in arrays for e in self._dependencies(i)}
        self.terms = None
        with contextlib.suppress(Lost), np.errstate(all="ignore"):
            self.terms = self._products()

    def _at(self, inputs: Sequence[Array]) -> float:
        self._calls_left -= 1
        if self._calls_left < 0:
            raise Lost
        try:
            return float(self._result(inputs)[self._cell])
        except (InputError, IndexError):  # such as for zeros, which it never has to take
            raise Lost from None

    def _changes(self, number: int, part: slice, values: Array) -> bool:
        """Whether the answer changes with these values in a part of an input."""
        inputs = list(self._inputs)
        inputs[number] = inputs[number].copy()
        inputs[number].reshape(-1)[part] = values.reshape(-1)[part]
        return not abs(self._at(inputs) - self._value) <= self._noise

    def _variants(self, number: int) -> list[Array]:
        """Other values for an input. Integers may be indices, so they keep to their range."""
        array = self._inputs[number]
        if self._others[number].shape != array.shape:
            raise Lost
        if array.dtype.kind in "biu":
            extremes = [np.full_like(array, array.min()), np.full_like(array, array.max())]
            return [self._others[number], *extremes]
        with np.errstate(over="ignore"):  # large halves go only as far as their type's limit
            far = _FAR * (np.abs(array[np.isfinite(array)]).max(initial=0) or 1)
            above, below = np.nan_to_num(array + far), np.nan_to_num(array - far)
        variants = [self._others[number], above]
        if array.min() < 0 or self._takes(number, below):  # only that shows in a minimum
            variants.append(below)
        return variants

    def _takes(self, number: int, values: Array) -> bool:
        """Whether the reference makes sense of these values in an input, as a root may not."""
        inputs = [values if i == number else array for i, array in enumerate(self._inputs)]
        try:
            return bool(np.isfinite(self._result(inputs)).all())
        except InputError:
            return False

    def _dependencies(self, number: int) -> Iterator[Element]:
        """The elements of an input that are seen to matter, sought by halving."""
        variants, pending = self._variants(number), [(0, self._inputs[number].size)]
        while pending:
            start, stop = pending.pop()
            if any(self._changes(number, slice(start, stop), values) for values in variants):
                if stop - start == 1:
                    yield Element(number, start)
                else:
                    pending += [(start, middle := (start + stop) // 2), (middle, stop)]

    def ignores(self, element: Element) -> bool:
        """Whether the answer is the same whatever an element holds, even a NaN."""
        if element in self.elements or isinstance(self._task, BuiltIn):
            return element not in self.elements
        number, position = element
        array, variants = self._inputs[number], self._variants(number)
        if array.dtype.kind not in "biu":
            variants += [np.full_like(array, value) for value in (np.nan, np.inf, -np.inf)]
        return not any(self._changes(number, slice(position, position + 1), v) for v in variants)

    def _with(self, values: dict[Element, int]) -> float:
        inputs = [np.zeros_like(array) if array.ndim else array for array in self._inputs]
        for (number, position), value in values.items():
            inputs[number].reshape(-1)[position] = np.array(value).astype(inputs[number].dtype)
        return self._at(inputs)

    def _products(self) -> Terms | None:
        """Suppose that each element has a constant, and at most one partner in a later input.

        With its possible partners at 1, the answer is that product's constant. With them
        numbered, it is the partner's number times that. The supposition is then put to the test.
        """
        elements, constant = sorted(self.elements), self._with({})
        terms: Terms = {(): constant}
        for number in range(len(self._inputs)):
            later = [element for element in elements if element.array > number]
            probes = [dict.fromkeys(later, 1), {e: n for n, e in enumerate(later, start=1)}]
            bases = [self._with(probe) for probe in probes] if later else []
            for element in (element for element in elements if element.array == number):
                alone = terms[element,] = self._with({element: 1}) - constant
                pairs = zip(probes, bases, strict=False)
                gains = [self._with({element: 1, **probe}) - base - alone for probe, base in pairs]
                if gains and abs(gains[0]) > self._noise:
                    if not 0.5 < (partner := gains[1] / gains[0]) < len(later) + 0.5:
                        return None
                    terms[element, later[round(partner) - 1]] = gains[0]
        terms = {factors: scale for factors, scale in terms.items() if scale}
        trials = (self._inputs, self._others, *self._extremes())
        return terms if all(self._holds(terms, inputs) for inputs in trials) else None

    def _extremes(self) -> Iterator[list[Array]]:
        """Inputs at which a threshold would show that ordinary ones happen not to reach."""
        for large in (a for a in self._inputs if a.ndim and a.dtype.kind not in "biu"):
            for scale in (_FAR**2, -(_FAR**2)):
                yield [array * scale if array is large else array for array in self._inputs]

    def _holds(self, terms: Terms, inputs: Sequence[Array]) -> bool:
        parts = np.array(
            [
                s * np.prod([float(inputs[n].flat[p]) for n, p in factors])
                for factors, s in terms.items()
            ]
        )
        slack = self._noise and self._noise + 1e-5 * np.abs(parts).sum()
        return bool(abs(parts.sum() - self._at(inputs)) <= slack)


def owner_of(got: Terms, trial: Trial, output: Output) -> Shape | None:
    """The element of the output for which these would have been the right products."""
    task = trial.problem
    if isinstance(task, BuiltIn):  # any of them names its own row and column
        index: dict[str, int] = {}
        for number, position in (element for factors in got for element in factors):
            place = np.unravel_index(position, task.array_shapes(trial.shape)[number])
            index.update(zip(task.arrays[number][1], map(int, place), strict=True))
        rivals = [tuple(index.get(axis, 0) for axis in task.arrays[-1][1])]
    else:
        is_near = np.isclose(output.expected.astype(float), float(output.got[output.cell]), 1e-4, 0)
        rivals = list(map(tuple, np.argwhere(is_near)[:_MOST_RIVALS].tolist()))
    with contextlib.suppress(Lost):
        return next(
            (
                c
                for c in rivals
                if (Expected(trial, output.number, c).terms or {}).keys() == got.keys()
            ),
            None,
        )
    return None
