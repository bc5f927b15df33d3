"""The host's C++ compiler: the machine's own if it has one, and otherwise Zig's copy of clang."""

import contextlib
import functools
import importlib
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..compiler import cache, zig
from ..display.progress import Progress
from ..errors import CompileError, SetupError
from .process import kill_with_children

SETTING = "MATMUL_LAB_CXX"
HEADERS = Path(__file__).parent / "cpp"
_OWN_COMPILERS = ("g++", "clang++")
_MOST_SECONDS = 60  # for one file
_STAMP = "matmul-lab.stamp"  # which start.py leaves in an environment that it has made


@dataclass(frozen=True)
class Compiler:
    command: tuple[str, ...]
    version: str
    first_link: tuple[str, ...] = ()  # a quicker command to build the compiler's C++ library

    @property
    def is_clang(self) -> bool:
        return "clang" in self.version

    @property
    def options(self) -> list[str]:
        """As with nvcc, host code is not optimised, so it does just what it says, line by line."""
        lenient = ["-Wno-register", "-Wno-narrowing", "-fno-sanitize=all"]
        lenient += ["-fno-strict-return", "-Wno-non-pod-varargs"] if self.is_clang else []
        return ["-O0", "-g1", "-gdwarf-4", "-w", "-pthread", "-fdiagnostics-color=never", *lenient]

    def run(
        self, arguments: Sequence[str], folder: Path, seconds: float | None = _MOST_SECONDS
    ) -> tuple[bool, str]:
        """Whether it succeeded, and what it said."""
        with subprocess.Popen(
            [*self.command, *arguments],
            cwd=folder,
            env={**os.environ, "LC_ALL": "C", "TMPDIR": str(folder)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            start_new_session=True,
        ) as process:
            try:
                log = process.communicate(timeout=seconds)[0]
            except subprocess.TimeoutExpired:
                raise CompileError(f"The host code took over {seconds} s to compile.") from None
            finally:
                kill_with_children(process)
        return process.returncode == 0, log

    @functools.cached_property
    def identity(self) -> str:
        """It changes with the compiler, and with the code of ours that goes into an object."""
        ours = [*HEADERS.iterdir(), *HEADERS.parent.glob("*.py")]
        texts = [path.read_text(encoding="utf-8") for path in sorted(ours)]
        return cache.key_of(self.command, self.version, texts)

    @functools.cached_property
    def client(self) -> bytes:
        """The object file that every program is linked with."""
        texts = [path.read_text(encoding="utf-8") for path in sorted(HEADERS.iterdir())]
        key = cache.key_of("client", self.command, self.version, self.options, texts)
        if stored := cache.read(key):
            return stored
        with tempfile.TemporaryDirectory() as name, Progress("Preparing the C++ compiler"):
            source, folder = str(HEADERS / "client.cpp"), Path(name)
            (folder / "empty.cpp").write_text("int main() {}", encoding="utf-8")
            if self.first_link:  # if it fails, the link below builds the library, or says why not
                replace(self, command=self.first_link).run(["empty.cpp"], folder, seconds=None)
            steps = (
                ["-std=c++17", *self.options, "-g0", "-c", source, "-o", "client.o"],
                ["empty.cpp", "client.o", *self.link_options, "-o", "empty"],
            )
            for step in steps:
                is_done, log = self.run(step, folder, seconds=None)
                if not is_done:
                    raise SetupError(f"{self.command[0]} cannot build a C++17 program:\n{log}")
            cache.write(key, made := (folder / "client.o").read_bytes())
        return made

    @property
    def link_options(self) -> list[str]:
        # With `all` for `undefined`, Zig would still build the sanitizer's library.
        return ["-O0", "-fno-sanitize=undefined", "-pthread", "-ldl", "-lm"]


def _working(*command: str, first_link: tuple[str, ...] = ()) -> Compiler:
    try:
        asked = subprocess.run([*command, "--version"], capture_output=True, text=True, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise SetupError(f"The C++ compiler {command[0]} does not start: {error}") from None
    compiler = Compiler(command, asked.stdout, first_link)
    _ = compiler.client
    return compiler


def _fetch_zig() -> None:
    """Only an environment that is the course's own, or Colab's, is changed unasked."""
    command = [sys.executable, "-m", "pip", "install", "-q", "--only-binary=:all:", zig.REQUIREMENT]
    if not (Path(sys.prefix, _STAMP).exists() or "COLAB_RELEASE_TAG" in os.environ):
        raise SetupError(
            "A whole program needs a C++ compiler, and this machine has none. Install one, of "
            f"100 MB, with: {zig.INSTALL}"
        )
    with Progress("Fetching a C++ compiler (100 MB, once)"):
        pip = subprocess.run(command, capture_output=True, text=True)
    if pip.returncode:
        raise SetupError(f"The C++ compiler could not be fetched:\n{pip.stderr.strip()}")
    importlib.invalidate_caches()


def _zig() -> Compiler:
    if not zig.is_installed():
        _fetch_zig()
    # `zig c++` leaves one core idle while it builds libc++. `build-exe` fills the same cache, and
    # can be told how many jobs to run, of which some only wait for others.
    program, jobs = str(zig.executable()), f"-j{(os.cpu_count() or 1) + 2}"
    first_link = (program, "build-exe", jobs, "-lc++", "-lc", "-fno-sanitize-c")
    return _working(program, "c++", first_link=first_link)


def _own_compilers(path: str) -> list[str]:
    """Without its developer tools, a Mac has stubs of these names, which open a dialog."""
    asked = ["/usr/bin/xcode-select", "--print-path"]
    if sys.platform == "darwin" and subprocess.run(asked, capture_output=True).returncode:
        return []
    return [found for name in _OWN_COMPILERS if (found := shutil.which(name, path=path))]


@functools.cache
def _choose(wish: str, path: str) -> Compiler:
    if sys.platform == "win32":
        raise SetupError("Whole programs do not run on Windows itself. Use WSL, or Google Colab.")
    if wish:
        return _zig() if wish.lower() == "zig" else _working(wish)
    for found in _own_compilers(path):
        with contextlib.suppress(SetupError):  # too old, or without its library
            return _working(found)
    return _zig()


def compiler() -> Compiler:
    return _choose(os.environ.get(SETTING, "").strip(), os.environ.get("PATH", ""))
