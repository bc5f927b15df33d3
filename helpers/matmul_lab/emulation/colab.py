"""Colab's habits: `!nvcc`, and the cell magics of nvcc4jupyter."""

import argparse
import atexit
import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from .. import programs
from ..compiler.lexer import lex
from ..display.notebook import aside
from ..errors import InputError
from ..results.runs import ProgramRun
from .stand_ins import module, nothing


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"These options cannot be used: {message}.")


def nvcc_options(words: Sequence[str]) -> argparse.Namespace:
    """The macros and the include folders among nvcc's arguments. The rest only tune a build."""
    programs.add_options(parser := _Parser(add_help=False, allow_abbrev=False))
    return parser.parse_known_args([part for word in words for part in shlex.split(word)])[0]


def is_program(line: str, cell: str) -> bool:
    """Whether a `%%cuda` cell is nvcc4jupyter's: it has options, or a `main`."""
    words = [token.text for token in lex(cell)]
    return bool(line.strip()) or ("main", "(") in zip(words, words[1:], strict=False)


def run_cell(line: str, cell: str) -> ProgramRun:
    """Build and run the cell, a whole program, with nvcc4jupyter's options."""
    parser = _Parser(add_help=False)
    parser.add_argument("-t", "--timeit", action="store_true")
    parser.add_argument("-p", "--profile", action="store_true")
    parser.add_argument("-l", "--profiler")
    parser.add_argument("-a", "--profiler-args", nargs="?")
    parser.add_argument("-c", "--compiler-args", nargs="?")
    try:
        words = shlex.split(line)
    except ValueError as error:
        parser.error(str(error).lower())
    # argparse would take a value such as "-O3" for an option of its own.
    for i in reversed(range(len(words) - 1)):
        if words[i] in ("-a", "--profiler-args", "-c", "--compiler-args"):
            words[i : i + 2] = [f"{words[i]}={words[i + 1]}"]
    options = parser.parse_args(words)
    if options.timeit or options.profile:
        aside("The program is run once, and is neither profiled nor timed as a whole.")
    flags = nvcc_options([options.compiler_args or ""])
    # The magic's own line counts as line 1.
    return programs.run("\n" + cell, defines=dict(flags.defines), include=flags.include)


def install() -> None:
    """Put our `nvcc` first on the PATH, and let nvcc4jupyter be loaded, under either name."""
    folder = tempfile.mkdtemp(prefix="matmul-lab-")
    owner = os.getpid()  # a forked child must leave the folder to its parent
    atexit.register(lambda: shutil.rmtree(folder, True) if os.getpid() == owner else None)
    script = Path(folder, "nvcc")
    script.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m matmul_lab nvcc "$@"\n')
    script.chmod(0o700)
    os.environ["PATH"] = os.pathsep.join([folder, os.environ.get("PATH", os.defpath)])
    for name in ("nvcc4jupyter", "nvcc_plugin"):
        module(name, load_ipython_extension=nothing)
