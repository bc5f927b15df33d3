"""Which bytes each block touches for the first time, and which it shares with its neighbours."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .....runtime.memory import Array
from ...engine.regions import Region
from ..counts.counting import SECTOR
from .requests import BLOCK_SHIFT, LINE
from .tally import Stream, Touch

BURST = 64  # bytes: the least that DRAM delivers
_EPOCH_SHIFT, _EPOCHS = 52, 1 << 11
_PLACE = (1 << BLOCK_SHIFT) - 1


@dataclass(frozen=True)
class Footprint:
    """What an average block reads from one array, or writes to it."""

    region: Region
    is_written: bool
    new_sectors: dict[Stream, float]  # those that the block has not touched lately
    lines_a_sector: float  # from a quarter, if those come in whole lines, to 1
    bytes: float  # in whole bursts
    most_bytes: float  # of any block that was sampled
    passes: float  # how many times it goes over them, if each long loop starts afresh
    overlaps: tuple[float, ...]  # the share that it has in common with the next block on each axis
    start: int  # the lowest offset that any sampled block touches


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
    epochs = np.array([touch.epoch % _EPOCHS for touch in touches])
    new = _firsts(keys + (epochs[numbers] << _EPOCH_SHIFT))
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
    # Samples of two loops may miss each other, but nothing lies outside the block's own span.
    distinct = np.minimum(np.bincount(owners, counts, len(shares)), (highest - lowest + 1).clip(0))
    afresh = _firsts((keys + (epochs[numbers] << _EPOCH_SHIFT)) // (BURST // SECTOR))
    _, region, kind = touches[0].stream
    return Footprint(
        region,
        kind != "read",
        {stream: sectors for stream, sectors in new_sectors.items() if sectors},
        float(average @ starts_line / max(average.sum(), 1e-9)),
        BURST * float(distinct @ shares),
        BURST * float(distinct.max()),
        max(float(average[afresh].sum() / max(distinct @ shares, 1e-9)), 1),
        overlaps,
        BURST * int(lowest.min()),
    )


def busiest_slice(updates: Sequence[Touch], shares: Array, blocks: int) -> dict[Stream, float]:
    """The steps that each atomic asks of the slice of L2 which the whole grid keeps busiest.

    Addresses that few of the sampled blocks update are taken to be their own.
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
