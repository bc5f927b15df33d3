"""The file that `matmul-lab nvcc` writes: a shell script that starts the runtime, then a zip file
with the linked program. It runs wherever this Python does, on a GPU or in the simulator."""

import io
import shlex
import sys
import zipfile
from pathlib import Path

from ..errors import InputError


def pack(linked: bytes, seconds: float) -> bytes:
    command = shlex.join(
        [sys.executable, "-P", "-m", "matmul_lab", "run", f"--seconds={seconds:g}"]
    )
    content = io.BytesIO()
    content.write(f'#!/bin/sh\nexec {command} --built "$0" -- "$@"\n'.encode())
    with zipfile.ZipFile(content, "a") as archive:
        archive.writestr("program", linked)
    return content.getvalue()


def read(path: Path) -> bytes:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.read("program")
    except (zipfile.BadZipFile, KeyError):
        raise InputError(f"{path} is not a program from `matmul-lab nvcc`.") from None
