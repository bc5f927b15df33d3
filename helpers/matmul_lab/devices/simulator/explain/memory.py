"""Words for faults of memory. Not all are the kernel's: some lie in its launch, or its arrays."""

import re

from ....display.numerals import counted
from ..engine.events import Finding
from .bounds import block_cure, fragment_cure
from .naming import Namer, Words

_MORE_THAN_PADDING = 1.5  # a tile with this many slots for each thread was meant for another block


def _unwritten_cure(namer: Namer, f: Finding) -> str:
    assert f.region
    region = f.region
    slots = region.size // region.itemsize
    if f.facts["is_barrier"]:
        return "have one thread initialise the barrier, and pass __syncthreads() before its use."
    if region.space == "const":
        return (
            f'fill it before the launch, with {namer.program.name}.variable("{region.name}")'
            ".set(values). A cudaMemcpyToSymbol in the source's host code is not run."
        )
    if region.space == "global" and region.original is None:  # the kernel only reads it
        if written := f.facts["written"]:
            return (
                f"{region.name} is an input, and only {written:,} of its {slots:,} elements "
                f"{'was' if written == 1 else 'were'} written before this launch. "
                "Look at the kernel or the copy that was to fill it."
            )
        return (
            f"{region.name} is an input, and nothing was ever put in it. Copy its values to the "
            "device with lab.to_device, in place of lab.empty."
        )
    if region.space == "global":
        return "add up in a variable that starts at 0 and store it once, or clear the array first."
    if region.space == "local" and re.search(r"\b(mma|store_matrix)_sync", namer.code(f.line)):
        return "set every fragment first, with fill_fragment or load_matrix_sync."
    if region.space == "local" and "wgmma" in namer.code(f.line):
        return "start the sums at zero, or let the first wgmma replace them, with a scale-d of 0."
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
            f"each thread stores one slot, and the rest stay empty: {block_cure(namer, region)} "
            "If they are meant to differ, let each thread fill several slots in a loop."
        )
    if fragment := fragment_cure(namer, f):
        return f"{fragment} If both are right, store a zero in each slot that is now skipped."
    return (
        "store something in every slot that is read. Where a tile hangs over the edge of the "
        "matrix, store a zero instead of skipping the slot. If this slot should not be read at "
        "all, check the index."
    )


def misaligned(namer: Namer, f: Finding) -> Words:
    assert f.region
    address, width = f.region.start + f.facts["offset"], f.facts["width"]
    return (
        f"{namer.deed(f)} {width} bytes at once from {namer.target(f)} on, which is "
        f"{counted(address % width, 'byte')} past a multiple of {width}.",
        f"a GPU moves {width} bytes at once only if the address is a multiple of {width}.",
        "use the wide access only where every row starts at such an address, and take "
        "one element at a time otherwise.",
    )


def wild(namer: Namer, f: Finding) -> Words:
    return (
        f"{namer.deed(f)} an address that belongs to no array.",
        "the pointer is null, was never set, or was moved very far.",
        "trace the pointer back to the array that it should point into.",
    )


def not_shared(namer: Namer, f: Finding) -> Words:
    assert f.region
    name = f.facts["name"]
    return (
        f"{namer.who(f.thread)} gives {name} {f.region.name}, in {f.region.space} memory.",
        f"{name} can reach only shared memory.",
        "keep what it works on in a __shared__ array, and give it an address there.",
    )


def fragment_space(namer: Namer, f: Finding) -> Words:
    assert f.region
    return (
        f"{namer.who(f.thread)} passes {f.region.name}, which is in {f.region.space} memory, to "
        "load_matrix_sync or store_matrix_sync.",
        "a whole warp moves a fragment, and WMMA can use only shared or global memory. An array "
        "that is declared in a kernel is local: each thread has its own.",
        "keep the tile in a `__shared__ __align__(32)` array, which the lanes fill between them, "
        "and call __syncwarp() between filling it and reading it.",
    )


def unwritten(namer: Namer, f: Finding) -> Words:
    assert f.region
    why = (
        f"{f.region.space} memory is not cleared for you. It often holds zeros, so the answer "
        "can be right today and wrong tomorrow."
    )
    if f.region.space == "const":
        why = "a __constant__ variable with no initializer holds only zeros, until it is set."
    what = f"{namer.who(f.thread)} reads {namer.target(f)}, which nothing has written."
    return what, why, _unwritten_cure(namer, f)
