"""`lab.sweep`: time every combination of some settings of a kernel."""

import functools
import itertools
import math
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from ..checking.problems import problem
from ..display.sweeps import Sweep, label
from ..errors import CompileError, InputError
from ..ladder.catalog import launcher
from .benchmark import benchmark
from .contenders import Launcher

_MOST_VARIANTS = 500


def _built(make: Callable[..., Launcher], settings: dict[str, Any]) -> Launcher | CompileError:
    try:
        return make(**settings)
    except CompileError as error:
        return error


def sweep(
    kernel: str | Callable[..., Launcher],
    size: Any = 4096,
    op: str = "matmul",
    dtype: Any = np.float32,
    **options: Any,
) -> Sweep:
    """Time a kernel with each combination of the `options`, as in `TM=[4, 8], TN=[4, 8]`.

    `kernel` names one of the course's kernels, or is a function from settings to a launcher.
    A combination that does not compile is left out.
    """
    make = functools.partial(launcher, kernel) if isinstance(kernel, str) else kernel
    if not callable(make):
        raise InputError(f"sweep takes a kernel's name or a function, not {kernel!r}.")
    problem(op).shape_of(size)
    choices = {
        name: tuple(dict.fromkeys(values))
        if isinstance(values, Iterable) and not isinstance(values, str)
        else (values,)
        for name, values in options.items()
    }
    count = math.prod(map(len, choices.values()))
    if not choices or not 0 < count <= _MOST_VARIANTS:
        raise InputError(
            f"A sweep takes settings such as TILE=[8, 16, 32], with from 1 to {_MOST_VARIANTS} "
            f"combinations. These have {count if choices else 0:,}."
        )
    variants = [dict(zip(choices, v, strict=True)) for v in itertools.product(*choices.values())]
    with ThreadPoolExecutor(os.cpu_count()) as pool:  # the compiler runs outside Python's lock
        built = list(pool.map(functools.partial(_built, make), variants))
    launchers = {
        label(settings): each
        for settings, each in zip(variants, built, strict=True)
        if not isinstance(each, CompileError)
    }
    if not launchers:
        raise CompileError(f"No combination compiles. With {label(variants[0])}:\n{built[0]}")
    return Sweep(choices, benchmark(launchers, [size], op, dtype))
