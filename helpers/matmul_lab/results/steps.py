"""What one thread did, line by line."""

import enum
from dataclasses import dataclass, field
from typing import NamedTuple


class Action(enum.Enum):
    SETS = ""  # a variable
    LOADS = "loads"
    STORES = "stores"
    UPDATES = "atomically updates"
    WAITS = "waits"
    FAULTS = "FAULT,"


class Event(NamedTuple):
    action: Action
    subject: str  # such as "sum" or "A[3]", as the source would write it
    value: str = ""


class Iteration(NamedTuple):
    loop: int  # a number for one run of a loop, from its entry to its exit
    number: int  # from 0


@dataclass(eq=False)
class LineRun:
    """One visit to a line of the source."""

    line: int
    iterations: tuple[Iteration, ...]  # of the loops around it, outermost first
    events: list[Event] = field(default_factory=list)

    @property
    def is_faulty(self) -> bool:
        return any(event.action is Action.FAULTS for event in self.events)


class Ending(enum.Enum):
    RETURNS = "The thread ends."
    STUCK = "The thread gets no further."
    CUT_SHORT = "The thread goes on, but was followed no further."


class Steps(NamedTuple):
    runs: list[LineRun]
    ending: Ending
