"""What a launch did, in numbers that are the same on every machine."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields


@dataclass(frozen=True)
class Counts:
    """Memory traffic and arithmetic. The first ten are counters of Nsight Compute."""

    global_load_requests: int = 0
    global_load_sectors: int = 0
    global_store_requests: int = 0
    global_store_sectors: int = 0
    shared_load_requests: int = 0
    shared_load_wavefronts: int = 0
    shared_store_requests: int = 0
    shared_store_wavefronts: int = 0
    shared_load_conflicts: int = 0
    shared_store_conflicts: int = 0
    global_load_bytes: int = 0  # as the threads ask for them; an atomic both loads and stores
    global_store_bytes: int = 0
    flops: int = 0  # a fused multiply-add is two
    divergent_branches: int = 0  # times that a branch split a warp
    float64_flops: int = 0  # those of `flops` that are in double precision
    atomic_requests: int = 0  # atomic instructions of a warp, to global or shared memory
    async_copy_bytes: int = 0  # those of `global_load_bytes` that `cp.async` takes to shared memory
    instructions: int = 0  # an estimate of the machine instructions that the warps issue
    unoverlapped_flops: int = 0  # those of `flops` during which no global load is under way
    # How the work is shared out. These belong to no line.
    launches: int = 0
    blocks: int = 0
    threads: int = 0
    writing_threads: int = 0  # that store to global memory, or update it with an atomic
    max_thread_flops: int = 0  # of the thread that does most
    max_thread_loads: int = 0  # likewise, its loads and atomics: global and shared, of any width
    barriers: int = 0  # likewise, that it passes
    shared_bytes: int = 0  # of a block, declared and dynamic
    constant_load_bytes: int = 0  # that the threads ask of `__constant__` variables
    by_line: Mapping[int, "Counts"] = field(default_factory=dict, compare=False)

    @property
    def flops_per_byte(self) -> float:
        """Floating-point operations for each byte that threads load from global memory."""
        return self.flops / self.global_load_bytes if self.global_load_bytes else 0.0

    @property
    def sectors_per_request(self) -> float:
        """The 32-byte sectors that a warp's load from global memory needs, on average."""
        return self.global_load_sectors / max(self.global_load_requests, 1)

    @property
    def bank_conflicts(self) -> int:
        return self.shared_load_conflicts + self.shared_store_conflicts

    def __repr__(self) -> str:
        varying = ("instructions", "unoverlapped_flops")  # between versions of the compiler
        shown = [name for name in NAMES if getattr(self, name) and name not in varying]
        rows = [f"{name:<24}{getattr(self, name):>14,}" for name in shown]
        return "\n".join([*rows, f"{'flops_per_byte':<24}{self.flops_per_byte:>14.2f}"])


_PEAKS = ("max_thread_flops", "max_thread_loads", "barriers", "shared_bytes")
WORKLOAD = ("launches", "blocks", "threads", "writing_threads", "constant_load_bytes", *_PEAKS)
NAMES = tuple(count.name for count in fields(Counts) if count.name not in ("by_line", *WORKLOAD))


def total(parts: Iterable[Counts]) -> Counts:
    """The sum of some counts, line by line too. Of a peak, such as `barriers`, the highest."""
    parts = list(parts)
    lines = sorted({line for part in parts for line in part.by_line})
    by_line = {n: total(p.by_line[n] for p in parts if n in p.by_line) for n in lines}
    values = {name: [getattr(part, name) for part in parts] for name in (*NAMES, *WORKLOAD)}
    combined = {name: max(v, default=0) if name in _PEAKS else sum(v) for name, v in values.items()}
    return Counts(**combined, by_line=by_line)
