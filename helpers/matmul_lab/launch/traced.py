"""What a trace keeps of one launch."""

from dataclasses import dataclass

from ..compiler.program import Program
from ..devices.simulator import Simulation
from ..runtime.launch import Launch


@dataclass(frozen=True)
class Traced:
    program: Program
    outcome: Simulation
    # The launch on a copy of its inputs, from which a picture runs it again; None if too large.
    inputs: Launch | None
    has_doubles: bool  # among its arrays
