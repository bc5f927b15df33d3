"""The cell magics `%%cuda`, `%%cuda_program`, `%%cu`, `%%gpu_only` and `%%needs`."""

import argparse
import contextlib
import keyword
import shlex
import sys
from collections.abc import Iterator
from types import FunctionType
from typing import Any, NoReturn

from . import emulation, programs
from .compiler.cuda_cpp import compile_module
from .compiler.fingerprints import digest
from .compiler.lexer import lex
from .course import cell_magics, gpu_only
from .display.notebook import Shown, aside, forget_warnings
from .emulation import colab
from .errors import InputError
from .launch import preflight
from .launch.kernel import Kernel
from .launch.origins import Page, ProgramText, functions_named, retire
from .launch.slips import explain_cell
from .results.runs import ProgramRun


class _Options(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(
            f"%%cuda_program: {message}. Its line may have -D NAME=VALUE, -I DIR, --seconds N, "
            "--profile, --stdin TEXT, --as NAME, and the program's arguments."
        )


def _program_options(line: str) -> argparse.Namespace:
    programs.add_options(parser := _Options(add_help=False))
    parser.add_argument("--stdin", default="")
    parser.add_argument("--as", dest="name")
    parser.add_argument("args", nargs="*")
    try:
        words, args = programs.split_at_dashes(shlex.split(line))
    except ValueError as error:
        parser.error(str(error).lower())
    options = parser.parse_intermixed_args(words)
    if (name := options.name) is not None:
        if args or options != parser.parse_args([f"--as={name}"]):
            parser.error("--as only keeps the text, so give the rest to lab.run")
        if not name.isidentifier() or keyword.iskeyword(name):
            parser.error(f"{name!r} cannot be the name of a Python variable")
    options.args += args
    return options


class _Notebook:
    """Runs a shell's cells of CUDA, and follows which kernels and programs they now define."""

    def __init__(self, shell: Any) -> None:
        self._shell, self._page = shell, Page()
        self._cell: str | None = None  # the id of the one that is running
        self._is_cuda = False  # whether that one has reached a magic for CUDA
        self._before: dict[str, FunctionType] = {}  # the functions that it is about to replace
        self._functions: dict[str | None, dict[str, FunctionType]] = {}  # that each cell defined

    def before_cell(self, info: Any) -> None:
        self._cell, self._is_cuda = getattr(info, "cell_id", None), False
        self._before = functions_named(info.raw_cell, self._shell.user_ns)
        earlier = self._functions.get(self._cell, {})
        retire((f for name, f in earlier.items() if name not in self._before), has_failed=False)
        forget_warnings()
        preflight.FROM_PYTHON.renew_allowances()

    def after_cell(self, result: Any) -> None:
        if not result:
            return
        source = result.info.raw_cell
        functions = functions_named(source, self._shell.user_ns)
        if self._cell:
            self._functions[self._cell] = functions
        if not result.success:
            retire(set(functions.values()) & set(self._before.values()), has_failed=True)
        if self._is_cuda:
            return
        if result.success:
            self._page.define_kernels(self._cell, (), None)
        else:  # as when its `%%cuda` has been deleted or misspelt
            is_meant = result.error_before_exec or source.lstrip().startswith("%%")
            self._page.note_failure(
                self._cell, source if is_meant and "__global__" in source else ""
            )

    @contextlib.contextmanager
    def _noting_failure(self, source: str) -> Iterator[None]:
        self._is_cuda = True
        try:
            yield
        except BaseException:  # an interrupt too leaves the old code
            self._page.note_failure(self._cell, source)
            raise

    def cuda(self, line: str, cell: str) -> ProgramRun | None:
        """Compile the cell. Each `__global__` function becomes a Kernel of that name."""
        if emulation.is_on() and colab.is_program(line, cell):
            return colab.run_cell(line, cell)
        with self._noting_failure(f"{line}\n{cell}"):
            if line.strip():
                raise InputError(
                    f"%%cuda takes no options, and stands alone on its line. Move {line!r}."
                )
            if not (tokens := lex(cell)):  # only comments, as in an exercise yet to be begun
                self._page.define_kernels(self._cell, (), None)
                return None
            module = compile_module("\n" + cell, {})  # the magic's own line counts as line 1
        # The same code makes the same kernels, unless they have variables, which start afresh.
        fingerprints = (kernel.fingerprint for kernel in module.kernels.values())
        code = digest(*(token.text for token in tokens), *fingerprints)
        self._page.define_kernels(
            self._cell, module.kernels, object() if module.variables else code
        )
        for name, definition in module.kernels.items():
            self._shell.user_ns[name] = Kernel(definition, (self._page.version_of(name),))
        if module.warnings:
            aside(f"The compiler warns:\n{module.warnings}")
        if module.notes:
            aside(module.notes)
        return None

    def cuda_program(self, line: str, cell: str) -> ProgramRun | None:
        """Build and run the cell, a whole program. With `--as NAME`, only keep its text in NAME."""
        text = "\n" + cell  # the magic's own line counts as line 1
        with self._noting_failure(text):
            options = _program_options(line)
        self._page.define_program(self._cell, name := options.name, text)
        if name:
            self._shell.user_ns[name] = ProgramText.of(text, self._page.version_of(name))
            return None
        return programs.run(
            text,
            options.args,
            dict(options.defines),
            stdin=options.stdin,
            include=options.include,
            seconds=options.seconds,
            profile=options.profile,
        )


def register(shell: Any) -> None:
    notebook = _Notebook(shell)
    shell.events.register("pre_run_cell", notebook.before_cell)
    shell.events.register("post_run_cell", notebook.after_cell)
    shell.events.register("post_run_cell", explain_cell)
    shell.input_transformers_cleanup.insert(0, cell_magics.lift)

    def only_on_gpu(line: str, cell: str) -> Shown:
        """Run the cell if this machine can, and otherwise show its recorded output."""
        return gpu_only.run(line, shell.transform_cell("pass\n" + cell), shell.user_ns)

    def needs(line: str, cell: str) -> Shown:
        """The same for a cell that the simulator can run too, if some packages are installed."""
        code = shell.transform_cell("pass\n" + cell)
        return gpu_only.run(line, code, shell.user_ns, needs_gpu=False)

    shell.register_magic_function(needs, "cell", "needs")
    shell.register_magic_function(notebook.cuda, "cell", "cuda")
    shell.register_magic_function(notebook.cuda_program, "cell", "cuda_program")
    shell.register_magic_function(colab.run_cell, "cell", "cu")
    shell.register_magic_function(only_on_gpu, "cell", "gpu_only")


def register_if_in_ipython() -> None:
    if "IPython" in sys.modules and (shell := sys.modules["IPython"].get_ipython()):
        register(shell)
