"""A limit on the simulator's work over many launches, which no machine's speed can move."""

import contextlib
import contextvars
from collections.abc import Callable, Iterator

import numpy as np

from ....errors import Unsupported
from ....runtime.launch import Launch
from ....runtime.memory import Array
from ...ptx.flow import BasicBlock
from .batch import Batch, Watcher
from .loops import OVERHEAD


class InstructionBudget(Watcher):
    """So many instructions, over all threads. `choose` gives the blocks that are worth them."""

    def __init__(self, work: float, choose: Callable[[Launch], Array]) -> None:
        self.work, self.choose = work, choose
        self.used = 0

    @property
    def is_spent(self) -> bool:
        return self.used > self.work

    def run(self, batch: Batch, block: BasicBlock) -> None:
        self.charge((len(block.body) + 1) * (batch.shape[0] * batch.shape[1] + OVERHEAD))

    def charge(self, work: int) -> None:
        self.used += work
        if self.is_spent:
            raise Unsupported(f"It takes over {self.work:.0e} instructions, over all threads.")


_current = contextvars.ContextVar[InstructionBudget | None]("budget", default=None)


@contextlib.contextmanager
def budgeted(budget: InstructionBudget) -> Iterator[None]:
    token = _current.set(budget)
    try:
        yield
    finally:
        _current.reset(token)


def current() -> InstructionBudget | None:
    return _current.get()


def blocks_to_run(launch: Launch) -> Array:
    """All of a launch's blocks, unless a budget is in force."""
    return budget.choose(launch) if (budget := _current.get()) else np.arange(launch.blocks)
