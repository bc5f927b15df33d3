"""The lessons' diagrams, by name."""

from typing import TYPE_CHECKING

from ..errors import InputError
from ..runtime import calibrations
from ..runtime.specs import H100
from ..timing.prediction import scores

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from ..display.hardware_diagrams import Chip


def _predictions() -> "Figure":
    from ..display.accuracy import plot_accuracy

    return plot_accuracy(scores.stored(H100.name), H100.name)


def _h100() -> "Chip":
    from ..display.hardware_diagrams import Chip

    rates = calibrations.find(H100.name).rates
    return Chip(
        H100.name,
        H100.multiprocessors,
        H100.warps,
        H100.registers,
        H100.l1_and_shared_bytes,
        H100.l2_bytes,
        dram_gb=80,
        latencies=(rates.l1_latency_cycles, rates.l2_latency_cycles, rates.dram_latency_cycles),
    )


def figure(name: str) -> "Figure":
    """One of the diagrams that the lessons use to introduce an idea."""
    from ..display.diagrams import DIAGRAMS  # Matplotlib is slow to import
    from ..display.hardware_diagrams import memory_hierarchy, multiprocessor
    from ..display.practice_diagrams import PRACTICE
    from ..display.shape_diagrams import SHAPES
    from ..display.tensor_diagrams import TENSOR

    figures = {
        **DIAGRAMS,
        **PRACTICE,
        **SHAPES,
        **TENSOR,
        "multiprocessor": lambda: multiprocessor(_h100()),
        "memory-hierarchy": lambda: memory_hierarchy(_h100()),
        "predictions": _predictions,
    }
    if (key := str(name).strip().lower()) not in figures:
        raise InputError(f"There is no figure {name!r}. There are {', '.join(figures)}.")
    return figures[key]()
