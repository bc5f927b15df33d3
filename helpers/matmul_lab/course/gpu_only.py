"""Cells that need a GPU, or a package: run them, or else show what a GPU printed and drew."""

import ast
import base64
import contextlib
import html
import importlib
import io
import linecache
import re
import shutil
import sys
from types import CodeType, ModuleType
from typing import Any, NamedTuple

from ..compiler import fingerprints
from ..devices.driver import explained
from ..display.notebook import AMBER, Shown, block, panel, remark
from ..errors import InputError
from ..launch import devices
from ..timing import recordings
from ..timing.recordings import Entry
from . import cell_uses
from .toolkit import TRIALS

_OLDEST_FOR_TRITON = 80  # as in sm_80
_LAST = "<last value>"
_PACKAGES = {"torch": "PyTorch", "triton": "Triton"}


def _imported(package: str) -> ModuleType | None:
    try:
        return importlib.import_module(package)
    except (ImportError, OSError):  # absent, or without a library that it needs
        return None


def _missing(need: str, arch: int) -> str:
    """What a machine with a GPU of this architecture lacks of one need, or "" if nothing."""
    if need in TRIALS:
        return "" if shutil.which(need) else need
    if need.startswith("sm_"):
        return "" if need == f"sm_{arch}" else need
    if need == "triton" and arch < _OLDEST_FOR_TRITON:
        return f"a GPU that Triton supports (sm_{_OLDEST_FOR_TRITON} or newer)"
    if need == "triton" and not _imported("triton"):
        return "Triton"
    torch = _imported("torch")  # Triton launches through it
    return "" if torch and torch.cuda.is_available() else "PyTorch with CUDA"


def _missing_packages(needs: list[str]) -> str:
    """What the simulator lacks of a cell's needs, or "" if nothing."""
    if not set(needs) <= set(_PACKAGES):
        return "a GPU"
    wanted = dict.fromkeys([*needs, *["torch"] * bool(needs)])  # Triton's arrays are PyTorch's
    return " and ".join(_PACKAGES[package] for package in wanted if not _imported(package))


def _lack(needs: list[str], needs_gpu: bool) -> str:
    """What this machine lacks of a cell's needs, or "" if it has them all."""
    for need in needs:
        if need not in (*TRIALS, *_PACKAGES) and not re.fullmatch(r"sm_\d+", need):
            raise InputError(
                "A cell can need nvcc, compute-sanitizer, torch, triton or the like of sm_90, "
                f"not {need!r}."
            )
    if not (gpu := devices.gpu()):
        return "a GPU" if needs_gpu else _missing_packages(needs)
    missing = dict.fromkeys(_missing(need, gpu.spec.arch) for need in needs)
    return " and ".join(filter(None, missing))


def _compiled(code: str) -> CodeType:
    """The code, with its text where `inspect` looks: Triton and Numba read a function's source.

    If it ends with an expression, its value is kept under the name `_LAST`.
    """
    file = f"<gpu_only cell {fingerprints.digest(code)}>"
    linecache.cache[file] = (len(code), None, code.splitlines(keepends=True), file)
    tree = ast.parse(code)
    if tree.body and isinstance(last := tree.body[-1], ast.Expr):
        tree.body[-1] = ast.copy_location(
            ast.Assign([ast.Name(_LAST, ast.Store())], last.value), last
        )
    return compile(ast.fix_missing_locations(tree), file, "exec")


def _picture(value: object) -> Entry:
    """The part of a recording that holds a cell's last value, if that is a figure."""
    figures = sys.modules.get("matplotlib.figure")
    if not (figures and isinstance(value, figures.Figure)):
        return {}
    from matplotlib import pyplot

    from ..display.canvas import description, png_of

    pyplot.close(value)  # or the notebook would show it a second time
    return {"png": base64.b64encode(png_of(value)).decode(), "alt": description(value)}


def _complaints(needs: list[str]) -> dict[str, str]:
    """What each of the toolkit's programs that a cell needs says, if it does not work here."""
    said = {need: TRIALS[need]() for need in needs if need in TRIALS}
    return {need: complaint for need, complaint in said.items() if complaint}


def _shown(entry: Entry, label: str, above: str = "") -> Shown:
    text = entry.get("text", "")
    markup = (panel(AMBER, block(above)) if above else "") + block(text)
    if "png" in entry:
        png, alt = html.escape(entry["png"]), html.escape(entry["alt"])
        markup += f'<img src="data:image/png;base64,{png}" alt="{alt}" style="max-width:100%">'
        text += f"<Figure: {entry['alt']}>\n"
    return Shown(
        above + text + label, markup + remark(label), summary="<Output of a GPU-only cell>"
    )


class _Cell(NamedTuple):
    what: str
    code: str  # the fingerprint of its own text
    uses: tuple[str, ...]  # the names that it takes from earlier cells
    key: str  # of both: `code`, and then the fingerprint of what those names hold


def _recorded(cell: _Cell, lack: str, above: str = "") -> Shown:
    key, label = cell.key, f"Not run here, because it needs {lack}."
    if found := recordings.first_with(key):
        return _shown(found[1], f"{label} Output recorded on {found[0].gpu}.", above)
    recordings.note(key, {"what": cell.what})
    names = ", ".join(f"`{name}`" for name in cell.uses)
    if any(k.startswith(f"{cell.code} ") for r in recordings.available() for k in r.entries):
        cause = f"what it uses ({names}) is not as recorded" if names else "run the cells above"
        return _shown({}, f"{label} It has no recording for this code: {cause}.", above)
    if found := recordings.first_with(cell.code):  # from format 1, which knew only a cell's text
        above += f"This recording does not say which {names} it ran, so it is no test of yours.\n"
        return _shown(found[1], f"{label} Output recorded on {found[0].gpu}.", above)
    return _shown({}, f"{label} This cell has no recording.", above)


def run(needs: str, code: str, namespace: dict[str, Any], needs_gpu: bool = True) -> Shown:
    """Run Python code in a copy of the namespace, so that no later cell can depend on it."""
    tree, needed = ast.parse(code, "<gpu_only cell>"), needs.lower().split()
    what = f"cell {code.strip().splitlines()[-1].strip()[:60]}" if code.strip() else "empty cell"
    compiled, fingerprint = _compiled(code), fingerprints.of_python(tree)
    uses = cell_uses.uses(compiled, namespace)
    key = f"{fingerprint} {cell_uses.fingerprint(uses)}" if uses else fingerprint
    cell = _Cell(what, fingerprint, tuple(uses), key)
    if lack := _lack(needed, needs_gpu):
        return _recorded(cell, lack)
    try:
        with explained(), contextlib.redirect_stdout(io.StringIO()) as output:
            exec(compiled, own := dict(namespace))
    except Exception:
        if not (broken := _complaints(needed)):  # so the fault is the cell's own
            raise
        said = "".join(f"{tool} does not work here:\n{text}\n" for tool, text in broken.items())
        return _recorded(cell, " and ".join(f"a working {tool}" for tool in broken), said)
    entry = {"what": what, "text": output.getvalue(), **_picture(own.get(_LAST))}
    recordings.note(key, entry)
    place = f"on {gpu.name}" if (gpu := devices.gpu()) else "in the simulator"
    return _shown(entry, f"Run {place}.")
