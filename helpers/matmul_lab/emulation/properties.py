"""What the simulator answers when a library asks about its GPU."""

from ..devices.simulator import MOST_BYTES, SIMULATOR
from ..launch.extents import LIMITS
from ..runtime.specs import DEFAULT_SHARED_BYTES, MOST_THREADS, WARP

_SPEC = SIMULATOR.spec
NAME = f"Simulated {_SPEC.name}"
CAPABILITY = divmod(_SPEC.arch, 10)
CUDA_VERSION = 13000  # as `host/cpp/cuda_runtime.h` has it
MEMORY_BYTES = MOST_BYTES
# By the names of CUDA's `cudaDevAttr...`.
ATTRIBUTES = {
    "ComputeCapabilityMajor": CAPABILITY[0],
    "ComputeCapabilityMinor": CAPABILITY[1],
    "L2CacheSize": _SPEC.l2_bytes,
    **{f"MaxBlockDim{axis}": n for axis, n in zip("XYZ", LIMITS["block"], strict=True)},
    **{f"MaxGridDim{axis}": n for axis, n in zip("XYZ", LIMITS["grid"], strict=True)},
    "MaxBlocksPerMultiprocessor": _SPEC.blocks,
    "MaxRegistersPerBlock": _SPEC.registers,
    "MaxRegistersPerMultiprocessor": _SPEC.registers,
    "MaxSharedMemoryPerBlock": DEFAULT_SHARED_BYTES,
    "MaxSharedMemoryPerBlockOptin": _SPEC.block_shared_bytes,
    "MaxSharedMemoryPerMultiprocessor": _SPEC.shared_bytes,
    "MaxThreadsPerBlock": MOST_THREADS,
    "MaxThreadsPerMultiProcessor": _SPEC.warps * WARP,
    "MultiProcessorCount": _SPEC.multiprocessors,
    "TotalConstantMemory": 64 << 10,
    "WarpSize": WARP,
}
