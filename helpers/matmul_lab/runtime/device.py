"""The small interface behind which the GPU, the simulator and a dry run stand."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Protocol

from ..compiler.program import Global, Module
from ..errors import Fault
from .launch import Launch
from .memory import Allocator, Buffer


@dataclass(frozen=True)
class Outcome:
    """What a device has to say of a launch."""

    faults: tuple[Fault, ...] = ()
    caveats: tuple[str, ...] = ()  # what was left unchecked
    printed: str = ""


UNEVENTFUL = Outcome()


class Device(Protocol):
    """Where arrays live and kernels run."""

    @property
    def name(self) -> str: ...

    @property
    def memory(self) -> Allocator: ...

    def variable(self, module: Module, variable: Global) -> Buffer:
        """The bytes of a variable. A device loads a module once, for all of its kernels."""

    def run(self, launch: Launch) -> Outcome:
        """Start a launch whose buffers are in its memory. A GPU may return before the end."""


chosen: ContextVar[Device | None] = ContextVar("chosen", default=None)


@contextlib.contextmanager
def using(device: Device) -> Iterator[None]:
    """Inside this block, new arrays go on this device and kernels run on it."""
    token = chosen.set(device)
    try:
        yield
    finally:
        chosen.reset(token)
