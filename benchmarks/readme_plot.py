"""Draw the README's plot, from the GPU or from its recording."""

from pathlib import Path

import matmul_lab as lab

contenders = {
    "naive, x on rows": lab.launcher("matmul/naive_rows"),
    "naive": lab.launcher("matmul/naive"),
    "tiled 32": lab.launcher("matmul/tiled", TILE=32),
}
figure = lab.benchmark(contenders, sizes=[512, 1024, 2048, 4096]).plot()
figure.set_size_inches(8, 3.6)
figure.savefig(Path(__file__).parents[1] / "docs" / "timings.png")
