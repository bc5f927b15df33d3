"""Time the simulator and its pictures, beside PoCL and Numba's own simulator.

It needs Linux, and what `beside_pocl` needs. It takes about five minutes.
"""

import math
import os
import resource
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import beside_pocl
import numpy as np

import matmul_lab as lab
from matmul_lab.gemm.catalog import launcher_for
from matmul_lab.launch.trace import Trace

TESTS = Path(__file__).parents[1] / "tests"
T = TypeVar("T")
ONE_THREAD = """__global__ void add(int n, const float* x, float* y) {
    for (int i = 0; i < n; ++i) y[i] += x[i];
}"""
NUMBAS_OWN = """
import time, numpy as np, matmul_lab
matmul_lab.from_numba = lambda f: f
from numba_kernels import tiled_matmul
A = np.ones((64, 64), np.float32)
start = time.perf_counter()
tiled_matmul(A, A, A.copy())
print(time.perf_counter() - start)
"""


def timed(what: str, work: Callable[[], T]) -> tuple[T, float]:
    beside_pocl.forget_checks()
    wall, cpu = time.perf_counter(), time.process_time()
    result = work()
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{what:<52}{cpu:7.2f} s CPU{wall:7.2f} s   peak so far {peak:5.0f} MB", flush=True)
    return result, cpu


def product(launcher: Callable[..., None], n: int, dtype: str = "f4") -> Callable[[], None]:
    A, B = np.random.default_rng(0).random((2, n, n), dtype=np.float32).astype(dtype)
    return lambda: launcher(A, B, lab.empty((n, n), dtype))


def traced(work: Callable[[], None]) -> Callable[[], Trace]:
    def run() -> Trace:
        with lab.trace() as t:
            work()
        return t

    return run


def twice(what: str, work: Callable[[], T]) -> tuple[T, float]:
    timed(f"{what}, the first time", work)
    return timed(f"{what}, again", work)


def edited(name: str) -> Callable[..., None]:
    """A launcher of a kernel that no cache has seen."""
    edit = f"__syncthreads(); if (M == -{time.time_ns() % 10**9}) return;"
    kernels = lab.compile(lab.source(name).replace("__syncthreads();", edit, 1))
    return launcher_for(name, kernels[name.partition("/")[2]])


def stop_latency(name: str, dtype: str, delay: float) -> float:
    """The seconds by the clock from Stop, pressed so long into a first launch, until it obeys."""
    work = product(edited(name), 4096, dtype)
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, delay)
    pressed = time.perf_counter() + delay
    try:
        work()
        signal.setitimer(signal.ITIMER_REAL, 0)
    except KeyboardInterrupt:
        return time.perf_counter() - pressed
    return math.nan  # it had ended by then


def main() -> None:
    os.environ["MATMUL_LAB_DEVICE"] = "simulator"
    tiled, add = lab.launcher("matmul/tiled"), lab.compile(ONE_THREAD)["add"]
    t, _ = twice("tiled, 64³, with counts", traced(product(tiled, 64)))
    t.show_cells().png()  # Matplotlib's own start-up is not the picture's
    for name in ("source", "cells", "reads", "sectors", "banks", "phases"):
        timed(f"show_{name}, 64³", lambda n=name: getattr(t, f"show_{n}")()._repr_mimebundle_())
    x, y = np.ones((2, 1 << 20), np.float32)
    twice("one thread adds 2²⁰ pairs", lambda: add[1, 1](len(x), x, y))
    twice("tiled, 1024³", product(tiled, 1024))
    twice("tiled, 1024³, with counts", traced(product(tiled, 1024)))
    twice("mma_stages, 1024³", product(lab.launcher("tensor/mma_stages"), 1024, "f2"))
    for name, dtype in (("matmul/double_buffered", "f4"), ("tensor/wmma_tiled", "f2")):
        passed, _ = timed(
            f"lab.check of {name}", lambda n=name, d=dtype: lab.check(edited(n), dtype=d)
        )
        assert passed

    sys.path.insert(0, str(TESTS))
    from numba_kernels import tiled_matmul

    _, ours = twice("Numba, 64³, with counts", traced(product(tiled_matmul, 64)))
    environment = {**os.environ, "NUMBA_ENABLE_CUDASIM": "1"}
    command = [sys.executable, "-c", NUMBAS_OWN]
    theirs = float(subprocess.check_output(command, cwd=TESTS, env=environment))
    print(f"Numba's own simulator: {theirs:.1f} s, which is {theirs / ours:.0f} times as long")
    twice("Numba, 1024³", product(tiled_matmul, 1024))
    timed("register_tiles, 4096³", product(lab.launcher("matmul/register_tiles"), 4096))
    beside_pocl.main()
    # Last, since LLVM goes on in the background with what it was compiling
    for name, dtype in (("matmul/register_tiles", "f4"), ("tensor/wmma_tiled", "f2")):
        waits = [stop_latency(name, dtype, delay) for delay in (0.1, 0.2, 0.4, 0.8, 1.5, 3)]
        print(f"Stop, in {name} at 4096³:", *(f"{wait:.2f} s" for wait in waits))


if __name__ == "__main__":
    main()
