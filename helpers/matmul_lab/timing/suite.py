"""The course's standing benchmark, which `matmul-lab bench` prints."""

from ..display.timings import Timings
from ..ladder.catalog import launcher
from ..ladder.products import matmul, matvec
from .benchmark import benchmark

_MATVEC_SHAPES = [(4096, 4096), (16384, 16384), (2**20, 256), (256, 2**20), (16383, 16381)]


def run() -> dict[str, Timings]:
    products = {
        "naive": launcher("matmul/naive"),
        "tiled 16": launcher("matmul/tiled"),
        "tiled 32": launcher("matmul/tiled", TILE=32),
        "lab.matmul": matmul,
    }
    rows = {
        "thread per row": launcher("matvec/thread_per_row"),
        "warp per row": launcher("matvec/warp_per_row"),
        "lab.matvec": matvec,
    }
    return {
        "matmul": benchmark(products, [1024, 2048, 4096]),
        "matvec": benchmark(rows, _MATVEC_SHAPES, op="matvec"),
    }
