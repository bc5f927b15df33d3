"""Follow a NaN or an infinity back to the instruction that first made it."""

import math
from typing import NamedTuple

from .sources import Done, Element, Updated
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


def makings(algebra: Algebra, final: Typed, result: float, store: Done) -> list[Making]:
    """Those that lead to a stored result, earliest first; none if an input is to blame."""
    found, seen, pending = [], set[object](), [(final, result, store)]
    while pending:
        typed, result, user = pending.pop()
        origin = typed.value.origin
        if isinstance(origin, Element):
            return []
        if origin is None:
            if math.isnan(result):  # a library's function returns it as a constant
                found.append(Making(user, [], result))
            continue
        if (key := origin.updates if isinstance(origin, Updated) else origin) in seen:
            continue
        seen.add(key)
        done, args = algebra.operands(origin, typed.kind)
        values = list(map(_float, args))
        has_nan = any(map(math.isnan, values))
        if not has_nan and (math.isnan(result) or all(map(math.isfinite, values))):
            found.append(Making(done, values if isinstance(origin, Done) else [], result))
        is_cause = math.isnan if has_nan else math.isinf
        pending += [(arg, x, done) for arg, x in zip(args, values, strict=True) if is_cause(x)]
    return sorted(found, key=lambda making: (making.done.event.time, making.done.place))
