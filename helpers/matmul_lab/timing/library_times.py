"""Estimate the time of one of cuBLAS's products from those that a recording has."""

import math
import re
from collections.abc import Iterable

from ..host.matrices import Product
from ..runtime.rates import Rates
from .recordings import Entry

# The recorded type that stands for each, and how many times as long it takes on tensor cores.
_STAND_INS = {"bfloat16": ("float16", 1.0), "tf32": ("float16", 2.0), "int8": ("float16", 0.5)}


def product_seconds(product: Product, entries: Iterable[Entry], rates: Rates) -> float:
    """The rate of the recorded product that is nearest in shape, or else memory's own limit."""
    name, slowness = _STAND_INS.get(product.precision, (product.precision, 1.0))
    label = re.compile(rf"matmul {name} cuBLAS \((\d+), (\d+), (\d+)\)")
    recorded = {
        tuple(map(int, found.groups())): entry["seconds"][0]
        for entry in entries
        if (found := label.fullmatch(entry.get("what", "")))
    }
    shape, launch = (product.batch * product.m, product.n, product.k), rates.launch_us / 1e6
    moving = product.nbytes / (rates.dram_read_gb_per_s * 1e9)
    if 1 in shape or not recorded:
        return launch + moving
    logs = list(map(math.log, shape))
    nearest = min(recorded, key=lambda other: math.dist(logs, list(map(math.log, other))))
    working = (recorded[nearest] - launch) * slowness * math.prod(shape) / math.prod(nearest)
    return launch + max(working, moving)
