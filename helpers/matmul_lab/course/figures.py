"""The lessons' diagrams, by name."""

from typing import TYPE_CHECKING

from ..errors import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def figure(name: str) -> "Figure":
    """One of the diagrams that the lessons use to introduce an idea."""
    from ..display.diagrams import DIAGRAMS  # Matplotlib is slow to import

    if (key := str(name).strip().lower()) not in DIAGRAMS:
        raise InputError(f"There is no figure {name!r}. There are {', '.join(DIAGRAMS)}.")
    return DIAGRAMS[key]()
