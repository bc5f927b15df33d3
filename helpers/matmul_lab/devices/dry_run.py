"""A device that runs nothing and stores nothing, for finding out what a launcher would launch."""

import math

import numpy as np

from ..compiler.program import Global, Module
from ..errors import LaunchError
from ..runtime.device import UNEVENTFUL, Outcome
from ..runtime.launch import Launch
from ..runtime.memory import Allocation, Array, Buffer, DType, Fill, Shape


class NoContents(LaunchError):
    """A launcher looked inside an array that has only a shape."""


class NoMemory:
    """Its buffers have a shape and no contents, so any size will do."""

    sees_stores = True

    def __init__(self, refusal: str) -> None:
        self._refusal = refusal  # what a launcher that looks inside one is told

    def allocate(self, shape: Shape, dtype: DType, fill: Fill, start: int = 0) -> Buffer:
        allocation = Allocation(self, start, math.prod(shape) * dtype.itemsize, None)
        return Buffer(allocation, shape, dtype, None)

    def upload(self, array: Array) -> Buffer:
        return self.allocate(array.shape, array.dtype, Fill.ANYTHING)

    def read(self, buffer: Buffer) -> Array:
        raise NoContents(self._refusal)

    def write(self, buffer: Buffer, array: Array) -> None:
        raise NoContents(self._refusal)


NO_MEMORY = NoMemory("A launcher that is being timed must leave its arrays on the device.")


class DryRun:
    """It only lists its launches."""

    name = "a dry run"
    memory = NO_MEMORY

    def __init__(self) -> None:
        self.launches: list[Launch] = []

    def variable(self, module: Module, variable: Global) -> Buffer:
        return self.memory.allocate((variable.size,), np.dtype("u1"), Fill.ANYTHING)

    def run(self, launch: Launch) -> Outcome:
        self.launches.append(launch)
        return UNEVENTFUL
