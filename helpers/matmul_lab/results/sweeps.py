"""The result of a sweep."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from .showing import Showable, as_figure
from .timings import Timing, Timings, can_separate
from .versions import Version

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Settings = dict[str, Any]


def label(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value}" for name, value in settings.items())


@dataclass(frozen=True, repr=False)
class Sweep(Showable):
    options: dict[str, tuple[Any, ...]]
    timings: Timings  # named by `label`

    @property
    def versions(self) -> set[Version]:  # type: ignore[override]
        return self.timings.versions

    def combinations(self, names: list[str]) -> list[Settings]:
        """Every way to set the named options."""
        values = itertools.product(*(self.options[name] for name in names))
        return [dict(zip(names, choice, strict=True)) for choice in values]

    def row(self, settings: Settings) -> Timing | None:
        name = label({name: settings[name] for name in self.options})
        return next((row for row in self.timings.rows if row.name == name), None)

    @cached_property
    def _rates(self) -> dict[str, float]:
        """Those that may be compared with one another: all predicted, or none."""
        alike = self.timings.like_with_like()
        return {
            row.name: row.rate
            for row in alike.rows
            if row.rate and row.is_predicted == alike.has_predictions
        }

    def rate(self, settings: Settings) -> float:
        """The rate by which these settings are ranked, or 0."""
        row = self.row(settings)
        return self._rates.get(row.name, 0.0) if row else 0.0

    @property
    def best(self) -> Settings | None:
        """The fastest settings, or None if nothing was timed. If any is predicted, all are."""
        best = max(self.combinations(list(self.options)), key=self.rate)
        return best if self.rate(best) else None

    @property
    def leaders(self) -> list[Settings]:
        """The best settings; and if the times are predicted, all that are too close to tell."""
        if not (best := self.best) or not self.timings.has_predictions:
            return [best] if best else []
        everyone, top = self.combinations(list(self.options)), self.rate(best)
        return [settings for settings in everyone if not can_separate(self.rate(settings) / top)]

    @property
    def ranking(self) -> Timings:
        """The timings, fastest first."""
        rows = sorted(self.timings.rows, key=lambda row: -self._rates.get(row.name, 0))
        return replace(self.timings, rows=tuple(rows))

    def plot(self, title: str | None = None) -> "Figure":
        """A heat map, with the first half of the settings down and the rest across."""
        return as_figure(self, title=title)
