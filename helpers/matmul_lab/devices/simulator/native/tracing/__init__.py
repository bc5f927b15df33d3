"""Turn NumPy code into machine code, by running it on values that only note what is done to them.

Nothing here knows of GPUs. `values` is a NumPy array's stand-in, `ufuncs` has the LLVM for each
of NumPy's operations, `function` adds memory and control flow, and `jit` compiles the result.
"""

from . import conversions  # noqa: F401 (which fills in `astype`)
from .function import Function, Loop, Record
from .jit import Library
from .stacks import Stack
from .values import Untraceable, Value, joined

__all__ = ["Function", "Library", "Loop", "Record", "Stack", "Untraceable", "Value", "joined"]
