"""List a kernel's PTX and its machine code (SASS), and trace both to lines of the source.

The compiler leaves markers that say where the instructions after them came from. The marker of
inlined code also names the call. An instruction counts for the innermost place that is in the
learner's own file, so the code of `expf` goes to the line that calls it.
"""

import importlib.metadata
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path, PureWindowsPath

from ..errors import SetupError
from ..results.assembly import NO_LINE, Statement
from .program import Cubin, Ptx

DISASSEMBLER = "nvidia-cuda-nvdisasm"

_PTX_FILE = re.compile(r'\.file\s+(\d+)\s+"([^"]*)"')
_PTX_PLACE = re.compile(r"(?:\.loc|inlined_at)\s+(\d+)\s+(\d+)")  # a file's number, and a line
# A function's name and its body. A mere declaration has a semicolon before any brace.
_PTX_FUNCTION = re.compile(
    r"\.(?:entry|func)\s*(?:\([^)]*\))?\s*([\w$]+)[^{;]*^\{(.*?)^\}$", re.M | re.S
)
# A marker, a label, or an instruction, perhaps after the braces of inline assembly.
_PTX_ITEM = re.compile(r"[\s{}]*(?:(\.loc\s[^\n]*)|([\w$]+:(?!:))|([^;]*);)")
_SASS_PLACE = re.compile(r'"([^"]*)", line (\d+)')
_SASS_INSTRUCTION = re.compile(r"\s*/\*([0-9a-f]+)\*/\s*(.*?)\s*;")  # its address, and its text
_SASS_LABEL = re.compile(r"^(\S+):\n(?=(?:.*\n)*?\s*/\*([0-9a-f]+)\*/)", re.M)  # and its address
_OPCODE = re.compile(r"(?:@\S+\s+)?(\w*)")  # after any predicate


def _statement(prefix: str, instruction: str, line: int) -> Statement:
    instruction = " ".join(instruction.split())
    return Statement(prefix + instruction, _OPCODE.findall(instruction)[0], line)


def _own_line(places: Iterable[tuple[str, str]], file: str, otherwise: int) -> int:
    name = PureWindowsPath(file).name  # which takes either kind of slash
    lines = (int(line) for path, line in places if PureWindowsPath(path).name == name)
    return next(filter(None, lines), otherwise)


def _ptx_body(body: str, paths: dict[str, str], file: str) -> Iterator[Statement]:
    line, label, position = NO_LINE, "", 0
    while item := _PTX_ITEM.match(body, position):
        (marker, new_label, instruction), position = item.groups(), item.end()
        if marker:
            places = ((paths.get(number, ""), at) for number, at in _PTX_PLACE.findall(marker))
            line = _own_line(places, file, line)
        elif new_label:
            label = f"{new_label} "
        elif instruction.strip() and not instruction.startswith("."):
            yield _statement(label, instruction, line)
            label = ""


def ptx_statements(ptx: Ptx) -> tuple[Statement, ...]:
    """The instructions of a kernel, and then those of the functions that it calls."""
    paths = dict(_PTX_FILE.findall(ptx.text))
    bodies = dict(_PTX_FUNCTION.findall(re.sub(r"//.*", "", ptx.text)))
    names = [ptx.entry]
    for name in names:  # which grows as calls are found
        mentioned = dict.fromkeys(re.findall(r"[\w$]+", bodies[name]))
        names += [word for word in mentioned if word in bodies and word not in names]
    return tuple(found for name in names for found in _ptx_body(bodies[name], paths, ptx.file))


def disassembler() -> Path | None:
    """NVIDIA's `nvdisasm`, from its own package or else from a CUDA toolkit."""
    packages = importlib.metadata.distributions(name=DISASSEMBLER)
    files = (file for package in packages for file in package.files or ())
    found = next((str(file.locate()) for file in files if file.stem == "nvdisasm"), None)
    found = found or shutil.which("nvdisasm")
    return Path(found) if found else None


def _disassemble(program: Path, cubin: Cubin) -> str:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "kernel.cubin")
        path.write_bytes(cubin.image)
        command = [str(program), "--print-code", "--print-line-info-inline", str(path)]
        try:
            done = subprocess.run(command, capture_output=True, check=True)
        except (OSError, subprocess.CalledProcessError) as error:
            reason = getattr(error, "stderr", b"").decode(errors="replace").strip() or error
            raise SetupError(
                f"NVIDIA's disassembler failed: {reason}\n"
                f"Try: python -m pip install --upgrade --force-reinstall {DISASSEMBLER}"
            ) from None
    return done.stdout.decode(errors="replace").replace("\r\n", "\n")


def machine_statements(program: Path, cubin: Cubin, file: str) -> tuple[Statement, ...]:
    """A kernel's machine code, with the routines that it calls. Labels become addresses."""
    listing = _disassemble(program, cubin)
    section = listing.partition(f"\n.text.{cubin.entry}:\n")[2].partition("\n//------")[0]
    addresses = dict(_SASS_LABEL.findall(section))
    statements, line = [], NO_LINE
    places: list[tuple[str, str]] = []
    for row in section.splitlines():
        if row.lstrip().startswith("//##"):
            places += _SASS_PLACE.findall(row)
        elif row.startswith("$"):  # a routine begins
            line = NO_LINE
        elif found := _SASS_INSTRUCTION.match(row):
            line, places = _own_line(places, file, line), []
            text = re.sub(r"`\((.*?)\)", lambda label: addresses.get(label[1], label[1]), found[2])
            if text not in ("NOP", f"BRA {found[1]}"):  # the padding after the last EXIT
                statements.append(_statement(f"{found[1]}  ", text, line))
    return tuple(statements)
