"""How the blocks of a launch are shared out among the multiprocessors."""

import math
from dataclasses import dataclass

from ...runtime.launch import Launch
from ...runtime.resources import Resources
from ...runtime.specs import GpuSpec


@dataclass(frozen=True)
class Schedule:
    launch: Launch
    spec: GpuSpec
    resources: Resources

    @property
    def blocks(self) -> int:
        return self.launch.blocks

    @property
    def warps(self) -> int:
        """Of one block."""
        return self.launch.warps

    @property
    def busiest(self) -> int:
        """The blocks that the busiest multiprocessor gets. The launch lasts as long as they do."""
        return math.ceil(self.blocks / self.spec.multiprocessors)

    @property
    def resident(self) -> int:
        """The blocks that share a multiprocessor at one time."""
        return min(self.resources.blocks_per_sm, self.busiest)

    @property
    def rounds(self) -> int:
        """The waves of the busiest multiprocessor, of which the last need not be full."""
        return math.ceil(self.busiest / self.resident)

    @property
    def wave(self) -> int:
        """The blocks that the whole GPU runs at one time."""
        return min(self.resident * self.spec.multiprocessors, self.blocks)

    @property
    def waves(self) -> float:
        return self.blocks / (self.resources.blocks_per_sm * self.spec.multiprocessors)
