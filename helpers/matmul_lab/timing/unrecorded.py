"""Predict the times that no recording has, and those of the launchers to compare them with."""

import contextlib
import functools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..checking.dry_runs import Launcher, dry_run, placeholders
from ..checking.operations import RANDOM, Operation
from ..checking.problems import BuiltIn, problem
from ..checking.trials import Trial
from ..devices.dry_run import NoContents
from ..display.progress import Progress
from ..errors import KernelFault, LabError, LaunchError, SetupError, Unsupported
from ..gemm import catalog, speeds
from ..gemm.products import matmul, matvec
from ..gemm.sources import C_TYPES
from ..results.predictions import Prediction
from ..results.timings import UNPREDICTABLE, Reason, Row
from ..runtime import calibrations
from ..runtime.memory import DType, Shape
from . import recordings
from .contenders import WithCopies, key_of
from .limits import too_fast
from .prediction.predict import predict
from .recordings import Recording
from .vetting import reason_from, vet, vet_at_size

DEFAULT_GPU = "H100"
_MOST_REAL_BYTES = 256 << 20
_FLOAT32 = np.dtype(np.float32)
_COPIED_SIZES = [2**power for power in range(4, 13)]  # that lesson 02 times with and without copies


def is_calibrated(gpu: str) -> bool:
    return any(calibration.gpu == gpu for calibration in calibrations.available())


def recording_to_join(keys: list[str]) -> Recording:
    """The fullest recording that may share a plot with predictions, which are for its GPU."""
    fitting = [recording for recording in recordings.available() if is_calibrated(recording.gpu)]
    return max(
        fitting,
        key=lambda recording: len(recording.entries.keys() & keys),
        default=Recording(DEFAULT_GPU, "", {}),
    )


def _arrays(task: Operation, shape: Shape, dtype: DType) -> list[Any]:
    """Placeholders, in which integers read as zeros. But those may be indices, so some are real."""
    arrays, inputs = placeholders(task, shape, dtype), task.layouts(shape, dtype)[: task.arity]
    if isinstance(task, BuiltIn) or task.nbytes(shape, dtype) > _MOST_REAL_BYTES:
        return arrays
    if not any(layout.shape and layout.dtype.kind in "biu" for layout in inputs):
        return arrays
    trial = Trial(task, shape, dtype, RANDOM)
    return [*trial.device_arguments(trial.inputs())[0][: task.arity], *arrays[task.arity :]]


def prediction_of(
    launcher: Launcher, task: Operation, shape: Shape, dtype: DType, gpu: str
) -> Prediction:
    arrays = _arrays(task, shape, dtype)
    with predict(gpu=gpu) as prediction:
        launcher(*arrays)
    prediction.doubts.clear()  # a benchmark has vetted the launcher
    return prediction


@functools.cache
def _copy_keys() -> list[tuple[int, str, str]]:
    """The bytes of some products, with the keys of the naive kernel's times with copies and not."""
    task, naive = problem("matmul"), catalog.launcher("matmul/naive")
    return [
        (
            task.nbytes(shape, _FLOAT32),
            key_of(WithCopies(naive), task, shape, _FLOAT32),
            key_of(naive, task, shape, _FLOAT32),
        )
        for shape in task.shapes_of(_COPIED_SIZES)
    ]


def copy_seconds(recording: Recording, size: int) -> float | None:
    """What copying so many bytes adds, going by what it added to the recorded naive kernel."""
    entries = recording.entries
    known = {
        recorded_size: entries[trip]["seconds"][0] - entries[kernel]["seconds"][0]
        for recorded_size, trip, kernel in _copy_keys()
        if trip in entries and kernel in entries
    }
    if not known:
        return None
    beyond = max(size / max(known), 1)  # past the largest, the time grows with the bytes
    return beyond * float(np.interp(size, list(known), list(known.values())))


def namesakes(
    launcher: Launcher, task: Operation, shapes: list[Shape], dtype: DType
) -> dict[str, Launcher]:
    """The course's own kernel of the same name as this launcher's, if it suits this problem."""
    if launcher in (matmul, matvec) or isinstance(launcher, WithCopies):
        return {}
    if not isinstance(task, BuiltIn):
        return {}
    defines = {"T": C_TYPES[dtype.name]} if dtype.name in C_TYPES and dtype != _FLOAT32 else {}
    found = {}
    with contextlib.suppress(LabError):  # such as for a kernel that has no `T`
        kernels = {launch.program.name for launch in dry_run(launcher, task, shapes[0], dtype)}
        for file in catalog.NAMES:
            if (name := file.split("/")[1]) in kernels:
                original = catalog.launcher(file, **defines)
                if not vet(original, task, shapes, dtype):
                    found[f"the course's {name}"] = original
    return found


def _refusal(error: Exception) -> Reason:
    is_models = isinstance(error, Unsupported | NoContents)
    if isinstance(error, KernelFault | LaunchError) and not is_models:
        return reason_from(error)
    why = str(error) if isinstance(error, LabError) else f"It raised {error!r} on empty arrays."
    return Reason(UNPREDICTABLE, why)


@dataclass
class Forecast:
    """The predictions of one benchmark, for the GPU of one recording."""

    recording: Recording
    task: Operation
    dtype: DType
    times: dict[Row, tuple[float, str]] = field(default_factory=dict)  # seconds, and their origin
    predictions: dict[Row, Prediction] = field(default_factory=dict)
    refusals: dict[Row, Reason] = field(default_factory=dict)

    def has_tried(self, row: Row) -> bool:
        return row in self.times or row in self.refusals

    def add_unrecorded(self, launchers: Mapping[Row, Launcher]) -> None:
        """No GPU has run these, so first make sure that each does its job at its size."""
        by_name = {name: launcher for (name, _), launcher in launchers.items()}
        with Progress("Checking at full size") as bar:
            for done, (name, launcher) in enumerate(by_name.items()):
                bar.update(done / len(by_name))
                shapes = [shape for own, shape in launchers if own == name]
                reasons = vet_at_size(launcher, self.task, shapes, self.dtype)
                self.refusals |= {(name, shape): reason for shape, reason in reasons.items()}
        self.add({row: each for row, each in launchers.items() if not self.has_tried(row)})

    def add(self, launchers: Mapping[Row, Launcher]) -> None:
        with Progress("Predicting") as bar:
            for done, (row, launcher) in enumerate(launchers.items()):
                bar.update(done / len(launchers))
                try:
                    self._add(row, launcher)
                except SetupError:
                    raise
                except Exception as error:  # the learner's own code, so any error is a reason
                    self.refusals[row] = _refusal(error)

    def _add(self, row: Row, launcher: Launcher) -> None:
        shape = row[1]
        prediction = prediction_of(launcher, self.task, shape, self.dtype, self.recording.gpu)
        seconds, origin = prediction.seconds, prediction.origin
        limits = speeds.calibrated(calibrations.find(self.recording.gpu))
        if reason := too_fast(seconds, limits, self.task, shape, self.dtype):
            self.refusals[row] = reason
            return
        if isinstance(launcher, WithCopies):
            copies = copy_seconds(self.recording, self.task.traffic(shape, self.dtype))
            if copies is None:
                raise Unsupported("No recording says how long this GPU's copies take.")
            seconds, origin = seconds + copies, f"{origin}, plus copies estimated from recordings"
        self.times[row], self.predictions[row] = (seconds, origin), prediction
