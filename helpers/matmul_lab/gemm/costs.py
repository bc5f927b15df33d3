"""Rough times for the ways to do a product, in nanoseconds, which are only good for ranking them.

`lab.predict` would know better, but it needs a compiled kernel and a good part of a second.
"""

import functools
import math

from .forms import LINE, WIDEST_LOAD, Product
from .pipelines import LEAST_SHARE
from .speeds import Speeds
from .variants import PLAIN_ONLY, Variant, variants

# These were chosen by how well the estimates then fit an H100's times.
_ALL_HIT, _ALL_MISS = 0.66, 1.2  # the arrays' size, over L2's
_MEMORY_POWER = 4  # how sharply the slower of memory and the multiprocessors takes over
_ADDING_LAUNCHES, _COPYING_LAUNCHES = 0.8, 1.5  # the fixed time of add_parts, and of repack
_WRITE_COST = 2  # of a byte that goes to L2, over one that comes from it
_ASTRIDE = {LINE: 0, 64: 0.15, 32: 0.3}  # rows that start on so many bytes, over those on 16
_ALONG_K = 0.35  # such rows matter less if the next phase wants the rest of their lines
_DOUBLING = 0.02  # what each doubling of the parts adds to the time of a tensor-core kernel
_PART_STORES = 3  # the cost of storing the parts of a split sum, over that of results


def blocks_each(variant: Variant, speeds: Speeds) -> int:
    """How many of its blocks a multiprocessor holds at once."""
    spec = speeds.spec
    by_memory = spec.shared_bytes // (variant.shared_bytes + spec.reserved_shared_bytes)
    return min(variant.blocks, by_memory, 32 * spec.warps // variant.threads)


def _misses(size: float, speeds: Speeds) -> float:
    """The share of these bytes that has left L2 by the time they are wanted again."""
    return min(max((size / speeds.spec.l2_bytes - _ALL_HIT) / (_ALL_MISS - _ALL_HIT), 0), 1)


def _moving(read: float, written: float, speeds: Speeds) -> float:
    from_dram = _misses(read + written, speeds) * (read + written) / speeds.dram_bytes_per_ns
    return max(from_dram, (read + _WRITE_COST * written) / speeds.l2_bytes_per_ns)


def copying(size: int, speeds: Speeds) -> float:
    return _COPYING_LAUNCHES * speeds.launch_ns + _moving(size, size, speeds)


def _adding(size: float, parts: float, speeds: Speeds) -> float:
    return _ADDING_LAUNCHES * speeds.launch_ns + _moving(size * parts, size, speeds)


def _arithmetic_cycles(variant: Variant, product: Product, speeds: Speeds, penalty: float) -> float:
    work, dtype, factor = math.prod(variant.tile), product.dtype, variant.traits.arithmetic
    if not variant.file.startswith("matmul/"):
        return work / (speeds.tensor if dtype.itemsize == 2 else 2 * speeds.float64) * factor
    own = speeds.float64 if dtype.itemsize == 8 else speeds.float32
    own = speeds.int32 if dtype.kind == "i" else own
    others = work / speeds.float32 * (factor * penalty - 1)  # instructions
    return work / own + others * own / speeds.float32  # a slower unit hides more of those


@functools.cache
def _pipelined() -> Variant:
    return next(variant for variant in variants() if str(variant) == "pipelined")


class Estimate:
    """The time of one variant's kernel on one product, for any number of parts."""

    def __init__(
        self, variant: Variant, product: Product, alignments: tuple[int, int], speeds: Speeds
    ) -> None:
        """`alignments` are the bytes on which every row of A, and of B, starts: up to a line."""
        self._variant, self._product, self._speeds = variant, product, speeds
        self._alignments = alignments
        (BM, BN, BK), traits, (M, N, K, dtype, *_) = variant.tile, variant.traits, product
        self._tiles, self._phases = product.stack * -(-M // BM) * -(-N // BN), -(-K // BK)
        self._readers = min(-(-M // BM), -(-N // BN))  # of the input that has fewer
        self._result = product.stack * M * N * dtype.itemsize
        self._has_wide_stores = product.c_starts_aligned and N % product.run == 0

        of_a, of_b = min(BM, M), min(BN, N)  # the lines of a phase that lie inside the matrices
        narrow = astride = 0.0  # the shares of them that are loaded so
        is_along = not product.a.is_transposed, product.b.is_transposed
        for count, unit, along in zip((of_a, of_b), alignments, is_along, strict=True):
            share = count / (of_a + of_b)
            narrow += share * (unit < WIDEST_LOAD)
            astride += share * _ASTRIDE.get(unit, 1) * (_ALONG_K if along else 1)
        if variant.name in PLAIN_ONLY:  # which have one width for all
            narrow = float(narrow > 0 or not self._has_wide_stores)
            self._has_wide_stores = not narrow
        self._penalty = 1 + traits.narrow * narrow
        lines = (of_a + of_b) * (1 + traits.astride * astride)
        lines += traits.overhang * (BM + BN - of_a - of_b)
        l2_rate = speeds.l2_bytes_per_ns / speeds.clock_ghz / speeds.spec.multiprocessors
        loading = lines * BK * dtype.itemsize / l2_rate * traits.loads * self._penalty
        # What one phase of one block takes of its multiprocessor's time.
        self._busy = math.hypot(
            _arithmetic_cycles(variant, product, speeds, self._penalty), loading
        )

    @property
    def least(self) -> float:
        """What it would take if the work could be shared out evenly, and nothing else counted."""
        if self._variant.name == "stream_k":  # most of its work may be another kernel's
            return 0
        speeds, cycles = self._speeds, self._tiles * self._phases * self._busy
        working = cycles / speeds.spec.multiprocessors / speeds.clock_ghz
        return self._variant.traits.start * speeds.launch_ns + working

    def _wave(self, blocks: int, phases: float, misses: float) -> float:
        """The cycles of a multiprocessor that has this many blocks together."""
        traits, hit = self._variant.traits, self._speeds.l2_latency_cycles
        miss = self._speeds.dram_latency_cycles * misses
        wait = self._penalty * math.hypot(traits.wait * hit, traits.miss * miss)
        in_phases = phases * math.hypot(blocks * self._busy, wait)
        return in_phases + blocks * traits.ends * hit if blocks else 0

    def with_parts(self, parts: int) -> float:
        """This includes adding them up."""
        speeds, product, traits = self._speeds, self._product, self._variant.traits
        units, room = speeds.spec.multiprocessors, blocks_each(self._variant, speeds)
        tiles, phases, result = self._tiles, -(-self._phases // parts), self._result
        (rows_a, cols_a), (rows_b, cols_b) = product.stored
        inputs = (rows_a * cols_a + rows_b * cols_b) * product.dtype.itemsize
        sums = result * max(1, 4 // product.dtype.itemsize)
        written = result + (sums * parts if parts > 1 else 0)
        # Only the first block to want a tile waits for DRAM.
        misses = _misses(inputs + written, speeds) / self._readers

        stores, stored, adding = traits.stores, result, 0.0
        ragged = 0 if self._has_wide_stores else traits.ragged * result
        if self._variant.name == "stream_k":  # whose whole waves are the plain kernel's
            whole = Estimate(_pipelined(), product, self._alignments, speeds)
            waves, rest = divmod(tiles, room * units)
            share = max(rest * phases / (room * units), LEAST_SHARE)
            shares = rest * phases / share
            cycles = waves * whole._wave(room, phases, misses)
            cycles += self._wave(math.ceil(shares / units), min(share, phases * rest), misses)
            stores += (whole._variant.traits.stores - stores) * (1 - rest / tiles)
            adding = _adding(result * rest / tiles, 1 + shares / max(rest, 1), speeds)
        else:
            waves, rest = divmod(-(-tiles * parts // units), room)
            cycles = waves * self._wave(room, phases, misses) + self._wave(rest, phases, misses)
            if parts > 1:
                stored, adding = _PART_STORES * sums * parts, _adding(sums, parts, speeds)
        working, memory = cycles / speeds.clock_ghz, _moving(inputs, written, speeds)
        kernel = (working**_MEMORY_POWER + memory**_MEMORY_POWER) ** (1 / _MEMORY_POWER)
        storing = (stores * stored + ragged) / speeds.l2_bytes_per_ns
        doublings = 0 if self._variant.file.startswith("matmul/") else math.log2(parts)
        total = traits.start * speeds.launch_ns + kernel + storing + adding
        return float(total * (1 + _DOUBLING * doublings))
