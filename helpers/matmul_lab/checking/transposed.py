"""An operation of which one input is stored transposed, as in `C = A @ Bt.T`."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..errors import InputError
from ..runtime.memory import Array, DType, Shape
from .operations import Operation
from .shapes import Layout


class Transposed(Operation):
    """It has the plain operation's trials and tolerance. Messages speak of the array as stored."""

    def __init__(self, plain: Operation, name: str) -> None:
        if name not in (inputs := plain.names[:-1]):
            raise InputError(f"transposed must be {' or '.join(inputs)}, not {name!r}.")
        vars(self).update(vars(plain))
        self._plain, self._number = plain, inputs.index(name)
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

    def result(self, inputs: Sequence[Array]) -> Array:
        return self._plain.result(self._turned(inputs))

    def compare(
        self, inputs: Sequence[Array], got: Array, shape: Shape, kind: str
    ) -> tuple[Array, Array]:
        return self._plain.compare(self._turned(inputs), got, shape, kind)

    def layouts(self, shape: Shape, dtype: DType | None = None) -> list[Layout]:
        return [
            Layout(layout.shape[::-1], layout.dtype) if i == self._number else layout
            for i, layout in enumerate(self._plain.layouts(shape, dtype))
        ]
