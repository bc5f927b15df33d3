"""A budget: limits on what a launcher may count, which make it use the idea being taught."""

import math
import numbers
from collections.abc import Mapping
from typing import Any

from ..errors import InputError
from ..results.counts import NAMES, WORKLOAD

Limit = float | tuple[float | None, float | None]  # the most; or the least and the most
Budget = Mapping[str, Limit]
_BUDGETED = (*NAMES, *WORKLOAD, "sectors_per_request", "bank_conflicts", "flops_per_byte")


def bounds(limit: Limit) -> tuple[float, float]:
    """The least and the most that a limit allows."""
    least, most = limit if isinstance(limit, tuple | list) else (None, limit)
    return -math.inf if least is None else least, math.inf if most is None else most


def between(least: Mapping[str, float], most: Mapping[str, Any]) -> Budget:
    """A budget from a table of lower limits and one of upper limits."""
    return {**most, **{name: (n, most.get(name)) for name, n in least.items()}}


def require_budget(budget: Any) -> None:
    if not isinstance(budget, Mapping):
        raise InputError(
            f'A budget gives limits by name, as in {{"global_load_sectors": 5000}}, not {budget!r}.'
        )
    for name, limit in budget.items():
        if name not in _BUDGETED:
            raise InputError(f"There is no count named {name!r}. Try {', '.join(_BUDGETED)}.")
        is_pair = isinstance(limit, tuple | list) and len(limit) == 2
        ends = bounds(limit) if is_pair else (-math.inf, limit)
        if not all(isinstance(end, numbers.Real) for end in ends) or not ends[0] <= ends[1]:
            raise InputError(
                f"The budget for {name} must be a number, not {limit!r}. For a lower limit too, "
                "give (least, most), of which either may be None."
            )
