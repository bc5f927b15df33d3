"""What a case is, and how its results are stored."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

DATA = Path(__file__).parent.parent / "data" / "hardware"


@dataclass(frozen=True)
class Case:
    """One source. `run` launches its kernels, and returns a row of results for each label."""

    name: str
    source: str
    labels: tuple[str, ...]
    run: Callable


def save(case, rows, folder, **facts):
    """Like bytes are stored together, since that compresses best."""
    planes = rows.view(np.uint8).reshape(*rows.shape, -1).transpose(0, 2, 1)
    labels = np.array(case.labels, "S")
    np.savez_compressed(folder / f"{case.name}.npz", planes=planes.copy(), labels=labels, **facts)


def stored(case):
    """The name of the GPU that ran a case, and its row for each label."""
    with np.load(DATA / f"{case.name}.npz") as file:
        planes, labels, gpu = file["planes"], file["labels"].astype(str), str(file["gpu"])
    rows = planes.transpose(0, 2, 1).copy().view(f"u{planes.shape[1]}")[..., 0]
    return gpu, dict(zip(labels.tolist(), rows, strict=True))
