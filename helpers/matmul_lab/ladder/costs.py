"""Rough times for the ways to do a product, in nanoseconds, which are only good for ranking them.

`lab.predict` would know better, but it needs a compiled kernel and a good part of a second.
"""

import math

from .forms import Product
from .pipelines import LEAST_SHARE
from .speeds import Speeds
from .variants import Variant

_BUSIEST_UNIT = 0.95  # of its peak: a slow unit hides all the other instructions
_FITS_IN_L2 = 0.6  # of its size: each half keeps copies of some of the other's lines
_MEMORY_POWER = 4  # how sharply the slower of memory and the multiprocessors takes over
_ADDING_LAUNCHES, _COPYING_LAUNCHES = 0.8, 1.5  # the fixed time of add_parts, and of repack
_WRITE_COST = 2  # of a byte that goes to L2, over one that comes from it


def blocks_each(variant: Variant, speeds: Speeds) -> int:
    """How many of its blocks a multiprocessor holds at once."""
    spec = speeds.spec
    by_memory = spec.shared_bytes // (variant.shared_bytes + spec.reserved_shared_bytes)
    return min(variant.blocks, by_memory, 32 * spec.warps // variant.threads)


def _moving(read: float, written: float, speeds: Speeds) -> float:
    if read + written > _FITS_IN_L2 * speeds.spec.l2_bytes:
        return (read + written) / speeds.dram_bytes_per_ns
    return (read + _WRITE_COST * written) / speeds.l2_bytes_per_ns


def copying(size: int, speeds: Speeds) -> float:
    return _COPYING_LAUNCHES * speeds.launch_ns + _moving(size, size, speeds)


def _adding(size: float, parts: float, speeds: Speeds) -> float:
    return _ADDING_LAUNCHES * speeds.launch_ns + _moving(size * parts, size, speeds)


def _busy_cycles(variant: Variant, product: Product, speeds: Speeds, ragged: float) -> float:
    """What one phase of one block takes of its multiprocessor's time."""
    (BM, BN, BK), traits, dtype = variant.tile, variant.traits, product.dtype
    work, penalty = BM * BN * BK, 1 + traits.ragged * ragged
    if variant.file.startswith("matmul/"):
        own = speeds.int32 if dtype.kind == "i" else speeds.float64 if dtype.itemsize == 8 else 0
        arithmetic = work / speeds.float32 * traits.arithmetic * penalty
        arithmetic = max(arithmetic, work / own / _BUSIEST_UNIT) if own else arithmetic
    else:
        peak = speeds.tensor if dtype.itemsize == 2 else 2 * speeds.float64
        arithmetic = work / peak * traits.arithmetic
    l2_rate = speeds.l2_bytes_per_ns / speeds.clock_ghz / speeds.spec.multiprocessors
    fetched = (min(BM, product.M) + min(BN, product.N)) * BK * dtype.itemsize
    return math.hypot(arithmetic, fetched / l2_rate * traits.loads * penalty)


def _raggedness(variant: Variant, is_wide: tuple[bool, ...]) -> float:
    """The share of a phase's loads that are narrow or, for TMA, that straddle two lines."""
    BM, BN, _ = variant.tile
    if variant.name in ("pipelined", "stream_k"):  # which have one width for all
        return float(not all(is_wide))
    return (BM * (not is_wide[0]) + BN * (not is_wide[1])) / (BM + BN)


def multiplying(
    variant: Variant, product: Product, parts: int, is_wide: tuple[bool, ...], speeds: Speeds
) -> float:
    """The time of a variant's kernel, and of adding up its parts."""
    (BM, BN, BK), traits, (M, N, K, dtype, *_) = variant.tile, variant.traits, product
    units, room = speeds.spec.multiprocessors, blocks_each(variant, speeds)
    busy = _busy_cycles(variant, product, speeds, _raggedness(variant, is_wide))
    wait, ends = traits.wait * speeds.l2_latency_cycles, traits.ends * speeds.l2_latency_cycles

    def wave(blocks: int, phases: float) -> float:
        """The cycles of a multiprocessor that has this many blocks together."""
        return phases * math.hypot(blocks * busy, wait) + blocks * ends if blocks else 0

    tiles, phases = product.stack * -(-M // BM) * -(-N // BN), -(-K // BK)
    result = product.stack * M * N * dtype.itemsize
    if variant.name == "stream_k":
        waves, rest = divmod(tiles, room * units)
        share = max(rest * phases / (room * units), LEAST_SHARE)
        shares = rest * phases / share
        cycles = waves * wave(room, phases) + wave(
            math.ceil(shares / units), min(share, phases * rest)
        )
        adding = _adding(result * rest / tiles, 1 + shares / max(rest, 1), speeds)
    else:
        waves, rest = divmod(-(-tiles * parts // units), room)
        phases = -(-phases // parts)
        cycles = waves * wave(room, phases) + wave(rest, phases)
        sums = result * max(1, 4 / dtype.itemsize)
        adding = (
            _adding(sums, parts, speeds) + _moving(0, sums * parts, speeds) / 2 if parts > 1 else 0
        )
    memory = _moving(sum(map(math.prod, product.stored)) * dtype.itemsize, result, speeds)
    kernel = (cycles / speeds.clock_ghz) ** _MEMORY_POWER + memory**_MEMORY_POWER
    return float(traits.start * speeds.launch_ns + kernel ** (1 / _MEMORY_POWER) + adding)
