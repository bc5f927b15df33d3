"""The course's standing benchmark, which `matmul-lab bench` prints."""

import functools
import statistics
from dataclasses import astuple, dataclass
from typing import Any

from ..gemm.catalog import launcher, launcher_for
from ..gemm.products import matmul, matvec
from ..gemm.sources import course_kernel, load
from ..launch import devices
from ..launch.arrays import zeros
from ..results.timings import Timings, Untimed
from . import clock, recordings
from .benchmark import benchmark
from .mixes import MIXES

_LADDER = {
    "coarsened": "matmul/coarsened",
    "register tiles": "matmul/register_tiles",
    "wide loads": "matmul/wide_loads",
    "transposed A": "matmul/transposed_a",
    "warp tiles": "matmul/warp_tiles",
    "double buffered": "matmul/double_buffered",
    "pipelined": "matmul/pipelined",
    "stream-K": "matmul/stream_k",
}
# Each with the first architecture that runs it.
_PORTABLE_HALVES = {
    "WMMA direct": ("tensor/wmma_direct", 75),
    "WMMA tiled": ("tensor/wmma_tiled", 75),
    "mma.sync": ("tensor/mma_swizzled", 75),
    "cp.async stages": ("tensor/mma_stages", 80),
}
_LARGE_STAGES = {"BN": 256, "BK": 64, "STAGES": 3, "BLOCKS": 1}
_HOPPER = {
    "TMA": "hopper/tma",
    "wgmma": "hopper/wgmma",
    "producer, consumer": "hopper/producer_consumer",
    "persistent": "hopper/persistent",
}
_TENSOR_CORES = "On large products, lab.matmul uses tensor cores where they gain. The rest do not."
_MORE_SHAPES = [1000, 8192, (4095, 4093, 4097)]
_MATVEC_SHAPES = [(4096, 4096), (16384, 16384), (2**20, 256), (256, 2**20), (16383, 16381)]


@dataclass(frozen=True)
class Table:
    op: str  # plain "matmul" and "matvec" are float32
    title: str
    timings: Timings

    @property
    def summary(self) -> dict[str, Any]:
        """For a mix of shapes: the geometric mean of the shares of cuBLAS, and the worst."""
        rows = [row for row in self.timings.rows if row.name != self.timings.baseline]
        shares = {row.shape: share for row in rows if (share := self.timings.share(row))}
        if not self.op.startswith("mix") or len(shares) < len(rows):
            return {}
        worst = min(shares, key=shares.__getitem__)
        mean = statistics.geometric_mean(shares.values())
        return {"geometric_mean": mean, "worst": shares[worst], "worst_shape": worst}

    def __str__(self) -> str:
        lines = [self.title, str(self.timings)]
        if found := self.summary:
            shape = " x ".join(map(str, found["worst_shape"]))
            mean, worst = found["geometric_mean"], found["worst"]
            lines.append(f"Of cuBLAS: {mean:.0%} on geometric average, and {worst:.0%} at {shape}.")
        if self.op in ("matmul", "mix matmul float32"):
            lines.append(_TENSOR_CORES)
        return "\n".join(lines)


def run() -> list[Table]:
    best = {"lab.matmul": matmul}
    plain = {"stream-K": launcher("matmul/stream_k")}
    ladder = {
        "naive": launcher("matmul/naive"),
        "tiled 16": launcher("matmul/tiled"),
        "tiled 32": launcher("matmul/tiled", TILE=32),
        **{label: launcher(name) for label, name in _LADDER.items()},
    }
    rows = {
        "thread per row": launcher("matvec/thread_per_row"),
        "warp per row": launcher("matvec/warp_per_row"),
        "lab.matvec": matvec,
    }
    gpu = devices.gpu()
    arch = gpu.spec.arch if gpu else 90
    halves = {
        label: launcher(name) for label, (name, first) in _PORTABLE_HALVES.items() if first <= arch
    }
    if arch == 90:
        large = course_kernel("tensor/mma_stages", **_LARGE_STAGES)
        halves["stages, 128 x 256"] = launcher_for("tensor/mma_stages", large)
        halves |= {label: launcher(name) for label, name in _HOPPER.items()}
    work: list[tuple[str, str, str, dict[str, Any], list[Any]]] = [
        ("matmul", "float32", "", ladder | best, [1024, 2048, 4096]),
        ("matmul", "float32", ", other shapes (M x N x K)", plain | best, _MORE_SHAPES),
        ("matmul", "int32", "", best, [4096]),
        ("matmul", "float64", "", best, [4096]),
        ("matmul", "float16", "", halves | best, [4096, 8192]),
        ("matvec", "float32", "", rows, _MATVEC_SHAPES),
    ]
    ours = {"matmul": matmul, "matvec": matvec}
    mixes = [
        Table(
            f"mix {op} {dtype}",
            f"{op}, {dtype}, everyday shapes ({' x '.join('MNK'[: len(shapes[0])])})",
            benchmark({f"lab.{op}": ours[op]}, shapes, op, dtype, predict=False),
        )
        for (op, dtype), shapes in MIXES.items()
    ]
    return [
        Table(
            op if dtype == "float32" else f"{op} {dtype}",
            f"{op}, {dtype}{remark}",
            benchmark(launchers, sizes, op, dtype, predict=False),
        )
        for op, dtype, remark, launchers, sizes in work
    ] + mixes


def launch_overheads() -> tuple[dict[str, float], str]:
    """The seconds that Python takes to issue each kind of launch, and where they come from."""
    keys = {name: f"overhead of {name}" for name in ("a kernel", "lab.matmul", "lab.matvec")}
    gpu = devices.gpu()
    if not gpu:
        recording = recordings.best_for(list(keys.values()))
        if not recording.entries.keys() >= set(keys.values()):
            recordings.note(keys["a kernel"], {"what": "launch overhead"})
            return {}, Untimed.NOT_MEASURED
        seconds = {name: recording.entries[key]["seconds"][0] for name, key in keys.items()}
        return seconds, f"recorded on {recording.gpu}"
    (A, B, C), x, y = (zeros((64, 64)) for _ in range(3)), zeros(64), zeros(64)
    naive = load("matmul/naive")["naive"]
    works: list[clock.Work] = [
        lambda: naive[(4, 4), (16, 16)](A, B, C, 64, 64, 64),
        functools.partial(matmul, A, B, out=C),
        functools.partial(matvec, A, x, out=y),
    ]
    durations = {name: clock.issuing(gpu, work) for name, work in zip(keys, works, strict=True)}
    for name, duration in durations.items():
        recordings.note(keys[name], {"what": "launch overhead", "seconds": astuple(duration)})
    return {name: each.median for name, each in durations.items()}, f"measured on {gpu.name}"
