"""A prediction never looks like a real time, and the model's bias never poses as a gain.

Here the model is twice too hopeful. So "edited" is predicted to beat the recording of "original",
though it is the slower of the two.
"""

import pytest

from matmul_lab.results.ceilings import Ceilings
from matmul_lab.results.sweeps import Sweep
from matmul_lab.results.timings import Timing, Timings, Untimed


def real(name, rate, n):
    return Timing(name, (n,) * 3, "recorded on H100", 10**9, *[1 / rate] * 3)


def predicted(name, rate, n):
    return Timing(name, (n,) * 3, "predicted for H100", 10**9, 1 / rate)


def made_up(sizes=(64,), original="original", edited="edited"):
    kinds = [(real, original, 100), (predicted, edited, 150), (real, "cuBLAS", 1000)]
    rows = tuple(kind(name, rate, n) for kind, name, rate in kinds for n in sizes)
    beside = tuple(predicted(original, 200, n) for n in sizes)
    return Timings(rows, "GFLOP/s", "cuBLAS", beside=beside)


@pytest.mark.parametrize("sizes", [(64,), (64, 128)])
def test_a_headline_compares_predictions(sizes):
    timings = made_up(sizes)
    assert timings.plot().get_suptitle().endswith("predicted to be 0.75 times as fast as original")
    assert timings.ladder().get_suptitle().endswith("predicted to be 1.3 times as fast as edited")


def test_the_table_keeps_predictions_in_their_own_columns():
    lines = [" ".join(line.split()) for line in repr(made_up()).split("\n")]
    assert lines[1] == "original 64 10.0 ms 0.0% 100 10.0% ≈ 5.0 ms ≈ 200 ≈ 20%"
    assert lines[2] == "edited 64 ≈ 6.7 ms ≈ 150 ≈ 15%"
    assert "cuBLAS cannot be predicted" in lines[-1]


def test_predicted_lines_are_dotted_and_hollow():
    lines = made_up((64, 128)).plot().axes[0].lines
    looks = {round(line.get_ydata()[0]): (line.get_linestyle(), line.get_mfc()) for line in lines}
    assert {rate for rate, look in looks.items() if look == (":", "none")} == {150, 200}
    assert len(looks) == 4


@pytest.mark.parametrize("draw", [Timings.plot, Timings.ladder])
def test_predicted_bars_are_hatched(draw):
    figure = draw(made_up())
    assert [bool(bar.get_hatch()) for bar in figure.axes[0].patches] == [False, True, True, False]
    assert "predicted, not timed" in figure.get_supxlabel() and figure.png()


def test_a_sweep_is_ranked_by_predictions_alone():
    sweep = Sweep({"X": (1, 2)}, made_up(original="X=1", edited="X=2"))
    assert sweep.best == {"X": 1}
    assert [row.name for row in sweep.ranking.rows] == ["X=1", "X=2", "cuBLAS"]
    figure = sweep.plot()
    assert [text.get_text() for text in figure.axes[0].texts] == ["≈ 200\n(100)", "≈ 150"]
    assert figure.get_suptitle() == "X=1 is predicted to be best"
    assert len(figure.axes[0].patches) == 2 and "recorded on H100" in figure.get_supxlabel()


@pytest.mark.parametrize("rate", [90, 100, 110])
def test_close_predictions_have_no_winner(rate):
    rows = predicted("X=1", 100, 64), predicted("X=2", rate, 64)
    timings = Timings(rows, "GFLOP/s", "")
    assert timings.versus("X=1", "X=2") == "The model cannot tell “X=1” from “X=2”"
    sweep = Sweep({"X": (1, 2, 3)}, Timings((*rows, predicted("X=3", 50, 64)), "GFLOP/s", ""))
    for figure in (timings.plot(), timings.ladder(), heat_map := sweep.plot()):
        assert figure.get_suptitle().startswith("The model cannot tell")
    assert [text.get_weight() for text in heat_map.axes[0].texts] == ["bold", "bold", "normal"]


def test_close_measurements_have_one():
    timings = Timings((real("a", 110, 64), real("b", 100, 64)), "GFLOP/s", "")
    assert timings.versus("a", "b") == "“a” is 1.1 times as fast as “b”"


def test_the_roofline_marks_a_predicted_row():
    timings = made_up()
    points = {name: (4, timings[name, 64]) for name in ("original", "edited")}
    axes = Ceilings(3000, 60000, "recorded on H100").plot(points).axes[0]
    assert {"original", "≈ edited"} <= {text.get_text() for text in axes.texts}


def test_each_flight_of_a_ladder_has_its_own_scale_and_repeats_the_last_ones_best():
    slow = Timings((real("loop", 1, 64), real("NumPy", 100, 64)), "GFLOP/s", "")
    fast = Timings((real("naive", 5000, 64), real("tiled", 10000, 64)), "GFLOP/s", "")
    above, below = slow.ladder(fast).axes
    assert [round(bar.get_width()) for bar in below.patches] == [100, 5000, 10000]
    assert above.get_xlim()[1] < 200 and below.get_xscale() == "linear"


@pytest.mark.parametrize("draw", [Timings.plot, Timings.ladder])
def test_a_wrong_result_overrules_a_title(draw):
    rows = (real("naive", 100, 64), Timing("tiled", (64,) * 3, Untimed.WRONG, 10**9))
    assert draw(Timings(rows[:1], "GFLOP/s", ""), title="Tiles win").get_suptitle() == "Tiles win"
    headline = draw(Timings(rows, "GFLOP/s", ""), title="Tiles win").get_suptitle()
    assert headline == "No time for tiled: the result is wrong"


@pytest.mark.parametrize(("last", "side"), [(1, "left"), (1000, "right")])
def test_a_line_that_ends_early_is_named_where_no_line_runs(last, side):
    rows = [real("cuBLAS", 1000, n) for n in (64, 128, 256)]
    rows += [real("short", 5, 64), real("short", last, 128)]
    texts = Timings(tuple(rows), "GFLOP/s", "cuBLAS").plot(ceiling=2000).axes[0].texts
    assert {t.get_text(): t.get_horizontalalignment() for t in texts}["short"] == side
