"""Groups of launches for compute-sanitizer to watch, each in a process of its own."""

import shutil

import numpy as np
import pytest

import matmul_lab as lab
from matmul_lab.devices.gpu_memory import GPU_MEMORY
from matmul_lab.gemm import hopper, pipelines
from matmul_lab.runtime.memory import Fill
from support import HOPPER, TENSOR, course_launches, exact, operands, python

TOOLS = ["memcheck", "racecheck", "initcheck", "synccheck"]


def _run(launch, shape, dtype=np.float32, filled=False):
    """The output starts out uninitialised, so that initcheck sees any part that stays so."""
    a, b, out = operands(shape, dtype, whole=True)
    if not filled:
        out = lab.DeviceArray(GPU_MEMORY.allocate(out.shape, np.dtype(dtype), Fill.ANYTHING))
    with lab.unchecked():  # or initcheck would see the output being copied to the simulator
        launch(lab.to_device(a), lab.to_device(b), out)
    assert np.array_equal(out.get(), exact(a, b)), (launch, shape)


def single_launches():
    for name, defines, shape in course_launches():
        _run(lab.launcher(name, **defines), shape)
    lab.load("basics/add")["add"][3, 4](*(lab.zeros(10) for _ in range(3)), 10)


def split_sums():
    pipelines.multiprocessors = lambda: 2  # so that six tiles are a whole wave and two more
    stream_k = pipelines.stream_k(lab.load("matmul/stream_k")["stream_k"], least_share=1)
    row_pieces = pipelines.row_pieces(lab.load("matvec/row_pieces")["row_pieces"], piece=2100)
    for shape in [(260, 132, 36), (259, 131, 35), (20, 24, 100)]:
        _run(stream_k, shape)
    _run(row_pieces, (3, 5001))
    for shape in [(40, 36, 600), (41, 37, 599)]:
        _run(lab.launcher("matmul/split_k"), shape)
    _run(lab.launcher("matvec/short_rows"), (70, 20))


def tensor():
    for name in TENSOR:
        for shape in [(136, 144, 80), (131, 133, 67)]:
            _run(lab.launcher(name), shape, np.float16)


def hopper_blocks():
    for name in HOPPER:
        if name != "hopper/persistent":
            for shape in [(1, 8, 8), (130, 264, 328)]:
                _run(lab.launcher(name), shape, np.float16, filled=name == "hopper/any_tile")


def hopper_clusters():
    hopper.multiprocessors = lambda: 4  # so that each of two pairs takes two tiles
    for shape in [(1, 8, 8), (260, 264, 200)]:
        # initcheck may not see what TMA writes. Poison shows an unwritten part in its place.
        _run(lab.launcher("hopper/persistent"), shape, np.float16, filled=True)


def assert_clean(group, tool):
    if not shutil.which("compute-sanitizer"):
        pytest.skip("needs compute-sanitizer")
    code = f"""if True:
        import cupy, sanitized
        cupy.cuda.set_allocator(None)  # a pool would hide a small overrun
        sanitized.{group}()
        cupy.cuda.Device().synchronize()
        print("finished")"""
    result = python(code, "compute-sanitizer", "--tool", tool, "--error-exitcode", "1")
    report = result.stdout[:4000] + result.stdout[4000:][-1000:] + result.stderr[-3000:]
    assert result.returncode == 0 and "finished" in result.stdout, report
