"""What a kernel needs of a multiprocessor, and how many of its blocks fit on one."""

import re
from dataclasses import dataclass, field

from ..compiler.program import Program
from ..errors import InputError
from .specs import WARP, GpuSpec

_QUARTERS = 4  # of a multiprocessor, each with its own registers. A warp lives in one.
_REGISTER_UNIT = 256  # a warp's registers are rounded up to a multiple of this
ESTIMATED = (
    "Registers and spills are estimates: only NVIDIA's assembler counts them, and the compiler "
    "here is clang."
)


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
    is_estimate: bool = field(default=False, repr=False)  # of the registers and the spills


def _round_up(value: int, unit: int) -> int:
    return -(-value // unit) * unit


def resources(program: Program, sm: GpuSpec, threads: int, dynamic_bytes: int) -> Resources:
    """Compile for this GPU, and read the assembler's report."""
    if not program.needs.runs_on(sm.arch):
        raise InputError(program.needs.refusal(program.name, f"the {sm.name}", sm.arch))
    cubin = program.cubin(sm.arch)
    report = cubin.log.partition(f"entry function '{cubin.entry}'")[2].split("entry function")[0]

    def figure(unit: str) -> int:
        found = re.search(rf"(\d+) {unit}", report)
        return int(found[1]) if found else 0

    registers, shared = figure("registers"), figure("bytes smem") + dynamic_bytes
    warps = _round_up(threads, WARP) // WARP
    in_a_quarter = sm.registers // _QUARTERS // _round_up(WARP * registers, _REGISTER_UNIT)
    taken = _round_up(shared + sm.reserved_shared_bytes, sm.shared_unit)
    fits = {
        "warps": sm.warps // warps,
        "blocks": sm.blocks,
        "registers": _QUARTERS * in_a_quarter // warps,
        "shared memory": sm.shared_bytes // max(taken, 1),
    }
    limit = min(fits, key=fits.__getitem__)
    spills, local = figure("bytes spill stores"), figure("bytes stack frame")
    occupancy = fits[limit] * warps / sm.warps
    return Resources(
        sm.name,
        threads,
        registers,
        shared,
        spills,
        local,
        fits[limit],
        occupancy,
        limit,
        cubin.is_estimate,
    )
