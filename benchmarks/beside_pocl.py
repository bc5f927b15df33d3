"""Time long launches in the simulator, with every check, beside PoCL with none.

PoCL runs OpenCL on a CPU. It needs `pyopencl` and a package such as Debian's `pocl-opencl-icd`.
Both sides get the same source, arrays that are already on their device, and a launch to warm up.
"""

import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import matmul_lab as lab
from matmul_lab.devices.simulator import search

SOURCE = (Path(__file__).parent / "beside_pocl.cu").read_text()
AS_CUDA = "#define GLOBAL\n"
AS_OPENCL = """
#define GLOBAL __global
#define __global__ __kernel
#define __shared__ __local
#define __syncthreads() barrier(CLK_LOCAL_MEM_FENCE)
#define threadIdx ((int2)(get_local_id(0), get_local_id(1)))
#define blockIdx ((int2)(get_group_id(0), get_group_id(1)))
#define gridDim ((int2)(get_num_groups(0), get_num_groups(1)))
#define atomicAdd atomic_add
#define expf exp
#define rsqrtf rsqrt
"""


class Case(NamedTuple):
    """The last array is the output."""

    kernel: str
    size: str
    grid: tuple[int, int]
    block: tuple[int, int]
    args: list[Any]


def cases() -> Iterator[Case]:
    generator = np.random.default_rng(0)

    def floats(*shape: int) -> np.ndarray:
        return generator.random(shape, dtype=np.float32)

    product = [1024, floats(1024, 1024), floats(1024, 1024), floats(1024, 1024)]
    yield Case("naive", "1024³", (64, 64), (16, 16), product)
    yield Case("tiled", "1024³", (64, 64), (16, 16), product)
    yield Case("register_tiles", "1024³", (16, 16), (16, 16), product)
    n = 1 << 24
    yield Case("add", "2²⁴", (n // 256, 1), (256, 1), [n, floats(n), floats(n), floats(n)])
    yield Case("block_tree", "2²²", (1 << 14, 1), (256, 1), [floats(1 << 22), floats(1 << 14)])
    image = [2048, floats(2048, 2048), floats(2048, 2048)]
    yield Case("transpose", "2048²", (64, 64), (32, 8), image)
    yield Case("blur", "2048²", (128, 128), (16, 16), image)
    yield Case("softmax", "2048²", (2048, 1), (256, 1), image)
    yield Case("mandelbrot", "1024²", (64, 64), (16, 16), [1024, np.zeros(1 << 20, "i4")])
    yield Case("bodies", "8192", (32, 1), (256, 1), [8192, floats(8192, 2), floats(8192)])
    keys = generator.integers(256, size=1 << 23, dtype="i4")
    yield Case("histogram", "2²³", (256, 1), (256, 1), [len(keys), keys, np.zeros(256, "i4")])
    starts = np.cumsum([0, *generator.integers(32, size=1 << 18)], dtype="i4")
    columns = generator.integers(1 << 18, size=starts[-1], dtype="i4")
    sparse = [starts, columns, floats(len(columns)), floats(1 << 18), floats(1 << 18)]
    yield Case("sparse", "2¹⁸ rows", (1 << 10, 1), (256, 1), sparse)


def forget_checks() -> None:
    """A launch like the last is not searched for faults again, which would flatter its time."""
    search._faultless = type(search._faultless)()


def cpu_seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def in_simulator(case: Case, kernel: lab.Kernel) -> tuple[float, float, np.ndarray]:
    args = [lab.to_device(arg) if isinstance(arg, np.ndarray) else arg for arg in case.args]

    def launch() -> None:
        forget_checks()
        kernel[case.grid, case.block](*args)

    first, *later = (cpu_seconds(launch) for _ in range(4))
    return first, min(later), args[-1].get()


def in_pocl(case: Case, program: Any, queue: Any) -> tuple[float, np.ndarray]:
    import pyopencl.array

    arrays = [pyopencl.array.to_device(queue, a) for a in case.args if isinstance(a, np.ndarray)]
    args = [np.int32(a) for a in case.args if isinstance(a, int)] + [a.data for a in arrays]
    kernel, threads = getattr(program, case.kernel), tuple(np.multiply(case.grid, case.block))
    times = [
        cpu_seconds(lambda: kernel(queue, threads, case.block, *args).wait()) for _ in range(4)
    ]
    return min(times[1:]), arrays[-1].get()


def main() -> None:
    import pyopencl

    queue = pyopencl.CommandQueue(pyopencl.create_some_context(interactive=False))
    program, ratios = pyopencl.Program(queue.context, AS_OPENCL + SOURCE).build(), []
    kernels = lab.compile(AS_CUDA + SOURCE)
    print(f"{'CPU seconds':<28}{'first':>8}{'later':>8}{'PoCL':>8}{'ratio':>8}")
    for case in cases():
        first, ours, result = in_simulator(case, kernels[case.kernel])
        theirs, expected = in_pocl(case, program, queue)
        assert np.isclose(result, expected, rtol=1e-3, atol=1e-3).mean() > 0.99, case.kernel
        ratios.append(ours / theirs)
        name = f"{case.kernel}, {case.size}"
        print(f"{name:<28}{first:8.2f}{ours:8.3f}{theirs:8.3f}{ratios[-1]:8.2f}", flush=True)
    five, every = (statistics.geometric_mean(part) for part in (ratios[:5], ratios))
    print(f"Geometric mean of the ratios: {five:.2f} for the first five, {every:.2f} for all")
