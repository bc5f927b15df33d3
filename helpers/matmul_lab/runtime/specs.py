"""Every fact about a GPU, once."""

from dataclasses import dataclass

from ..errors import InputError

WARP = 32  # threads
MOST_THREADS = 1024  # in a block, on every GPU
_KB = 1 << 10


@dataclass(frozen=True)
class GpuSpec:
    """A model of GPU. The limits are those of one multiprocessor."""

    name: str
    arch: int  # the compute capability, times ten
    multiprocessors: int
    warps: int
    blocks: int
    shared_bytes: int
    registers: int = 65536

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
T4 = GpuSpec("T4", 75, multiprocessors=40, warps=32, blocks=16, shared_bytes=64 * _KB)
H100 = GpuSpec("H100", 90, multiprocessors=132, warps=64, blocks=32, shared_bytes=228 * _KB)
KNOWN = (
    T4,
    GpuSpec("A100", 80, multiprocessors=108, warps=64, blocks=32, shared_bytes=164 * _KB),
    GpuSpec("RTX 3090", 86, multiprocessors=82, warps=48, blocks=16, shared_bytes=100 * _KB),
    GpuSpec("L4", 89, multiprocessors=58, warps=48, blocks=24, shared_bytes=100 * _KB),
    GpuSpec("RTX 4090", 89, multiprocessors=128, warps=48, blocks=24, shared_bytes=100 * _KB),
    H100,
)
SHARED_BYTES_OF_ANY_GPU = max(spec.block_shared_bytes for spec in KNOWN)


def named(name: str) -> GpuSpec:
    """A known GPU, by its name in any case and with any spaces."""
    for spec in KNOWN:
        if spec.name.replace(" ", "") == str(name).upper().replace(" ", ""):
            return spec
    known = ", ".join(spec.name for spec in KNOWN)
    raise InputError(f"There are no figures for a GPU named {name!r}. Try {known}.")
