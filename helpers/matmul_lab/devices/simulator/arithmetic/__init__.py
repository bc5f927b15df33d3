"""The instructions that compute from registers alone, each as a NumPy function.

The PTX manual defines them. Where it leaves something open, such as the bits of a NaN, they do
what an H100 does.
"""

from ..instruction import Instruction
from . import bits, comparisons, conversions, floats, integers, simd
from .formats import FLOAT_TYPES
from .modifiers import Meaning, Modifiers

_BUILDERS = {
    **bits.BUILDERS,
    **comparisons.BUILDERS,
    **conversions.BUILDERS,
    **integers.BUILDERS,
    **simd.BUILDERS,
}
OPERATIONS = {*_BUILDERS, *floats.BUILDERS}
_WITH_SEVERAL_RESULTS = {"mov", "setp", "addc", "subc", "madc"}


def meaning(instruction: Instruction) -> Meaning:
    """What an instruction computes. Raises KeyError unless all its modifiers are understood."""
    op = instruction.op
    modifiers = Modifiers(op, instruction.mods, len(instruction.args), len(instruction.results))
    if modifiers.results > 1 and op not in _WITH_SEVERAL_RESULTS:
        raise KeyError(f"{op} has one result")
    on_floats = op in floats.BUILDERS and instruction.mods[-1] in FLOAT_TYPES
    function, types = (floats.BUILDERS if on_floats else _BUILDERS)[op](modifiers)
    modifiers.finish(len(types))
    return function, types
