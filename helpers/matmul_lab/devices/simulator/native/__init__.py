"""Run a long launch as machine code, which LLVM makes of the interpreter's own instructions.

Compiled code explains nothing. A block in which anything is amiss, or which does something rare,
*fails*, and is left to the interpreter. So every diagnosis has one source.

1. `tracing` turns NumPy code into LLVM's. `warp` lets the steps of `isa` be traced with it.
2. `kernel` traces a warp's way through the basic blocks, as `divergence` finds that it may go.
   `sites`, `atomics`, `copies` and `matrices` trace what uses memory; `driver` loops over blocks.
3. `accessors` check the `patterns` of addresses, `moves` move data, and `stamps` look for races.
4. `pruning` cuts a checking build down to what can break a rule.
5. `passes` share a launch out among `workers`, within the simulator's limits.
"""

from .handover import Handover
from .kernel import is_traceable, work_of
from .passes import Pass, run
from .records import Mode
from .workers import NoOutline, Task

__all__ = [
    "Handover", "Mode", "NoOutline", "Pass", "Task", "is_traceable", "run",
    "work_of",
]  # fmt: skip
