"""Find the times of GPU launchers: measured if there is a GPU, or else recorded or predicted."""

from collections.abc import Collection, Mapping
from dataclasses import astuple, dataclass, field

from ..checking.dry_runs import Launcher
from ..checking.operations import Operation
from ..devices.gpu import Gpu
from ..launch import devices
from ..results.predictions import Prediction
from ..results.timings import NEEDS_ANOTHER_GPU, Reason, Row, Untimed
from ..runtime.memory import DType, Shape
from . import measure, recordings, unrecorded
from .contenders import key_of, library
from .recordings import Recording

Keys = dict[Row, str]  # of each launcher's recording at each size
Time = tuple[str, tuple[float, ...]]  # an origin, and the seconds: median, low and high if known


@dataclass
class Found:
    """Some times, and all that there is to say of them."""

    gpu: str = ""
    keys: Keys = field(default_factory=dict)
    is_live: bool = False
    times: dict[Row, Time] = field(default_factory=dict)
    beside: list[tuple[Row, Time]] = field(default_factory=list)  # only there for comparison
    predictions: dict[Row, Prediction] = field(default_factory=dict)
    reasons: dict[Row, Reason] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def refuse(self, row: Row, reason: Reason) -> None:
        self.times[row], self.reasons[row] = (reason.kind, ()), reason


def _keys(
    launchers: Mapping[str, Launcher], task: Operation, shapes: list[Shape], dtype: DType
) -> Keys:
    return {(n, s): key_of(f, task, s, dtype) for s in shapes for n, f in launchers.items()}


def _recorded(recording: Recording, keys: Keys) -> Found:
    origin, found = f"recorded on {recording.gpu}", Found(recording.gpu, keys)
    for row, key in keys.items():
        entry = recording.entries.get(key) if key else None
        found.times[row] = (
            (origin, tuple(entry["seconds"])) if entry else (Untimed.NOT_MEASURED, ())
        )
    return found


def _stand_in(keys: Keys, refused: Collection[str]) -> Recording | None:
    """The fullest of the recordings that have a launcher which this GPU refused."""
    wanted = {key for (name, _), key in keys.items() if key and name in refused}
    useful = [found for found in recordings.available() if wanted & found.entries.keys()]
    return max(useful, key=lambda found: len(found.entries.keys() & keys.values()), default=None)


def _measured(
    gpu: Gpu, launchers: Mapping[str, Launcher], keys: Keys, task: Operation, dtype: DType
) -> Found:
    """Live times, or else recorded ones throughout: one plot never mixes two GPUs."""
    found = Found(gpu.name, keys, is_live=True)
    for shape in dict.fromkeys(shape for _, shape in keys):
        times, reasons = measure.on_gpu(gpu, launchers, task, shape, dtype)
        refusals = {n: why.message for n, why in reasons.items() if why.label == NEEDS_ANOTHER_GPU}
        if refusals and (recording := _stand_in(keys, refusals)):
            found = _recorded(recording, keys)
            found.notes.append(
                f"The {gpu.name} cannot run {', '.join(refusals)}, so all the GPU's times here "
                f"are those recorded on {recording.gpu}. {next(iter(refusals.values()))}"
            )
            return found
        for name in launchers:
            if name in times:
                found.times[name, shape] = f"measured on {gpu.name}", astuple(times[name])
            else:
                found.refuse((name, shape), reasons[name])
    return found


def _journal(found: Found, task: Operation, dtype: DType) -> None:
    """Note what was measured, and what has no real time."""
    for (name, shape), (_, seconds) in found.times.items():
        key, what = found.keys[name, shape], f"{task.name} {dtype} {name} {shape}"
        if not seconds:
            recordings.note(key, {"what": what})
        elif found.is_live:
            recordings.note(key, {"what": what, "seconds": [float(f"{s:.5g}") for s in seconds]})


def _gaps(found: Found, launchers: Mapping[str, Launcher]) -> dict[Row, Launcher]:
    """The rows that have no time, apart from the library's, whose code the model cannot see."""
    untimed = [row for row, (_, seconds) in found.times.items() if not seconds]
    return {row: launchers[row[0]] for row in untimed if launchers[row[0]] is not library}


def _originals(
    edited: list[Launcher], keys: Keys, task: Operation, shapes: list[Shape], dtype: DType
) -> dict[str, Launcher]:
    """The course's kernels that these launchers are named after, unless they are there already."""
    names = {name for name, _ in keys}
    return {
        name: original
        for launcher in edited
        for name, original in unrecorded.namesakes(launcher, task, shapes, dtype).items()
        if name not in names and key_of(original, task, shapes[0], dtype) not in keys.values()
    }


def _predicted(
    real: Found,
    launchers: Mapping[str, Launcher],
    task: Operation,
    shapes: list[Shape],
    dtype: DType,
    untried: Mapping[str, Reason],
) -> Found:
    """Fill the gaps with predictions. Then predict the rest too, to compare like with like."""
    keys = real.keys
    recording = unrecorded.recording_to_join(list(keys.values()))
    forecast = unrecorded.Forecast(recording, task, dtype)
    forecast.refusals = {row: untried[row[0]] for row in keys if row[0] in untried}
    forecast.add_unrecorded(
        {r: f for r, f in _gaps(real, launchers).items() if r[0] not in untried}
    )
    found = real
    if forecast.times:
        found = _recorded(recording, keys)
        if real.gpu != found.gpu and any(seconds for _, seconds in real.times.values()):
            found.notes.append(
                f"The times recorded on {real.gpu} are left out, because nothing can be predicted "
                "for that GPU until `matmul-lab calibrate` has been run on it."
            )
        edited = dict.fromkeys(name for name, _ in forecast.times)
        originals = _originals([launchers[name] for name in edited], keys, task, shapes, dtype)
        others = _recorded(recording, _keys(originals, task, shapes, dtype))
        found.beside = [(row, time) for row, time in others.times.items() if time[1]]
        everyone = {**launchers, **originals}
        rest = [row for row in keys | others.keys if not forecast.has_tried(row)]
        forecast.add({row: everyone[row[0]] for row in rest if everyone[row[0]] is not library})
    gaps = _gaps(found, launchers)
    for row, (seconds, origin) in forecast.times.items():
        if row in gaps:
            found.times[row] = origin, (seconds,)
        else:
            found.beside.append((row, (origin, (seconds,))))
    for row in filter(forecast.refusals.__contains__, gaps):
        found.refuse(row, forecast.refusals[row])
    found.predictions = forecast.predictions
    return found


def times_of(
    launchers: Mapping[str, Launcher],
    task: Operation,
    shapes: list[Shape],
    dtype: DType,
    predict: bool,
    untried: Mapping[str, Reason],
) -> Found:
    """A time for each launcher at each size, or why there is none.

    A launcher that the simulator left `untried` has a time only if a GPU has checked its result.
    """
    keys = _keys(launchers, task, shapes, dtype)
    if gpu := devices.gpu():
        found = _measured(gpu, launchers, keys, task, dtype)
    else:
        found = _recorded(recordings.best_for(list(keys.values())), keys)
    _journal(found, task, dtype)
    if predict and not gpu and _gaps(found, launchers):
        return _predicted(found, launchers, task, shapes, dtype, untried)
    return found
