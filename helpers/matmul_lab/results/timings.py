"""The result of a benchmark."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ..errors import InputError
from .showing import Showable, Word, as_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ON_THIS_CPU = "measured on this CPU"


class Untimed(Word):
    """Why a launcher has no time."""

    NOT_MEASURED = "not measured"
    WRONG = "wrong result"


@dataclass(frozen=True)
class Timing:
    """One launcher at one size. With no time, `origin` is an `Untimed`."""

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


@dataclass(frozen=True, repr=False)
class Timings(Showable):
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

    @property
    def wrong(self) -> list[str]:
        """The launchers that gave a wrong result at some size."""
        return list(dict.fromkeys(row.name for row in self.rows if row.origin == Untimed.WRONG))

    def plot(
        self, y: str = "rate", title: str | None = None, ceiling: float | None = None
    ) -> "Figure":
        """Plot the "rate" or the "time". `ceiling` draws the rate of a plain copy as a line."""
        if y not in ("rate", "time"):
            raise InputError(f'y must be "rate" or "time", not {y!r}.')
        return as_figure(self, y=y, title=title, ceiling=ceiling)

    def ladder(self, *others: "Timings", title: str | None = None) -> "Figure":
        """A bar for each launcher at its largest size: of this benchmark, and then of `others`."""
        if not all(isinstance(other, Timings) and other.unit == self.unit for other in others):
            raise InputError(f"ladder takes other results of lab.benchmark, in {self.unit}.")
        return as_figure(Ladder((self, *others)), title=title)


@dataclass(frozen=True)
class Ladder:
    """Some benchmarks in one unit, to be drawn one under another."""

    groups: tuple[Timings, ...]
