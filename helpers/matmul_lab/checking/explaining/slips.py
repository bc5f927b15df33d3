"""The usual mistakes, each as the output that it would give.

This needs only numbers, so it serves for any launcher. A slip is named only if it accounts for
every element that was written, and does so again on other data.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...errors import InputError, Unsupported
from ...launch.trace import Trace
from ...runtime.memory import Array
from ..operations import RANDOM
from ..problems import BuiltIn
from ..trials import UNWRITTEN, Output, Trial

_MOST_ELEMENTS = 1 << 20  # past this, the reference is too slow to be tried again and again
_FEWEST_SUMS = 8  # in fewer, the terms between two possible ends may all cancel by chance


def _same(value: Any) -> Any:
    return value


class Slip(NamedTuple):
    words: str
    on_inputs: Callable[[list[Array]], list[Array]] = _same  # what the launcher saw in their place
    undo: Callable[[Array], Array] = _same  # puts its output back in order


def _strided(matrix: Array, stride: int) -> Array:
    """What is found by taking a matrix's rows to be this far apart."""
    rows, columns = np.indices(matrix.shape)
    return np.asarray(matrix.take(rows * stride + columns))


def _by_columns(array: Array) -> Array:
    return array.reshape(*array.shape[:-2], *array.shape[:-3:-1]).swapaxes(-1, -2).copy()


def _reordered(order: list[int], arrays: list[Array]) -> list[Array]:
    return [arrays[number] for number in order]


def _changing(numbers: tuple[int, ...], change: Callable[[Array], Array]) -> Callable[..., Any]:
    return lambda arrays: [change(a) if i in numbers else a for i, a in enumerate(arrays)]


def _layouts(trial: Trial, inputs: list[Array], got: Array) -> Iterator[Slip]:
    names = trial.problem.names
    matrices = [
        i for i, array in enumerate(inputs) if min(array.shape[-2:], default=0) > 1 < array.ndim
    ]
    if got.ndim > 1 and min(got.shape[-2:]) > 1:
        yield Slip(
            "The result is transposed: rows and columns have changed places.", undo=_by_columns
        )
    for i, j in itertools.combinations(range(len(inputs)), 2):
        if (inputs[i].shape, inputs[i].dtype) == (inputs[j].shape, inputs[j].dtype):
            words = f"This is the result with {names[i]} and {names[j]} swapped."
            if trial.problem.name == "matmul":
                words = f"This is {names[j]} @ {names[i]}: the operands have changed places."
            order = [{i: j, j: i}.get(n, n) for n in range(len(inputs))]
            yield Slip(words, partial(_reordered, order))
    for chosen in (*itertools.combinations(matrices, 1), *itertools.combinations(matrices, 2)):
        which = " and ".join(names[i] for i in chosen)
        words = f"This is the result with {which} read transposed, column by column."
        yield Slip(words, _changing(chosen, _by_columns))


def _strides(trial: Trial, inputs: list[Array]) -> Iterator[Slip]:
    sizes: dict[int, str] = {}
    for axis, size in zip(trial.problem.axes, trial.shape, strict=True):
        sizes[size] = f"{sizes[size]} or {axis}" if size in sizes else axis
    for i, array in enumerate(inputs):
        rows, length = array.shape if array.ndim == 2 else (1, 0)
        for stride in (size for size in sizes if size < length and rows > 1):
            right = f"{length} ({sizes[length]})" if length in sizes else length
            yield Slip(
                f"This is the result with the wrong row stride for {trial.problem.names[i]}: "
                f"{stride} ({sizes[stride]}), where its rows are {right} long.",
                _changing((i,), partial(_strided, stride=stride)),
            )


def _parts(trial: Trial, inputs: list[Array], output: Output) -> Iterator[Slip]:
    """For a product, sums that stop early or start late."""
    if not isinstance(trial.problem, BuiltIn) or inputs[0].ndim != 2 or output.cell is None:
        return
    if (output.cells != UNWRITTEN).sum() < _FEWEST_SUMS:
        return
    (row, *column), length = output.cell, len(inputs[1])
    terms = inputs[0][row].astype(float) * inputs[1].T[tuple(column)]
    sums = np.cumsum(terms)[:-1]
    for is_start, parts in ((True, sums), (False, terms.sum() - sums)):
        for k in np.flatnonzero(np.isclose(parts, output.got[output.cell], 2e-3, 1e-3)).tolist():
            kept = (np.arange(length) <= k) == is_start
            count = "term" if kept.sum() == 1 else f"{kept.sum():,} terms"
            end = "first" if is_start else "last"
            yield Slip(
                f"Each sum has only the {end} {count} of its {length:,}.",
                _changing((0,), partial(np.multiply, kept)),
            )


def _fits(slip: Slip, trial: Trial, output: Output) -> bool:
    got, written = slip.undo(output.got), slip.undo(output.cells != UNWRITTEN)
    try:
        right, _ = trial.problem.compare(
            slip.on_inputs(trial.inputs()), got, trial.shape, trial.kind, output.number
        )
    except InputError:  # the reference does not take such inputs
        return False
    return bool(right[written].all())


def find(
    trial: Trial, launcher: Callable[..., Any], output: Output, is_simulated: bool
) -> list[str]:
    """The words for the first slip that fits, if any does."""
    if trial.problem.elements(trial.shape) > _MOST_ELEMENTS:
        return []
    inputs = trial.inputs()
    with np.errstate(all="ignore"):
        slips = [
            *_layouts(trial, inputs, output.got),
            *_strides(trial, inputs),
            *_parts(trial, inputs, output),
        ]
        if not (fitting := [slip for slip in slips if _fits(slip, trial, output)]):
            return []
        other = replace(trial, kind=RANDOM, seed=trial.seed + 1)
        try:
            again = other.run(launcher, Trace(quiet=True, count=False) if is_simulated else None)
        except Unsupported:
            return []
        if not again or not again.output or again.output.number != output.number:
            return []
        return [slip.words for slip in fitting if _fits(slip, other, again.output)][:1]
