"""Time five kinds of kernel by each way into the simulator, small and large. About a minute.

Each figure is the CPU time of a kernel that is new to the process, so compiling is included.
"""

import contextlib
import io
import os
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

import matmul_lab as lab
from matmul_lab import grading
from matmul_lab.devices.simulator import back_ends

SIZES = 1 << 12, 1 << 23
HEAD = """__global__ void f(const float* x, float* out, int n) {
    int i = blockIdx.x * 256 + threadIdx.x, lane = threadIdx.x % 32;"""
DIVERGENT = """int steps = 0;
    for (int a = x[i] * 1024 + 1000, b = 987; b; ++steps) { int rest = a % b; a = b; b = rest; }
    out[i] = steps; }"""
ATOMICS = "for (int j = i; j < n; j += gridDim.x * 256) atomicAdd(&out[int(x[j] * 1024)], x[j]); }"
SHUFFLES = """float sum = x[i];
    for (int d = 1; d < 32; d *= 2) {
        float before = __shfl_up_sync(~0, sum, d);
        if (lane >= d) sum += before;
    }
    out[i] = sum; }"""
MMA = """int tile = i / 32 * 128, at = tile + lane / 4 * 8 + lane % 4, to = tile + 2 * lane;
    auto bits = [&](int j) { return __float_as_uint(x[at + j]); };
    asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7},"
        " {%4, %6}, {%8, %8, %8, %8};"
        : "=f"(out[to]), "=f"(out[to + 1]), "=f"(out[to + 64]), "=f"(out[to + 65])
        : "r"(bits(0)), "r"(bits(64)), "r"(bits(4)), "r"(bits(68)), "f"(0.0f)); }"""
NUMBA = """from numba import cuda, float32
@cuda.jit
def f(x, out, n):
    i, total = cuda.grid(1), float32(0)
    for j in range(max(i - 4, 0), min(i + 5, n)):
        total += x[j]
    out[i] = total
"""
CUDA_MAIN = """
#include <vector>
int main() {
    std::vector<float> host(N);
    for (int i = 0; i < N; ++i) host[i] = i * 2654435761u % 1021 / 1024.0f;
    float *x, *out;
    cudaMalloc(&x, 4 * N), cudaMalloc(&out, 4 * N), cudaMemset(out, 0, 4 * N);
    cudaMemcpy(x, host.data(), 4 * N, cudaMemcpyHostToDevice);
    f<<<BLOCKS, 256>>>(x, out, N);
    cudaMemcpy(host.data(), out, 4 * N, cudaMemcpyDeviceToHost);
    cudaFree(x), cudaFree(out);
}"""
NUMBA_MAIN = """import matmul_lab, numpy
matmul_lab.emulate()
{kernel}
f[{n} // 256, 256](*numpy.ones((2, {n}), "f4"), {n})"""


def euclid(x: np.ndarray) -> np.ndarray:
    def steps(a: int, b: int) -> int:
        return b and 1 + steps(b, a % b)

    return np.array([steps(1000 + k, 987) for k in range(1024)], "f4")[(x * 1024).astype(int)]


def products(x: np.ndarray) -> np.ndarray:
    return ((tiles := x.reshape(-1, 16, 8)) @ tiles[:, :8].transpose(0, 2, 1)).ravel()


class Kind(NamedTuple):
    name: str
    source: str
    reference: Callable[[np.ndarray], np.ndarray]
    per_block: int = 256  # elements


KINDS = [
    Kind("Divergent loop", DIVERGENT, euclid),
    Kind("Atomics", ATOMICS, lambda x: np.bincount((x * 1024).astype(int), x, 1024), 2048),
    Kind("Shuffles", SHUFFLES, lambda x: x.reshape(-1, 32).cumsum(axis=1).ravel()),
    Kind("mma.sync", MMA, products, 1024),
    Kind("Numba", NUMBA, lambda x: np.convolve(x, np.ones(9, "f4"), "same")),
]


def inputs(rng: np.random.Generator, n: int) -> list[np.ndarray]:
    return [rng.integers(1024, size=n).astype(np.float32) / 1024]


class Case:
    """A kernel that no cache has seen, with each way of running it."""

    def __init__(self, kind: Kind, n: int) -> None:
        self.kind, self.n, name = kind, n, f"f{time.time_ns()}"
        self.text = (NUMBA if kind.source is NUMBA else HEAD + kind.source).replace(
            " f(", f" {name}("
        )
        self.name, (self.x,) = name, inputs(np.random.default_rng(0), n)
        self.op = lab.Operation(
            "f", lambda x: kind.reference(x).astype("f4"), inputs, [n], rtol=1e-3, zeroed=True
        )
        self.kernel: Any = None

    def compile(self) -> Callable[[np.ndarray, np.ndarray], None]:
        if self.kind.source is NUMBA:
            exec(self.text, names := dict[str, Any]())
            kernel = self.kernel = lab.from_numba(names[self.name])
        else:
            kernel = self.kernel = lab.compile(self.text)[self.name]
        per_block = self.kind.per_block
        return lambda x, out: kernel[x.size // per_block, 256](x, out, x.size)

    def launch(self) -> None:
        self.compile()(self.x, np.zeros_like(self.x))

    def interpreted(self) -> None:
        with mock.patch.object(back_ends, "can_compile", lambda *_: False):
            self.launch()

    def trace(self) -> None:
        with lab.trace() as t:
            self.launch()
        assert not t.faults

    def check(self) -> None:
        assert (verdict := lab.check(self.compile(), self.op)), verdict

    def grader(self) -> None:
        with contextlib.redirect_stdout(io.StringIO()):
            grading.require(self.compile(), self.kernel, self.op, work=1e11)

    def program(self) -> None:
        if self.kind.source is NUMBA:
            script = NUMBA_MAIN.format(kernel=NUMBA, n=self.n)
            subprocess.run([sys.executable, "-c", script], check=True)
        else:
            sizes = {"N": self.n, "BLOCKS": self.n // self.kind.per_block}
            ran = lab.run(self.text + CUDA_MAIN.replace("f<<<", f"{self.name}<<<"), defines=sizes)
            assert ran, ran


def cpu_seconds(work: Callable[[], None]) -> float:
    before = sum(os.times()[:4])
    work()
    return sum(os.times()[:4]) - before


def main() -> None:
    os.environ["MATMUL_LAB_DEVICE"] = "simulator"
    ways = ["interpreted", "launch", "trace", "check", "program", "grader"]
    for kind in KINDS[0], KINDS[-1]:  # so that imports and the host's runtime are not counted
        Case(kind, SIZES[0]).check()
    Case(KINDS[0], SIZES[0]).program()
    print(f"{'':<26}" + "".join(f"{way:>12}" for way in ways))
    for kind in KINDS:
        for n in SIZES:
            times = [cpu_seconds(getattr(Case(kind, n), way)) for way in ways]
            print(f"{kind.name:<16}{n:>10,}" + "".join(f"{t:12.2f}" for t in times), flush=True)


if __name__ == "__main__":
    main()
