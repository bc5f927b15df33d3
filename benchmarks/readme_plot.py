"""Draw the README's plot, from the GPU or from its recording."""

from pathlib import Path

import numpy as np

import matmul_lab as lab

singles = {
    "naive": lab.launcher("matmul/naive"),
    "tiled 32": lab.launcher("matmul/tiled", TILE=32),
    "coarsened": lab.launcher("matmul/coarsened"),
    "register tiles": lab.launcher("matmul/register_tiles"),
    "warp tiles": lab.launcher("matmul/warp_tiles"),
    "double buffered": lab.launcher("matmul/double_buffered"),
    "pipelined": lab.launcher("matmul/pipelined"),
    "stream-K": lab.launcher("matmul/stream_k"),
}
halves = {
    "WMMA tiled": lab.launcher("tensor/wmma_tiled"),
    "mma.sync": lab.launcher("tensor/mma_swizzled"),
    "cp.async stages": lab.launcher("tensor/mma_stages"),
    "wgmma": lab.launcher("hopper/wgmma"),
    "persistent": lab.launcher("hopper/persistent"),
    "lab.matmul": lab.matmul,
}
figure = lab.benchmark(singles, [4096]).ladder(
    lab.benchmark(halves, [4096], dtype=np.float16),
    title="One idea at a time, from the naive kernel to cuBLAS speed",
)
figure.savefig(Path(__file__).parents[1] / "docs" / "timings.png")
