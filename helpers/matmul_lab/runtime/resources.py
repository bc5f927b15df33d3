"""What a kernel needs of a multiprocessor, and how many of its blocks fit on one."""

import re
from dataclasses import dataclass, field

from ..compiler.program import Program
from ..errors import Index3, InputError, LaunchError
from .specs import H100, KNOWN, WARP, GpuSpec

_QUARTERS = 4  # of a multiprocessor, each with its own registers. A warp lives in one.
_REGISTER_UNIT = 256  # a warp's registers are rounded up to a multiple of this
_ALWAYS_FIT = 256  # threads of a block: a thread has at most 255 registers
_ESTIMATES_ERROR = 1.25  # the most by which an estimate of the registers is taken to be too high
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


def most_threads(registers: float, sm: GpuSpec) -> int:
    """How many threads of so many registers each fit on a multiprocessor, in whole warps."""
    each_warp = _round_up(WARP * max(int(registers), 1), _REGISTER_UNIT)
    return WARP * _QUARTERS * (sm.registers // _QUARTERS // each_warp)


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
    taken = _round_up(shared + sm.reserved_shared_bytes, sm.shared_unit)
    fits = {
        "warps": sm.warps // warps,
        "blocks": sm.blocks,
        "registers": most_threads(registers, sm) // WARP // warps,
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


def registers_to_trade(program: Program) -> int:
    """Those of each thread before any `setmaxnreg`; 0 if the assembler drops it, or is absent."""
    needs = resources(program, H100, WARP, 0)
    is_dropped = "'setmaxnreg' ignored" in program.cubin(H100.arch).log
    return 0 if is_dropped or needs.is_estimate else needs.registers


def _entry(program: Program) -> str:
    ptx = program.ptx()
    return ptx.text.partition(f".entry {ptx.entry}(")[2].partition(".entry ")[0]


def has_grid_barrier(program: Program) -> bool:
    """`grid.sync()` finds its counter through `%envreg`, which only a cooperative launch sets."""
    return "this_grid" in program.source and "%envreg" in _entry(program)


def declared_cluster(program: Program) -> Index3 | None:
    """Its `__cluster_dims__`, if it has them."""
    if program.needs.number < H100.arch:
        return None
    if not (found := re.search(r"\.reqnctapercluster\s+([\d, ]+)", _entry(program))):
        return None
    x, y, z, *_ = *map(int, found[1].split(",")), 1, 1
    return x, y, z


def oldest_for(program: Program) -> GpuSpec:
    return next((spec for spec in KNOWN if program.needs.runs_on(spec.arch)), H100)


def register_shortage(program: Program, sm: GpuSpec, threads: int) -> str:
    """Why this GPU has too few registers for a block of so many threads; "" if it has enough."""
    if threads <= _ALWAYS_FIT:
        return ""
    needs = resources(program, sm, threads, 0)
    if threads <= most_threads(needs.registers / (_ESTIMATES_ERROR**needs.is_estimate), sm):
        return ""
    return (
        f"each thread takes {'about ' * needs.is_estimate}{needs.registers} registers, and the "
        f"{sm.name}'s {sm.registers:,} allow {most_threads(needs.registers, sm):,} such threads a "
        f"block, not {threads:,}"
    )


def register_cure(threads: int) -> str:
    return (
        f"a smaller block, or fewer values in each thread. With __launch_bounds__({threads}) the "
        "compiler makes it fit, by spilling registers to memory."
    )


def require_registers(program: Program, threads: int) -> tuple[str, ...]:
    """Refuse a block that fits neither the oldest GPU nor an H100. If one will do, say which."""
    gpus = dict.fromkeys([oldest_for(program), H100])
    shortages = [register_shortage(program, sm, threads) for sm in gpus]
    if all(shortages):
        raise LaunchError(
            f"No GPU can launch `{program.name}`: {shortages[-1]}. Use {register_cure(threads)}"
        )
    return tuple(f"Some GPUs cannot launch `{program.name}`: {why}." for why in shortages if why)
