"""The file that `matmul-lab nvcc` writes: a shell script that starts the runtime, then a zip file
with the linked program. It runs wherever this Python does, on a GPU or in the simulator."""

import io
import shlex
import sys
import zipfile
from pathlib import Path

from ..errors import InputError
from ..files import write_atomically


def write(path: Path, linked: bytes, seconds: float) -> None:
    command = shlex.join([sys.executable, "-m", "matmul_lab", "run", f"--seconds={seconds:g}"])
    content = io.BytesIO()
    content.write(f'#!/bin/sh\nexec {command} --built "$0" -- "$@"\n'.encode())
    with zipfile.ZipFile(content, "a") as archive:
        archive.writestr("program", linked)
    write_atomically(path, content.getvalue(), overwrite=True)
    mode = path.stat().st_mode
    path.chmod(mode | (mode & 0o444) >> 2)  # whoever may read it may run it


def read(path: Path) -> bytes:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.read("program")
    except (zipfile.BadZipFile, KeyError):
        raise InputError(f"{path} is not a program from `matmul-lab nvcc`.") from None
