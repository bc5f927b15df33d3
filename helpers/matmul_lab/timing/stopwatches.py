"""The times that a whole program's events and clocks show: measured on a GPU, or else predicted."""

import time
from collections import Counter
from collections.abc import Callable
from typing import TypeVar

from ..devices.driver import explained
from ..devices.gpu import Gpu
from ..errors import LabError
from ..host.timeline import Engine
from ..launch import routing
from ..runtime import calibrations
from ..runtime.launch import Launch
from . import clock, recordings
from .prediction.predict import predict
from .unrecorded import copy_seconds

T = TypeVar("T")
_GPU = "H100"
_MOST_FORMS = 16  # predicted for one kernel and grid. Past that, its numbers must be a counter.
_ISSUE_SECONDS = 2e-4  # more than Python takes to hand a launch over


class Measured:
    """Each launch is timed alone, so that the runtime's own work between them does not count."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu, self.caveats = gpu, list[str]()
        self.note = "Its times are measured there, one launch or copy at a time."

    def launch(self, launch: Launch, run: Callable[[], T]) -> tuple[T, float]:
        results: list[T] = []
        with explained():
            seconds, _ = clock.batch(self._gpu, lambda: results.append(run()), 1, _ISSUE_SECONDS)
        return results[0], seconds

    def copy(self, size: int, engine: Engine, run: Callable[[], object]) -> float:
        """The real copy passes through this process. What is timed is a plain one of its size."""
        run()
        cupy = self._gpu.cupy
        source, target = cupy.empty(size, "u1"), cupy.empty(size, "u1")
        if engine is Engine.KERNELS:
            return clock.batch(self._gpu, lambda: cupy.copyto(target, source), 1, _ISSUE_SECONDS)[0]
        host = source.get()
        began = time.perf_counter()
        target.set(host) if engine is Engine.UPLOADS else source.get(out=host)
        return time.perf_counter() - began


class Predicted:
    def __init__(self) -> None:
        self.note = (
            f"Its times for the GPU's work, from events and from clocks, are predicted for an "
            f"{_GPU}, not measured."
        )
        self.caveats: list[str] = []
        self._known: dict[object, float] = {}
        self._forms = Counter[object]()

    def _predict(self, launch: Launch) -> float:
        try:
            with predict(_GPU) as prediction:
                routing.dispatch(launch)
        except LabError:
            self.caveats.append(f"`{launch.program.name}` has no predicted time, and counts as 0.")
            return 0.0
        return prediction.seconds

    def launch(self, launch: Launch, run: Callable[[], T]) -> tuple[T, float]:
        result, form = run(), (launch.program, launch.form())
        shape = launch.program, launch.grid, launch.block
        if form not in self._known and self._forms[shape] < _MOST_FORMS:
            self._forms[shape] += 1
            self._known[form] = self._known[shape] = self._predict(launch)
        return result, self._known.get(form, self._known[shape])

    def copy(self, size: int, engine: Engine, run: Callable[[], object]) -> float:
        run()
        if (size, engine) not in self._known:
            self._known[size, engine] = self._copy_seconds(size, engine)
        return self._known[size, engine]

    def _copy_seconds(self, size: int, engine: Engine) -> float:
        calibration = calibrations.find(_GPU)
        if engine is Engine.KERNELS:
            rates = calibration.rates
            return rates.launch_us / 1e6 + 2 * size / (rates.dram_copy_gb_per_s * 1e9)
        own = (found for found in recordings.available() if found.gpu == calibration.gpu)
        # What is recorded is a product's three copies together.
        return next(filter(None, (copy_seconds(found, 3 * size) for found in own)), 0.0) / 3
