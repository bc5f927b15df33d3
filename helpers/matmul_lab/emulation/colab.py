"""Colab's habits: the magics of nvcc4jupyter, and shell commands."""

import argparse
import re
import shlex
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn
from urllib.parse import quote

from .. import programs
from ..compiler.lexer import lex
from ..errors import InputError
from ..files import write_atomically
from ..results.runs import ProgramRun
from . import toolkit
from .stand_ins import module, nothing

_GROUP = "-g", "--group"
_RUNS_SCRIPT = re.compile(r"(?<![\w/.-])python3? +(?=[^\s-]\S*\.py\b)")
_IN_TOOLKIT = re.compile(rf"/usr/local/cuda[-\d.]*/bin/(?=(?:{'|'.join(toolkit.PROGRAMS)})\b)")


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


def _parsed(line: str, *more: tuple[str, str]) -> argparse.Namespace:
    """nvcc4jupyter's options. `more` has the two names of each that only some magics take."""
    parser = _Parser(add_help=False)
    parser.add_argument("-t", "--timeit", action="store_true")
    parser.add_argument("-p", "--profile", action="store_true")
    parser.add_argument("-l", "--profiler")
    parser.add_argument("-a", "--profiler-args", nargs="?")
    parser.add_argument("-c", "--compiler-args", nargs="?", default="")
    for names in more:
        parser.add_argument(*names, required=True)
    try:
        words = shlex.split(line)
    except ValueError as error:
        parser.error(str(error).lower())
    # argparse would take a value such as "-O3" for an option of its own.
    for i in reversed(range(len(words) - 1)):
        if words[i] in ("-a", "--profiler-args", "-c", "--compiler-args"):
            words[i : i + 2] = [f"{words[i]}={words[i + 1]}"]
    return parser.parse_args(words)


def _run(
    source: str | list[Path], options: argparse.Namespace, folders: Sequence[Path] = ()
) -> ProgramRun:
    flags, profile = nvcc_options([options.compiler_args or ""]), options.profile or options.timeit
    include = [*folders, *flags.include]
    return programs.run(source, defines=dict(flags.defines), include=include, profile=profile)


def _save(folder: Path, name: str, cell: str) -> None:
    if Path(name).name != name or Path(name).suffix not in (".cu", ".h"):
        raise InputError(f"The name must be a file's, and end in .cu or .h. {name!r} does not.")
    folder.mkdir(exist_ok=True)
    write_atomically(folder / name, cell.encode(), overwrite=True)
    print(f"File written in {folder / name}")


def run_cell(line: str, cell: str) -> ProgramRun | None:
    """Build and run the cell, a whole program. Given a name, the first versions only saved it."""
    if named := re.search(r"(?:^|\s)(?:-n|--name)[\s=]+(\S+)", line):
        _save(Path("src").absolute(), named[1].strip("\"'"), cell)
        return None
    return _run("\n" + cell, _parsed(line))  # the magic's own line counts as line 1


def _folder_of(group: str) -> Path:
    return toolkit.folder() / f"group-{quote(group, safe='')}"


def cuda_group_save(line: str, cell: str) -> None:
    """Keep the cell as a file of a group."""
    options = _parsed(line, _GROUP, ("-n", "--name"))
    _save(_folder_of(options.group), options.name, cell)


def cuda_group_run(line: str) -> ProgramRun:
    """Build and run the files of a group, with those of the group "shared"."""
    options = _parsed(line, _GROUP)
    if not (own := _folder_of(options.group)).is_dir():
        raise InputError(f"Nothing has been saved in the group {options.group!r}.")
    folders = [folder for folder in sorted({own, _folder_of("shared")}) if folder.is_dir()]
    return _run([file for f in folders for file in sorted(f.glob("*.cu"))], options, folders)


def cuda_group_delete(line: str) -> None:
    """Forget the files of a group."""
    shutil.rmtree(_folder_of(_parsed(line, _GROUP).group), ignore_errors=True)


def _emulated(command: str) -> str:
    """A program of the toolkit is ours even if it is named in full, and a script is emulated."""
    python = f"{shlex.quote(sys.executable)} -m {__package__} "
    return _RUNS_SCRIPT.sub(lambda _: python, _IN_TOOLKIT.sub("", command))


def _with_emulated_commands(lines: list[str]) -> list[str]:
    if lines and lines[0].startswith(("%%sh", "%%bash")):
        return list(map(_emulated, lines))
    if lines and lines[0].startswith(("%%writefile", "%%file", "%%cu")):  # which hold no commands
        return lines
    return [_emulated(line) if line.lstrip().startswith("!") else line for line in lines]


def extend(ipython: Any) -> None:
    if shell := ipython.get_ipython():
        shell.register_magic_function(cuda_group_save, "cell")
        shell.register_magic_function(cuda_group_run)
        shell.register_magic_function(cuda_group_delete)
        shell.input_transformers_cleanup.append(_with_emulated_commands)


def install() -> None:
    """Let nvcc4jupyter be loaded, under either name."""
    for name in ("nvcc4jupyter", "nvcc_plugin"):
        module(name, load_ipython_extension=nothing)
