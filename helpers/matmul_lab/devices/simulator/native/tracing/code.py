"""The text of one function in LLVM's intermediate representation, as it is written."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

Type = np.dtype[Any]


@functools.cache
def element_type(dtype: Type) -> str:
    """A 16-bit float is held as its bits, since not every processor can convert one."""
    if dtype.kind == "b":
        return "i1"
    return {"f4": "float", "f8": "double"}.get(dtype.str[1:], f"i{8 * dtype.itemsize}")


def vector_of(element: str, lanes: int) -> str:
    return element if lanes == 1 else f"<{lanes} x {element}>"


def suffix(dtype: Type, lanes: int) -> str:
    """How an intrinsic's name says which type it is for."""
    element = element_type(dtype)
    return f"v{lanes}" * (lanes > 1) + {"float": "f32", "double": "f64"}.get(element, element)


def constant(values: Any, lanes: int) -> str:
    """An array with one element or with one for each lane. Floats are given by their bits."""
    values = np.ravel(values)
    is_bool = values.dtype.kind == "b"
    whole = "i1" if is_bool else f"i{8 * values.itemsize}"
    numbers = values.view("u1" if is_bool else f"i{values.itemsize}").tolist()
    if lanes == 1:
        text = str(numbers[0])
    elif not any(numbers):
        return "zeroinitializer"
    else:
        text = f"<{', '.join([f'{whole} {n}' for n in numbers] * (lanes // len(numbers)))}>"
    if (element := element_type(values.dtype)) == whole:
        return text
    return f"bitcast ({vector_of(whole, lanes)} {text} to {vector_of(element, lanes)})"


class Code:
    """Instructions in order. One that repeats an earlier one is not written again."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.declarations: set[str] = set()
        self.known: dict[str, str] = {}  # the names of the results that are still good, by text
        self._serials = itertools.count()

    def fresh(self) -> str:
        return f"v{next(self._serials)}"

    def define(self, text: str, is_pure: bool = True) -> str:
        """Write an instruction, and return the name of its result."""
        if not (is_pure and (name := self.known.get(text))):
            self.lines.append(f"{(name := '%' + self.fresh())} = {text}")
            if is_pure:
                self.known[text] = name
        return name

    def intrinsic(self, name: str, result: str, args: Sequence[tuple[str, str]]) -> str:
        """The text of a call to one of LLVM's own functions. Each argument is a type and a name."""
        self.declarations.add(f"declare {result} @llvm.{name}({', '.join(t for t, _ in args)})")
        return f"call {result} @llvm.{name}({', '.join(map(' '.join, args))})"
