"""Keep what a release wrote, for `test_released.py`. Run it once, against that release:

git worktree add OLD COMMIT
PYTHONPATH=OLD/helpers MATMUL_LAB_DEVICE=simulator python tests/released/keep.py OLD kept/COMMIT
"""

import contextlib
import io
import json
import re
import shutil
import symtable
import sys
import tempfile
from pathlib import Path

import nbformat
import surface

import matmul_lab as lab
from matmul_lab.cli import main
from matmul_lab.course.exercises import sheets
from matmul_lab.display.diagrams import DIAGRAMS
from matmul_lab.gemm import catalog, sources

OLD, KEPT = Path(sys.argv[1]), Path(__file__).parent / sys.argv[2]
PACKAGE = OLD / "helpers/matmul_lab"


def store(name, groups):
    """JSON with a line for each item of each group."""

    def lines(items):
        if isinstance(items, dict):
            return "{\n" + ",\n".join(json.dumps({k: v})[1:-1] for k, v in items.items()) + "\n}"
        return "[\n" + ",\n".join(map(json.dumps, items)) + "\n]"

    text = ",\n".join(f'"{group}": {lines(items)}' for group, items in groups.items())
    (KEPT / name).write_text(f"{{{text}}}\n", encoding="utf-8")


def code_of_lessons():
    for lesson in sorted(OLD.glob("notebooks/*.ipynb")):
        cells = nbformat.read(lesson, 4).cells
        yield lesson.stem, [cell.source for cell in cells if cell.cell_type == "code"]


def keep_fingerprints():
    """Those of the kernels in the lessons' cells, which learners' copies go on holding."""
    rows = {}
    for _, cells in code_of_lessons():
        for text in (cell.partition("\n")[2] for cell in cells if cell.startswith("%%cuda\n")):
            for name, kernel in lab.compile(text).items() if "__global__ void" in text else ():
                found = kernel._definition.fingerprint
                rows[found] = {"cuda": text, "defines": {}, "name": name, "fingerprint": found}
    store("keys.json", {"kernels": rows.values()})


def names_in(cell):
    """The global names that a cell sets, and those that it only reads."""
    if cell.startswith("%%cuda"):
        return set(re.findall(r"(\w+)\(", cell)), set()
    tables = [symtable.symtable(cell.removeprefix("%%").replace("gpu_only", "#"), "cell", "exec")]
    own = {s.get_name() for s in tables[0].get_symbols() if s.is_assigned() or s.is_imported()}
    for table in tables:
        tables += table.get_children()
    return own, {
        s.get_name() for table in tables for s in table.get_symbols() if s.is_global()
    } - own


def keep_gpu_only_cells():
    """Each lesson's, with the earlier cells that they need."""
    kept = {}
    for lesson, cells in code_of_lessons():
        needed = set()
        for cell in reversed(cells):
            if cell.startswith("%%gpu_only"):
                needed |= names_in(cell)[1]
            elif needed and (names := names_in(cell))[0] & needed:
                needed = (needed - names[0]) | names[1]
            else:
                continue
            kept.setdefault(lesson, []).insert(0, cell)
    store("gpu_only.json", kept)


def keep_bench():
    with contextlib.redirect_stdout(io.StringIO()) as output:
        main(["bench", "--json"])
    bench = json.loads(output.getvalue())
    rows = {(row["op"], row["name"]): row for row in reversed(bench["timings"])}
    others = {name: bench[name] for name in ("launch_overhead", "mixes")}
    store("bench.json", {"timings": rows.values(), **others})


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
        cell.source = re.sub(r'SOURCE = \(.*?"""\)', 'SOURCE = ""', cell.source, flags=re.S)  # 1 MB
    nbformat.write(notebook, KEPT / f"{path.name}.json")


def keep_files():
    with tempfile.TemporaryDirectory() as folder:
        main(["export", "class", folder])
        keep_notebook(Path(folder, "source/a1_thread_per_row/a1_thread_per_row.ipynb"))
        shutil.copyfile(Path(folder, "nbgrader_config.py"), KEPT / "nbgrader_config.py.txt")
    keep_notebook(OLD / "notebooks/00_start_here.ipynb")
    h100 = "nvidia-h100-80gb-hbm3.json"
    shutil.copyfile(PACKAGE / "timing/recorded" / h100, KEPT / "recording.json")
    shutil.copyfile(PACKAGE / "runtime/calibrated" / h100, KEPT / "calibration.json")
    sheet = re.search(r"```toml\n(.*?)```", (OLD / "docs/own-exercises.md").read_text(), re.S)
    (KEPT / "sheet.toml").write_text(sheet[1], encoding="utf-8")


if __name__ == "__main__":
    KEPT.mkdir(parents=True)
    for keep in (keep_files, keep_surface, keep_fingerprints, keep_gpu_only_cells, keep_bench):
        keep()
