"""`with lab.predict() as p:` models the launches inside, in place of running them."""

import contextlib
import functools
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...checking.check import last_checks
from ...compiler.program import Global, Module
from ...devices.dry_run import NoContents
from ...devices.simulator import MOST_BYTES, SIMULATOR, load, shared_layout
from ...devices.simulator.analyses.sampling import Sample, sample
from ...display.progress import waiting
from ...errors import LaunchError
from ...launch import devices, routing, variables
from ...launch.origins import note_callers
from ...results.predictions import LaunchTime, Prediction
from ...results.verdict import Status
from ...results.versions import collecting, outdated
from ...runtime import calibrations, resources, specs
from ...runtime.device import UNEVENTFUL, Device, Outcome, using
from ...runtime.launch import Launch
from ...runtime.memory import Allocation, Array, Buffer, DType, Fill, Shape
from ...runtime.rates import Calibration
from . import model
from .case import Case
from .hidden_costs import hidden_costs
from .idle_blocks import with_idle_blocks, working_grid
from .schedule import Schedule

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
        self._known: dict[tuple[object, ...], tuple[LaunchTime, Sample]] = {}
        self._stale: dict[int, Buffer] = {}  # arrays that a launch would have written by now

    def variable(self, module: Module, variable: Global) -> Buffer:
        return self._outer.variable(module, variable)

    def _contents(self, buffer: Buffer) -> Array | None:
        if buffer.identity in self._stale or buffer.allocation.unwritten is True:
            return None
        if buffer.array is None or isinstance(buffer.array, np.ndarray):
            return buffer.array
        return buffer.read() if buffer.nbytes <= MOST_BYTES else None

    def _schedule(self, launch: Launch) -> Schedule:
        program, spec = launch.program, self.calibration.spec
        executable = load(program.ptx())
        declared = shared_layout(executable)[1]
        launch.require(
            f"the {spec.name}", declared, spec.block_shared_bytes, executable.most_threads
        )
        needs = resources.resources(program, spec, launch.threads, launch.shared_bytes)
        if not needs.blocks_per_sm:
            raise LaunchError(
                f"A block of {launch.threads:,} threads of `{program.name}` does not fit on the "
                f"{spec.name}: each needs {needs.registers} registers. Use a smaller block."
            )
        return Schedule(launch, spec, needs)

    def _model(self, launch: Launch) -> tuple[LaunchTime, Sample]:
        schedule = self._schedule(launch)
        if launch.program.module.variables:
            variables.bring_to(SIMULATOR, launch.program.module)
        sampled = sample(launch, self._contents)
        if grid := working_grid(launch, sampled, functools.partial(sample, launch, self._contents)):
            time, sampled = self._model(replace(launch, grid=grid))
            return with_idle_blocks(time, launch, self.calibration.rates), sampled
        demands = model.demands(case := Case(sampled, schedule, self.calibration.rates))
        needs = schedule.resources
        rests_on_estimate = needs.is_estimate and needs.limited_by == "registers"
        time = LaunchTime(
            launch.program.name,
            launch.program.source,
            launch.grid,
            launch.block,
            model.total_seconds(demands),
            tuple(demands),
            schedule.resources.blocks_per_sm,
            schedule.waves,
            tuple(hidden_costs(case, demands)),
            (*sampled.caveats, *[resources.ESTIMATED] * rests_on_estimate),
            sampled.reads_data,
        )
        return time, sampled

    def run(self, launch: Launch) -> Outcome:
        launch = replace(launch, program=launch.program.on(self.calibration.spec.arch))
        SIMULATOR.require_known(launch.program)
        note_callers()
        status, checked = last_checks.get(launch.program.fingerprint, (None, ()))
        status = None if outdated(checked) else status
        if status != Status.PASSED and not launch.is_trusted:
            self._prediction.doubts[launch.program.name] = _DOUBTS[status == Status.FAILED]
        known = self._known.get(form := (launch.program, launch.form()))
        if known is None or known[1].reads_data:
            with waiting(f"Predicting {launch.program.name}"):
                known = self._known[form] = self._model(launch)
        self._prediction.launches.append(known[0])
        written = {f.region.name for f in known[1].footprints if f.is_written}
        self._stale |= {p.buffer.identity: p.buffer for p in launch.pointers() if p.name in written}
        return UNEVENTFUL


@contextlib.contextmanager
def predict(gpu: str = "H100") -> Iterator[Prediction]:
    """Model the launches inside for a calibrated GPU. They do not run, and write nothing.

    Arrays that are made inside take no memory, so any size will do.
    """
    calibration = calibrations.find(gpu)
    prediction = Prediction(specs.model_of(calibration.gpu))
    predictor = _Predictor(calibration, prediction, devices.current())
    with using(predictor), routing.diverted(predictor.run), collecting(prediction.versions):
        yield prediction
