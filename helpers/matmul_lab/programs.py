"""`lab.run`: build a whole CUDA program and run it, on a GPU or in the simulator."""

import argparse
import math
import os
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO

from .compiler.defines import spell_all
from .compiler.program import Defines
from .display.progress import waiting
from .errors import InputError
from .host import executables, server, sources
from .host.build import build
from .host.compilers import compiler
from .host.process import Terminal
from .host.sources import Source, Sources
from .launch import devices
from .launch.origins import versions_in
from .results.runs import ProgramRun
from .results.versions import require_current
from .timing.stopwatches import Measured, Predicted

SECONDS = 30
PROFILE = "MATMUL_LAB_PROFILE"  # if it is set, the command profiles every program


def require_seconds(seconds: float) -> None:
    if not isinstance(seconds, int | float) or not 0 < seconds < math.inf:
        raise InputError(f"seconds must be a number above 0, not {seconds!r}.")


def _stopwatch() -> Measured | Predicted:
    return Measured(gpu) if (gpu := devices.running_gpu()) else Predicted()


def execute_built(
    path: str, args: Sequence[str], seconds: float, terminal: Terminal, profile: bool
) -> ProgramRun:
    """Run what `matmul-lab nvcc` has written."""
    linked, program = executables.read(Path(path)), Sources([], main="")
    argv = [path, *args]
    return server.run(linked, program, argv, None, terminal, seconds, _stopwatch(), profile)


def execute(
    source: Source | Sequence[Source],
    args: Sequence[object],
    defines: Defines,
    include: Sequence[Source],
    seconds: float,
    stdin: IO[bytes] | None,
    terminal: Terminal | None = None,
    profile: bool = False,
) -> ProgramRun:
    """With no `stdin` the program reads ours, and with a `terminal` it prints as it goes."""
    if not isinstance(args, list | tuple):
        raise InputError(f'args is a list, as in args=["1024"], not {args!r}.')
    require_seconds(seconds)
    words, spelt = [str(arg) for arg in args], spell_all(defines)
    if any("\0" in word for word in words):
        raise InputError("A program's argument cannot hold a null character.")
    if wrong := [name for name in spelt if not str(name).isidentifier()]:
        raise InputError(f"{wrong[0]!r} cannot be the name of a macro.")
    folders = [include] if isinstance(include, str | os.PathLike) else include
    stopwatch, program = _stopwatch(), sources.read(source, spelt, folders)
    with (
        tempfile.TemporaryDirectory(prefix="matmul-lab-") as folder,
        waiting("Building the program"),
    ):
        linked = build(program, spelt, compiler(), Path(folder))
    used = {name for unit in program.units.values() for name in unit.defines}
    unused = [f"The program's own files do not use `{name}`." for name in spelt if name not in used]
    argv = ["program", *words]
    run = server.run(linked, program, argv, stdin, terminal, seconds, stopwatch, profile)
    return replace(run, caveats=(*unused, *run.caveats))


def run(
    source: Source | Sequence[Source],
    args: Sequence[object] = (),
    defines: Defines | None = None,
    *,
    stdin: str | bytes = "",
    include: Sequence[Source] = (),
    seconds: float = SECONDS,
    profile: bool = False,
) -> ProgramRun:
    """Run a program with a `main`, given as text, as its file's path, or as a list of paths."""
    if not isinstance(stdin, str | bytes):
        raise InputError(f"stdin is the text that the program reads, not {type(stdin).__name__}.")
    require_current(versions := versions_in(source))
    with tempfile.TemporaryFile() as file:
        file.write(stdin.encode() if isinstance(stdin, str) else stdin)
        file.seek(0)
        outcome = execute(source, args, defines or {}, include, seconds, file, profile=profile)
    return replace(outcome, versions=versions)


def add_options(parser: argparse.ArgumentParser) -> None:
    """Those that the command and the cell magic share."""

    def define(text: str) -> tuple[str, str]:
        name, sign, value = text.partition("=")
        return name, value if sign else "1"

    parser.add_argument(
        "-D", dest="defines", action="append", default=[], type=define, metavar="NAME=VALUE",
        help="give a macro or a constant another value",
    )  # fmt: skip
    parser.add_argument(
        "-I", dest="include", action="append", default=[], metavar="DIR",
        help="look for headers here too",
    )  # fmt: skip
    parser.add_argument(
        "--seconds", type=float, default=SECONDS, help="the limit on the host code's time"
    )
    parser.add_argument("--profile", action="store_true", help="time each kernel and the copies")


def split_at_dashes(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """Our own words, and those after a `--`, which are the program's."""
    at = words.index("--") if "--" in words else len(words)
    return list(words[:at]), list(words[at + 1 :])
