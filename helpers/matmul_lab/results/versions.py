"""A result is about one version of the code, and knows when the notebook shows another.

Whatever runs a kernel or a launcher notes its version. A check, a benchmark, a trace or a
prediction collects those that are noted while it is made.
"""

import contextlib
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from typing import Protocol


class Version(Protocol):
    """A kernel, a function or a program, as its cell once defined it."""

    @property
    def name(self) -> str: ...

    @property
    def is_current(self) -> bool:
        """Whether that cell, when it was last run, still had this code."""

    def refusal(self) -> Exception:
        """Why it cannot be run, if it is not current."""


_collectors: ContextVar[tuple[set[Version], ...]] = ContextVar("collectors", default=())


def note(version: Version) -> None:
    for collector in _collectors.get():
        collector.add(version)


def require_current(versions: Iterable[Version]) -> None:
    """This code is about to be run."""
    for version in versions:
        if not version.is_current:
            raise version.refusal()
        note(version)


@contextlib.contextmanager
def collecting(into: set[Version]) -> Iterator[set[Version]]:
    token = _collectors.set((*_collectors.get(), into))
    try:
        yield into
    finally:
        _collectors.reset(token)


def outdated(versions: Iterable[Version]) -> str:
    """What to say of a result whose code has since been changed; "" if none of it has."""
    names = sorted({f"`{version.name}`" for version in versions if not version.is_current})
    if not names:
        return ""
    return (
        f"This result is about an earlier version of {' and '.join(names)}, which the notebook no "
        "longer shows. Run the cells that made it again."
    )
