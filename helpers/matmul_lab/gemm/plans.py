"""Turn the way that was chosen for a product into its launches, and remember them."""

import functools

import numpy as np

from ..launch.arrays import DeviceArray, workspace
from ..runtime.memory import Buffer
from . import choice, costs, parts, pieces, vectors
from .catalog import launcher_for
from .forms import Product
from .parts import Run
from .sources import course_kernel
from .speeds import Target
from .variants import PLAIN_ONLY


def prepare(way: choice.Way, product: Product, target: Target) -> Run:
    """Compile what a way needs, and return a function that makes its launches."""
    variant, dtype = way.variant, product.dtype
    types = {"T": parts.c_type(dtype)}
    if variant.name in PLAIN_ONLY:
        launch = launcher_for(
            variant.file, course_kernel(variant.file, **types, **variant.settings)
        )
        copiers = (
            parts.copier(cols, rows, 1, dtype, transposes=True) if is_copied else None
            for (rows, cols), is_copied in zip(product.stored, way.copies, strict=True)
        )
        return parts.with_copies(lambda *buffers: launch(*map(DeviceArray, buffers)), *copiers)
    if variant.name != "split_k":
        types["OUT"] = types["T"]
    make = functools.partial(course_kernel, variant.file, **types, **variant.settings)
    blocks_each = costs.blocks_each(variant, target.speeds)
    return parts.prepare(make, variant.name, product, way.parts, way.copies, blocks_each)


def _through_float32(product: Product, target: Target) -> Run:
    """Widen the inputs, multiply them, and round the result."""
    float32 = np.dtype(np.float32)
    a, b = (layout._replace(starts_aligned=True) for layout in (product.a, product.b))
    run = plan(product._replace(dtype=float32, a=a, b=b, c_starts_aligned=True), target)

    def convert(source: Buffer, result: Buffer) -> Buffer:
        if source.size:
            cols, types = source.shape[-1], (source.dtype, result.dtype)
            parts.repacker(source.size // cols, cols, cols, types)(source, result)
        return result

    def widened(a: Buffer, b: Buffer, out: Buffer) -> None:
        wide_a, wide_b, wide_out = (workspace(x.shape, float32, like=x) for x in (a, b, out))
        run(convert(a, wide_a), convert(b, wide_b), wide_out)
        convert(wide_out, out)

    return widened


@functools.lru_cache(maxsize=4096)  # the same product comes again and again
def plan(product: Product, target: Target) -> Run:
    """The launches of a product that is not empty."""
    M, N, K, dtype, a, b, *_ = product
    if choice.needs_float32(product, target):
        return _through_float32(product, target)
    if product.stack == 1 and dtype.itemsize > 2:
        is_aligned, spec = a.starts_aligned and b.starts_aligned, target.speeds.spec
        if N == 1 and not a.is_transposed:
            return vectors.prepare(M, K, dtype, is_aligned, spec)
        if M == 1 and b.is_transposed:
            rows_of_b = vectors.prepare(N, K, dtype, is_aligned, spec)
            return lambda a, b, out: rows_of_b(b, a, out)
    plain = prepare(way := choice.best(product, target), product, target)
    if target.is_real and pieces.would_gain(product, target, way.nanoseconds):
        return pieces.prepare(product, target, plain)
    return plain
