"""Which drawing shows which record. Importing this lets the records of `results/` show themselves.

Matplotlib is slow to import, so a plot's module is imported only when the plot is asked for.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from ..results.ceilings import Ceilings
from ..results.predictions import Prediction
from ..results.runs import ProgramRun
from ..results.showing import Showable, as_bundle, as_figure, as_text, warn_of
from ..results.sweeps import Sweep
from ..results.timings import Ladder, Timings
from ..results.verdict import Verdict
from ..results.versions import outdated
from .breakdowns import show_prediction
from .notebook import Shown, warn
from .runs import show_run
from .tables import show_ceilings, show_timings
from .verdicts import show_verdict

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Record = TypeVar("Record", bound=Showable)


def _register(kind: type[Record], show: Callable[[Record], Shown]) -> None:
    def shown(record: Record) -> Shown:
        return show(record).under(outdated(record.versions))

    as_text.register(kind, lambda record: repr(shown(record)))
    as_bundle.register(kind, lambda record: shown(record)._repr_mimebundle_())


warn_of.register(str, lambda notice: warn(notice) if notice else None)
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
