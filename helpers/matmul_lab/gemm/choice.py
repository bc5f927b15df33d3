"""Which of the course's kernels suits a product and a GPU."""

import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .. import bfloat16
from ..compiler.architectures import AMPERE
from ..launch.kernel import cdiv
from ..runtime.memory import DType
from . import costs, parts
from .forms import LINE, Product
from .parts import Copies
from .speeds import Target
from .variants import PLAIN_ONLY, Variant, variants

_BLOCKS_EACH = (1, 2, 3, 4, 6, 8)  # that a split may aim to give a multiprocessor
_LEAST_PART = 64  # values of k
_SUMS_EACH = 2 * 128 * 128  # that the parts' workspace may hold, for each multiprocessor
_MOST_COPIED = 1 << 30  # bytes
_FAST_DOUBLES = 16  # multiply-adds a cycle. A GPU that has fewer gains nothing from tensor cores.
_FLOAT32 = np.dtype(np.float32)


class Way(NamedTuple):
    """One way to do a product."""

    nanoseconds: float
    variant: Variant
    parts: int
    copies: Copies


def _is_one_tall_matrix(product: Product) -> bool:
    """Whether TMA can treat each stack so. No box may take values of k from the next matrix, and
    matrices that are smaller than a box would waste most of each load."""
    M, N, K, _, a, b, _, stack = product
    k_runs_down = (a.is_stacked and a.is_transposed) or (b.is_stacked and not b.is_transposed)
    fills_boxes = min(M, N) >= parts.BOX and not (k_runs_down and K % parts.BOX)
    return stack == 1 or (fills_boxes and stack * max(M, N, K) < 2**30)


def _suits(variant: Variant, product: Product, target: Target) -> bool:
    speeds, dtype = target.speeds, product.dtype
    if variant.shared_bytes > target.most_shared_bytes:
        return False
    if variant.name in PLAIN_ONLY and product.stack > 1:
        return False
    if variant.file.startswith("hopper/"):
        return target.runs_hopper and product.K > 0 and _is_one_tall_matrix(product)
    has_async_copies = speeds.spec.arch >= AMPERE.number
    has_fast_doubles = has_async_copies and speeds.float64 >= _FAST_DOUBLES
    if variant.file.startswith("tensor/") and dtype.itemsize == 8 and not has_fast_doubles:
        return False
    if variant.name == "mma_stages":
        return has_async_copies
    if variant.name == "mma_swizzled":  # which the stages beat, on rows that they can copy
        return not (has_async_copies and all(product.is_wide(product.run)[:2]))
    return True


def _copies(variant: Variant, product: Product) -> list[Copies]:
    """The choices of inputs to copy: so as to transpose them, or to line their rows up."""
    transposed = product.a.is_transposed, product.b.is_transposed
    if not product.K:
        return [] if variant.name in PLAIN_ONLY else [(False, False)]
    if variant.name in PLAIN_ONLY:
        return [transposed]
    is_wide = product.is_wide(parts.run_of(variant.name, product))
    is_best = product.is_wide(parts.padding_of(variant.name, product))
    # For each: whether the kernel needs a copy, and whether it would be the quicker for one.
    of_a, of_b = (
        {not (is_wide[i] or variant.name in parts.NARROW), not is_best[i]} for i in (0, 1)
    )
    return [(a, b) for a in of_a for b in of_b]


def _splits(variant: Variant, product: Product, units: int) -> set[int]:
    """The numbers of parts that are worth a thought."""
    if variant.name in PLAIN_ONLY:
        return {1}
    (BM, BN, BK), (M, N, K, *_) = variant.tile, product
    tiles = product.stack * cdiv(M, BM) * cdiv(N, BN)
    most = min(K // _LEAST_PART, _SUMS_EACH * units // (product.stack * M * N))
    wanted = {min(blocks * units // tiles, most) for blocks in _BLOCKS_EACH}
    return {1} | {parts.whole_parts(cdiv(K, BK), count) for count in wanted if count > 1}


@functools.cache
def _for_type(dtype: DType) -> list[Variant]:
    return [variant for variant in variants() if dtype.name in variant.types]


def costs_of(
    variant: Variant, product: Product, copies: Copies, target: Target
) -> tuple[float, costs.Estimate]:
    """The time for these copies, which is endless if they are too large, and that of the kernel."""
    itemsize, copying, copied, alignments = product.dtype.itemsize, 0.0, 0, []
    for (rows, cols), layout, is_copied in zip(product.stored, product[4:6], copies, strict=True):
        if is_copied:
            run = parts.padding_of(variant.name, product)
            padded = rows, cdiv(cols, run) * run
            rows, cols = (cols, rows) if variant.name in PLAIN_ONLY else padded
            copying += costs.copying(rows * cols * itemsize, target.speeds)
            copied += rows * cols * itemsize
        starts_aligned = is_copied or layout.starts_aligned
        alignments.append(math.gcd(cols * itemsize, LINE) if starts_aligned else itemsize)
    kernel = costs.Estimate(variant, product, (alignments[0], alignments[1]), target.speeds)
    return copying if copied <= _MOST_COPIED else math.inf, kernel


def ways(product: Product, target: Target, within: float = math.inf) -> Iterator[Way]:
    """The ways that this GPU could do a product, less some over `within` times the best."""
    options = [
        (variant, copies, *costs_of(variant, product, copies, target))
        for variant in _for_type(product.dtype)
        if _suits(variant, product, target)
        for copies in _copies(variant, product)
    ]
    quickest = math.inf
    for variant, copies, copying, kernel in sorted(options, key=lambda o: o[2] + o[3].least):
        if copying + kernel.least >= within * quickest:
            return
        for count in _splits(variant, product, target.speeds.spec.multiprocessors):
            yield (way := Way(copying + kernel.with_parts(count), variant, count, copies))
            quickest = min(quickest, way.nanoseconds)


def needs_float32(product: Product, target: Target) -> bool:
    """Whether it is of bfloat16, on a GPU whose tensor cores do not take that."""
    return bfloat16.is_one(product.dtype) and target.speeds.spec.arch < AMPERE.number


@functools.lru_cache(maxsize=4096)
def best(product: Product, target: Target) -> Way:
    if needs_float32(product, target):
        product = product._replace(dtype=_FLOAT32)
    return min(ways(product, target, within=1), key=lambda way: way.nanoseconds)
