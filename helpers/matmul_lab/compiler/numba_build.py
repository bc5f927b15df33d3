"""Compile a Numba function to one self-contained PTX module, with no GPU."""

import re
import types
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ..errors import SetupError
from . import numba_errors
from .numba_functions import Function, frozen, has_lines, is_callee, outer_variables
from .numba_hooks import Hook, installed
from .numba_marks import Marker
from .program import PORTABLE_ARCH, Ptx

ArgumentType = tuple[np.dtype[Any], int]  # the type of an element, and the number of axes

_CAPABILITY = divmod(PORTABLE_ARCH, 10)
# Numba's float16 and bfloat16 operations are calls to small C++ functions, whose names end thus.
_CALLS_CPP = re.compile(r"\.extern \.func[^;]*_nbst\b")


def _gpu(_: object) -> Any:
    """Numba asks the GPU what to compile a device function for; answer in its place."""
    return types.SimpleNamespace(compute_capability=_CAPABILITY)


def _linkable(plain: Callable[..., bytes], modules: Sequence[str], **options: Any) -> bytes:
    """Modules can be linked only if they agree on what a clash of debugging formats would be.

    Numba calls it a warning (2), and NVRTC an error (1).
    """
    warning, error = (f'i32 {level}, !"Debug Info Version"' for level in (2, 1))
    return plain([module.replace(warning, error) for module in modules], **options)


def _plain_ptx(function: Function, signature: Any, **options: Any) -> str:
    from numba import cuda

    return str(cuda.compile_ptx(function, signature, **options)[0])


def _linked_ptx(function: Function, signature: Any, **options: Any) -> str:
    """PTX with the C++ functions inlined, by link-time optimisation, as Numba would run it."""
    from cuda.bindings import nvjitlink as link
    from numba import cuda
    from numba.cuda.cudadrv import nvvm

    with installed([Hook(nvvm, "compile_ir", _linkable)]):
        (kernel, *libraries), _ = cuda.compile_all(
            function, signature, device=False, abi="numba", output="ltoir", **options
        )
    flags = [f"-arch=sm_{PORTABLE_ARCH}", "-lto", "-ptx", "-lineinfo", "-no-cache"]
    linker = link.create(len(flags), flags)
    try:
        for code in (kernel, *(library.code for library in libraries)):
            link.add_data(linker, link.InputType.LTOIR, code, len(code), "kernel")
        link.complete(linker)
        text = bytearray(link.get_linked_ptx_size(linker))
        link.get_linked_ptx(linker, text)
    except link.nvJitLinkError as error:
        raise SetupError(
            f"Numba's 16-bit floats need NVIDIA's linker, which failed with {error}. "
            "Its package, nvidia-nvjitlink, must be at least as new as NVRTC's."
        ) from None
    finally:
        link.destroy(linker)
    return text.decode().rstrip("\0")


def _compile_declared(function: Function) -> None:
    """Compile the device functions that have signatures, as their decorators would have."""
    for callee in outer_variables(function).values():
        if is_callee(callee, function):
            _compile_declared(callee.py_func)
            for signature in callee.declared:
                callee.compile_device(signature.args, signature.return_type)
            callee.disable_compile(bool(callee.declared))


def build(
    kernel: Function,
    arguments: Sequence[ArgumentType],
    options: Mapping[str, Any],
    checking: bool,
    marking: Marker | None = None,
) -> Ptx:
    """The kernel's optimised PTX for these arguments, or its checking build."""
    import numba
    from numba.cuda import dispatcher

    signature = tuple(
        numba.types.Array(numba.from_dtype(dtype), axes, "C") if axes else numba.from_dtype(dtype)
        for dtype, axes in arguments
    )

    def run(compiler: Callable[..., str]) -> Ptx:
        function, marker = frozen(kernel, {}), marking or Marker(kernel)
        hooks = [Hook(dispatcher, "get_current_device", _gpu), *marker.hooks(checking)]
        with installed(hooks), numba_errors.explained(kernel), warnings.catch_warnings():
            # At a prompt there is no source, and it was we who asked for line numbers.
            warnings.filterwarnings("ignore", "(?s).*Could not find source for function")
            _compile_declared(function)
            lineinfo = has_lines(function)
            text = compiler(function, signature, cc=_CAPABILITY, lineinfo=lineinfo, **options)
        entry = re.findall(r"\.entry\s+([\w$]+)", text)[0]
        return Ptx(text, entry, kernel.__code__.co_filename, tuple(marker.variables))

    ptx = run(_plain_ptx)
    return run(_linked_ptx) if _CALLS_CPP.search(ptx.text) else ptx
