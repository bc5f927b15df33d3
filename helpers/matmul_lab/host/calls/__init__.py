"""What each call of the runtime API does. Importing this fills `context.CALLS`."""

from . import copies, devices, launches, memory, signals, streams

__all__ = ["copies", "devices", "launches", "memory", "signals", "streams"]
