"""Time a piece of work, with CUDA events on a GPU or with the wall clock."""

import functools
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ..devices.driver import explained
from ..devices.gpu import Gpu
from ..launch.kernel import Kernel, compile, trusted

Work = Callable[[], object]
_SAMPLES, _FEW_SAMPLES, _LONG = 9, 3, 0.05  # work of more than _LONG seconds is sampled less
_SETTLING = 0.2  # seconds: the idle threads of the last library to run keep its cores busy a while
_BATCH_SECONDS, _LARGEST_BATCH = 0.004, 40

# Python takes longer to issue a launch than a short kernel takes to run. So the GPU is first kept
# busy with this, while a whole batch queues up behind it and then runs back to back.
_PAUSE = r"""
__global__ void pause(unsigned nanoseconds) {
    unsigned long long start, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    for (int turn = 0; turn < 100000000; ++turn) {
        asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
        if (now - start >= nanoseconds) break;
    }
}
"""


@dataclass(frozen=True)
class Duration:
    """The median of some samples, and the fastest and the slowest of them; in seconds."""

    median: float
    low: float
    high: float


def _summary(samples: Sequence[float]) -> Duration:
    return Duration(statistics.median(samples), min(samples), max(samples))


def wall_clock(work: Work, reset: Work = lambda: None) -> Duration:
    """For work that has finished when it returns, and has been run once already.

    `reset` goes before each run, and is not timed.
    """
    settled = time.perf_counter() + _SETTLING
    while time.perf_counter() < settled:
        reset()
        work()
    samples: list[float] = []
    while len(samples) < _FEW_SAMPLES or (len(samples) < _SAMPLES and sum(samples) < 0.3):
        reset()
        start = time.perf_counter()
        work()
        samples.append(time.perf_counter() - start)
    return _summary(samples)


@functools.cache
def _pause() -> Kernel:
    return trusted(compile(_PAUSE)["pause"])


def batch(gpu: Gpu, work: Work, count: int, issue_seconds: float) -> tuple[float, float]:
    """The GPU's time for one of `count` runs, and Python's time to issue one."""
    start, stop = gpu.cupy.cuda.Event(), gpu.cupy.cuda.Event()
    _pause()[1, 1](int(1e9 * min(2 * count * issue_seconds + 2e-4, 0.05)))
    start.record()
    began = time.perf_counter()
    for _ in range(count):
        work()
    issued = time.perf_counter() - began
    stop.record()
    stop.synchronize()
    return gpu.cupy.cuda.get_elapsed_time(start, stop) / 1e3 / count, issued / count


def events(gpu: Gpu, works: Sequence[Work], reset: Work | None = None) -> list[Duration]:
    """Time GPU work that is warmed up. The rivals take turns, so all see one clock rate.

    `reset` goes before each run, and is not timed. A batch is then one run.
    """

    def timed(work: Work, count: int, issue: float) -> tuple[float, float]:
        if reset:
            reset()
        return batch(gpu, work, 1 if reset else count, issue)

    with explained():
        plans = []
        for work in works:
            seconds, issue = timed(work, 1, 1e-3)
            count = max(1, min(int(_BATCH_SECONDS / max(seconds, 1e-6)), _LARGEST_BATCH))
            plans.append((count, issue, _SAMPLES if seconds < _LONG else _FEW_SAMPLES))
        samples: list[list[float]] = [[] for _ in works]
        for turn in range(_SAMPLES):
            for work, (count, issue, wanted), taken in zip(works, plans, samples, strict=True):
                if turn < wanted:
                    taken.append(timed(work, count, issue)[0])
    return [_summary(taken) for taken in samples]


def issuing(gpu: Gpu, work: Work) -> Duration:
    """The time that Python takes to hand work to the GPU."""
    work()
    with explained():
        return _summary([batch(gpu, work, 200, 0)[1] for _ in range(_SAMPLES)])
