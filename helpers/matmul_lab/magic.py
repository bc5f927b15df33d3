"""The cell magics `%%cuda`, `%%cuda_program` and `%%gpu_only`."""

import argparse
import keyword
import shlex
import sys
from typing import Any, NoReturn

from . import programs
from .compiler.lexer import lex
from .course import cell_magics, gpu_only
from .display.notebook import Shown, aside, forget_warnings
from .errors import InputError
from .launch.kernel import compile
from .launch.origins import CudaCells
from .launch.slips import explain_cell
from .results.runs import ProgramRun


class _Options(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(
            f"%%cuda_program: {message}. Its line may have -D NAME=VALUE, -I DIR, --seconds N, "
            "--stdin TEXT, --as NAME, and the program's arguments."
        )


def _cuda_program(line: str, cell: str, namespace: dict[str, Any]) -> ProgramRun | None:
    programs.add_options(parser := _Options(add_help=False))
    parser.add_argument("--stdin", default="")
    parser.add_argument("--as", dest="name")
    parser.add_argument("args", nargs="*")
    try:
        words, args = programs.split_at_dashes(shlex.split(line))
    except ValueError as error:
        parser.error(str(error).lower())
    options = parser.parse_intermixed_args(words)
    text = "\n" + cell  # the magic's own line counts as line 1
    if (name := options.name) is not None:
        if args or options != parser.parse_args([f"--as={name}"]):
            parser.error("--as only keeps the text, so give the rest to lab.run")
        if not name.isidentifier() or keyword.iskeyword(name):
            parser.error(f"{name!r} cannot be the name of a Python variable")
        namespace[name] = text
        return None
    return programs.run(
        text,
        options.args + args,
        dict(options.defines),
        stdin=options.stdin,
        include=options.include,
        seconds=options.seconds,
    )


class _Notebook:
    """Follows a shell's cells as they run, to know which of its kernels are out of date."""

    def __init__(self) -> None:
        self.cells = CudaCells()
        self.running: str | None = None  # the id of the cell

    def before_cell(self, info: Any) -> None:
        self.running = getattr(info, "cell_id", None)
        forget_warnings()

    def after_cell(self, result: Any) -> None:
        if result and result.error_before_exec:  # as when its `%%cuda` has been deleted
            self.cells.failed(self.running)


def register(shell: Any) -> None:
    notebook = _Notebook()
    shell.events.register("pre_run_cell", notebook.before_cell)
    shell.events.register("post_run_cell", notebook.after_cell)
    shell.events.register("post_run_cell", explain_cell)
    shell.input_transformers_cleanup.insert(0, cell_magics.lift)

    def cuda(line: str, cell: str) -> None:
        """Compile the cell. Each `__global__` function becomes a Kernel of that name."""
        try:
            if line.strip():
                raise InputError(
                    f"%%cuda takes no options, and stands alone on its line. Move {line!r}."
                )
            if not lex(cell):  # only comments, as in an exercise that is yet to be begun
                notebook.cells.compiled(notebook.running, (), cell)
                return
            kernels = compile("\n" + cell)  # the magic's own line counts as line 1
        except BaseException:  # an interrupt too leaves the old kernels
            notebook.cells.failed(notebook.running, f"{line}\n{cell}")
            raise
        # The same text makes the same kernels, unless they have variables, which start afresh.
        version = object() if kernels.has_variables else cell.rstrip()
        kernels.guard_with(notebook.cells.compiled(notebook.running, kernels, version))
        shell.user_ns.update(kernels)
        if kernels.compiler_warnings:
            aside(f"The compiler warns:\n{kernels.compiler_warnings}")
        if kernels.notes:
            aside(kernels.notes)

    def cuda_program(line: str, cell: str) -> ProgramRun | None:
        """Build and run the cell, a whole program. With `--as NAME`, only keep its text in NAME."""
        return _cuda_program(line, cell, shell.user_ns)

    def only_on_gpu(line: str, cell: str) -> Shown:
        """Run the cell if this machine can, and otherwise show its recorded output."""
        return gpu_only.run(line, shell.transform_cell("pass\n" + cell), shell.user_ns)

    shell.register_magic_function(cuda, "cell", "cuda")
    shell.register_magic_function(cuda_program, "cell", "cuda_program")
    shell.register_magic_function(only_on_gpu, "cell", "gpu_only")


def register_if_in_ipython() -> None:
    if "IPython" in sys.modules and (shell := sys.modules["IPython"].get_ipython()):
        register(shell)
