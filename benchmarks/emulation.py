"""CPU seconds of each adapter of `lab.emulate()`: to upload a vector, add 1 to it, and download it.

It needs PyTorch and Triton.
"""

import tempfile
import time
from os import environ

import numpy as np

import matmul_lab as lab
from matmul_lab.compiler import cache

environ["TRITON_CACHE_DIR"] = environ[cache.SETTING] = (empty := tempfile.TemporaryDirectory()).name
lab.emulate()

import cupy as cp  # noqa: E402
import torch  # noqa: E402
import triton  # noqa: E402
import triton.language as tl  # noqa: E402
from numba import cuda  # noqa: E402

SOURCE = """extern "C" __global__ void add(const float* x, float* y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    y[i] = x[i] + 1;
}"""
in_cupy = cp.RawKernel(SOURCE, "add")


@cuda.jit
def in_numba(x, y):
    y[cuda.grid(1)] = x[cuda.grid(1)] + 1


@triton.jit
def in_triton(x, y):
    offsets = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(y + offsets, tl.load(x + offsets) + 1)


def with_numba(host):
    in_numba.forall(host.size)(cuda.to_device(host), y := cuda.device_array_like(host))
    return y.copy_to_host()


def with_cupy(host):
    in_cupy((host.size // 256,), (256,), (cp.asarray(host), y := cp.empty_like(host)))
    return y.get()


def with_triton(host):
    x = torch.from_numpy(host).cuda()
    in_triton[(host.size // 1024,)](x, y := torch.empty_like(x))
    return y.cpu().numpy()


for add in (with_numba, with_cupy, with_triton):
    for what, size in (("first", 1 << 10), ("again", 1 << 10), ("large", 1 << 22)):
        host = np.random.default_rng(0).random(size, np.float32)
        began = time.process_time()
        assert np.array_equal(add(host), host + 1)
        print(f"{add.__name__:12}{what:6}{size:10,} floats {time.process_time() - began:7.3f} s")
