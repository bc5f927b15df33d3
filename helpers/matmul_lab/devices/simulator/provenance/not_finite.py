"""Follow a NaN or an infinity back to the instruction that first made it."""

import math
from typing import NamedTuple

from .sources import Done, Dot, Element, Updated
from .terms import Algebra, Typed, number


class Making(NamedTuple):
    """An instruction that makes NaN of numbers, or an infinity of finite ones."""

    done: Done
    args: list[float]
    result: float


def _float(typed: Typed) -> float:
    """Its value, if it is known to be a float; otherwise 0."""
    return (
        number(typed.value.bits, typed.kind) if "f" in typed.kind and typed.value.bits >= 0 else 0
    )


def makings(algebra: Algebra, final: Typed, result: float) -> list[Making]:
    """Those that lead to a result, in order of time. None, if an input was not finite itself."""
    found, seen, pending = [], set[object](), [(final, result)]
    while pending:
        typed, result = pending.pop()
        origin = typed.value.origin
        if isinstance(origin, Element):
            return []
        if (
            origin is None
            or (key := origin.updates if isinstance(origin, Updated) else origin) in seen
        ):
            continue
        seen.add(key)
        done, args = algebra.operands(origin, typed.kind)
        values = list(map(_float, args))
        if not any(map(math.isnan, values)) and (
            math.isnan(result) or all(map(math.isfinite, values))
        ):
            found.append(Making(done, [] if isinstance(origin, Dot | Updated) else values, result))
        has_nan = any(map(math.isnan, values))
        pending += [
            (arg, value)
            for arg, value in zip(args, values, strict=True)
            if (math.isnan(value) if has_nan else math.isinf(value))
        ]
    return sorted(found, key=lambda making: (making.done.event.time, making.done.place))
