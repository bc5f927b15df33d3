"""Seal a student's launcher, so that only the student's own kernel can reach the data.

The launcher sees arrays that have a shape and no contents. Its launches are collected, vetted,
and only then made again on the real arrays, and on fresh copies of its scratch arrays.
"""

import contextlib
import itertools
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

from ..compiler.fingerprints import of_cpp_structure
from ..devices.dry_run import NoMemory
from ..errors import LaunchError
from ..launch import routing
from ..launch.arrays import DeviceArray, as_buffer
from ..launch.kernel import Kernel
from ..runtime.launch import Launch, Pointer
from ..runtime.memory import HOST, Buffer, DType, Fill, Shape, as_bytes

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


def hollow(shape: Shape, dtype: DType) -> DeviceArray:
    return _Hollow(_SEALED.allocate(shape, dtype, Fill.ANYTHING))


def _fill_of(pointer: Pointer) -> Fill:
    """How a scratch array starts. It may not bring numbers along, which could be the answer."""
    buffer = pointer.buffer
    if isinstance(buffer.owner, NoMemory):
        return Fill.POISON
    if buffer.owner is not HOST:
        if buffer.allocation.unwritten is True:
            return Fill.POISON
        if not as_bytes(buffer.read()).any():
            return Fill.ZEROS
    raise LaunchError(
        f"`{pointer.name}` is not one of the launcher's arrays. A graded kernel is given those, "
        "and scratch arrays that the launcher makes with lab.empty or lab.zeros."
    )


@dataclass
class Plan:
    """What a call would launch, how each of its scratch arrays starts, and what it returned."""

    launches: list[Launch] = field(default_factory=list)
    scratch: dict[Buffer, Fill] = field(default_factory=dict)
    result: Any = None


def plan_of(launcher: Callable[..., Any], call: Callable[[], Any], given: list[Buffer]) -> Plan:
    """`call` calls the launcher on the hollow arrays `given`. Nothing is launched."""
    plan = Plan()

    def collect(launch: Launch) -> None:
        if len(plan.launches) == MOST_LAUNCHES:
            raise LaunchError(f"A graded launcher may make at most {MOST_LAUNCHES} launches.")
        for pointer in launch.pointers():
            if (buffer := pointer.buffer) not in given and buffer not in plan.scratch:
                plan.scratch[buffer] = _fill_of(pointer)
                # It will not hold what the kernel wrote, so reading it must be refused.
                afterwards.callback(setattr, buffer.allocation, "owner", buffer.owner)
                buffer.allocation.owner = _SEALED
        plan.launches.append(launch)

    with contextlib.ExitStack() as afterwards, routing.diverted(collect), _few_lines(launcher):
        plan.result = call()
    return plan


@dataclass(frozen=True)
class Sealed:
    """A launcher that makes those launches of `launcher` that belong to `kernel`'s source."""

    launcher: Callable[..., Any]
    kernel: Kernel

    def _vet(self, launches: list[Launch]) -> None:
        if not launches:
            raise LaunchError(f"The launcher never launched your kernel, {self.kernel.name}.")
        for launch in launches:
            if of_cpp_structure(launch.program.source) != of_cpp_structure(self.kernel.source):
                raise LaunchError(
                    f"The launcher launched {launch.program.name}, which is not from the cell of "
                    f"your kernel, {self.kernel.name}. Only your own kernel earns points."
                )

    def __call__(self, *args: Any) -> None:
        sealed = [hollow(a.shape, a.dtype) if isinstance(a, DeviceArray) else a for a in args]
        pairs = zip(sealed, args, strict=True)
        real = {as_buffer(new): as_buffer(old) for new, old in pairs if new is not old}
        plan = plan_of(self.launcher, lambda: self.launcher(*sealed), list(real))
        self._vet(plan.launches)
        memory = next(iter(real.values())).owner
        real |= {b: memory.allocate(b.shape, b.dtype, fill) for b, fill in plan.scratch.items()}
        for launch in plan.launches:
            routing.dispatch(launch.with_buffers(lambda pointer: real[pointer.buffer]))
