"""Seal a student's launcher, so that only the student's own kernel can reach the data.

The launcher sees arrays that have a shape and no contents. Its launches are collected, vetted,
and only then made again on the real arrays.
"""

import contextlib
import itertools
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from types import FrameType
from typing import Any

from ..compiler.fingerprints import of_cpp_structure
from ..devices.dry_run import NoMemory
from ..errors import LaunchError
from ..launch import routing
from ..launch.arrays import DeviceArray, as_buffer
from ..launch.kernel import Kernel
from ..runtime.launch import Launch, Pointer
from ..runtime.memory import Buffer, Fill

MOST_LAUNCHES = 100
MOST_LINES = 100_000  # of the student's Python, in one call of a launcher
_SEALED = NoMemory(
    "A graded launcher cannot read or write its arrays from Python. It works out the grid from "
    "their shapes, and your kernel does the arithmetic."
)


@contextlib.contextmanager
def _few_lines(launcher: Callable[..., Any]) -> Iterator[None]:
    """Stop an endless loop by counting lines, so that no clock is needed. Libraries' are free."""
    lines, modules = itertools.count(), ("__main__", getattr(launcher, "__module__", None))

    def count(frame: FrameType, event: str, _: Any) -> Any:
        if event == "call" and frame.f_globals.get("__name__") not in modules:
            return None
        if event == "line" and next(lines) == MOST_LINES:
            raise LaunchError(
                f"The launcher had run {MOST_LINES:,} lines of Python, and was still on line "
                f"{frame.f_lineno}, in `{frame.f_code.co_name}`. Does a loop there ever end?"
            )
        return count

    before = sys.gettrace()
    sys.settrace(count)
    try:
        yield
    finally:
        sys.settrace(before)


class _Hollow(DeviceArray):
    """An array with nothing in it, which explains itself to a launcher that looks inside."""

    def _look_inside(self, *_: Any, **__: Any) -> Any:
        return self.get()

    __getitem__ = __setitem__ = __array__ = __matmul__ = _look_inside


@dataclass(frozen=True)
class Sealed:
    """A launcher that makes those launches of `launcher` that belong to `kernel`'s source."""

    launcher: Callable[..., Any]
    kernel: Kernel

    def _plan(self, hollows: Sequence[DeviceArray]) -> list[Launch]:
        launches: list[Launch] = []

        def collect(launch: Launch) -> None:
            if len(launches) == MOST_LAUNCHES:
                raise LaunchError(f"A graded launcher may make at most {MOST_LAUNCHES} launches.")
            launches.append(launch)

        with routing.diverted(collect), _few_lines(self.launcher):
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
        hollows = [_SEALED.allocate(array.shape, array.dtype, Fill.ANYTHING) for array in arrays]
        real = dict(zip(hollows, map(as_buffer, arrays), strict=True))

        def filled(pointer: Pointer) -> Buffer:
            if pointer.buffer not in real:
                raise LaunchError(
                    f"`{pointer.name}` is not one of the launcher's arrays. A graded kernel "
                    "is given those, and no others."
                )
            return real[pointer.buffer]

        for launch in self._plan(list(map(_Hollow, hollows))):
            routing.dispatch(launch.with_buffers(filled))
