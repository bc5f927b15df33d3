"""The bfloat16 type, which NumPy lacks. `ml_dtypes` has it, but takes a second to import."""

import functools
from typing import Any

import numpy as np

LARGEST = (2 - 2.0**-7) * 2.0**127


@functools.cache
def dtype() -> np.dtype[Any]:
    import ml_dtypes

    found: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
    return found


def is_one(other: np.dtype[Any] | None) -> bool:
    """Whether a type is bfloat16. This imports nothing."""
    return other is not None and other.type.__name__ == "bfloat16"
