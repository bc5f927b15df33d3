"""`lab.sweep` with no GPU, against recordings and timings made up here."""

import itertools

import numpy as np
import pytest

import matmul_lab as lab
from matmul_lab.checking.problems import PROBLEMS
from matmul_lab.results.sweeps import Sweep
from matmul_lab.results.timings import Timing, Timings, Untimed
from matmul_lab.timing import recordings
from matmul_lab.timing.contenders import key_of

pytestmark = pytest.mark.usefixtures("simulator")


def tiled(TILE):
    return lab.launcher("matmul/tiled", TILE=TILE)


@pytest.fixture
def recorded(monkeypatch):
    """Tiles of 8 are the fastest, and those of 128 do not fit in shared memory."""
    entries = {
        key_of(tiled(tile), PROBLEMS["matmul"], (8, 8, 8), np.dtype("f4")): {"seconds": [time] * 3}
        for tile, time in [(4, 2e-6), (8, 1e-6)]
    }
    monkeypatch.setattr(recordings, "available", lambda: [recordings.Recording("GPU", "", entries)])


@pytest.mark.parametrize("kernel", ["matmul/tiled", tiled])
def test_the_fastest_of_those_that_compile_is_best(recorded, kernel):
    sweep = lab.sweep(kernel, 8, TILE=[4, 128, 8, 4, "8"])
    assert sweep.options == {"TILE": (4, 128, 8)} and sweep.best == {"TILE": 8}
    assert [row.name for row in sweep.timings.rows] == ["TILE=4", "TILE=8", "cuBLAS", "TILE=128"]
    assert sweep.timings["TILE=128", 8].origin == "does not compile"
    for shown in (repr(sweep), sweep.plot().get_supxlabel()):
        assert "131,072 bytes of shared memory" in " ".join(shown.split())
    assert repr(sweep).index("TILE=8") < repr(sweep).index("TILE=4")


def test_a_wrong_result_is_never_best(recorded):
    def make(TILE, swap):
        return (lambda A, B, C: tiled(TILE)(B, A, C)) if swap else tiled(TILE)

    sweep = lab.sweep(make, 8, TILE=8, swap=[True, False])
    assert sweep.best == {"TILE": 8, "swap": False}
    assert sweep.timings["TILE=8, swap=True", 8].origin == Untimed.WRONG
    assert "1 with a wrong result" in repr(sweep.plot())


def test_a_setting_may_be_a_word_or_a_list(recorded):
    sweep = lab.sweep(lambda word, pair: tiled(pair[0]), 8, word="ab", pair=[[4, 0], [8, 0]])
    assert sweep.best == {"word": "ab", "pair": [8, 0]}


def test_with_no_times_nothing_is_best(recorded):
    sweep = lab.sweep(tiled, 4, TILE=np.array([48, 64]))  # too many threads
    figure = sweep.plot(title="The larger tile wins")
    assert sweep.best is None and "no time" in figure.get_suptitle() and figure.png()


@pytest.mark.parametrize(
    ("options", "message"),
    [({"TILE": [128]}, "TILE=128 did not compile: .*shared"), ({"TILF": [8]}, "`TILF`")],
)
def test_when_nothing_compiles_the_compiler_says_why(options, message):
    with pytest.raises(lab.CompileError, match=f"(?s)No combination compiles.*{message}"):
        lab.sweep("matmul/tiled", 8, **options)


@pytest.mark.parametrize(
    ("kernel", "options", "message"),
    [
        ("matmul/tilde", {"TILE": 8}, "no launcher"),
        (7, {"TILE": 8}, "name or a function"),
        (lab.load("basics/add")["add"], {"TILE": 8}, "no launcher"),
        (lab.matmul, {"TILE": 8}, "not the launcher itself"),
        (tiled, {"TILF": 8}, "TILF=8"),
        (tiled, {}, "These have 0"),
        (tiled, {"TILE": []}, "These have 0"),
        (tiled, {"TILE": range(30), "PAD": range(40)}, "These have 1,200"),
        (tiled, {"TILE": itertools.count()}, "TILE has more"),
        (tiled, {"TILE": 128, "size": 0}, "positive whole number"),
        (tiled, {"TILE": 128, "op": "divide"}, "op must be"),
        (tiled, {"TILE": 128, "dtype": "i1"}, "dtype must be"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input(kernel, options, message):
    with pytest.raises(lab.InputError, match=message):
        lab.sweep(kernel, **options)


def made_up():
    def row(name, rate=None, origin="recorded on NVIDIA H100"):
        return Timing(name, (4096,) * 3, origin, 10**9, *([1 / rate] * 3 if rate else []))

    rows = (
        row("BK=8, TM=4, TN=4", 9_000),
        row("BK=8, TM=4, TN=8", 33_000),
        row("BK=8, TM=8, TN=4", origin=Untimed.WRONG),
        row("BK=8, TM=8, TN=8", 45_000),
        row("BK=16, TM=4, TN=4", origin=Untimed.NOT_COMPILED),
        row("BK=16, TM=4, TN=8", 37_000),
        row("BK=16, TM=8, TN=4", origin=Untimed.NOT_MEASURED),
        row("BK=16, TM=8, TN=8", 25_000),
        row("cuBLAS", 50_000),
    )
    return Sweep({"BK": (8, 16), "TM": (4, 8), "TN": (4, 8)}, Timings(rows, "GFLOP/s", "cuBLAS"))


def test_the_heat_map_puts_each_combination_in_its_place():
    figure = made_up().plot()
    (axes,) = figure.axes
    cells = {text.get_position(): " ".join(text.get_text().split()) for text in axes.texts}
    assert [[cells[x, y] for x in range(4)] for y in range(2)] == [
        ["9,000", "33,000", "wrong result", "45,000"],
        ["does not compile", "37,000", "not measured", "25,000"],
    ]
    assert [tick.get_text() for tick in axes.get_xticklabels()][:2] == ["4 × 4", "4 × 8"]
    assert [tick.get_text() for tick in axes.get_yticklabels()] == ["8", "16"]
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("TM × TN", "BK")
    assert axes.get_title("left") == "GFLOP/s at size 4096, recorded on NVIDIA H100"
    assert figure.get_suptitle() == "BK=8, TM=8, TN=8 is best, at 90% of cuBLAS"
    assert made_up().plot("Mine").get_suptitle() == "Mine"


def test_a_sweep_of_your_own_copy_of_a_kernel_uses_that_copy():
    wrecked = lab.compile(lab.source("matmul/tiled").replace("sum +=", "sum -="))["tiled"]
    sweep = lab.sweep(wrecked, 8, TILE=[4, 8])
    assert sweep.best is None and sweep.timings.wrong == ["TILE=4", "TILE=8"]
    assert lab.benchmark(lab.launcher(wrecked), [8]).wrong == ["tiled"]
