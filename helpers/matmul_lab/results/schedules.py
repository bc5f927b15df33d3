"""What a warp does over a stretch of the simulator's steps."""

import enum
from typing import NamedTuple


class Activity(enum.Enum):
    MULTIPLIES = "tensor cores"
    COPIES = "a bulk copy"
    WORKS = "other work"
    WAITS = "waiting"


class Span(NamedTuple):
    start: int
    stop: int
    activity: Activity
    line: int = 0  # on which it waits
