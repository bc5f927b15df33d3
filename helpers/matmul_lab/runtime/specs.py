"""Every fact about a GPU, once."""

import os
import sys
from dataclasses import dataclass

from ..errors import InputError

WARP = 32  # threads
WARPGROUP = 4 * WARP  # the threads that share one of Hopper's products
MOST_THREADS = 1024  # in a block, on every GPU
PORTABLE_CLUSTER, LARGEST_CLUSTER = 8, 16  # blocks; a program must ask for more than the first
_KB, _MB = 1 << 10, 1 << 20
DEFAULT_SHARED_BYTES = 48 * _KB  # of a block, on every GPU, unless its program asks for more


@dataclass(frozen=True)
class GpuSpec:
    """A model of GPU. All but L2 are the limits of one multiprocessor."""

    name: str
    arch: int  # the compute capability, times ten
    multiprocessors: int
    warps: int
    blocks: int
    shared_bytes: int
    l2_bytes: int
    registers: int = 65536

    @property
    def l1_and_shared_bytes(self) -> int:
        """L1 and shared memory are one store. L1 has whatever the blocks leave of it."""
        return self.shared_bytes + (28 if self.arch >= 80 else 32) * _KB

    @property
    def reserved_shared_bytes(self) -> int:
        """What the GPU keeps for itself, out of each block's shared memory."""
        return _KB if self.arch >= 80 else 0

    @property
    def shared_unit(self) -> int:
        """A block's shared memory is rounded up to a multiple of this many bytes."""
        return 128 if self.arch >= 80 else 256

    @property
    def block_shared_bytes(self) -> int:
        """The most that one block may ask for."""
        return self.shared_bytes - self.reserved_shared_bytes


# From the compute capability table of the CUDA programming guide, and the data sheets.
# The columns: name, architecture, multiprocessors, warps, blocks, shared memory, L2.
T4 = GpuSpec("T4", 75, 40, 32, 16, 64 * _KB, 4 * _MB)
H100 = GpuSpec("H100", 90, 132, 64, 32, 228 * _KB, 50 * _MB)
KNOWN = (
    T4,
    GpuSpec("A100", 80, 108, 64, 32, 164 * _KB, 40 * _MB),
    GpuSpec("RTX 3090", 86, 82, 48, 16, 100 * _KB, 6 * _MB),
    GpuSpec("L4", 89, 58, 48, 24, 100 * _KB, 48 * _MB),
    GpuSpec("RTX 4090", 89, 128, 48, 24, 100 * _KB, 72 * _MB),
    H100,
    GpuSpec("H200", 90, 132, 64, 32, 228 * _KB, 60 * _MB),
)
SHARED_BYTES_OF_ANY_GPU = max(spec.block_shared_bytes for spec in KNOWN)


def named(name: str) -> GpuSpec:
    """A known GPU, by its name in any case and with any spaces."""
    for spec in KNOWN:
        if spec.name.replace(" ", "") == str(name).upper().replace(" ", ""):
            return spec
    known = ", ".join(spec.name for spec in KNOWN)
    raise InputError(f"There are no figures for a GPU named {name!r}. Try {known}.")


def model_of(name: str) -> str:
    """ "H100" for the driver's "NVIDIA H100 80GB HBM3". Any other GPU keeps its full name."""
    return next((spec.name for spec in KNOWN if f" {spec.name} " in f" {name} "), name)


def cpu_cores() -> int:
    """Those that this process may use."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
