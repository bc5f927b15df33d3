"""The times that a whole program's events and clocks show: measured on a GPU, or else predicted."""

import functools
import math
import time
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from ..devices.driver import explained
from ..devices.gpu import Gpu
from ..errors import LabError
from ..host.matrices import Product
from ..host.timeline import Engine
from ..runtime import calibrations
from ..runtime.launch import Launch
from ..runtime.rates import Calibration
from . import clock, recordings
from .library_times import product_seconds
from .prediction.predict import modelled_alone
from .prediction.residency import Extents, Residency, parts_used
from .unrecorded import copy_seconds

T = TypeVar("T")
_GPU = "H100"
_PINNED_GB_PER_S = 63  # the nominal rate of its link, which is 16 lanes of PCIe 5.0
_MULTIPLIED_AS = {"bfloat16": "float16", "int8": "float16", "tf32": "float32"}  # by CuPy
_ISSUE_SECONDS = 2e-4  # more than Python takes to hand a launch over
_NO_PREDICTION = (
    "It times a kernel whose time cannot be predicted, so its figures for that mean nothing: "
    "events around such a kernel give NaN, and clocks leave it out. Only a GPU can time it. Any "
    f"other times are predicted for an {_GPU}, not measured."
)


class Measured:
    """Each launch is timed alone, so that the runtime's own work between them does not count."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu, self.caveats = gpu, list[str]()
        self.note = "Its times are measured there, one launch or copy at a time."
        self._products: dict[Product, float] = {}

    def launch(
        self, launch: Launch, run: Callable[[], T], contents: Callable[[], object]
    ) -> tuple[T, float]:
        results: list[T] = []
        with explained():
            seconds, _ = clock.batch(self._gpu, lambda: results.append(run()), 1, _ISSUE_SECONDS)
        return results[0], seconds

    def copy(self, size: int, engine: Engine, is_pinned: bool, run: Callable[[], object]) -> float:
        """The real copy passes through this process. What is timed is a plain one of its size."""
        run()
        cupy = self._gpu.cupy
        source, target = cupy.empty(size, "u1"), cupy.empty(size, "u1")
        if engine is Engine.KERNELS:
            return clock.batch(self._gpu, lambda: cupy.copyto(target, source), 1, _ISSUE_SECONDS)[0]
        pinned = (
            np.frombuffer(cupy.cuda.alloc_pinned_memory(size), "u1", size) if is_pinned else None
        )
        host = source.get(out=pinned)
        began = time.perf_counter()
        target.set(host) if engine is Engine.UPLOADS else source.get(out=host)
        cupy.cuda.get_current_stream().synchronize()
        return time.perf_counter() - began

    def product(self, product: Product) -> float:
        """What is timed is CuPy's call of cuBLAS, on other arrays of the same shapes."""
        if product not in self._products:
            batch, m, n, k, precision, _ = product
            cupy, dtype = self._gpu.cupy, _MULTIPLIED_AS.get(precision, precision)
            a, b = (cupy.ones((batch, *s) if batch > 1 else s, dtype) for s in ((m, k), (k, n)))
            out = a @ b  # the first call loads the library
            work = functools.partial(cupy.matmul, a, b, out=out)
            self._products[product] = clock.batch(self._gpu, work, 3, _ISSUE_SECONDS)[0]
            self.caveats.append(f"cuBLAS is timed on other {dtype} arrays of the same shapes.")
        return self._products[product]


class _Estimate(NamedTuple):
    """All that is kept of a launch's model, which would keep its arrays alive."""

    warm: float  # seconds, if L2 holds what it can of the arrays
    cold: float  # and if other launches have pushed them out
    extents: Extents


class Predicted:
    def __init__(self) -> None:
        self.note = (
            f"Its times for the GPU's work, from events and from clocks, are predicted for an "
            f"{_GPU}, not measured."
        )
        self.caveats: list[str] = []
        self._known: dict[object, float] = {}
        self._estimates: dict[object, _Estimate] = {}
        self._reads_data: set[object] = set()  # the forms whose work depends on their arrays

    def _predict(self, launch: Launch) -> _Estimate:
        try:
            modelled = modelled_alone(launch, self._calibration)
        except LabError:
            self.note = _NO_PREDICTION
            self.caveats.append(f"`{launch.program.name}` has no predicted time.")
            return _Estimate(math.nan, math.nan, {})
        if modelled.sample.reads_data:
            self._reads_data.add((launch.program, launch.form()))
        warm, cold = (modelled.time(dict.fromkeys(modelled.extents, lost)) for lost in (0, 1))
        return _Estimate(warm.seconds, cold.seconds, modelled.extents)

    def launch(
        self, launch: Launch, run: Callable[[], T], contents: Callable[[], object]
    ) -> tuple[T, float]:
        form = launch.program, launch.form()
        key = (form, contents()) if form in self._reads_data else form
        if key not in self._estimates:  # before the launch has changed its inputs
            self._estimates[key] = self._predict(launch)
        warm, cold, extents = self._estimates[key]
        evicted = self._l2.use(parts_used(launch, extents))
        lost = sum(share * extents[name][1] for name, share in evicted.items())
        return run(), warm + (cold - warm) * lost / max(sum(n for _, n in extents.values()), 1)

    def copy(self, size: int, engine: Engine, is_pinned: bool, run: Callable[[], object]) -> float:
        run()
        if (size, engine) not in self._known:
            self._known[size, engine] = self._copy_seconds(size, engine)
        if not is_pinned or engine is Engine.KERNELS:
            return self._known[size, engine]
        self.caveats.append(
            f"A pinned copy is taken to run at its link's nominal {_PINNED_GB_PER_S} GB/s."
        )
        return self._calibration.rates.launch_us / 1e6 + size / (_PINNED_GB_PER_S * 1e9)

    @functools.cached_property
    def _calibration(self) -> Calibration:
        return calibrations.find(_GPU)

    @functools.cached_property
    def _l2(self) -> Residency:
        return Residency(self._calibration.spec.l2_bytes)

    def _recordings(self) -> list[recordings.Recording]:
        return [found for found in recordings.available() if found.gpu == self._calibration.gpu]

    def product(self, product: Product) -> float:
        if product not in self._known:
            entries = [entry for found in self._recordings() for entry in found.entries.values()]
            self._known[product] = product_seconds(product, entries, self._calibration.rates)
            self.caveats.append(
                f"cuBLAS's times are estimated from its recorded times on an {_GPU}."
            )
        return self._known[product]

    def _copy_seconds(self, size: int, engine: Engine) -> float:
        if engine is Engine.KERNELS:
            rates = self._calibration.rates
            return rates.launch_us / 1e6 + 2 * size / (rates.dram_copy_gb_per_s * 1e9)
        own = self._recordings()
        # What is recorded is a product's three copies together.
        return next(filter(None, (copy_seconds(found, 3 * size) for found in own)), 0.0) / 3
