"""Kernels that share a name. As in C++, the arguments of a launch say which one is meant."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..errors import LaunchError
from .fingerprints import digest
from .program import Defines, Definition, Parameter, Program

_EXACT, _SAME_KIND, _POSSIBLE = 3, 2, 1
_PYTHON_NUMBERS = {bool: "bool", int: "int32", float: "float32"}


def _fit(parameter: Parameter, argument: Any) -> int:
    """How well an argument suits a parameter; 0 if not at all."""
    if argument is None:  # a null pointer
        return _POSSIBLE if parameter.is_array else 0
    if isinstance(argument, Mapping | tuple):
        return _EXACT if parameter.fields and not parameter.is_array else 0
    is_array = getattr(argument, "shape", ()) != ()
    if is_array != parameter.is_array:
        return 0
    dtype = getattr(argument, "dtype", _PYTHON_NUMBERS.get(type(argument)))
    if dtype is None or parameter.dtype is None:
        return _POSSIBLE
    if parameter.dtype == dtype:
        return _EXACT
    if is_array:
        return _POSSIBLE if isinstance(dtype, np.dtype) and parameter.takes(dtype) else 0
    is_same_kind = (parameter.dtype.kind in "iu") == (np.dtype(dtype).kind in "iu")
    return _SAME_KIND if is_same_kind else _POSSIBLE


def _score(program: Program, args: Sequence[Any]) -> int:
    if len(args) != len(program.parameters):
        return 0
    fits = list(map(_fit, program.parameters, args))
    return 1 + sum(fits) if all(fits) else 0


def _spell(parameter: Parameter) -> str:
    type_ = parameter.dtype or ("struct" if parameter.fields else "any")
    return f"{parameter.name}: {type_}{' array' if parameter.is_array else ''}"


class Overloads:
    """A Definition with several programs. `first` can remake them all with other defines."""

    def __init__(self, programs: Sequence[Program], first: Definition) -> None:
        self.name, self.source, self.module = first.name, first.source, first.module
        self.fingerprint = digest(*(program.fingerprint for program in programs))
        self._programs, self._latest, self._first = programs, programs[0], first

    def program_for(self, args: Sequence[Any] | None) -> Program:
        if args is None:
            return self._latest
        scores = [_score(program, args) for program in self._programs]
        best = max(scores)
        if best == 0 or scores.count(best) > 1:
            choices = (", ".join(map(_spell, program.parameters)) for program in self._programs)
            raise LaunchError(
                f"{len(scores)} kernels share the name `{self.name}`, and these arguments suit "
                f"{'more than one' if best else 'none'} of them. Pass the types that one takes, "
                "or give each its own name:" + "".join(f"\n  {self.name}({c})" for c in choices)
            )
        self._latest = self._programs[scores.index(best)]
        return self._latest

    def with_defines(self, defines: Defines) -> Definition:
        return self._first.with_defines(defines)
