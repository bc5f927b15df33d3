"""Time large float32 products beside cuBLAS's, on tensor cores and without. Needs a GPU.

Each error is relative to a float64 product, in the Frobenius norm. "Ruled out" is the time of
`lab.matmul` on data that must not be split, over that of its plain kernels alone.
"""

import functools

import cupy
import numpy as np

import matmul_lab as lab
from matmul_lab.gemm import choice, plans, speeds
from matmul_lab.gemm.forms import Product
from matmul_lab.launch import devices
from matmul_lab.launch.arrays import as_buffer
from matmul_lab.timing import clock

SHAPES = [
    *((side, side, side) for side in (2048, 4096, 8192)),
    (4095, 4093, 4097),
    (16384, 2048, 1024),
    (1024, 11008, 4096),
]


def plain_kernels(product, a, b, out):
    run = plans.prepare(choice.best(product, speeds.target()), product, speeds.target())
    return functools.partial(run, *map(as_buffer, (a, b, out)))


def errors(a, b):
    right = a.astype(np.float64) @ b.astype(np.float64)
    norm = cupy.linalg.norm
    return [float(norm(got - right) / norm(right)) for got in (lab.matmul(a, b), a @ b)]


def row(M, N, K, rng):
    a, b = (rng.standard_normal(shape, np.float32) for shape in ((M, K), (K, N)))
    out, with_outlier = cupy.empty((M, N), np.float32), a.copy()
    with_outlier[0, 0] = 1e9
    works = [
        functools.partial(cupy.matmul, a, b, out=out),
        functools.partial(lab.matmul, a, b, out=out),
        plain_kernels(Product(M, N, K, a.dtype), a, b, out),
        functools.partial(lab.matmul, with_outlier, b, out=out),
    ]
    for work in works:
        work()
    cublas, ours, plain, ruled_out = (each.median for each in clock.events(devices.gpu(), works))
    speed = f"{2e-12 * M * N * K / ours:6.1f} {cublas / ours:6.0%} {cublas / plain:6.0%}"
    both = " ".join(f"{error:.1e}" for error in (*errors(a, b), *errors(abs(a), abs(b))))
    return f"{f'{M} x {N} x {K}':22} {speed} {ruled_out / plain:9.2f}   {both}"


if __name__ == "__main__":
    print(devices.gpu().name)
    print(f"{'':21} TFLOP/s  share  plain ruled out   errors, ours and cuBLAS's: normal, positive")
    for shape in SHAPES:
        print(row(*shape, cupy.random.default_rng(0)), flush=True)
