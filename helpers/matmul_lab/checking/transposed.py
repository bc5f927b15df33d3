"""An operation of which one input is stored transposed, as in `C = A @ Bt.T`."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..errors import InputError
from ..runtime.memory import Array, DType, Shape
from .operations import Operation
from .shapes import Layout
from .tolerance import Rounding


class Transposed(Operation):
    """It has the plain operation's trials and tolerance. Messages speak of the array as stored."""

    def __init__(self, plain: Operation, name: str) -> None:
        inputs = [own for i, own in enumerate(plain.names) if i not in plain.outputs]
        if name not in inputs:
            raise InputError(f"transposed must be {' or '.join(inputs)}, not {name!r}.")
        vars(self).update(vars(plain))
        self._plain, self._number = plain, plain.names.index(name)
        self.name = f"{plain.name}, with {name} transposed"
        self.names = [f"{own}t" if own == name else own for own in plain.names]

    def _turned(self, inputs: Sequence[Array]) -> list[Array]:
        return [array.T.copy() if i == self._number else array for i, array in enumerate(inputs)]

    def element_type(self, dtype: Any) -> DType:
        return self._plain.element_type(dtype)

    def cases(self, shapes: list[Shape], dtype: DType) -> Iterator[tuple[Shape, str]]:
        return self._plain.cases(shapes, dtype)

    def draw(self, rng: np.random.Generator, shape: Shape, dtype: DType, kind: str) -> list[Array]:
        return self._turned(self._plain.draw(rng, shape, dtype, kind))

    def results(self, inputs: Sequence[Array]) -> list[Array]:
        return self._plain.results(self._turned(inputs))

    def compare(
        self, inputs: Sequence[Array], got: Array, shape: Shape, kind: str, number: int = 0
    ) -> tuple[Array, Array]:
        return self._plain.compare(self._turned(inputs), got, shape, kind, number)

    def rounding(self, inputs: Sequence[Array], got: Array, number: int) -> Rounding | None:
        return self._plain.rounding(self._turned(inputs), got, number)

    def layouts(self, shape: Shape, dtype: DType | None = None) -> list[Layout]:
        return [
            layout._replace(shape=layout.shape[::-1]) if i == self._number else layout
            for i, layout in enumerate(self._plain.layouts(shape, dtype))
        ]
