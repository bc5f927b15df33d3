"""Which drawing shows which record. Importing this lets the records of `results/` show themselves.

Matplotlib is slow to import, so a plot's module is imported only when the plot is asked for.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from ..results.ceilings import Ceilings
from ..results.predictions import Prediction
from ..results.runs import ProgramRun
from ..results.showing import as_bundle, as_figure, as_text
from ..results.sweeps import Sweep
from ..results.timings import Ladder, Timings
from ..results.verdict import Verdict
from .breakdowns import show_prediction
from .notebook import Shown
from .runs import show_run
from .tables import show_ceilings, show_timings
from .verdicts import show_verdict

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Record = TypeVar("Record")


def _register(kind: type[Record], show: Callable[[Record], Shown]) -> None:
    as_text.register(kind, lambda record: repr(show(record)))
    as_bundle.register(kind, lambda record: show(record)._repr_mimebundle_())


_register(Verdict, show_verdict)
_register(Timings, show_timings)
_register(Sweep, lambda sweep: show_timings(sweep.ranking))
_register(Ceilings, show_ceilings)
_register(Prediction, show_prediction)
_register(ProgramRun, show_run)


@as_figure.register(Timings)
def _lines_or_bars(timings: Timings, **options: Any) -> "Figure":
    from .plots import plot_timings

    return plot_timings(timings, **options)


@as_figure.register(Ladder)
def _ladder(ladder: Ladder, **options: Any) -> "Figure":
    from .ladders import plot_ladder

    return plot_ladder(ladder.groups, **options)


@as_figure.register(Sweep)
def _heat_map(sweep: Sweep, **options: Any) -> "Figure":
    from .heat_maps import plot_sweep

    return plot_sweep(sweep, **options)


@as_figure.register(Ceilings)
def _roofline(ceilings: Ceilings, **options: Any) -> "Figure":
    from .ladders import plot_roofline

    return plot_roofline(ceilings, **options)
