"""`with lab.predict() as p:` models the launches inside, in place of running them."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...checking.check import last_checks
from ...compiler.program import Global, Module
from ...devices.dry_run import NoContents
from ...devices.simulator import MOST_BYTES
from ...display.progress import waiting
from ...launch import devices, routing
from ...launch.origins import note_callers
from ...results.predictions import Prediction
from ...results.verdict import Status
from ...results.versions import collecting, outdated
from ...runtime import specs
from ...runtime.device import UNEVENTFUL, Device, Outcome, using
from ...runtime.launch import Launch
from ...runtime.memory import Allocation, Array, Buffer, DType, Fill, Shape
from ...runtime.rates import Calibration
from ..calibration.measure import found_or_measured
from .modelled import Modelled
from .residency import Parts, Residency, parts_used

_DOUBTS = ("has not passed `lab.check` as it now stands", "failed its last check")


class _LazyMemory:
    """Arrays that take no memory of their own: a host array as it stands, zeros, or nothing."""

    sees_stores = True

    def _buffer(self, shape: Shape, dtype: DType, array: Array | None) -> Buffer:
        return Buffer(
            Allocation(self, 0, math.prod(shape) * dtype.itemsize, None), shape, dtype, array
        )

    def allocate(self, shape: Shape, dtype: DType, fill: Fill, start: int = 0) -> Buffer:
        zeros = np.broadcast_to(np.zeros((), dtype), shape) if fill is Fill.ZEROS else None
        return self._buffer(shape, dtype, zeros)

    def upload(self, array: Array) -> Buffer:
        return self._buffer(array.shape, array.dtype, array.view())

    def read(self, buffer: Buffer) -> Array:
        if buffer.array is None:
            raise NoContents("This array was made inside lab.predict, where nothing is written.")
        return np.array(buffer.array, order="C")

    def write(self, buffer: Buffer, array: Array) -> None:
        buffer.array = array


class _Predictor:
    """The model as a Device."""

    name = "a prediction"
    memory = _LazyMemory()

    def __init__(self, calibration: Calibration, prediction: Prediction, outer: Device) -> None:
        self.calibration, self._prediction, self._outer = calibration, prediction, outer
        self._known: dict[tuple[object, ...], Modelled] = {}
        self._stale: dict[int, Buffer] = {}  # arrays that a launch would have written by now
        self._l2 = Residency(calibration.spec.l2_bytes)
        # What each launch uses; with its model, if it is the first to use some array.
        self._history: list[tuple[Parts, Modelled | None]] = []

    def variable(self, module: Module, variable: Global) -> Buffer:
        return self._outer.variable(module, variable)

    def _contents(self, buffer: Buffer) -> Array | None:
        if buffer.identity in self._stale or buffer.allocation.unwritten is True:
            return None
        if buffer.array is None or isinstance(buffer.array, np.ndarray):
            return buffer.array
        return buffer.read() if buffer.nbytes <= MOST_BYTES else None

    def model(self, launch: Launch) -> Modelled:
        launch = replace(launch, program=launch.program.on(self.calibration.spec.arch))
        known = self._known.get(form := (launch.program, launch.form()))
        if known is None or known.sample.reads_data:
            with waiting(f"Predicting {launch.program.name}"):
                known = self._known[form] = Modelled(launch, self.calibration, self._contents)
        return known

    def run(self, launch: Launch) -> Outcome:
        launch = replace(launch, program=launch.program.on(self.calibration.spec.arch))
        note_callers()
        status, checked = last_checks.get(launch.program.fingerprint, (None, ()))
        status = None if outdated(checked) else status
        if status != Status.PASSED and not launch.is_trusted:
            self._prediction.doubts[launch.program.name] = _DOUBTS[status == Status.FAILED]
        modelled = self.model(launch)
        parts = parts_used(launch, modelled.extents)
        self._history.append((parts, None if self._l2.has_seen(parts) else modelled))
        self._prediction.launches.append(modelled.time(self._l2.use(parts)))
        written = {f.region.name for f in modelled.sample.footprints if f.is_written}
        self._stale |= {p.buffer.identity: p.buffer for p in launch.pointers() if p.name in written}
        return UNEVENTFUL

    def go_round_again(self) -> None:
        """Times are of work that is repeated, so the first launches follow the last ones."""
        for place, (parts, modelled) in enumerate(self._history):
            evicted = self._l2.use(parts)
            if modelled:
                self._prediction.launches[place] = modelled.time(evicted)


@contextlib.contextmanager
def predict(gpu: str = "H100") -> Iterator[Prediction]:
    """Model the launches inside for a calibrated GPU. They do not run, and write nothing.

    Arrays that are made inside take no memory, so any size will do. This machine's GPU is
    calibrated first, if it is the one named and has not been.
    """
    calibration = found_or_measured(gpu)
    prediction = Prediction(specs.model_of(calibration.gpu))
    predictor = _Predictor(calibration, prediction, devices.current())
    with using(predictor), routing.diverted(predictor.run), collecting(prediction.versions):
        yield prediction
    predictor.go_round_again()


def modelled_alone(launch: Launch, calibration: Calibration) -> Modelled:
    """For a launch that is about to run, and so finds its arrays as they are now."""
    predictor = _Predictor(calibration, Prediction(calibration.gpu), devices.current())
    with using(predictor):
        return predictor.model(launch)
