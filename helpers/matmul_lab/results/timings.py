"""The result of a benchmark, which shows as a table."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ..display.notebook import Bundle, Shown, block, remark, table, text_table
from ..errors import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

NOT_MEASURED, WRONG = "not measured", "wrong result"


@dataclass(frozen=True)
class Timing:
    """One launcher at one size. With no time, `origin` says why."""

    name: str
    shape: tuple[int, ...]
    origin: str  # such as "recorded on NVIDIA H100"
    work: int  # operations, or bytes
    seconds: float | None = None  # the median
    low: float | None = None
    high: float | None = None

    @property
    def rate(self) -> float | None:
        """Billions of operations, or of bytes, a second."""
        return self.work / self.seconds / 1e9 if self.seconds else None

    @property
    def size(self) -> str:
        return " x ".join(map(str, self.shape)) if len(set(self.shape)) > 1 else str(self.shape[0])


def figure(value: float) -> str:
    """Three significant digits, or all of the whole part."""
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{figure(seconds * scale)} {unit}"


@dataclass(frozen=True)
class Timings:
    """Index it by name and size, as in `timings["naive", 1024].seconds`."""

    rows: tuple[Timing, ...]
    unit: str
    baseline: str
    notes: tuple[str, ...] = ()
    dtype: str = "float32"

    def __getitem__(self, key: tuple[str, Any]) -> Timing:
        name, size = key
        for row in self.rows:
            if row.name == name and (row.shape == size or set(row.shape) == {size}):
                return row
        raise InputError(f"There is no timing of {name!r} at {size}.")

    def share(self, row: Timing) -> float | None:
        """A row's speed as a fraction of the baseline's at the same size."""
        peers = [r.rate for r in self.rows if (r.name, r.shape) == (self.baseline, row.shape)]
        return row.rate / peers[0] if row.rate and peers and peers[0] else None

    @property
    def origin(self) -> str:
        """Where the numbers come from, with the names that each statement covers."""
        names: dict[str, dict[str, None]] = {}
        for row in self.rows:
            names.setdefault(row.origin, {})[row.name] = None
        if len(names) == 1:
            return next(iter(names))[:1].upper() + next(iter(names))[1:]
        return "\n".join(f"{', '.join(who)}: {origin}" for origin, who in names.items())

    def _cells(self) -> list[list[str]]:
        cells = [["", "size", "median", "spread", self.unit, f"of {self.baseline}"]]
        for row in self.rows:
            numbers = [row.origin, "", "", ""]
            if row.seconds and row.rate and row.high and row.low:
                share, spread = self.share(row), (row.high - row.low) / row.seconds
                percent = "" if share is None else f"{share:.1%}"
                numbers = [duration(row.seconds), f"{spread:.1%}", figure(row.rate), percent]
            cells.append([row.name, row.size, *numbers])
        return [row if self.baseline else row[:-1] for row in cells]

    def __repr__(self) -> str:
        return "\n".join([text_table(self._cells()), self.origin, *self.notes])

    def _repr_mimebundle_(self, **_: Any) -> Bundle:
        wrong = dict.fromkeys(row.name for row in self.rows if row.origin == WRONG)
        summary = "<Timings>" + "".join(f"\n{name}: {WRONG}" for name in wrong)
        origins = "".join(map(remark, self.origin.split("\n")))
        markup = table(self._cells()) + origins + "".join(map(block, self.notes))
        return Shown(repr(self), markup, summary)._repr_mimebundle_()

    def plot(
        self, y: str = "rate", title: str | None = None, ceiling: float | None = None
    ) -> "Figure":
        """Plot the "rate" or the "time". `ceiling` draws the rate of a plain copy as a line."""
        from ..display.plots import plot_timings

        if y not in ("rate", "time"):
            raise InputError(f'y must be "rate" or "time", not {y!r}.')
        return plot_timings(self, y, title, ceiling)

    def ladder(self, *others: "Timings", title: str | None = None) -> "Figure":
        """A bar for each launcher at its largest size: of this benchmark, and then of `others`."""
        from ..display.ladders import plot_ladder

        if not all(isinstance(each, Timings) and each.unit == self.unit for each in others):
            raise InputError(f"ladder takes other results of lab.benchmark, in {self.unit}.")
        return plot_ladder([self, *others], title)
