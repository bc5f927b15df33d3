"""Which of the course's kernels suits a product and a GPU, and how it is launched."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .. import bfloat16
from ..compiler.architectures import AMPERE
from ..launch.arrays import DeviceArray, workspace
from ..launch.kernel import cdiv
from ..runtime.memory import Buffer
from . import costs, parts, vectors
from .catalog import launcher
from .forms import Layout, Product
from .parts import Copies, Run
from .speeds import Target
from .variants import Variant, variants

_PLAIN_ONLY = ("pipelined", "stream_k", "persistent")  # which take no layouts, and no parts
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


def _suits(variant: Variant, product: Product, target: Target) -> bool:
    speeds, dtype = target.speeds, product.dtype
    if variant.shared_bytes > target.most_shared_bytes:
        return False
    if variant.name in _PLAIN_ONLY and product.stack > 1:
        return False
    if variant.file.startswith("hopper/"):
        return target.runs_hopper and product.stack == 1 and product.K > 0
    if variant.name == "mma_stages":
        is_worthwhile = dtype.itemsize == 2 or speeds.float64 >= _FAST_DOUBLES
        return speeds.spec.arch >= AMPERE.number and is_worthwhile
    return True


def _copies(variant: Variant, product: Product) -> list[Copies]:
    """The choices of inputs to copy: so as to transpose them, or to line their rows up."""
    transposed = product.a.is_transposed, product.b.is_transposed
    wide_a, wide_b, wide_c = product.is_wide(parts.run_of(variant.name, product))
    if not product.K:
        return [] if variant.name in _PLAIN_ONLY else [(False, False)]
    if variant.name == "persistent":
        return [transposed] if wide_a and wide_b and wide_c and not any(transposed) else []
    if variant.name in _PLAIN_ONLY:
        return [transposed]
    best_a, best_b, _ = product.is_wide(parts.padding_of(variant.name, product))
    is_narrow = variant.name in parts.NARROW
    of_a = {not (wide_a or is_narrow), not best_a}  # what it needs, and what it would like
    return [(a, b) for a in of_a for b in {not (wide_b or is_narrow), not best_b}]


def _after(copies: Copies, variant: Variant, product: Product) -> tuple[bool, ...]:
    """Which of the matrices have rows that suit the kernel best, once those copies are made."""
    if variant.name == "persistent":
        return product.is_wide(parts.BOX)[:2]
    if variant.name in _PLAIN_ONLY:
        a, b = Layout() if copies[0] else product.a, Layout() if copies[1] else product.b
        return product._replace(a=a, b=b).is_wide(product.run)
    wide_a, wide_b, _ = product.is_wide(parts.padding_of(variant.name, product))
    return wide_a or copies[0], wide_b or copies[1]


def _splits(variant: Variant, product: Product, units: int) -> set[int]:
    """The numbers of parts that are worth a thought."""
    if variant.name in _PLAIN_ONLY:
        return {1}
    (BM, BN, BK), (M, N, K, *_) = variant.tile, product
    tiles = product.stack * cdiv(M, BM) * cdiv(N, BN)
    most = min(K // _LEAST_PART, _SUMS_EACH * units // (product.stack * M * N))
    wanted = {min(blocks * units // tiles, most) for blocks in _BLOCKS_EACH}
    return {1} | {parts.whole_parts(cdiv(K, BK), count) for count in wanted if count > 1}


@functools.cache
def _for_type(name: str) -> list[Variant]:
    return [variant for variant in variants() if name in variant.types]


def _copied_bytes(variant: Variant, product: Product, copies: Copies) -> list[int]:
    run = 1 if variant.name in _PLAIN_ONLY else parts.padding_of(variant.name, product)
    return [
        rows * cdiv(cols, run) * run * product.dtype.itemsize
        for (rows, cols), is_copied in zip(product.stored, copies, strict=True)
        if is_copied
    ]


def way_of(variant: Variant, product: Product, count: int, copies: Copies, target: Target) -> Way:
    speeds, is_wide = target.speeds, _after(copies, variant, product)
    copying = sum(costs.copying(size, speeds) for size in _copied_bytes(variant, product, copies))
    time = costs.multiplying(variant, product, count, is_wide, speeds)
    return Way(copying + time, variant, count, copies)


def ways(product: Product, target: Target) -> Iterator[Way]:
    """Every way that this GPU could do a product."""
    for variant in _for_type(product.dtype.name):
        for copies in _copies(variant, product) if _suits(variant, product, target) else ():
            if sum(_copied_bytes(variant, product, copies)) <= _MOST_COPIED:
                for count in _splits(variant, product, target.speeds.spec.multiprocessors):
                    yield way_of(variant, product, count, copies, target)


def prepare(way: Way, product: Product, target: Target) -> Run:
    """Compile what a way needs, and return a function that makes its launches."""
    variant, dtype = way.variant, product.dtype
    types = {} if variant.name == "persistent" else {"T": parts.c_type(dtype)}
    if variant.name in _PLAIN_ONLY:
        launch = launcher(variant.file, **types, **variant.settings)
        copiers = (
            parts.copier(cols, rows, 1, dtype, transposes=True) if is_copied else None
            for (rows, cols), is_copied in zip(product.stored, way.copies, strict=True)
        )
        return parts.with_copies(lambda *buffers: launch(*map(DeviceArray, buffers)), *copiers)
    if variant.name != "split_k":
        types["OUT"] = types["T"]
    make = functools.partial(parts.course_kernel, variant.file, **types, **variant.settings)
    blocks_each = costs.blocks_each(variant, target.speeds)
    return parts.prepare(make, variant.name, product, way.parts, way.copies, blocks_each)


def _through_float32(product: Product, target: Target) -> Run:
    """For bfloat16 on a GPU whose tensor cores do not take it."""
    a, b = (layout._replace(starts_aligned=True) for layout in (product.a, product.b))
    run = plan(product._replace(dtype=_FLOAT32, a=a, b=b, c_starts_aligned=True), target)

    def convert(source: Buffer, result: Buffer) -> Buffer:
        if source.size:
            cols = source.shape[-1]
            parts.repacker(source.size // cols, cols, cols, (source.dtype, result.dtype))(
                source, result
            )
        return result

    def widened(a: Buffer, b: Buffer, out: Buffer) -> None:
        wide_a, wide_b, wide_out = (workspace(x.shape, _FLOAT32, like=x) for x in (a, b, out))
        run(convert(a, wide_a), convert(b, wide_b), wide_out)
        convert(wide_out, out)

    return widened


def _needs_float32(product: Product, target: Target) -> bool:
    return bfloat16.is_one(product.dtype) and target.speeds.spec.arch < AMPERE.number


@functools.lru_cache(maxsize=1024)
def best(product: Product, target: Target) -> Way:
    if _needs_float32(product, target):
        product = product._replace(dtype=_FLOAT32)
    return min(ways(product, target), key=lambda way: way.nanoseconds)


@functools.lru_cache(maxsize=1024)  # the same product comes again and again
def plan(product: Product, target: Target) -> Run:
    """The launches of a product that is not empty."""
    M, N, K, dtype, a, b, *_ = product
    if _needs_float32(product, target):
        return _through_float32(product, target)
    if product.stack == 1 and dtype.itemsize > 2:
        is_aligned, spec = a.starts_aligned and b.starts_aligned, target.speeds.spec
        if N == 1 and not a.is_transposed:
            return vectors.prepare(M, K, dtype, is_aligned, spec)
        if M == 1 and b.is_transposed:
            rows_of_b = vectors.prepare(N, K, dtype, is_aligned, spec)
            return lambda a, b, out: rows_of_b(b, a, out)
    return prepare(best(product, target), product, target)
