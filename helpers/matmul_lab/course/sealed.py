"""Seal a student's launcher, so that only the student's own kernel can reach the data.

The launcher sees arrays that have a shape and no contents. Its launches are collected, vetted,
and only then made again on the real arrays.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn

from ..compiler.fingerprints import of_cpp_structure
from ..errors import LaunchError
from ..ladder import sources
from ..launch import routing
from ..launch.arrays import DeviceArray, Placeholder, buffer_of, to_device
from ..launch.kernel import Kernel
from ..runtime.launch import Launch

MOST_LAUNCHES = 100


@functools.cache
def _course_structures() -> frozenset[str]:
    return frozenset(of_cpp_structure(sources.source(name)) for name in sources.paths())


def is_from_course(kernel: Kernel) -> bool:
    """Whether this is one of the course's files, perhaps renamed or with other constants."""
    return of_cpp_structure(kernel.source) in _course_structures()


class _Hollow(DeviceArray):
    """An array with nothing in it, which explains itself to a launcher that looks inside."""

    def get(self, *_: Any, **__: Any) -> NoReturn:
        raise LaunchError(
            "A graded launcher cannot read or write its arrays from Python. It works out the "
            "grid from their shapes, and your kernel does the arithmetic."
        )

    __getitem__ = __setitem__ = __array__ = __matmul__ = get


@dataclass(frozen=True)
class Sealed:
    """A launcher that makes those launches of `launcher` that belong to `kernel`'s source."""

    launcher: Callable[..., Any]
    kernel: Kernel
    transposed: int | None = None  # the position of an input that is stored transposed

    def _plan(self, hollows: Sequence[DeviceArray]) -> list[Launch]:
        launches: list[Launch] = []

        def collect(launch: Launch) -> None:
            if len(launches) == MOST_LAUNCHES:
                raise LaunchError(f"A graded launcher may make at most {MOST_LAUNCHES} launches.")
            launches.append(launch)

        with routing.diverted(collect):
            self.launcher(*hollows)
        if not launches:
            raise LaunchError(f"The launcher never launched your kernel, {self.kernel.name}.")
        for launch in launches:
            if of_cpp_structure(launch.program.source) != of_cpp_structure(self.kernel.source):
                raise LaunchError(
                    f"The launcher launched {launch.program.name}, which is not from the cell of "
                    f"your kernel, {self.kernel.name}. Only your own kernel earns points."
                )
        return launches

    def __call__(self, *arrays: DeviceArray) -> None:
        stored = [to_device(a.get().T) if i == self.transposed else a for i, a in enumerate(arrays)]
        hollows = [_Hollow(Placeholder(each.shape, each.dtype)) for each in stored]
        real = {id(buffer_of(hollow)): each for hollow, each in zip(hollows, stored, strict=True)}

        def filled(name: str, arg: Any) -> DeviceArray:
            key = id(buffer_of(arg) if isinstance(arg, DeviceArray) else arg)
            if key not in real:
                raise LaunchError(
                    f"`{name}` is not one of the launcher's three arrays. A graded kernel is "
                    "given those, and no others."
                )
            return real[key]

        for launch in self._plan(hollows):
            pairs = zip(launch.program.parameters, launch.args, strict=True)
            args = tuple(filled(p.name, arg) if p.is_array else arg for p, arg in pairs)
            routing.dispatch(replace(launch, args=args))
        if (i := self.transposed) is not None:  # so that the check sees any change to this input
            buffer_of(arrays[i])[...] = stored[i].get().T
