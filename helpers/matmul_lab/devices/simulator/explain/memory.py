"""Words for faults of memory. Not all are the kernel's: some lie in its launch, or its arrays."""

import itertools
import math
import re

from ..events import Finding, Rule
from ..memory import Region
from .naming import VERBS, Namer, Words

_MORE_THAN_PADDING = 1.5  # a tile with this many slots for each thread was meant for another block


def _by(axes: tuple[int, ...]) -> str:
    return " x ".join(map(str, axes))


def _block_cure(namer: Namer, tile: Region) -> str:
    """For a tile that does not match the block."""
    block = namer.block[: 3 if namer.block[2] > 1 else 2 if namer.block[1] > 1 else 1]
    return (
        f"the launch has blocks of {_by(block)} threads, but {tile.name} is {_by(tile.shape)}. "
        "Launch the block that the tile was written for, or change the tile's size to match."
    )


def _size_given(namer: Namer, region: Region) -> str:
    """The arguments that describe a larger array than this one, such as "M * N = 64"; or ""."""
    has, needs = region.size // region.itemsize, region.reach // region.itemsize
    products = {
        math.prod(namer.sizes[name] for name in names): " * ".join(names)
        for count in (3, 2, 1)
        for names in itertools.combinations_with_replacement(list(namer.sizes)[:8], count)
    }
    if has in products or needs <= has:
        return ""
    if needs in products:
        return f"{products[needs]} = {needs:,}"
    bounds = [f"{name} = {size:,}" for name, size in namer.sizes.items() if size >= needs]
    return bounds[0] if len(bounds) == len(namer.sizes) == 1 else ""


def _bounds_cure(namer: Namer, region: Region | None) -> str:
    if region and region.is_dynamic and not region.size:
        return "give the launch the array's size, with shared_bytes."
    if region and region.is_dynamic and region.reach >= region.size * max(region.itemsize, 2):
        return "shared_bytes counts bytes, not elements: multiply by the size of one element."
    if region and region.is_dynamic:
        return (
            "check the index. If it is right, raise shared_bytes, which counts the bytes of all "
            "that the kernel keeps there."
        )
    if region and region.space == "shared":
        if region.shape and namer.threads > math.prod(region.shape):
            return f"{_block_cure(namer, region)} If they are meant to differ, check the index."
        return (
            "index a tile by the thread's place in its block, not by its row or column in the "
            "matrix, and launch the shape of block that the kernel expects."
        )
    if region and region.space == "local":
        return "check the loop's bounds against the array's size."
    if region and region.space == "global" and (given := _size_given(namer, region)):
        return (
            f"the launch passes {given}, and the kernel keeps within that. It is {region.name} "
            "that is too short: allocate more, or pass its true size."
        )
    if region and len(region.shape) < 2:
        return "test the index against the array's length first, and check the length you pass."
    return (
        "test the row and the column, each against its own limit, before this access. "
        "If you do, check the index itself: each matrix has its own row length."
    )


def _longer_peer(namer: Namer, f: Finding) -> str:
    """A word on another array whose length the kernel has kept to, in place of this one's."""
    assert f.region
    axis, name, shape = f.facts["axis"], f.region.name, f.region.shape
    if f.region.space != "global" or len(shape) > 1:
        return ""
    for other, theirs in {
        **namer.shapes,
        **{n: (size,) for n, size in namer.sizes.items()},
    }.items():
        if theirs == (f.facts["highest"] + 1,) and theirs[axis] > shape[axis]:
            return (
                f" The kernel keeps within the {theirs[0]:,} of {other}. If that is right, it is "
                f"{name} that is too short: allocate more."
            )
    return ""


def _unwritten_cure(namer: Namer, f: Finding) -> str:
    assert f.region
    region = f.region
    slots = region.size // region.itemsize
    if region.space == "const":
        return (
            f'fill it before the launch, with {namer.program.name}.variable("{region.name}")'
            ".set(values). A cudaMemcpyToSymbol in the source's host code is not run."
        )
    if region.space == "global" and region.original is None:  # the kernel only reads it
        if written := f.facts["written"]:
            return (
                f"{region.name} is an input, and only {written:,} of its {slots:,} elements were "
                "written before this launch. Look at the kernel or the copy that was to fill it."
            )
        return (
            f"{region.name} is an input, and nothing was ever put in it. Copy its values to the "
            "device with lab.to_device, in place of lab.empty."
        )
    if region.space == "global":
        return "add up in a variable that starts at 0 and store it once, or clear the array first."
    if region.space == "local" and re.search(r"\b(mma|store_matrix)_sync", namer.code(f.line)):
        return "set every fragment first, with fill_fragment or load_matrix_sync."
    if not region.shape and not region.is_dynamic:
        return f"give {region.name} a value before it is read."
    if region.space == "local":
        return (
            "set every element before it is read or added to. Each thread has its own copy of "
            f"{region.name}: if other threads are meant to fill it, declare it in shared memory."
        )
    outgrows = len(region.shape) == 2 and min(region.shape) > max(namer.block)
    is_larger = region.shape and (outgrows or slots >= namer.threads * _MORE_THAN_PADDING)
    if is_larger and f.facts["written"] == namer.threads:
        return (
            f"each thread stores one slot, and the rest stay empty: {_block_cure(namer, region)} "
            "If they are meant to differ, let each thread fill several slots in a loop."
        )
    return (
        "store something in every slot that is read. Where a tile hangs over the edge of the "
        "matrix, store a zero instead of skipping the slot. If this slot should not be read at "
        "all, check the index."
    )


def address(namer: Namer, f: Finding) -> Words:
    assert f.region
    region, offset, width = f.region, f.facts["offset"], f.facts["width"]
    does = f"{namer.who(f.thread)} {VERBS[f.facts['verb']]}"
    if f.rule is Rule.ALIGNED:
        return (
            f"{does} {width} bytes at once from {namer.element(region, offset)} on, which is "
            f"{(offset + region.start) % width} bytes past a multiple of {width}.",
            f"a GPU moves {width} bytes at once only if the address is a multiple of {width}.",
            "use the wide access only where every row starts at such an address, and take "
            "one element at a time otherwise.",
        )
    last = offset + width - region.itemsize if 0 <= offset < region.size else offset
    has = f"{region.size // region.itemsize:,} element{'s' * (region.size != region.itemsize)}"
    if len(region.shape) > 1:
        has += f" ({' x '.join(map(str, region.shape))})"
    elif region.is_dynamic:
        has += f" (the launch has shared_bytes={region.size})"
    return (
        f"{does} {namer.element(region, last)}, but {region.name} has {has}.",
        "a GPU does not check indices. It uses whatever lies there, or stops the program.",
        _bounds_cure(namer, region),
    )


def index(namer: Namer, f: Finding) -> Words:
    name, extents = f.region.name if f.region else "an array", f.facts["extents"]
    axis = f.facts["axis"]
    which = "index" if len(extents) == 1 else f"{('first', 'second', 'later')[min(axis, 2)]} index"
    return (
        f"{namer.who(f.thread)} uses {namer.subscript(name, f.facts['indices'])}, but the "
        f"{which} of {name} must be at least 0 and less than {extents[axis]}.",
        "a GPU does not check indices. This one lands in another row, or outside the array.",
        _bounds_cure(namer, f.region) + (_longer_peer(namer, f) if f.region else ""),
    )


def wild(namer: Namer, f: Finding) -> Words:
    return (
        f"{namer.who(f.thread)} {VERBS[f.facts['verb']]} an address that belongs to no array.",
        "the pointer is null, was never set, or was moved very far.",
        "trace the pointer back to the array that it should point into.",
    )


def not_shared(namer: Namer, f: Finding) -> Words:
    assert f.region
    return (
        f"{namer.who(f.thread)} has ldmatrix read {f.region.name}, in {f.region.space} memory.",
        "ldmatrix can read only shared memory.",
        "copy the tile to a __shared__ array, and load the fragments from there.",
    )


def unwritten(namer: Namer, f: Finding) -> Words:
    assert f.region
    why = (
        f"{f.region.space} memory is not cleared for you. It often holds zeros, so the answer "
        "can be right today and wrong tomorrow."
    )
    if f.region.space == "const":
        why = "a __constant__ variable with no initializer holds only zeros, until it is set."
    element = namer.element(f.region, f.facts["offset"])
    return (
        f"{namer.who(f.thread)} reads {element}, which nothing has written.",
        why,
        _unwritten_cure(namer, f),
    )
