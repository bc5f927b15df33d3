"""How a record shows itself without knowing how it is drawn.

Each function here is empty until `display/records.py` registers a version for a kind of record.
"""

import enum
import functools
from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from .versions import Version

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@functools.singledispatch
def as_text(record: object) -> str:
    """The record as it appears at a prompt."""
    raise NotImplementedError(type(record))


@functools.singledispatch
def as_bundle(record: object) -> dict[str, Any]:
    """The record as it appears in a notebook, by MIME type."""
    raise NotImplementedError(type(record))


@functools.singledispatch
def as_figure(record: object, **options: Any) -> "Figure":
    """The record as a plot."""
    raise NotImplementedError(type(record))


@functools.singledispatch
def warn_of(notice: object) -> None:
    """Tell the reader of a record's parts that they may mislead."""
    raise NotImplementedError(type(notice))


class Showable:
    """A record that shows itself. Declare a dataclass of it with `repr=False`."""

    versions: Collection[Version] = ()  # of the code that it is about

    def __repr__(self) -> str:
        return as_text(self)

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        return as_bundle(self)


class Word(enum.StrEnum):
    """An enum whose members are plain strings to a user: they compare and print as such."""

    __repr__ = str.__repr__
