"""The records that Python and the compiled code share."""

import enum
from typing import Any

import numpy as np

from ....runtime.specs import WARP
from .tracing import Record

PLANE = 4 * WARP  # bytes: a buffer has one word of every lane, then the next word
MOST_UNITS = 32  # that one call loads for each lane
WAYS = 4  # regions that a site remembers
SPACES = ("global", "shared", "local", "const", "param")
ALL_LANES, HALF = 2**WARP - 1, WARP // 2
LANES = np.arange(WARP, dtype=np.uint32)
# How the lanes of each half of a warp lie: at one address, one after another, or otherwise
ALIKE, IN_LINE, SCATTERED = range(3)


class Mode(enum.Enum):
    RESULTS = "computes the results"
    COUNTS = "computes them, and counts"
    OUTLINE = "screens for faults, and computes only what decides a branch or an address"
    SCREEN = "screens for faults, and computes everything"

    @property
    def screens(self) -> bool:
        return self in (Mode.OUTLINE, Mode.SCREEN)


def _record(*fields: tuple[str, str] | tuple[str, object, int]) -> np.dtype:
    """It is padded to whole cache lines, so vectors that come first are aligned."""
    packed = np.dtype(list(fields), align=True)
    layout = {name: place[:2] for name, place in (packed.fields or {}).items()}
    formats, offsets = zip(*layout.values(), strict=True)
    size = -(-packed.itemsize // 64) * 64
    return np.dtype({"names": [*layout], "formats": formats, "offsets": offsets, "itemsize": size})


# How one site's addresses lead into one region. A position counts bytes from the lowest address.
WAY = _record(
    ("least", "u8"),  # of the positions that have been used
    ("most", "u8"),
    ("lowest", "u8"),  # of the addresses that are aligned and in bounds
    ("count", "u8"),  # of them
    ("data", "u8"),  # where position 0 is in this process
    ("shadow", "u8"),  # and where its shadow is, if that matters
    ("stamps", "u8"),  # the region's STAMPS, if it is watched for races
    ("window", "u8"),
    ("stride", "u4"),  # from one thread's copy to the next, in local memory
    ("first", "u4"),  # position 0, in bytes from an aligned address at or before the region
    ("space", "u4"),
    ("is_watched", "u4"),  # whether a screen wants more of it than its bounds
    ("is_hashed", "u4"),  # whether patterns need a digest
    ("is_contested", "u4"),  # see `atomics`
    ("is_strict", "u4"),  # whether to read an unwritten bit here is suspect
)
# A place in the kernel that uses memory
SITE = _record(
    ("shape", "u8", WARP),  # the last warp's addresses, less lane 0's. Its pattern follows.
    ("offsets", "u4", WARP),  # of each lane, from the lowest. An idle lane's is harmless.
    ("starts", "u4", 2),  # the offset of each half's first running lane
    ("mask", "u4"),  # of the lanes that run; 0 if no pattern is known
    ("form", "u4"),
    ("extent", "u8"),  # the highest offset
    ("way", "u8"),
    ("to_position", "u8"),  # from lane 0's address to the lowest position
    ("count", "u8"),  # of the lowest positions at which every lane is in bounds
    ("digest", "u8"),
    ("units", "u4"),
    ("unit", "u4"),  # its bytes
    ("shift", "u4"),  # the zeros at the end of an aligned address
    ("loads", "u4"),  # the instructions that it stands for
    ("deltas", "u4", MOST_UNITS),  # of each unit, from the first
    ("ways", WAY, WAYS),
)
# Who has used each cell of a region, by the kind of access
STAMPS = _record(
    ("cells", "u8", 3),
    ("lines", "u8", 3),  # one stamp stands for a line of cells,
    ("is_split", "u8"),  # until its byte here is set
    ("locks", "u8"),  # if several workers share the region
    ("latest", "u8", 3),  # the time of the last access of each kind, in shared memory
    ("is_mixed", "u4"),  # whether accesses of two kinds come between the same barriers
    ("shift", "u4"),  # from bytes to cells
    ("is_global", "u4"),
)
# A warp's addresses, and how often they were seen
PATTERN = _record(
    ("offsets", "u4", WARP), ("key", "u8"), ("times", "u8"), ("site", "u8"), ("mask", "u4"),
    ("space", "u4"),
)  # fmt: skip
PATTERNS = 1 << 12  # that a worker holds
# Who has run a basic block from one state of `counts.overlap`. Each state has a row of these.
RUN = np.dtype([(name, "u8") for name in ("onward", "warps", "threads", "forks")])
# A `cp.async` that is in flight
COPY = _record(
    ("words", "u4", 4 * WARP), ("address", "u4", WARP), ("group", "i4", WARP), ("site", "u8"),
    ("land", "u8"), ("mask", "u4"),
)  # fmt: skip
COPIES = 128  # of one warp
# A warp's atomic. A place has the number of its space in its top two bits.
UPDATE = _record(
    ("places", "u8", WARP), ("operands", "u8", 2 * WARP), ("updater", "u8"), ("mask", "u4")
)
UPDATES = 1 << 14  # that a worker can log
# The start of a warp's frame. Its registers follow.
FRAME = _record(
    ("committed", "i4", WARP),  # groups of copies
    ("flops", "u8", WARP),
    ("loads", "u4", WARP),
    ("copies", "u8"),  # where its ring of them is
    ("thread", "u8"),  # the number of lane 0
    ("runs", "u8"),  # the row for its state
    ("oldest", "u4"),
    ("newest", "u4"),
    ("writers", "u4"),  # the lanes that have stored to global memory
    ("exists", "u4"),  # the lanes that are threads
)
TOTALS = ("max_thread_flops", "max_thread_loads", "barriers", "writing_threads")
SIGNATURES = 1 << 10
# All that one worker keeps
CONTEXT = _record(
    ("bits", "u4", 4 * MOST_UNITS * WARP),  # a buffer for shadows
    ("zeros", "u4", 4 * WARP),
    ("signature", "u8"),  # a hash of this block's use of shared memory
    ("epochs", "u8"),  # one more than the barriers that this block has passed
    ("steps", "i8"),  # the instructions of this block's warps
    ("fuel", "i8"),  # how many it may take. Python makes this negative to stop the worker.
    ("work", "i8"),  # of the blocks that have ended
    ("longest", "i8"),
    ("frame", "u8"),  # of the running warp
    ("block_start", "u8"),  # times: see `stamps`
    ("epoch_start", "u8"),
    ("warp_start", "u8"),
    ("now", "u8"),
    ("partner", "u8"),  # the stamp that an access may race with
    ("has_failed", "u4"),
    ("mixed", "u8"),  # the window of a region that has just been found to be so
    ("is_quick", "u4"),  # whether shared memory is only signed for
    ("rank", "u4"),  # of the loop's end that was passed last
    ("%ctaid.x", "u4"),
    ("%ctaid.y", "u4"),
    ("%ctaid.z", "u4"),
    ("has_turn", "u4"),  # see `atomics`
    ("log_end", "u8"),
    ("log_limit", "u8"),
    ("has_constants", "u4"),
    ("votes", "u4"),
    ("voted", "u4"),
    ("threads", "u4"),
    ("columns", "u4"),  # of the grid
    ("rows", "u4"),
    ("frames", "u8"),
    ("frames_end", "u8"),
    ("sites", "u8"),
    ("buffers", "u8"),
    ("private", "u8"),  # a block's shared and local memory, then their shadows
    ("fresh", "u8"),  # what those hold when a block starts
    ("private_bytes", "u8"),
    ("shared", "u8"),  # the first window of each kind, and how many there are
    ("shared_count", "u8"),
    ("local", "u8"),
    ("local_count", "u8"),
    ("find", "u8"),  # Python's functions
    ("flush", "u8"),
    ("follow", "u8"),
    ("take_turn", "u8"),
    ("runs", "u8"),  # those of a warp's first state
    ("patterns", "u8"),
    ("pattern_count", "u4"),
    *((name, "u8") for name in TOTALS),
    ("signatures", "u8", SIGNATURES),  # of blocks that were found to be sound
    ("pattern_index", "u4", 4 * PATTERNS),
)


def half_of(mask: Any, half: int) -> Any:
    return mask >> half * HALF & 2**HALF - 1


def fail(context: Record) -> None:
    """Leave this block to the interpreter. It stops at the next barrier or the end of a loop."""
    context["has_failed"] = 1
