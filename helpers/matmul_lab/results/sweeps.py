"""The result of a sweep, which shows as a ranking or as a heat map."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ..display.notebook import Bundle
from .timings import WRONG, Timing, Timings, figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Settings = dict[str, Any]


def label(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value}" for name, value in settings.items())


@dataclass(frozen=True)
class Sweep:
    options: dict[str, tuple[Any, ...]]
    timings: Timings  # named by `label`; a combination that did not compile has no row

    def _combinations(self, names: list[str]) -> list[Settings]:
        values = itertools.product(*(self.options[name] for name in names))
        return [dict(zip(names, each, strict=True)) for each in values]

    def _row(self, settings: Settings) -> Timing | None:
        name = label({name: settings[name] for name in self.options})
        return next((row for row in self.timings.rows if row.name == name), None)

    def _rate(self, settings: Settings) -> float:
        row = self._row(settings)
        return (row and row.rate) or 0.0

    @property
    def best(self) -> Settings | None:
        """The fastest settings, or None if nothing was timed."""
        best = max(self._combinations(list(self.options)), key=self._rate)
        return best if self._rate(best) else None

    @property
    def _ranking(self) -> Timings:
        rows = sorted(self.timings.rows, key=lambda row: -(row.rate or 0))
        return replace(self.timings, rows=tuple(rows))

    def __repr__(self) -> str:
        return repr(self._ranking)

    def _repr_mimebundle_(self, **_: Any) -> Bundle:
        return self._ranking._repr_mimebundle_()

    def plot(self, title: str | None = None) -> "Figure":
        """A heat map, with the first half of the settings down and the rest across."""
        from ..display.canvas import GREY, INK, Canvas, chart, literal

        names = list(self.options)
        sides = names[: len(names) // 2], names[len(names) // 2 :]
        down, across = map(self._combinations, sides)
        rates = np.array([[self._rate(a | b) or np.nan for b in across] for a in down])
        wrong = sum(row.origin == WRONG for row in self.timings.rows)
        about = "a sweep" + (f"; {wrong} with a {WRONG}" if wrong else "")
        canvas = Canvas(max(8, 0.9 * len(across)), 1.9 + 0.6 * len(down), about, varies=True)
        axes, top = canvas.subplots(), np.nanmax(rates) if self.best else 1.0
        axes.imshow(rates, cmap="viridis", vmin=0.4 * top, vmax=top, aspect="auto")
        for (i, j), rate in np.ndenumerate(rates):
            row = self._row(down[i] | across[j])
            if row and row.rate:
                text, colour = figure(rate), INK if rate > 0.8 * top else "white"
            else:
                text, colour = (row.origin if row else "does not compile").replace(" ", "\n"), GREY
            weight = "bold" if rate == top else "normal"
            axes.text(j, i, text, ha="center", va="center", color=colour, weight=weight, size=9)
        for axis, side in ((axes.yaxis, down), (axes.xaxis, across)):
            ticks = [literal(" × ".join(map(str, each.values()))) for each in side]
            axis.set_ticks(range(len(side)), ticks)
        origins = dict.fromkeys(row.origin for row in self.timings.rows if row.rate)
        origin = f"{self.timings.unit} at size {self.timings.rows[0].size}"
        y_label, x_label = (literal(" × ".join(side)) for side in sides)
        chart(axes, ", ".join([origin, *origins]), x_label, y_label)
        axes.grid(False)
        canvas.headline(title or self._finding())
        return canvas

    def _finding(self) -> str:
        row = self._row(self.best) if self.best else None
        if not row:
            return "There is no time to show for these settings"
        share = self.timings.share(row)
        of_peer = f", at {share:.0%} of {self.timings.baseline}" if share else ""
        return f"{row.name} is best{of_peer}"
