"""Learn a site's pattern: where a warp's lanes are, from the lowest of them.

The next warp, or the next iteration, nearly always has the same pattern at another place. Then one
comparison of two vectors recognises it, and the bounds of all its lanes are tested as one number.

No address is trusted. A site remembers the regions that it has used, as ranges of the addresses
that are aligned and in bounds. For any other address it asks Python, which may know of no region.
"""

import functools
from typing import Any

import numpy as np

from ....runtime.specs import WARP
from ...ptx.values import U32, U64
from ..engine.regions import SHARED_WINDOW
from .records import (
    ALIKE,
    ALL_LANES,
    CONTEXT,
    HALF,
    IN_LINE,
    LANES,
    SCATTERED,
    SITE,
    WAY,
    WAYS,
    half_of,
)
from .tracing import Function, Library, Record, Value, joined

ODD = np.random.default_rng(0).integers(2**64, size=HALF + 2, dtype=U64) | 1  # for hashing


def mixed(bits: Any) -> Any:
    bits = (bits ^ bits >> 32) * ODD[-1]
    return bits ^ bits >> 29


def slot(position: Value, site: Record) -> Value:
    """Which of the aligned positions it is. A crooked one gives a huge number."""
    return position.intrinsic("fshr", position, site["shift"].astype(position.dtype))


def _find_way(f: Function, context: Record, site: Record, lowest: Value) -> Record:
    search = f.loop(site.at("ways"))
    way = Record(f, search.values[0], WAY)
    is_outside = slot(lowest - way["lowest"].astype(lowest.dtype), site) >= way["count"]
    onward = way.address + WAY.itemsize
    is_last = onward == site.at("ways") + WAYS * WAY.itemsize
    with f.when(is_outside & is_last, is_rare=True):  # noqa: SIM117
        with f.when(f.call(context["find"], site.address, lowest.astype(U64)) == 0):
            f.leave(0)
    f.repeat(search, is_outside, np.where(is_last, site.at("ways"), onward))
    return way


def _note_form(f: Function, site: Record, offsets: Any, mask: Value) -> None:
    upper: Any = np.where(mask >> HALF != 0, mask >> HALF << HALF, mask)
    firsts = mask.lowest_bit(), upper.lowest_bit()
    starts = [f.load(site.at("offsets") + 4 * lane, U32) for lane in firsts]
    site["starts"] = joined(starts)
    apart = offsets - joined([start.spread(HALF) for start in starts])
    is_alike, is_in_line = (
        (apart == wanted).packed() | ~mask == ALL_LANES
        for wanted in (0, LANES % HALF * site["unit"])
    )
    for lanes in (half_of(mask, 0), half_of(mask, 1)):
        is_in_line = is_in_line & ((lanes == 0) | (lanes == 2**HALF - 1))
    site["form"] = np.where(is_in_line, IN_LINE, np.where(is_alike, ALIKE, SCATTERED))


@functools.cache
def learner(is_short: bool) -> Library:
    """Its function takes a context, a site, lane 0's address, and a mask.

    The site's `shape` has the other addresses. The pattern is of the first lane of the mask, and of
    all that are near it. The function returns whether those are aligned and in bounds.
    """
    dtype, near = (U32, SHARED_WINDOW - 2) if is_short else (U64, 31)  # bits
    f = Function("learn", (U64, 1), (U64, 1), (dtype, 1), (U32, 1))
    context, site = Record(f, f.args[0], CONTEXT), Record(f, f.args[1], SITE)
    head, mask, site["mask"] = f.args[2], f.args[3], 0
    origin = f.load(site.at("shape") + dtype.itemsize * mask.lowest_bit(), dtype) - (1 << near)
    apart = f.load(site.at("shape"), dtype, WARP) - origin
    with f.section() as done:
        with f.when(apart.reduce("or") >> near + 1 == 0):
            site["mask"] = mask
            f.jump(done)
        site["mask"] = mask & (apart >> near + 1 == 0).packed()
    mask, site["mask"] = site["mask"], 0
    offsets: Any = np.where(mask.unpacked(), apart.astype(U32), 1 << near)
    low, high, crooked = map(offsets.reduce, ("umin", "umax", "or"))
    site["offsets"], site["extent"] = offsets - low, high - low
    way = _find_way(f, context, site, lowest := head + origin + low)
    count = way["count"].view("i8") - (site["extent"] >> site["shift"]).view("i8")
    position = lowest - way["lowest"].astype(dtype)
    is_crooked = crooked & (np.uint32(1) << site["shift"]) - 1 != 0
    with f.when(is_crooked | (slot(position, site).astype("i8") >= count), is_rare=True):
        f.leave(0)
    site["way"], site["count"], site["to_position"] = way.address, count, position - head
    with f.when(way["stride"] != 0):
        site.add("offsets", LANES * way["stride"])
    _note_form(f, site, site["offsets"], mask)
    with f.when(way["is_hashed"] != 0):
        digest = mixed(site["offsets"].view(U64) + ODD[:HALF]).reduce("add")
        salt = mixed(site.address * ODD[-2] + way["window"]) + mask
        site["digest"] = mixed(digest + mixed(salt))
    site["mask"] = mask
    f.leave(1)
    return Library([f])
