"""The errors that a learner can cause. A notebook shows their message and no traceback."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass

Index3 = tuple[int, int, int]


class LabError(Exception):
    """An error whose message says what happened, where, and what to try."""

    def _render_traceback_(self) -> list[str]:
        public = (kind for kind in type(self).__mro__ if LabError in (kind, *kind.__bases__))
        return [f"{next(public).__name__}: {self}"]


class CompileError(LabError):
    """The source does not compile."""


class LaunchError(LabError, ValueError):
    """The arguments or the launch shape do not suit the kernel or the device."""


class InputError(LabError, ValueError):
    """A file, a name or an option that the library cannot use."""


class SetupError(LabError):
    """A package or the GPU driver is missing or broken."""


class Unsupported(LabError):
    """The simulator cannot run this launch."""


class TooLarge(Unsupported):
    """A launch is `excess` times the simulator's limit. One thread takes `steps` instructions."""

    def __init__(self, message: str, excess: float = 1, steps: int = 0) -> None:
        super().__init__(message)
        self.excess, self.steps = excess, steps


class MayNotEnd(Unsupported):
    """The simulator gave up on a loop. On a GPU, one that never ends would hang the notebook."""

    @classmethod
    def in_loop(cls, line: int, length: str) -> "MayNotEnd":
        return cls(
            f"line {line}: this loop takes {length}, which is past the simulator's limit. That is "
            "a limit, not a fault: the loop may well end. If it should have by now, check its "
            "condition; otherwise use smaller inputs, or a GPU."
        )


class Interrupted(KeyboardInterrupt):
    """The learner stopped some work. It says where that was, and a notebook shows no traceback."""

    def _render_traceback_(self) -> list[str]:
        return [f"Interrupted: {self}"]


@contextlib.contextmanager
def interruptible(where: Callable[[], str]) -> Iterator[None]:
    """Turn an interrupt into one that says `where()`, unless deeper work has already said."""
    try:
        yield
    except Interrupted:
        raise
    except KeyboardInterrupt:
        raise Interrupted(where()) from None


@dataclass(frozen=True)
class Fault:
    """One mistake, with one of the threads that made it: (0, 0, 0) if the host did."""

    kind: str
    line: int
    block: Index3
    thread: Index3
    message: str

    def __repr__(self) -> str:
        return self.message


class KernelFault(LabError):
    """A kernel broke a rule while it ran. `faults` is empty if the GPU reported it."""

    def __init__(self, message: str, faults: tuple[Fault, ...] = ()) -> None:
        super().__init__(message)
        self.faults = faults
