"""The kernels, with their settings, that `lab.matmul` chooses among.

They are listed in variants.json. `benchmarks/tune.py` fills in each one's needs and its traits.
"""

import functools
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

PATH = Path(__file__).parent / "variants.json"
PLAIN_ONLY = ("pipelined", "stream_k")  # which take no layouts, and no parts


class Traits(NamedTuple):
    """How a variant differs from an ideal kernel. Each is a multiple of a GPU's own time."""

    arithmetic: float  # the time for its multiply-adds, over the least that they could take
    loads: float  # the same for fetching its tiles from L2
    narrow: float  # what loads of one element add to those
    astride: float  # what rows that do not start on a cache line add to the fetching
    overhang: float  # what a row beyond the edge costs to fetch, over one inside
    wait: float  # L2 latencies in each phase, which only other blocks can hide
    miss: float  # the same in DRAM latencies, when the arrays do not fit in L2
    ends: float  # L2 latencies of work, for starting a tile and storing it
    stores: float  # the time for its results to reach L2, as far as nothing hides it
    start: float  # launches' worth of time before its first phase and after its last
    ragged: float  # what a ragged C costs to store, beyond an aligned one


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
    kinds: dict[str, Callable[[Any], Any]] = {"types": tuple, "tile": tuple, "traits": Traits._make}
    return tuple(
        Variant(**row | {name: kind(row[name]) for name, kind in kinds.items()})
        for row in json.loads(PATH.read_bytes())
    )
