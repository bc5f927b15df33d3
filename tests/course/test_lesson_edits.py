"""After an edit to a lesson's kernel, the cells that follow are about the edited kernel."""

import ast
import contextlib
import math
import re
from functools import partial
from types import FunctionType

import matplotlib.pyplot as plt
import nbformat
import numpy as np
import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

import matmul_lab as lab
from matmul_lab import magic
from matmul_lab.checking.dry_runs import dry_run
from matmul_lab.checking.problems import problem
from matmul_lab.course import lessons
from matmul_lab.launch.origins import OutOfDate
from matmul_lab.results.versions import collecting

PROBLEMS = [("matmul", "f4"), ("matmul", "f2"), ("matvec", "f4"), ("add", "f4")]
EDIT = "\n#define EDITED"
SLOW = re.compile(r"\b(benchmark|sweep|check|traced?|train|run|ceilings)\(")


class Reader:
    """Runs some of a lesson's cells, each known by a piece of its text."""

    def __init__(self, lesson):
        (path,) = lessons.find([lesson])
        cells = nbformat.read(path, 4).cells
        self._cells = [cell.source for cell in cells if cell.cell_type == "code"][1:]
        self.names = {}
        exec(self._cells[0], self.names)

    def run(self, text, old="", new=""):
        source = next(cell for cell in self._cells if text in cell)
        assert old in source
        source = source.replace(old, new)
        if source.startswith("%%cuda"):
            self.names |= lab.compile(source.removeprefix("%%cuda"))
        else:
            exec(source, self.names)


@pytest.fixture
def unchecked(monkeypatch):
    """Skips the lessons' own checks, which nbval runs."""
    monkeypatch.setattr(lab, "check", lambda *args, **options: None)


def launches_of(launcher, n=512):
    return dry_run(launcher, problem("matmul"), (n, n, n), np.dtype("f4"))


@pytest.mark.parametrize(
    ("lesson", "kernel", "launcher", "old", "new", "threads"),
    [
        ("13", "void coarsened", "coarsened_matmul", "ROWS 8", "ROWS 4", 256),
        ("13", "\nregister_tiles(", "register_matmul", "TM 8", "TM 4", 512),
        ("14", "\nwide_loads(", "wide_matmul", "BM 128", "BM 64", 128),
        ("15", "\npipelined(", "pipelined_matmul", "BM 128", "BM 64", 64),
        ("17", "void tiled", "my_matmul", "TILE 16", "TILE 32", 1024),
    ],
)
def test_a_launcher_follows_an_edit_of_its_kernel_alone(
    unchecked, lesson, kernel, launcher, old, new, threads
):
    reader = Reader(lesson)
    reader.run(f"def {launcher}")
    reader.run(kernel, old, new)
    (launch,) = launches_of(reader.names[launcher])
    assert new in launch.program.source
    assert math.prod(launch.block) == threads


def test_stream_k_is_launched_from_its_lessons_cells(unchecked):
    reader = Reader("15")
    reader.run("\npipelined(", "%%cuda", "%%cuda\n// edited")
    reader.run("void add_shares", "%%cuda", "%%cuda\n// edited")
    reader.run("def stream_matmul")
    launches = launches_of(reader.names["stream_matmul"], 2176)
    assert ["// edited" in launch.program.source for launch in launches] == [True] * 3


def test_the_capstone_trains_with_the_latest_launcher_and_says_if_it_is_wrong(
    unchecked, monkeypatch
):
    monkeypatch.setattr(plt, "show", lambda: None)
    reader = Reader("17")
    for text in ("void tiled", "def my_matmul", "def my_product", "def spirals", "def forward"):
        reader.run(text)
    reader.run("void tiled", "= sum;", "= 2 * sum;")
    reader.run("def my_matmul")
    reader.run("def loss_and_gradients")
    reader.run("def noisy_product")
    reader.run("def train", "steps=40", "steps=2")
    reader.run("numpy_losses = ")
    assert plt.gca().get_title("left") == "Your kernel and NumPy part company"
    plt.close("all")


def definitions(source):
    """A cell of Python without the statements that only launch, check or show something."""
    tree = ast.parse(source)
    for statement in tree.body:
        is_kept = isinstance(statement, ast.Import | ast.ImportFrom | ast.FunctionDef | ast.Assign)
        text = ast.unparse(statement)
        if is_kept and (isinstance(statement, ast.FunctionDef) or not SLOW.search(text)):
            yield text


def launchers_in(names):
    """The functions among a notebook's variables and in its dicts."""
    values = [value for name, value in names.items() if not name.startswith("_")]
    values += [each for value in values if type(value) is dict for each in value.values()]
    return [each for each in values if isinstance(each, FunctionType | partial)]


def launched_by(launcher, problems=PROBLEMS):
    """The first problem that a launcher takes, and the names and code of what it launches."""
    for op, dtype in problems:
        task = problem(op)
        try:
            with collecting(set()) as versions:
                launches = dry_run(launcher, task, task.shape_of(256), np.dtype(dtype))
        except OutOfDate:
            raise
        except Exception:
            continue
        if launches:
            programs = [launch.program for launch in launches]
            names = {v.name for v in versions} & {each.name.split("<")[0] for each in programs}
            return (op, dtype), names, [program.fingerprint for program in programs]
    return None, set(), []


@pytest.mark.parametrize(
    "path",
    [
        pytest.param(path, id=path.stem, marks=() if path.stem < "05" else pytest.mark.slow)
        for path in lessons.find()
    ],
)
def test_no_launcher_runs_a_kernel_that_its_lesson_no_longer_shows(simulator, path):
    """Each cell of CUDA is broken, edited and restored, with the launchers made before that."""
    shell = InteractiveShell(config=Config({"HistoryManager": {"enabled": False}}))
    magic.register(shell)
    cells = [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"][1:]
    kernel_cells = {}
    for cell in cells:
        if cell.source.startswith("%%cuda\n"):
            shell.run_cell(cell.source, cell_id=cell.id)
            defined = re.findall(r"\b(\w+)\((?:const )?[\w:<>]+\s?[*&]? ?\w", cell.source)
            names = [name for name in defined if isinstance(shell.user_ns.get(name), lab.Kernel)]
            kernel_cells |= dict.fromkeys(names, cell)
        elif not cell.source.startswith("%%"):
            for statement in definitions(cell.source):
                shell.run_cell(statement)
    uses = {}
    for launcher in launchers_in(shell.user_ns):
        with contextlib.suppress(OutOfDate):  # the lesson itself has replaced its kernel
            uses[launcher] = launched_by(launcher)
    for name, cell in kernel_cells.items():
        held = shell.user_ns[name]
        users = {f: use for f, use in uses.items() if name in use[1]}
        shell.run_cell(cell.source + "\n}", cell_id=cell.id)
        for use in (held.resources, *(partial(launched_by, f, [u[0]]) for f, u in users.items())):
            with pytest.raises(lab.CompileError, match="did not compile"):
                use()
        shell.run_cell(cell.source + EDIT, cell_id=cell.id)
        for launcher, (task, _, before) in users.items():
            with contextlib.suppress(OutOfDate):
                assert launched_by(launcher, [task])[2] not in ([], before)
        shell.run_cell(cell.source, cell_id=cell.id)
        for launcher, (task, _, before) in users.items():
            assert launched_by(launcher, [task])[2] == before
