"""The instructions that compute from registers alone, each as a NumPy function.

The PTX manual defines them. Where it leaves something open, such as the bits of a NaN, they do
what an H100 does. Each file ends with its rows of the instruction table.
"""

from . import bits, comparisons, conversions, floats, simd
from .rows import function, meaning

__all__ = ["bits", "comparisons", "conversions", "floats", "function", "meaning", "simd"]
