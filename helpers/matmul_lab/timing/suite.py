"""The course's standing benchmark, which `matmul-lab bench` prints."""

import functools
from dataclasses import astuple, dataclass
from typing import Any

from ..ladder.catalog import launcher
from ..ladder.products import matmul, matvec
from ..ladder.sources import load
from ..launch import devices
from ..launch.arrays import zeros
from ..results.timings import Timings, Untimed
from . import clock, recordings
from .benchmark import benchmark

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
_PORTABLE_HALVES = {"WMMA direct": "tensor/wmma_direct", "WMMA tiled": "tensor/wmma_tiled"}
_HOPPER = {
    "TMA": "hopper/tma",
    "wgmma": "hopper/wgmma",
    "producer, consumer": "hopper/producer_consumer",
}
_MORE_SHAPES = [1000, 8192, (4095, 4093, 4097)]
_MATVEC_SHAPES = [(4096, 4096), (16384, 16384), (2**20, 256), (256, 2**20), (16383, 16381)]


@dataclass(frozen=True)
class Table:
    op: str  # plain "matmul" and "matvec" are float32
    title: str
    timings: Timings


def run() -> list[Table]:
    best = {"lab.matmul": matmul}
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
    names = _PORTABLE_HALVES | (_HOPPER if not gpu or gpu.spec.arch == 90 else {})
    halves = {label: launcher(name) for label, name in names.items()}
    work: list[tuple[str, str, str, dict[str, Any], list[Any]]] = [
        ("matmul", "float32", "", ladder | best, [1024, 2048, 4096]),
        ("matmul", "float32", ", other shapes (M x N x K)", best, _MORE_SHAPES),
        ("matmul", "int32", "", best, [4096]),
        ("matmul", "float64", "", best, [4096]),
        ("matmul", "float16", "", halves | best, [4096, 8192]),
        ("matvec", "float32", "", rows, _MATVEC_SHAPES),
    ]
    return [
        Table(
            op if dtype == "float32" else f"{op} {dtype}",
            f"{op}, {dtype}{remark}",
            benchmark(launchers, sizes, op, dtype, predict=False),
        )
        for op, dtype, remark, launchers, sizes in work
    ]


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
