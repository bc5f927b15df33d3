"""The kernels, with their settings, that `lab.matmul` chooses among.

They are listed in variants.json. `benchmarks/tune.py` fills in each one's needs and its traits.
"""

import functools
import json
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

PATH = Path(__file__).parent / "variants.json"


class Traits(NamedTuple):
    """How a variant differs from an ideal kernel. Each is a multiple of a GPU's own time."""

    arithmetic: float  # the time for its multiply-adds, over the least that they could take
    loads: float  # the same for fetching its tiles from L2
    ragged: float  # what rows that are out of line add to those
    wait: float  # L2 latencies in each phase, which only other blocks can hide
    ends: float  # L2 latencies of work, for starting a tile and storing it
    start: float  # launches' worth of time before its first phase and after its last


@dataclass(frozen=True, eq=False)
class Variant:
    file: str
    types: tuple[str, ...]
    settings: dict[str, int]
    tile: tuple[int, int, int]  # BM, BN and BK
    threads: int
    shared_bytes: int
    blocks: int  # that a multiprocessor has registers for
    traits: Traits

    @functools.cached_property
    def name(self) -> str:
        return self.file.split("/")[1]

    def __str__(self) -> str:
        return " ".join([self.name, *(f"{name}={value}" for name, value in self.settings.items())])


@functools.cache
def variants() -> tuple[Variant, ...]:
    return tuple(
        Variant(**row | {"types": tuple(row["types"]), "traits": Traits(*row["traits"])})
        for row in json.loads(PATH.read_bytes())
    )
