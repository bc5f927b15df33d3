"""The result of a benchmark."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import astuple, dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

from ..errors import InputError
from .predictions import Prediction
from .showing import Showable, Word, as_figure, warn_of
from .versions import Version, outdated

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ON_THIS_CPU = "measured on this CPU"
UNPREDICTABLE, NEEDS_ANOTHER_GPU = "cannot be predicted", "cannot run here"
Row = tuple[str, tuple[int, ...]]  # a launcher's name, and a shape
# Of two launches whose predictions are closer than this, the wrong one comes out ahead too often.
_RESOLUTION = 1.15


def can_separate(ratio: float) -> bool:
    """Whether the model can say which is the faster of two times that are in this ratio."""
    return not 1 / _RESOLUTION < ratio < _RESOLUTION


def gpu_of(origin: str) -> str:
    """The GPU in an origin such as "recorded on NVIDIA H100 80GB HBM3"."""
    return origin.split(", plus ")[0].split(" ", 2)[-1]


def is_same_gpu(one: str, other: str) -> bool:
    """A prediction gives only the model's name, and the driver a longer one."""
    return f" {one} " in f" {other} " or f" {other} " in f" {one} "


class Untimed(Word):
    """Why a launcher has no time."""

    NOT_MEASURED = "not measured"
    WRONG = "wrong result"
    CANNOT_LAUNCH = "cannot launch"
    NOT_COMPILED = "does not compile"
    OUT_OF_DATE = "out of date"
    NOT_CHECKED = "not checked"
    IMPOSSIBLE = "faster than is possible"


@dataclass(frozen=True)
class Reason:
    """What kept a launcher from having a time."""

    label: str  # a few words, such as "race on line 15"
    message: str
    where: str = ""  # the shape at which it was tried, if that is not the row's own

    @property
    def kind(self) -> Untimed:
        """Any other label names a fault."""
        if self.label in (UNPREDICTABLE, NEEDS_ANOTHER_GPU):
            return Untimed.NOT_MEASURED
        return Untimed(self.label) if self.label in list(Untimed) else Untimed.WRONG

    @property
    def in_full(self) -> str:
        return f"It fails at {self.where}: {self.message}" if self.where else self.message


@dataclass(frozen=True)
class Timing:
    """One launcher at one size. With no time, `origin` is an `Untimed`."""

    name: str
    shape: tuple[int, ...]
    origin: str  # such as "recorded on NVIDIA H100"
    work: int  # operations, or bytes
    seconds: float | None = None  # the median
    low: float | None = None  # a prediction has no spread
    high: float | None = None
    versions = frozenset[Version]()  # not a field, so that a row is stored as plain data

    def about(self, versions: Iterable[Version]) -> Self:
        vars(self)["versions"] = frozenset(versions)
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), astuple(self)

    def is_at(self, size: Any) -> bool:
        return self.shape == size or set(self.shape) == {size}

    @property
    def gpu(self) -> str:
        """The GPU that its time is for; "" if it has none, or has a CPU's."""
        return gpu_of(self.origin) if self.seconds and self.origin != ON_THIS_CPU else ""

    @property
    def is_outdated(self) -> bool:
        """Whether it has a time, for code that has since been changed."""
        return bool(self.seconds and outdated(self.versions))

    @property
    def is_predicted(self) -> bool:
        return self.seconds is not None and self.low is None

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
    # What a prediction is to be compared with: predictions of the recorded rows, and the times of
    # the course's own kernel where a launcher has edited it.
    beside: tuple[Timing, ...] = ()
    reasons: Mapping[Row, Reason] = field(default_factory=dict, compare=False)
    predictions: Mapping[Row, Prediction] = field(default_factory=dict, compare=False)
    explainer: Callable[[Row], Prediction] | None = field(default=None, compare=False)

    def __getitem__(self, key: tuple[str, Any]) -> Timing:
        name, size = key
        for row in (*self.rows, *self.beside):
            if row.name == name and row.is_at(size):
                warn_of(outdated(row.versions))
                return row
        raise InputError(f"There is no timing of {name!r} at {size}.")

    @property
    def versions(self) -> set[Version]:  # type: ignore[override]
        return {version for row in self.rows if row.seconds for version in row.versions}

    @property
    def has_predictions(self) -> bool:
        return any(row.is_predicted for row in self.rows)

    @property
    def shown(self) -> list[Timing]:
        """The rows and all that stands beside them, by launcher, with the baseline's last."""
        if not self.beside:
            return list(self.rows)
        rows = [*self.rows, *self.beside]
        names = list(dict.fromkeys(row.name for row in rows))
        shapes = list(dict.fromkeys(row.shape for row in rows))
        return sorted(
            rows,
            key=lambda r: (r.name == self.baseline, names.index(r.name), shapes.index(r.shape)),
        )

    def like_with_like(self) -> "Timings":
        """Times that may be compared: if any is predicted, so is every one that can be."""
        predicted = {(row.name, row.shape): row for row in self.beside if row.is_predicted}
        rows = tuple(predicted.pop((row.name, row.shape), row) for row in self.rows)
        return replace(self, rows=rows, beside=tuple(predicted.values()))

    def share(self, row: Timing) -> float | None:
        """A row's speed as a fraction of the baseline's at the same size."""
        rows = self.like_with_like().rows if row.is_predicted else self.rows
        peers = [r.rate for r in rows if (r.name, r.shape) == (self.baseline, row.shape)]
        return row.rate / peers[0] if row.rate and peers and peers[0] else None

    def versus(self, name: str, rival: str, size: Any = None) -> str:
        """A sentence on two launchers at one size, or their last: a title that stays true.

        It is "" if any of these is no longer in the benchmark, so that a plot finds its own title.
        """
        rows = self.like_with_like().rows
        at_size = [row for row in rows if size is None or row.is_at(size)]
        if not {name, rival} <= {row.name for row in at_size}:
            return ""
        rivals = {row.shape: row for row in at_size if row.name == rival and row.seconds}
        shared = [row for row in rows if row.name == name and row.seconds and row.shape in rivals]
        if not shared:
            return f"“{name}” and “{rival}” have no times to compare"
        ours, theirs = shared[-1], rivals[shared[-1].shape]
        ratio = (ours.seconds or 0) / (theirs.seconds or 1)
        about = "≈ " if ours.is_predicted or theirs.is_predicted else ""
        factor = round(max(ratio, 1 / ratio), 1)
        times = f"{about}{factor:.1f} times"
        finding = f"takes {times} as long" if ratio > 1 else f"is {times} as fast"
        finding = "is about as fast" if factor == 1 else finding
        size = f"{ours.shape[0]:,}" if len(ours.shape) == 1 else ours.size
        at = f" at {size}" if len({row.shape for row in rows}) > 1 else ""
        warn_of(outdated([*ours.versions, *theirs.versions]))
        if about and not can_separate(ratio):
            return f"The model cannot tell “{name}” from “{rival}”{at}"
        return f"“{name}” {finding} as “{rival}”{at}"

    def explain(self, name: str, size: Any) -> Prediction:
        """The model's account of one launcher's time, with any real time beside it."""
        row = self[name, size]
        if reason := self.reasons.get((name, row.shape)):
            raise InputError(f"{name} has no time to explain. {reason.in_full}")
        prediction = self.predictions.get((name, row.shape))
        if not prediction and self.explainer:
            prediction = self.explainer((name, row.shape))
        if not prediction:
            raise InputError("Only the timings that lab.benchmark returned can be explained.")
        observed = (row.seconds, row.origin) if row.seconds and not row.is_predicted else None
        return replace(prediction, observed=observed, versions=set(row.versions))

    @property
    def origin(self) -> str:
        """Where the numbers come from, with the names that each statement covers."""
        names: dict[str, dict[str, None]] = {}
        for row in self.shown:
            names.setdefault(row.origin, {})[row.name] = None
        if len(names) == 1:
            return next(iter(names))[:1].upper() + next(iter(names))[1:]
        return "\n".join(f"{', '.join(who)}: {origin}" for origin, who in names.items())

    @property
    def withheld(self) -> dict[str, Untimed]:
        """The launchers that were refused a time at some size, each with the first reason why."""
        refused = (row for row in self.rows if not row.seconds)
        found: dict[str, Untimed] = {}
        for row in (row for row in refused if row.origin != Untimed.NOT_MEASURED):
            found.setdefault(row.name, Untimed(row.origin))
        return found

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
