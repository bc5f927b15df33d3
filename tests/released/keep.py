"""How `kept/` was made. It runs against version 0.1, whose internals it uses, and never again:

git worktree add OLD f020321
PYTHONPATH=OLD/helpers MATMUL_LAB_DEVICE=simulator python tests/released/keep.py OLD
"""

import contextlib
import importlib
import inspect
import io
import json
import re
import shutil
import sys
import tempfile
from pathlib import Path

import nbformat
import numpy as np
import surface
from IPython.core.interactiveshell import InteractiveShell

import matmul_lab as lab
from matmul_lab.cli import main
from matmul_lab.compiler.outline import tokens
from matmul_lab.course.exercises import sheets
from matmul_lab.display.diagrams import DIAGRAMS
from matmul_lab.ladder import catalog, sources
from matmul_lab.timing import contenders

OLD, KEPT = Path(sys.argv[1]), Path(__file__).parent / "kept"
RECORDING = OLD / "helpers/matmul_lab/timing/recorded/nvidia-h100-80gb-hbm3.json"
COURSE = {tuple(tokens(lab.source(name))): name for name in sources.paths()}
benchmark = importlib.import_module("matmul_lab.timing.benchmark")
kernels, lookups = [], {}
AWKWARD = r"""
#include <cstdio>
#define WIDTH 4
constexpr int STEP = 1'000;  // a comment that goes on \
   to this line
namespace mine {
template <int N = 2> __global__ void scale(float* x) { x[0] *= N * WIDTH + STEP; }
}
extern "C" __global__ void say(int n) { printf("// %d /* %c */\n", n - -n, '"'); }
int main() { say<<<1, 1>>>(3); return cudaDeviceSynchronize(); }
"""


def store(name, groups):
    """JSON with a line for each item of each group."""

    def lines(items):
        if isinstance(items, dict):
            return "{\n" + ",\n".join(json.dumps({k: v})[1:-1] for k, v in items.items()) + "\n}"
        return "[\n" + ",\n".join(map(json.dumps, items)) + "\n]"

    text = ",\n".join(f'"{group}": {lines(items)}' for group, items in groups.items())
    (KEPT / name).write_text(f"{{{text}}}\n", encoding="utf-8")


def number_of(program):
    """The kernel's place in the table of kernels."""
    if program.language == "numba":
        function = program._kernel.function
        used = inspect.getclosurevars(function).globals.items()
        constants = {name: value for name, value in used if isinstance(value, int)}
        row = {"numba": inspect.getsource(function), "defines": constants}
    else:
        text = program._unit.original
        name = COURSE.get(tuple(tokens(text)))
        row = {"file": name} if name else {"cuda": text}
        row["defines"] = dict(program._unit.defines)
    row |= {"name": program.name, "fingerprint": program.fingerprint}
    known = [kernel["fingerprint"] for kernel in kernels]
    if program.fingerprint not in known:
        kernels.append(row)
    return [*known, program.fingerprint].index(program.fingerprint)


def recipe(launcher, task, shape, dtype):
    """How to make the launcher again. A lesson's own is kept as the launches that it makes."""
    if isinstance(launcher, contenders.WithCopies):
        return {"with_copies": recipe(launcher.launcher, task, shape, dtype)}
    if launcher in (contenders.library, lab.matmul, lab.matvec):
        return {"named": launcher.__name__}
    if hasattr(launcher, "recipe"):
        return launcher.recipe
    arrays = contenders.placeholders(task, shape, dtype)

    def argument(value):
        if isinstance(value, np.generic):
            return value.item()
        if isinstance(value, contenders.TensorMap):
            return {"matrix": argument(value.matrix), "box": value.box, "swizzle": value.swizzle}
        if not any(value is array for array in arrays):
            arrays.append(value)  # room to work in
        return [[value is array for array in arrays].index(True), value.shape, value.dtype.name]

    launches = contenders.launches_on(launcher, arrays)
    return {
        "launches": [
            [number_of(one.program), one.grid, one.block, one.shared_bytes]
            + [argument(value) for value in one.args]
            for one in launches
        ]
    }


def noting_key(launcher, task, shape, dtype):
    key = contenders.key_of(launcher, task, shape, dtype)
    lookups.setdefault(key, [task.name, dtype.name, shape, recipe(launcher, task, shape, dtype)])
    return key


def noting_launcher(name, **defines):
    made = catalog.launcher(name, **defines)
    made.recipe = {"launcher": name, "defines": defines}
    return made


def keep_keys():
    """Run the lessons that use a GPU, less their checks, and the standing benchmark."""
    benchmark.key_of, benchmark.rehearse = noting_key, lambda *_: ""
    benchmark.measure.on_cpu = lambda *_: benchmark.Duration(1, 1, 1)
    lab.check = lambda *_, **__: True
    for module in ("", ".timing.suite", ".timing.sweep"):
        importlib.import_module(f"matmul_lab{module}").launcher = noting_launcher
    shell, cells = InteractiveShell.instance(), []
    lab._magic.register(shell)
    for lesson in sorted(OLD.glob("notebooks/*.ipynb")):
        for cell in nbformat.read(lesson, 4).cells:
            if cell.cell_type == "code" and cell.source.startswith("%%gpu_only"):
                cells.append(cell.source)
            elif cell.cell_type == "code" and not lesson.name.startswith("01"):
                shell.run_cell(cell.source, store_history=True)
    with contextlib.redirect_stdout(io.StringIO()) as output:
        main(["bench", "--json"])
    bench = json.loads(output.getvalue())
    rows = {row["op"]: row for row in reversed(bench["timings"])}
    store(
        "bench.json", {"timings": list(rows.values()), "launch_overhead": bench["launch_overhead"]}
    )

    texts = [path.read_text() for path in sources.paths().values() if path.suffix == ".cu"]
    texts += [path.read_text() for path in sorted(OLD.glob("tests/data/cases/*.cu"))[::3]]
    for source in texts:
        for kernel in lab.compile(source).values():
            number_of(kernel._definition)
    for kernel in lab.compile(AWKWARD, {"WIDTH": 8}).values():
        number_of(kernel._definition)
    store("keys.json", {"kernels": kernels, "lookups": lookups, "cells": cells})


def keep_surface():
    pages = "".join(path.read_text() for path in OLD.glob("docs/*.md"))
    documented = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", pages))))
    attributes = {
        f"{owner}.{name}": surface.describe(getattr(value, name))
        for owner, value in surface.objects().items()
        for name in getattr(value, "__all__", sorted(documented.intersection(dir(value))))
        if name[0] != "_"
    }
    tables = {
        "exercise": sheets(),
        "figure": DIAGRAMS,
        "source": sources.paths(),
        "launcher": catalog.NAMES,
    }
    names = {function: list(table) for function, table in tables.items()}
    commands = {command: surface.options(command) for command in surface.COMMANDS}
    store("surface.json", {"attributes": attributes, "names": names, "commands": commands})


def keep_notebook(path):
    """Without outputs, and under a name that nbval does not collect."""
    notebook = nbformat.read(path, 4)
    notebook.cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    for cell in notebook.cells:
        cell.outputs, cell.execution_count = [], None
    nbformat.write(notebook, KEPT / f"{path.name}.json")


with tempfile.TemporaryDirectory() as folder:
    main(["export", "class", folder])
    keep_notebook(Path(folder, "source/a1_thread_per_row/a1_thread_per_row.ipynb"))
    shutil.copyfile(Path(folder, "nbgrader_config.py"), KEPT / "nbgrader_config.py.txt")
keep_notebook(OLD / "notebooks/00_start_here.ipynb")
shutil.copyfile(RECORDING, KEPT / "recording.json")
keep_surface()
keep_keys()
