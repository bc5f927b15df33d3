"""Which bytes each block touches for the first time, and which it shares with its neighbours."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from .....runtime.memory import Array
from ..counts.counting import SECTOR
from .blocks import Choice
from .requests import BLOCK_SHIFT, LINE
from .tally import Stream, Touch

BURST = 64  # bytes: the least that DRAM delivers
_SECTORS = BURST // SECTOR
_EPOCH_SHIFT, _EPOCHS = 52, 1 << 11
_PLACE = (1 << BLOCK_SHIFT) - 1


def _flatten(touches: Sequence[Touch]) -> tuple[Array, Array, Array]:
    """Every key in order, with the number of its touch and how many it stands for."""
    keys = np.concatenate([touch.keys for touch in touches])
    numbers = np.repeat(np.arange(len(touches)), [len(touch.keys) for touch in touches])
    weights = np.array([touch.visit.weight for touch in touches])[numbers, keys >> BLOCK_SHIFT]
    return keys, numbers, weights


def _firsts(keys: Array) -> Array:
    return np.sort(np.unique(keys, return_index=True)[1])


def _by_stream(touches: Sequence[Touch], numbers: Array, counts: Array) -> dict[Stream, float]:
    """The totals of some counts, each of which has the number of its touch."""
    totals = defaultdict[Stream, float](float)
    for touch, count in zip(touches, np.bincount(numbers, counts, len(touches)), strict=True):
        totals[touch.stream] += count
    return dict(totals)


def _note_misses(touches: Sequence[Touch], numbers: Array, blocks: Array, shares: Array) -> None:
    """Tell each touch's visit what share of its blocks found some sector new."""
    missing = np.zeros((len(touches), len(shares)), bool)
    missing[numbers, blocks] = True
    for (stream, visit, *_), missed in zip(touches, missing, strict=True):
        running = max(float((visit.weight > 0) @ shares), 1e-9)
        visit.misses[stream.instruction] = stream.region, missed @ shares / running


class Footprint:
    """What an average block reads from one array, or writes to it."""

    def __init__(self, touches: Sequence[Touch], chosen: Choice) -> None:
        self.region, self.is_written = touches[0].stream.region, touches[0].stream.kind != "read"
        (keys, numbers, weights), shares = _flatten(touches), chosen.shares
        epochs = np.array([touch.epoch % _EPOCHS for touch in touches]) << _EPOCH_SHIFT
        new = _firsts(keys + epochs[numbers])
        keys, numbers, weights = keys[new], numbers[new], weights[new]
        blocks = keys >> BLOCK_SHIFT
        average = weights * shares[blocks]
        _note_misses(touches, numbers, blocks, shares)

        # The sectors that the block has not touched lately
        self.new_sectors = {s: n for s, n in _by_stream(touches, numbers, average).items() if n}
        # From a quarter, if those come in whole lines, to 1
        starts_line = np.diff([keys // (LINE // SECTOR), numbers], prepend=-1).any(axis=0)
        self.lines_a_sector = float(average @ starts_line / max(average.sum(), 1e-9))

        first = _firsts(keys // _SECTORS)
        bursts, owners, counts = (keys[first] & _PLACE) // _SECTORS, blocks[first], weights[first]
        # The share that it has in common with the next block on each axis
        own, *others = (owners == block for block in chosen.neighbours)
        common = (counts[own] @ np.isin(bursts[own], bursts[other]) for other in others)
        self.overlaps = tuple(float(count / max(counts[own].sum(), 1)) for count in common)

        lowest, highest = np.full(len(shares), np.inf), np.full(len(shares), -np.inf)
        np.minimum.at(lowest, owners, bursts)
        np.maximum.at(highest, owners, bursts)
        # Samples of two loops may miss each other, but nothing lies outside the block's own span.
        spans = (highest - lowest + 1).clip(0)
        distinct = np.minimum(np.bincount(owners, counts, len(shares)), spans)
        self.bytes = BURST * float(distinct @ shares)  # in whole bursts
        self.most_bytes = BURST * float(distinct.max())  # of any block that was sampled
        self.start = BURST * int(lowest.min())  # the lowest offset that any of them touches
        # How many times it goes over its bytes, if each long loop starts afresh
        afresh = average[_firsts((keys + epochs[numbers]) // _SECTORS)].sum()
        self.passes = max(float(afresh / max(distinct @ shares, 1e-9)), 1)


def busiest_slice(updates: Sequence[Touch], shares: Array, blocks: int) -> dict[Stream, float]:
    """The steps that each atomic asks of the slice of L2 which the whole grid keeps busiest.

    Addresses that few of the sampled blocks update are taken to be their own.
    """
    keys, numbers, weights = _flatten(updates)
    places, which = np.unique(keys & _PLACE, return_inverse=True)
    own_shares = shares[keys >> BLOCK_SHIFT]
    used = np.searchsorted(places, np.unique(keys[own_shares > 0]) & _PLACE)
    is_common = np.bincount(used, minlength=len(places)) >= max(2, int((shares > 0).sum()) // 2)
    counts = weights * np.where(is_common[which], own_shares * blocks, own_shares > 0)
    return _by_stream(updates, numbers, counts * (which == np.bincount(which, counts).argmax()))
