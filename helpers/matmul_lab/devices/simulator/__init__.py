"""A GPU in software: it executes the compiler's PTX, and watches every access.

The rest of the library imports the names below, and the watchers of `analyses`. Read it in this
order, after `devices.ptx`, which parses and arranges the code:

1. `loader` makes an `Executable` of a build. `unrolling` only makes that quicker to run.
2. `engine` runs one, for thousands of threads at once. Its entry is `execute`.
3. `isa` says what each instruction does.
4. `analyses` watch an execution: for faults, counts, pictures and predictions.
5. `explain` puts a fault into words.
6. `native` compiles a long launch to machine code, when `back_ends` chooses to. `turns` gives
   atomics the same order either way.
7. `simulation` puts a `first_pass` and a `search` together, and `device` offers that as a Device.
"""

from .device import SIMULATOR, Simulator
from .engine.allocator import MOST_BYTES, require_room
from .engine.batch import Batch, Watcher
from .engine.events import Access, Finding, Kind, Rule, Thread, at
from .engine.executable import Executable
from .engine.execution import execute
from .engine.layout import shared_layout
from .engine.loops import OVERHEAD, Loop
from .engine.regions import Region
from .explain import paragraphs
from .explain.indexing import Follower
from .explain.naming import Namer, Words, by, listed, spell
from .first_pass import Part
from .isa.matrices.tensor_cores import matrix_product
from .loader import load
from .search import checking_build
from .simulation import Simulation, telling_blocks

__all__ = [
    "Access", "Batch", "Executable", "Finding", "Follower", "Kind", "Loop", "MOST_BYTES", "Namer",
    "OVERHEAD", "Part", "Region", "Rule", "SIMULATOR", "Simulation", "Simulator", "Thread",
    "Watcher", "Words", "at", "by", "checking_build", "execute", "listed", "load", "matrix_product",
    "paragraphs", "require_room", "shared_layout", "spell", "telling_blocks",
]  # fmt: skip
