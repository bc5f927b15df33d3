"""Stand-ins for the programs of NVIDIA's toolkit that notebooks call, on the PATH."""

import argparse
import atexit
import functools
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from .. import programs
from .properties import CAPABILITY, MEMORY_BYTES, NAME

_NAME_A_FILE = ("-o", "--output", "--export", "--export-profile", "--log-file")
_FIELDS = {
    **dict.fromkeys(("name", "gpu_name"), NAME),
    **dict.fromkeys(("memory.total", "memory.free"), f"{MEMORY_BYTES >> 20} MiB"),
    "memory.used": "0 MiB",
    "compute_cap": ".".join(map(str, CAPABILITY)),
    "index": "0",
    "count": "1",
}


def _smi(_: str, words: Sequence[str]) -> int:
    parser = argparse.ArgumentParser("nvidia-smi", allow_abbrev=False)
    parser.add_argument("--query-gpu")
    parser.add_argument("--format", default="")
    options = parser.parse_known_args(words)[0]
    if not options.query_gpu:
        print(f"GPU 0: {NAME}, with {_FIELDS['memory.total']}. It is Matmul Lab's simulator.")
        return 0
    fields = [field.strip() for field in options.query_gpu.split(",")]
    values = ", ".join(_FIELDS.get(field, "[N/A]") for field in fields)
    if "noheader" not in options.format:
        print(", ".join(fields))
    print(values.replace(" MiB", "") if "nounits" in options.format else values)
    return 0


def _watch(tool: str, words: Sequence[str], profile: bool) -> int:
    """Run the program among a tool's arguments. The simulator always looks for faults."""
    pairs = enumerate(zip(["", *words], words, strict=False))
    starts = (i for i, (option, word) in pairs if option not in _NAME_A_FILE and _is_program(word))
    does = "gives each kernel's time" if profile else "reports the simulator's faults"
    print(
        f"With no GPU, `{tool}` only runs a program of `nvcc`'s and {does}. It ignores its "
        "options, and writes no report. For a kernel's counts, use lab.trace().",
        file=sys.stderr,
    )
    if (start := next(starts, None)) is None:
        return 0 if {"--version", "-V", "-v", "--help", "-h"} & set(words) else 1
    command = [shutil.which(words[start]) or os.path.abspath(words[start]), *words[start + 1 :]]
    setting = {programs.PROFILE: "1"} if profile else {}
    return subprocess.run(command, env=os.environ | setting).returncode


def _is_program(word: str) -> bool:
    """Not any command on the PATH will do, since an option's value may be such as `true`."""
    return Path(word).name.startswith("python") or bool(shutil.which(os.path.abspath(word)))


_STAND_INS: dict[str, Callable[[str, Sequence[str]], int]] = {
    "nvidia-smi": _smi,
    **dict.fromkeys(("nvprof", "nsys", "ncu"), functools.partial(_watch, profile=True)),
    **dict.fromkeys(
        ("compute-sanitizer", "cuda-memcheck"), functools.partial(_watch, profile=False)
    ),
}
PROGRAMS = ("nvcc", *_STAND_INS)


def main() -> None:
    _, tool, *words = sys.argv
    sys.exit(_STAND_INS[tool](tool, words))


@functools.cache
def folder() -> Path:
    """A temporary one, which lasts as long as this process."""
    made, owner = tempfile.mkdtemp(prefix="matmul-lab-"), os.getpid()
    # A forked child must leave it to its parent.
    atexit.register(lambda: shutil.rmtree(made, True) if os.getpid() == owner else None)
    return Path(made)


def install() -> None:
    for name in PROGRAMS:
        start = (
            ["-m", "matmul_lab"] if name == "nvcc" else ["-c", f"import {__name__} as t; t.main()"]
        )
        script = folder() / name
        script.write_text(f'#!/bin/sh\nexec {shlex.join([sys.executable, *start, name])} "$@"\n')
        script.chmod(0o700)
    os.environ["PATH"] = os.pathsep.join([str(folder()), os.environ.get("PATH", os.defpath)])
