"""Words for an access outside its array. The cure depends on how the thread came to make it."""

import itertools
import math
import re

from ....display.numerals import counted
from ..engine.batch import Batch
from ..engine.events import Finding, Rule
from ..engine.regions import Region
from .indexing import Follower, Overflow, Rerun
from .naming import Namer, Words, by, listed

RULES = (Rule.INSIDE_ARRAY, Rule.INSIDE_AXIS)
_MOST_SIZES = 8  # of a kernel's arguments, whose products are tried


def investigate(f: Finding, rerun: Rerun) -> None:
    """Add to a finding the overflow that caused it, or else the guards that let it happen."""

    def mistake(finding: Finding) -> object:  # another run has regions of its own
        return finding.rule, finding.line, finding.region and finding.region.name

    def has_happened(batch: Batch) -> bool:
        return mistake(f) in map(mistake, batch.run.findings.values())

    thread = Follower(f.thread, has_happened).follow(rerun)
    if not f.region or not (operands := thread.operands):
        return
    if f.rule is Rule.INSIDE_AXIS:
        operands = [operands[axis := f.facts["axis"]]]
        place, limit = f.facts["indices"][axis], f.facts["extents"][axis]
    else:
        place, limit = f.facts["offset"], f.region.size
    for operand in operands:
        if operand.overflow and 0 <= place + operand.excess < limit:
            f.facts |= {"overflow": operand.overflow, "quoted": [operand.overflow.line]}
            return
    if f.rule is Rule.INSIDE_ARRAY and place < 0 <= place + (f.region.itemsize << 32) < limit:
        f.facts["overflow"] = Overflow(0, "the index", 32)  # as in iterations that a sample skips
        return
    indices = frozenset().union(*(operand.indices for operand in operands))
    guards = [
        g for g in thread.guards() if g.comparisons and (g.indices & indices or not g.indices)
    ]
    # A matrix is guarded only if the row and the column are each below some limit.
    tests = [c for g in guards for c in g.comparisons if c.is_below or len(f.region.shape) < 2]
    tested = frozenset().union(*(comparison.origin.indices for comparison in tests))
    if f.region.space == "global" and indices <= tested:
        f.facts["guards"] = f.facts["quoted"] = sorted({guard.line for guard in guards} - {0})


def block_cure(namer: Namer, tile: Region) -> str:
    """For a tile that does not match the block."""
    block = namer.block[: 3 if namer.block[2] > 1 else 2 if namer.block[1] > 1 else 1]
    return (
        f"the launch has blocks of {by(block, 'thread')}, but {tile.name} is {by(tile.shape)}. "
        "Launch the block that the tile was written for, or change the tile's size to match."
    )


def fragment_cure(namer: Namer, f: Finding) -> str:
    """For a WMMA call that strays from its tile."""
    if not f.region or not re.search("(load|store)_matrix_sync", namer.code(f.line)):
        return ""
    rows = f", which is {f.region.shape[-1]:,}" if len(f.region.shape) > 1 else ""
    return (
        f"check the fragment's corner, and its leading dimension. That must be the number of "
        f"elements from one row of {f.region.name} to the next{rows}."
    )


def _overflow_cure(namer: Namer, overflow: Overflow) -> str:
    line, expression, bits = overflow
    place = f", on line {line}," if line else ""
    widen = "int64(i) * n" if namer.is_python else "(size_t)i * n"
    return (
        f"{expression}{place} overflows a {bits}-bit integer. Compute the index in 64 bits: widen "
        f"an operand before the arithmetic, as in `{widen}`, and keep the result in a 64-bit "
        "variable."
    )


def _private_cure(namer: Namer, region: Region) -> str:
    """For shared and local memory."""
    if region.is_dynamic and not region.size:
        return "give the launch the array's size, with shared_bytes."
    if region.is_dynamic and region.reach >= region.size * max(region.itemsize, 2):
        return "shared_bytes counts bytes, not elements: multiply by the size of one element."
    if region.is_dynamic:
        return (
            "check the index. If it is right, raise shared_bytes, which counts the bytes of all "
            "that the kernel keeps there."
        )
    if region.space == "local":
        return "check the loop's bounds against the array's size."
    if region.shape and namer.threads > math.prod(region.shape):
        return f"{block_cure(namer, region)} If they are meant to differ, check the index."
    return (
        "index a tile by the thread's place in its block, not by its row or column in the "
        "matrix, and launch the shape of block that the kernel expects."
    )


def _products(namer: Namer) -> dict[int, str]:
    """The sizes that the arguments could describe, each with its formula, such as "M * N"."""
    names = list(namer.sizes)[:_MOST_SIZES]
    choices = (itertools.combinations_with_replacement, itertools.combinations)
    return {
        math.prod(namer.sizes[name] for name in factors): " * ".join(factors)
        for choose, count in itertools.product(choices, (3, 2, 1))
        for factors in choose(names, count)
    }


def _is_described(namer: Namer, region: Region) -> bool:
    """Whether the launch passes the array's true size."""
    if len(region.shape) > 1 and set(region.shape) - set(namer.sizes.values()):
        return region.size // region.itemsize in namer.sizes.values() and 1 not in region.shape
    return region.size // region.itemsize in _products(namer)


def _limit_kept(namer: Namer, region: Region) -> str:
    """The larger size that the kernel keeps within, such as "M * N = 64"; or ""."""
    needs = region.reach // region.itemsize
    if needs <= region.size // region.itemsize:
        return ""
    if formula := _products(namer).get(needs):
        return f"{formula} = {needs:,}"
    if len(namer.sizes) == 1 and (size := max(namer.sizes.values())) >= needs:
        return f"{next(iter(namer.sizes))} = {size:,}"
    return ""


def _shift(f: Finding, region: Region) -> int:
    """If the kernel uses as many elements as a vector has, but starts too late: by how many."""
    starts = [low for low, _ in region.spans.values()]
    if len(region.shape) > 1 or not (starts or region.size == region.itemsize):
        return 0
    first = min(starts, default=f.facts.get("offset", region.reach - region.itemsize))
    return first // region.itemsize if region.reach - first == region.size else 0


def _global_cure(namer: Namer, f: Finding, region: Region) -> str:
    name, guards = region.name, f.facts.get("guards")
    is_given = bool(region.allocation and region.allocation.is_given)
    limit = _limit_kept(namer, region)
    if guards and (shift := _shift(f, region)) > 0:
        return (
            f"the kernel uses as many elements as {name} has, but starts at {name}[{shift}] and "
            f"not at {name}[0]. Subtract {shift} from the index, or else tighten the guard."
        )
    if limit and not is_given and not _is_described(namer, region):
        return (
            f"the launch passes {limit}, and the kernel keeps within that. It is {name} "
            "that is too short: allocate more, or pass its true size."
        )
    if guards:
        lets = "the conditions on lines {} let" if guards[1:] else "the condition on line {} lets"
        allows = f", and the kernel goes up to {limit}" if limit else ""
        cure = (
            f"{lets.format(listed(guards))} this thread through{allows}. Check that each limit "
            f"is that of {name}, and check the index itself."
        )
        if is_given:
            return f"{cure} The check sets the size of {name}, so look at the sizes you pass too."
        if limit or not _is_described(namer, region):
            cure += f" If those are right, {name} is too short: allocate more, or pass its size."
        return cure
    return _guard_cure(region)


def _guard_cure(region: Region | None) -> str:
    if region and len(region.shape) < 2:
        return "test the index against the array's length first, and check the length you pass."
    return (
        "test the row and the column, each against its own limit, before this access. "
        "If you do, check the index itself: each matrix has its own row length."
    )


def _cure(namer: Namer, f: Finding) -> str:
    if overflow := f.facts.get("overflow"):
        return _overflow_cure(namer, overflow)
    if namer.program.language == "triton":
        return (
            "give this access a `mask=` that is false for every offset outside the tensor. If it "
            "has one, check its limits, the strides and the grid."
        )
    if not (region := f.region) or region.space in ("const", "param"):
        return _guard_cure(region)
    if region.space == "shared" and f.facts.get("is_bulk"):
        return (
            "a bulk copy moves its whole box, or all the bytes that it is given. Make the tile "
            "that large, and check where the copy starts. If it is in dynamic shared memory, "
            "check shared_bytes too."
        )
    fragment = "" if region.is_dynamic else fragment_cure(namer, f)
    if region.space == "global":
        return " Also ".join(filter(None, [fragment, _global_cure(namer, f, region)]))
    return fragment or _private_cure(namer, region)


def address(namer: Namer, f: Finding) -> Words:
    assert f.region
    region, offset, width = f.region, f.facts["offset"], f.facts["width"]
    last = offset + width - region.itemsize if 0 <= offset < region.size else offset
    has = counted(region.size // region.itemsize, "element")
    if len(region.shape) > 1:
        has += f" ({by(region.shape)})"
    elif region.is_dynamic:
        has += f" (the launch has shared_bytes={region.size})"
    return (
        f"{namer.deed(f)} {namer.element(region, last)}, but {namer.array(region)} has {has}.",
        "a GPU does not check indices. It uses whatever lies there, or stops the program.",
        _cure(namer, f),
    )


def index(namer: Namer, f: Finding) -> Words:
    axis, extents = f.facts["axis"], f.facts["extents"]
    name = f.facts["member"] or (f.region.name if f.region else "an array")
    uses = f"{namer.who(f.thread)} uses {namer.subscript(name, f.facts['indices'])}"
    if f.facts["member"]:
        return (
            f"{uses}, but {name} is only {by(extents, 'element')}.",
            "a GPU does not check indices. This one lands in another row or another member.",
            "check the index against the member's own size, or make the member larger.",
        )
    which = "index" if len(extents) == 1 else f"{('first', 'second', 'later')[min(axis, 2)]} index"
    return (
        f"{uses}, but the {which} of {name} must be at least 0 and less than {extents[axis]}.",
        "a GPU does not check indices. This one lands in another row, or outside the array.",
        _cure(namer, f),
    )
