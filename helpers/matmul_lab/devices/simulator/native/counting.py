"""Hand what a compiled launch has tallied to the watchers that count."""

import numpy as np

from ..analyses.counts.counting import Counting
from ..analyses.counts.workload import Workload
from ..engine.executable import Executable
from .passes import Pass
from .records import LANES, SPACES, TOTALS


def add_counts(done: Pass, build: Executable, lines: Counting, threads: Workload) -> None:
    first = done.workers[0].context
    path = [build.blocks[rank] for rank in first["path"][: first["path_length"]]]
    lines.add_runs(sum(worker.runs for worker in done.workers), path)  # type: ignore[arg-type]
    for worker in done.workers:
        worker.flush()
        threads.add({name: int(worker.context[name]) for name in TOTALS})
        for patterns in worker.patterns:
            for number, space in {*zip(patterns["site"], patterns["space"], strict=True)}:
                site = done.job.tracer.sites.all[number]
                ours = patterns[(patterns["site"] == number) & (patterns["space"] == space)]
                is_active, times = (
                    ours["mask"][:, None] >> LANES & 1 == 1,
                    ours["times"].astype(int),
                )
                kind = "write" if site.action == "land" else site.action
                for instruction, delta in site.members:
                    rows = np.where(is_active, (ours["offsets"] + np.uint32(delta)).astype(int), -1)
                    lines.add_requests(instruction, kind, SPACES[space], site.width, rows, times)
                    if SPACES[space] == "const":
                        moved = site.width * int(is_active.sum(axis=1) @ times)
                        threads.add({"constant_load_bytes": moved})
