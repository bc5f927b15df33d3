"""What a kernel needs of a multiprocessor, and how many of its blocks fit on one."""

import re
from dataclasses import dataclass

from ..compiler.program import Program
from ..errors import InputError


@dataclass(frozen=True)
class Multiprocessor:
    """The limits of one SM, from the compute capability table of the CUDA programming guide."""

    arch: int
    warps: int
    blocks: int
    shared_kb: int


GPUS = {
    "T4": Multiprocessor(75, warps=32, blocks=16, shared_kb=64),
    "A100": Multiprocessor(80, warps=64, blocks=32, shared_kb=164),
    "RTX 3090": Multiprocessor(86, warps=48, blocks=16, shared_kb=100),
    "L4": Multiprocessor(89, warps=48, blocks=24, shared_kb=100),
    "RTX 4090": Multiprocessor(89, warps=48, blocks=24, shared_kb=100),
    "H100": Multiprocessor(90, warps=64, blocks=32, shared_kb=228),
}
_REGISTERS_PER_QUARTER = 16384  # an SM has four quarters, and a warp lives in one


@dataclass(frozen=True)
class Resources:
    """A kernel's needs on one kind of GPU, for one block size."""

    gpu: str
    threads_per_block: int
    registers: int  # per thread
    shared_bytes: int  # per block, static and dynamic together
    spill_bytes: int  # per thread
    local_bytes: int  # per thread
    blocks_per_sm: int
    occupancy: float  # resident warps, as a share of the most that the SM can hold
    limited_by: str


def _round_up(value: int, unit: int) -> int:
    return -(-value // unit) * unit


def resources(program: Program, gpu: str, threads: int, dynamic_bytes: int) -> Resources:
    """Compile for the named GPU, and read the assembler's report."""
    names = {name.replace(" ", ""): name for name in GPUS}
    name = names.get(str(gpu).upper().replace(" ", ""))
    if name is None:
        raise InputError(f"There are no figures for a GPU named {gpu!r}. Try {', '.join(GPUS)}.")
    sm = GPUS[name]
    if not program.needs.runs_on(sm.arch):
        raise InputError(program.needs.refusal(program.name, f"the {name}", sm.arch))
    cubin = program.cubin(sm.arch)
    report = cubin.log.partition(f"entry function '{cubin.entry}'")[2].split("entry function")[0]

    def figure(unit: str) -> int:
        found = re.search(rf"(\d+) {unit}", report)
        return int(found[1]) if found else 0

    registers, shared = figure("registers"), figure("bytes smem") + dynamic_bytes
    warps = _round_up(threads, 32) // 32
    reserved, unit = (1024, 128) if sm.arch >= 80 else (0, 256)
    fits = {
        "warps": sm.warps // warps,
        "blocks": sm.blocks,
        "registers": 4 * (_REGISTERS_PER_QUARTER // _round_up(32 * registers, 256)) // warps,
        "shared memory": sm.shared_kb * 1024 // max(_round_up(shared + reserved, unit), 1),
    }
    limit = min(fits, key=fits.__getitem__)
    spills, local = figure("bytes spill stores"), figure("bytes stack frame")
    occupancy = fits[limit] * warps / sm.warps
    return Resources(name, threads, registers, shared, spills, local, fits[limit], occupancy, limit)
