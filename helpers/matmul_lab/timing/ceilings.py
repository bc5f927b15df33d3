"""Measure the two limits of a GPU: how fast it moves bytes, and how fast it does arithmetic."""

from dataclasses import astuple

from ..devices.gpu import Gpu
from ..errors import InputError
from ..launch import devices
from ..launch.arrays import as_buffer, zeros
from ..launch.kernel import compile, trusted
from ..results.ceilings import Ceilings
from . import clock, recordings

_COPY_BYTES = 1 << 29  # far more than any cache holds
_BLOCKS, _THREADS, _TURNS, _CHAINS = 16384, 256, 4096, 8
_KEYS = ["copy of 512 MB", "fused multiply-adds"]
_ARITHMETIC = f"""
__global__ void arithmetic(float* out, float a, float b) {{
    float x[{_CHAINS}];  // independent chains, so that none waits for its last result
    for (int i = 0; i < {_CHAINS}; ++i) x[i] = threadIdx.x + i;
#pragma unroll 64
    for (int turn = 0; turn < {_TURNS}; ++turn)
        for (int i = 0; i < {_CHAINS}; ++i) x[i] = fmaf(x[i], a, b);
    for (int i = 1; i < {_CHAINS}; ++i) x[0] += x[i];
    out[blockIdx.x * blockDim.x + threadIdx.x] = x[0];
}}
"""


def _measure(gpu: Gpu) -> list[float]:
    source, target = zeros(_COPY_BYTES // 4), zeros(_COPY_BYTES // 4)
    kernel = trusted(compile(_ARITHMETIC)["arithmetic"])[_BLOCKS, _THREADS]
    works: list[clock.Work] = [
        lambda: gpu.cupy.copyto(as_buffer(target).array, as_buffer(source).array),
        lambda: kernel(source, 0.999, 0.5),
    ]
    for work in works:
        work()
    durations = clock.events(gpu, works)
    for key, duration in zip(_KEYS, durations, strict=True):
        recordings.note(key, {"what": "ceiling", "seconds": astuple(duration)})
    return [duration.median for duration in durations]


def ceilings() -> Ceilings:
    """The rate of a large copy and of pure arithmetic: measured on a GPU, or else recorded."""
    if gpu := devices.gpu():
        (copy, arithmetic), origin = _measure(gpu), f"measured on {gpu.name}"
    else:
        recording = recordings.best_for(_KEYS)
        if not all(key in recording.entries for key in _KEYS):
            raise InputError(
                "There is no recording of the ceilings. Run `matmul-lab record` on a GPU."
            )
        copy, arithmetic = (recording.entries[key]["seconds"][0] for key in _KEYS)
        origin = f"recorded on {recording.gpu}"
    flops = 2 * _BLOCKS * _THREADS * _TURNS * _CHAINS
    return Ceilings(2 * _COPY_BYTES / copy / 1e9, flops / arithmetic / 1e9, origin)
