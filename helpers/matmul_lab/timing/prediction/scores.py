"""The model's own record: its predictions beside measured times, as the course ships them."""

import json
from dataclasses import dataclass
from pathlib import Path

FORMAT = 1
FILE = Path(__file__).parent / "scores.json"  # `benchmarks/predictions.py` writes it


@dataclass(frozen=True)
class Score:
    name: str
    family: str
    measured: float  # seconds
    predicted: float
    held_out: bool  # of all work on the model


def stored(gpu: str) -> list[Score]:
    return [Score(*row) for row in json.loads(FILE.read_bytes())["gpus"][gpu]]
