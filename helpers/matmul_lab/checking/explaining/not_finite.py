"""Why an element is NaN or infinite: the line that first makes it so, and from what."""

import math

from ...devices.ptx.opcodes import Role
from ...devices.simulator.analyses.provenance.not_finite import Making
from .wording import Wording

_OVERFLOW = (
    "That is an overflow, or a division by zero. Look at the size of the numbers on that line. "
    "Before taking powers, subtract the maximum."
)


def _expression(making: Making) -> str:
    """The operation with its numbers; "" if it is a step inside a library's function."""
    instruction = making.done.instruction
    is_hidden = instruction.role is Role.MULTIPLY_ADD and instruction.caller == instruction.line
    exact = instruction.opcode.exact
    if not exact or not making.args or is_hidden or instruction.role is Role.CONVERT:
        return ""
    first, *rest = (f"{arg:.6g}" for arg in making.args)
    bracketed = (f"({arg})" if arg.startswith("-") else arg for arg in rest)
    return exact[1].format(first, *bracketed)


def _cure(nan: Making) -> str:
    """For a NaN that follows from no overflow."""
    role, is_shown = nan.done.instruction.role, bool(_expression(nan))
    if is_shown and any(map(math.isinf, nan.args)):
        return (
            "The infinity is a constant of the kernel's, such as a starting value that this "
            "thread never replaced. Use a large finite number in its place, such as -1e30f for "
            "-INFINITY, or skip this step while the value is still infinite."
        )
    if is_shown and role is Role.DIVIDE:
        return (
            "Find out why the divisor is 0. A sum of powers is 0 if they all underflow, so "
            "subtract the true maximum before taking them."
        )
    return "Look for a root or a logarithm of a negative number, or for an infinite argument."


def describe(makings: list[Making], words: Wording) -> str:
    """`makings` are in order of time."""
    nan = next((making for making in makings if math.isnan(making.result)), None)
    parts = []
    if nan:
        how = (
            f"computes {_expression(nan)}"
            if _expression(nan)
            else "calls a function, or adds up a sum"
        )
        parts.append(words.quote(f"The first NaN arises where {nan.done.who} {how}", nan.done))
    if (first := makings[0]) is nan:
        return "\n".join([*parts, _cure(first)])
    made = f"{first.done.who} makes {first.result} of finite numbers"
    opening = f"Before that, {made}" if nan else f"The first infinity arises where {made}"
    return "\n".join([*parts, words.quote(opening, first.done), _OVERFLOW])
