"""The rates of a GPU's parts: what they are, how they are measured, and where they are kept."""

from .rates import Calibration, Rates
from .store import available, find

__all__ = ["Calibration", "Rates", "available", "find"]
