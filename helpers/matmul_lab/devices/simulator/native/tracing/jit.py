"""Compile traced functions for this machine's processor."""

import functools
from collections.abc import Sequence
from typing import Any

from .function import Function


def module_text(functions: Sequence[Function]) -> str:
    declarations = set[str]().union(*(function.declarations for function in functions))
    return "\n".join([*sorted(declarations), *(function.text for function in functions)])


@functools.cache
def _llvm() -> Any:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm


def _processor() -> tuple[str, str]:
    """LLVM's name for it, and its features."""
    try:
        return _llvm().get_host_cpu_name(), _llvm().get_host_cpu_features().flatten()
    except RuntimeError:  # as on Apple's processors, whose names say enough
        return _llvm().get_host_cpu_name(), ""


def _machine(level: int) -> Any:
    target = _llvm().Target.from_triple(_llvm().get_process_triple())
    return target.create_target_machine(*_processor(), opt=level, jit=True)


class Library:
    """Machine code, which lasts as long as this does. Tracing has already simplified it, so none
    of LLVM's optimisations are run but those of its code generator. A large function goes without
    even those: it then compiles in less than half the time, and runs up to a third more slowly."""

    def __init__(self, functions: Sequence[Function]) -> None:
        module = _llvm().parse_assembly(module_text(functions))
        module.verify()
        is_large = any(function.is_large for function in functions)
        self._engine = _llvm().create_mcjit_compiler(module, _machine(0 if is_large else 1))
        self._engine.finalize_object()
        self.entry: int = self._engine.get_function_address(functions[0].name)
