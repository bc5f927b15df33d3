"""The package `ziglang`, whose one program is also clang, for every system that Python runs on."""

import importlib.metadata
import sys
from importlib.util import find_spec
from pathlib import Path

from ..errors import SetupError

REQUIREMENT = "ziglang>=0.16"  # as pyproject.toml has it
INSTALL = f'python -m pip install "{REQUIREMENT}"'


def is_installed() -> bool:
    return find_spec("ziglang") is not None


def executable() -> Path:
    if not (package := find_spec("ziglang")) or not package.origin:
        raise SetupError(f"There is no clang here. Install it, of 100 MB, with: {INSTALL}")
    return Path(package.origin).with_name("zig.exe" if sys.platform == "win32" else "zig")


def version() -> str:
    executable()
    return importlib.metadata.version("ziglang")
