"""After an edit to a lesson's kernel, the cells that follow are about the edited kernel."""

import math

import matplotlib.pyplot as plt
import nbformat
import numpy as np
import pytest

import matmul_lab as lab
from matmul_lab.checking.dry_runs import dry_run
from matmul_lab.checking.problems import problem
from matmul_lab.course import lessons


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
        ("08", "void coarsened", "coarsened_matmul", "ROWS 8", "ROWS 4", 256),
        ("08", "\nregister_tiles(", "register_matmul", "TM 8", "TM 4", 512),
        ("09_", "\ndouble_buffered(", "buffered_matmul", "BM 128", "BM 64", 128),
        ("09b", "\npipelined(", "pipelined_matmul", "BM 128", "BM 64", 64),
        ("10", "void tiled", "my_matmul", "TILE 16", "TILE 32", 1024),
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


def test_stream_k_is_launched_from_the_cells_of_09b(unchecked):
    reader = Reader("09b")
    reader.run("\npipelined(", "%%cuda", "%%cuda\n// edited")
    reader.run("void add_shares", "%%cuda", "%%cuda\n// edited")
    reader.run("def stream_matmul")
    launches = launches_of(reader.names["stream_matmul"], 2176)
    assert ["// edited" in launch.program.source for launch in launches] == [True] * 3


def test_lesson_10_trains_with_the_latest_launcher_and_says_if_it_is_wrong(unchecked, monkeypatch):
    monkeypatch.setattr(plt, "show", lambda: None)
    reader = Reader("10")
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
