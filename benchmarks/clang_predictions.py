"""How far predictions for an H100 are with clang, from those with NVRTC and from measured times.

NVRTC's are the stored ones, from `predictions.py`. Numba's kernels are left out. Name sets to
compare only those.
"""

import json
import os
import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import timed_launches
from matmul_lab.compiler import choice
from matmul_lab.timing.prediction import scores

GPU = "H100"


def main() -> None:
    os.environ[choice.SETTING] = "clang"
    rows = json.loads(scores.FILE.read_text(encoding="utf-8"))["gpus"][GPU]
    by_nvrtc = {name: predicted for name, _, _, predicted, _ in rows}
    for name in sys.argv[1:] or timed_launches.SETS:
        records = [r for r in timed_launches.records(name) if not r.get("file", "").endswith(".py")]
        by_clang = {r["id"]: timed_launches.predicted(r, GPU).seconds for r in records}
        ratios = {launch: seconds / by_nvrtc[launch] for launch, seconds in by_clang.items()}
        apart = abs(np.array(list(ratios.values())) - 1)
        print(f"{name}, {len(records)} launches")
        print(
            f"  from NVRTC's: median {np.median(apart):.1%}, {np.mean(apart <= 0.1):.0%} within 10%"
        )
        far = (f"{launch} {ratio:.2f}" for launch, ratio in ratios.items() if abs(ratio - 1) > 0.25)
        print(f"  over 25% from it, as ratios: {', '.join(far) or 'none'}")
        for compiler, seconds in (("clang", by_clang), ("NVRTC", by_nvrtc)):
            close, median, _ = timed_launches.accuracy(records, seconds, GPU)
            print(
                f"  {compiler} from measured: median {median:.1%}, {close:.0%} within 25%",
                flush=True,
            )


if __name__ == "__main__":
    main()
