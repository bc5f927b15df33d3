"""The cell magics `%%cuda` and `%%gpu_only`."""

import sys
from typing import Any

from .course import gpu_only
from .display.notebook import Shown, aside
from .errors import InputError
from .launch.kernel import compile


def register(shell: Any) -> None:
    def cuda(line: str, cell: str) -> None:
        """Compile the cell. Each `__global__` function becomes a Kernel of that name."""
        if line.strip():
            raise InputError(
                f"%%cuda takes no options, and stands alone on its line. Move {line!r}."
            )
        kernels = compile("\n" + cell)  # the magic's own line counts as line 1
        shell.user_ns.update(kernels)
        if kernels.compiler_warnings:
            aside(f"The compiler warns:\n{kernels.compiler_warnings}")
        if kernels.notes:
            aside(kernels.notes)

    def only_on_gpu(line: str, cell: str) -> Shown:
        """Run the cell if this machine can, and otherwise show its recorded output."""
        return gpu_only.run(line, shell.transform_cell("pass\n" + cell), shell.user_ns)

    shell.register_magic_function(cuda, "cell", "cuda")
    shell.register_magic_function(only_on_gpu, "cell", "gpu_only")


def register_if_in_ipython() -> None:
    if "IPython" in sys.modules and (shell := sys.modules["IPython"].get_ipython()):
        register(shell)
