"""Follow a NaN or an infinity back to the instruction that first made it."""

import math
from typing import NamedTuple

from .log import Done
from .sources import Element, Value
from .terms import Algebra


class Making(NamedTuple):
    """An instruction that makes NaN of numbers, or an infinity of finite ones."""

    done: Done
    args: list[float]
    result: float


def makings(algebra: Algebra, final: Value, result: float, store: Done) -> list[Making]:
    """Those that lead to a stored result, earliest first; none if an input is to blame."""
    found, seen, pending = [], set[object](), [(final, result, store)]
    while pending:
        value, result, user = pending.pop()
        if isinstance(origin := value.origin, Element):
            return []
        if origin is None:
            if math.isnan(result):  # a library's function returns it as a constant
                found.append(Making(user, [], result))
            continue
        if origin in seen:
            continue
        seen.add(origin)
        parts = algebra.parts(value)
        done, args = parts[-1].done, [arg for part in parts for arg in part.factors]
        values = [arg.number if "f" in arg.kind else 0 for arg in args]
        has_nan = any(map(math.isnan, values))
        if not has_nan and (math.isnan(result) or all(map(math.isfinite, values))):
            found.append(Making(done, values if isinstance(origin, Done) else [], result))
        is_cause = math.isnan if has_nan else math.isinf
        pending += [(arg, x, done) for arg, x in zip(args, values, strict=True) if is_cause(x)]
    return sorted(found, key=lambda making: (making.done.event.time, making.done.place))
