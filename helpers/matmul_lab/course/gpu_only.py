"""Cells that only a GPU can run: run them, or else show what a GPU printed."""

import ast
import contextlib
import io
import re
import shutil
from typing import Any

from ..compiler import fingerprints
from ..devices.driver import explained
from ..display.notebook import Shown, block, remark
from ..errors import InputError
from ..launch import devices
from ..timing import recordings


def _lack(needs: list[str]) -> str:
    """What this machine lacks of a cell's needs, or "" if it has them all."""
    for need in needs:
        if not re.fullmatch(r"nvcc|compute-sanitizer|sm_\d+", need):
            raise InputError(
                f"%%gpu_only takes nvcc, compute-sanitizer or the like of sm_90, not {need!r}."
            )
    if not (gpu := devices.gpu()):
        return "a GPU"
    return " and ".join(n for n in needs if n != f"sm_{gpu.spec.arch}" and not shutil.which(n))


def run(needs: str, code: str, namespace: dict[str, Any]) -> Shown:
    """Run Python code in a copy of the namespace, so that no later cell can depend on it."""
    tree = ast.parse(code, "<gpu_only cell>")
    key = fingerprints.of_cell(tree)
    what = f"cell {code.strip().splitlines()[-1].strip()[:60]}" if code.strip() else "empty cell"
    if lack := _lack(needs.lower().split()):
        if found := recordings.first_with([key, fingerprints.of_cell_in_0_1(tree)]):
            recording, text = found[0], found[1]["text"]
            label = f"Not run here, because it needs {lack}. Output recorded on {recording.gpu}."
        else:
            text, label = "", f"Not run here, because it needs {lack}. This cell has no recording."
            recordings.note(key, {"what": what})
    else:
        with explained(), contextlib.redirect_stdout(io.StringIO()) as output:
            exec(compile(tree, "<gpu_only cell>", "exec"), dict(namespace))
        text, label = output.getvalue(), f"Run on {devices.current().name}."
        recordings.note(key, {"what": what, "text": text})
    return Shown(text + label, block(text) + remark(label), summary="<Output of a GPU-only cell>")
