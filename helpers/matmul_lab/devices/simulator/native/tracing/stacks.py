"""Several values that stand for an array with one more axis, which comes first."""

import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from .values import Untraceable


class Stack(NDArrayOperatorsMixin):
    """An operation on it is done to each layer. So it is unrolled, as the terms of a sum may be."""

    def __init__(self, layers: Sequence[Any]) -> None:
        self.layers, self.dtype = list(layers), layers[0].dtype

    def __len__(self) -> int:
        return len(self.layers)

    def __getitem__(self, index: Any) -> Any:
        return self.layers[index]

    def like(self, layers: list[Any]) -> "Stack":
        other = copy.copy(self)
        other.layers, other.dtype = layers, layers[0].dtype
        return other

    def _each(self, function: Callable[..., Any], args: Sequence[Any], **options: Any) -> "Stack":
        columns = [arg.layers if isinstance(arg, Stack) else [arg] * len(self) for arg in args]
        return self.like([function(*row, **options) for row in zip(*columns, strict=True)])

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **options: Any) -> Any:
        if method == "__call__":
            return self._each(ufunc, args)
        if method != "reduce":
            raise Untraceable(f"{ufunc.__name__}.{method}")
        return functools.reduce(ufunc, self.layers)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return self._each(function, args, **options)

    def clip(self, lowest: Any, highest: Any) -> Any:
        return self.like([layer.clip(lowest, highest) for layer in self.layers])

    def astype(self, dtype: Any) -> "Stack":
        return self.like([layer.astype(dtype) for layer in self.layers])

    def view(self, dtype: Any) -> "Stack":
        return self.like([layer.view(dtype) for layer in self.layers])
