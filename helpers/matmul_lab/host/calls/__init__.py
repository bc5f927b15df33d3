"""What each call of the runtime API does. Importing this fills `context.CALLS`."""

from . import blas, copies, devices, launches, memory, signals, streams, tensor_maps

__all__ = ["blas", "copies", "devices", "launches", "memory", "signals", "streams", "tensor_maps"]
