"""Which bytes each block touches for the first time, and which it shares with its neighbours."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ....runtime.memory import Array
from ..counting import SECTOR
from ..memory import Region
from .requests import BLOCK_SHIFT, LINE
from .tally import Stream, Touch

BURST = 64  # bytes: the least that DRAM delivers
_PLACE = (1 << BLOCK_SHIFT) - 1


@dataclass(frozen=True)
class Footprint:
    """What an average block reads from one array, or writes to it."""

    region: Region
    is_written: bool
    new_sectors: dict[Stream, float]  # those that the block has not touched lately
    new_lines: float  # the same, as requests for a line
    bytes: float  # in whole bursts. What a long loop comes back to is counted again.
    span: float  # bytes from its lowest address to its highest
    overlaps: tuple[float, ...]  # the share that it has in common with the next block on each axis


def _flatten(touches: Sequence[Touch]) -> tuple[Array, Array, Array]:
    """Every key in order, with the number of its touch and how many it stands for."""
    keys = np.concatenate([touch.keys for touch in touches])
    numbers = np.repeat(np.arange(len(touches)), [len(touch.keys) for touch in touches])
    weights = np.array([touch.visit.weight for touch in touches])[numbers, keys >> BLOCK_SHIFT]
    return keys, numbers, weights


def _firsts(keys: Array) -> Array:
    return np.sort(np.unique(keys, return_index=True)[1])


def footprint(touches: Sequence[Touch], shares: Array, neighbours: Sequence[int]) -> Footprint:
    """`shares` weigh the sampled blocks. `neighbours` are a block, and the next on each axis."""
    keys, numbers, weights = _flatten(touches)
    new = _firsts(keys)
    keys, numbers, weights = keys[new], numbers[new], weights[new]
    blocks, places = keys >> BLOCK_SHIFT, keys & _PLACE
    average = weights * shares[blocks]

    new_sectors = dict.fromkeys((touch.stream for touch in touches), 0.0)
    missing = np.zeros((len(touches), len(shares)), bool)
    missing[numbers, blocks] = True
    sums = np.bincount(numbers, average, len(touches))
    for touch, count, missed in zip(touches, sums, missing, strict=True):
        new_sectors[touch.stream] += count
        running = max(float((touch.visit.weight > 0) @ shares), 1e-9)
        touch.visit.misses[touch.stream.instruction] = (
            touch.stream.region,
            missed @ shares / running,
        )
    starts_line = (np.diff(keys // (LINE // SECTOR), prepend=-1) != 0) | (
        np.diff(numbers, prepend=-1) != 0
    )

    first = _firsts(keys // (BURST // SECTOR))
    bursts, owners, counts = places[first] // (BURST // SECTOR), blocks[first], weights[first]
    own = owners == neighbours[0]
    overlaps = tuple(
        float(
            counts[own] @ np.isin(bursts[own], bursts[owners == other]) / max(counts[own].sum(), 1)
        )
        for other in neighbours[1:]
    )
    lowest, highest = np.full(len(shares), np.inf), np.full(len(shares), -np.inf)
    np.minimum.at(lowest, owners, bursts)
    np.maximum.at(highest, owners, bursts)
    _, region, kind = touches[0].stream
    return Footprint(
        region,
        kind != "read",
        new_sectors,
        float(average @ starts_line),
        BURST * float(average[first].sum()),
        BURST * float((highest - lowest + 1).clip(0) @ shares),
        overlaps,
    )


def busiest_address(updates: Sequence[Touch], shares: Array, blocks: int) -> dict[Stream, float]:
    """How often each instruction updates the one address that the whole grid updates most.

    An address that only one sampled block updates is taken to be that block's own.
    """
    keys, numbers, weights = _flatten(updates)
    places, which = np.unique(keys & _PLACE, return_inverse=True)
    is_sampled = shares[keys >> BLOCK_SHIFT] > 0
    users = np.bincount(
        np.searchsorted(places, np.unique(keys[is_sampled]) & _PLACE), minlength=len(places)
    )
    is_common = users >= max(2, int(np.count_nonzero(shares)) // 2)
    counts = (
        weights * is_sampled * np.where(is_common[which], shares[keys >> BLOCK_SHIFT] * blocks, 1)
    )
    on_busiest = counts * (which == np.bincount(which, counts).argmax())
    found = dict.fromkeys((update.stream for update in updates), 0.0)
    for update, count in zip(updates, np.bincount(numbers, on_busiest, len(updates)), strict=True):
        found[update.stream] += count
    return found
