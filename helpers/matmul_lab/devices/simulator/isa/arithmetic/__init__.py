"""The instructions that compute from registers alone, each as a NumPy function.

The PTX manual defines them. Where it leaves something open, such as the bits of a NaN, they do
what an H100 does.
"""

import functools

from ....ptx.instruction import Instruction
from . import bits, comparisons, conversions, floats, integers, simd
from .formats import FLOAT_TYPES
from .modifiers import Function, Meaning, Modifiers

_BUILDERS = {
    **bits.BUILDERS,
    **comparisons.BUILDERS,
    **conversions.BUILDERS,
    **integers.BUILDERS,
    **simd.BUILDERS,
}
OPERATIONS = {*_BUILDERS, *floats.BUILDERS}
_WITH_SEVERAL_RESULTS = {"mov", "setp", "addc", "subc", "madc"}


@functools.cache
def _build(op: str, mods: tuple[str, ...], arguments: int = 0, results: int = 1) -> Meaning:
    if results > 1 and op not in _WITH_SEVERAL_RESULTS:
        raise KeyError(f"{op} has one result")
    modifiers = Modifiers(op, mods, arguments, results)
    on_floats = op in floats.BUILDERS and mods[-1] in FLOAT_TYPES
    built = (floats.BUILDERS if on_floats else _BUILDERS)[op](modifiers)
    modifiers.finish()
    return built


def meaning(instruction: Instruction) -> Meaning:
    """What an instruction computes. Raises KeyError unless all its modifiers are understood."""
    return _build(instruction.op, instruction.mods, len(instruction.args), len(instruction.results))


def function(op: str, *mods: str) -> Function:
    """What an instruction of this name computes, for those that do arithmetic on the way."""
    return _build(op, mods)[0]
