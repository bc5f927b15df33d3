"""`lab.sweep`: time every combination of some settings of a kernel."""

import functools
import inspect
import itertools
import math
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np

from ..checking.dry_runs import Launcher
from ..checking.operations import Operation
from ..checking.problems import problem
from ..display.progress import waiting
from ..errors import CompileError, InputError
from ..gemm.catalog import launcher
from ..launch.kernel import Kernel
from ..results.sweeps import Sweep, label
from ..results.timings import Reason, Timing, Timings, Untimed
from .benchmark import benchmark

_MOST_VARIANTS = 500


def _built(make: Callable[..., Launcher], settings: dict[str, Any]) -> Launcher | CompileError:
    try:
        return make(**settings)
    except CompileError as error:
        return error


def _distinct(name: str, values: Any) -> tuple[Any, ...]:
    """One setting's values. Those that read the same would share a label, so they count as one."""
    if isinstance(values, str) or not isinstance(values, Iterable):
        return (values,)
    listed = list(itertools.islice(values, _MOST_VARIANTS + 1))  # it may never end
    if len(listed) > _MOST_VARIANTS:
        raise InputError(f"A sweep takes at most {_MOST_VARIANTS} values, and {name} has more.")
    distinct: dict[str, Any] = {}
    for value in listed:
        distinct.setdefault(str(value), value)
    return tuple(distinct.values())


def _require_settings(make: Callable[..., Launcher], settings: dict[str, Any]) -> None:
    try:
        inspect.signature(make).bind(**settings)
    except TypeError as error:
        raise InputError(
            f"sweep calls its function with {label(settings)}, which fails: {error}. It needs a "
            "function that takes the settings and returns a launcher, not the launcher itself."
        ) from None


def _cause(error: CompileError) -> str:
    return str(error).partition("\n")[0]


def _notes(failures: dict[str, CompileError]) -> list[str]:
    """A line for each cause, with the combinations that have it."""
    names: dict[str, list[str]] = {}
    for name, error in failures.items():
        names.setdefault(_cause(error), []).append(name)
    return [f"{'; '.join(who)} did not compile: {cause}" for cause, who in names.items()]


def _with_failures(timings: Timings, failures: dict[str, CompileError]) -> Timings:
    """Add a row for each combination that does not compile."""
    shape, work = timings.rows[0].shape, timings.rows[0].work
    reasons = {(n, shape): Reason(Untimed.NOT_COMPILED, _cause(e)) for n, e in failures.items()}
    return replace(
        timings,
        rows=(
            *timings.rows,
            *(Timing(name, shape, Untimed.NOT_COMPILED, work) for name in failures),
        ),
        reasons={**timings.reasons, **reasons},
        notes=(*timings.notes, *_notes(failures)),
    )


@waiting("Sweeping")
def sweep(
    kernel: str | Kernel | Callable[..., Launcher],
    size: Any = 4096,
    op: str | Operation = "matmul",
    dtype: Any = np.float32,
    **options: Any,
) -> Sweep:
    """Time a kernel with each combination of the `options`, as in `TM=[4, 8], TN=[4, 8]`.

    `kernel` is what `launcher` takes, or a function from settings to a launcher.
    """
    make = functools.partial(launcher, kernel) if isinstance(kernel, str | Kernel) else kernel
    if not callable(make):
        raise InputError(f"sweep takes a kernel, its name or a function, not {kernel!r}.")
    problem(op).shape_of(size)
    problem(op).element_type(dtype)
    choices = {name: _distinct(name, values) for name, values in options.items()}
    count = math.prod(map(len, choices.values()))
    if not choices or not 0 < count <= _MOST_VARIANTS:
        raise InputError(
            f"A sweep takes settings such as TILE=[8, 16, 32], with from 1 to {_MOST_VARIANTS} "
            f"combinations. These have {count if choices else 0:,}."
        )
    variants = [dict(zip(choices, v, strict=True)) for v in itertools.product(*choices.values())]
    _require_settings(make, variants[0])
    with ThreadPoolExecutor(os.cpu_count()) as pool:  # the compiler runs outside Python's lock
        built = list(pool.map(functools.partial(_built, make), variants))
    launchers = {
        label(settings): each
        for settings, each in zip(variants, built, strict=True)
        if not isinstance(each, CompileError)
    }
    errors = zip(map(label, variants), built, strict=True)
    failures = {name: error for name, error in errors if isinstance(error, CompileError)}
    if not launchers:
        raise CompileError("\n".join(["No combination compiles.", *_notes(failures)]))
    return Sweep(choices, _with_failures(benchmark(launchers, [size], op, dtype), failures))
