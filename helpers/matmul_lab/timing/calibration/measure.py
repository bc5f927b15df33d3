"""Measure a GPU's rates, by timing each probe at two sizes.

The difference between the two times leaves out all that does not grow with the work: the launch,
the filling of the pipelines, the last few warps.
"""

import datetime
import functools
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import fields

from ...display.progress import Progress, waiting
from ...errors import SetupError
from ...launch import devices
from ...runtime import calibrations
from ...runtime.rates import Calibration, Rates, table_row
from ...runtime.specs import WARP
from .. import clock
from .probes import Probe, Probes, Unit

Timer = Callable[[Sequence[clock.Work]], list[float]]  # the seconds that each work takes
_LONG_ENOUGH = 1e-3  # seconds: hundreds of times the cost of a launch
_MOST_REPEATS = 1 << 29  # twice this is still an int, and a legal grid
_DIGITS = 4


def nanoseconds_each(probe: Probe, timer: Timer) -> float:
    """The time that one more of the things that a probe does would add."""
    probe.prepare()
    probe.launch(1)  # the first launch loads the kernel
    n = 1
    while n < _MOST_REPEATS:
        (seconds,) = timer([functools.partial(probe.launch, n)])
        if seconds >= _LONG_ENOUGH:
            break
        n = min(math.ceil(1.5 * n * _LONG_ENOUGH / seconds), _MOST_REPEATS)
    once, twice = timer([functools.partial(probe.launch, size) for size in (n, 2 * n)])
    return 1e9 * (twice - once) / (n * probe.amount)


def in_unit(nanoseconds: float, unit: Unit, clock_ghz: float) -> float:
    """The time that one thing takes, as a rate or a latency."""
    time = nanoseconds * clock_ghz if unit in (Unit.CYCLES, Unit.PER_CYCLE) else nanoseconds
    return 1 / time if unit in (Unit.PER_CYCLE, Unit.PER_NS) else time


def measure_rates(probes: Probes, timer: Timer, report: Callable[[str], object]) -> Rates:
    """Every rate. Each is reported, as a line of a table, as soon as it is known."""
    rates: dict[str, float] = {}

    def note(name: str, value: float) -> None:
        rates[name] = float(f"{value:.{_DIGITS}g}")
        report(table_row(name, value))

    note("clock_ghz", 1 / nanoseconds_each(probes.clock(), timer))
    for name, probe in probes.by_rate().items():
        note(name, in_unit(nanoseconds_each(probe, timer), probe.unit, rates["clock_ghz"]))
    note("launch_us", 1e6 * timer([probes.kernels["nothing"][1, WARP]])[0])
    if min(rates.values()) <= 0:
        raise SetupError(
            "Twice the work took less time than once, so another program is probably using the "
            "GPU. Nothing was stored. Try again when it is idle."
        )
    return Rates(**rates)


def calibrate(report: Callable[[str], object]) -> Calibration:
    """Measure the GPU of this machine."""
    gpu = devices.gpu()
    if gpu is None:
        raise SetupError(
            "Calibration measures a real GPU, and no GPU is in use here. Run it on a machine that "
            "has one, such as Google Colab's. `matmul-lab doctor` says what this machine has."
        )

    def timer(works: Sequence[clock.Work]) -> list[float]:
        return [duration.median for duration in clock.events(gpu, works)]

    report(f"{gpu.name}. A rate by the cycle is that of one SM.")
    rates = measure_rates(Probes(gpu.spec), timer, report)
    return Calibration(gpu.name, str(datetime.date.today()), gpu.spec, rates)


def found_or_measured(name: str) -> Calibration:
    """A GPU's calibration. If it has none and is this machine's, it is measured and stored now."""
    is_called = functools.partial(calibrations.is_name_of, str(name))
    if not any(is_called(known.gpu) for known in calibrations.available()):
        gpu = devices.running_gpu()
        if gpu and is_called(gpu.name):
            label, done = f"Calibrating the {gpu.name}", itertools.count()
            with waiting(label), Progress(label) as bar:
                calibrations.save(calibrate(lambda _: bar.update(next(done) / len(fields(Rates)))))
    return calibrations.find(name)
