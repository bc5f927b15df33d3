"""The lessons' diagrams, by name."""

from typing import TYPE_CHECKING

from ..errors import InputError
from ..runtime.specs import H100
from ..timing.prediction import scores

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _predictions() -> "Figure":
    from ..display.accuracy import plot_accuracy

    return plot_accuracy(scores.stored(H100.name), H100.name)


def figure(name: str) -> "Figure":
    """One of the diagrams that the lessons use to introduce an idea."""
    from ..display.diagrams import DIAGRAMS  # Matplotlib is slow to import

    figures = {**DIAGRAMS, "predictions": _predictions}
    if (key := str(name).strip().lower()) not in figures:
        raise InputError(f"There is no figure {name!r}. There are {', '.join(figures)}.")
    return figures[key]()
