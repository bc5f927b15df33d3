"""Time the simulator and its pictures, beside Numba's own simulator. Linux; about two minutes."""

import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import matmul_lab as lab
from matmul_lab.launch.trace import Trace

TESTS = Path(__file__).parents[1] / "tests"
NUMBAS_OWN = """
import time, numpy as np, matmul_lab
matmul_lab.from_numba = lambda f: f
from numba_kernels import tiled_matmul
A = np.ones((64, 64), np.float32)
start = time.perf_counter()
tiled_matmul(A, A, A.copy())
print(time.perf_counter() - start)
"""


def report(what: str, start: float) -> float:
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{what:<44}{seconds:7.2f} s   peak so far {peak:4.0f} MB", flush=True)
    return seconds


def traced(what: str, launcher: Callable[..., None], n: int) -> tuple[Trace, float]:
    A, B = np.random.default_rng(0).random((2, n, n), dtype=np.float32)
    start = time.perf_counter()
    with lab.trace() as t:
        launcher(A, B, lab.empty((n, n)))
    return t, report(f"{what}, n = {n}, faults and counts", start)


def main() -> None:
    os.environ["MATMUL_LAB_DEVICE"] = "simulator"
    tiled = lab.launcher("matmul/tiled")
    traced("tiled, first launch", tiled, 48)  # another size, or its fault search would serve twice
    t, _ = traced("tiled", tiled, 64)
    t.show_cells().png()  # Matplotlib's own start-up is not the picture's
    for name in ("source", "cells", "reads", "sectors", "banks", "phases"):
        start = time.perf_counter()
        getattr(t, f"show_{name}")()._repr_mimebundle_()
        report(f"show_{name}, n = 64", start)
    for n in (256, 416, 1024):
        traced("tiled", tiled, n)
    for n in (256, 1024):
        A = np.random.default_rng(0).random((n, n), dtype=np.float32)
        start = time.perf_counter()
        tiled(A, A, lab.empty((n, n)))
        report(f"tiled, n = {n}, an ordinary launch", start)

    for name, dtype in (("matmul/double_buffered", "f4"), ("tensor/wmma_tiled", "f2")):
        start = time.perf_counter()
        assert lab.check(lab.launcher(name), dtype=dtype)
        report(f"lab.check of {name}, with compiling", start)

    sys.path.insert(0, str(TESTS))
    from numba_kernels import tiled_matmul

    traced("Numba, first launch", tiled_matmul, 48)
    _, ours = traced("Numba", tiled_matmul, 64)
    environment = {**os.environ, "NUMBA_ENABLE_CUDASIM": "1"}
    command = [sys.executable, "-c", NUMBAS_OWN]
    theirs = float(subprocess.check_output(command, cwd=TESTS, env=environment))
    print(f"Numba's own simulator: {theirs:.1f} s, which is {theirs / ours:.0f} times as long")


if __name__ == "__main__":
    main()
