"""How a prediction, and the model's accuracy, are shown. The records are made up."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from matmul_lab.display import notebook, numerals
from matmul_lab.display.accuracy import plot_accuracy
from matmul_lab.display.advice import ADVICE
from matmul_lab.results.predictions import Demand, LaunchTime, Prediction, Resource

LAUNCH = LaunchTime(
    "tiled<int>",
    "first;\n    if (k < K) sum += a[k];\nrare;\ntile[y][x] = b[i];",
    (256, 256, 1),
    (16, 16, 1),
    0.0162,
    (
        Demand(Resource.L1, 4.23e9, "wavefronts", 0.016, {4: 0.17, 2: 0.7, 3: 0.01, 99: 0.12}),
        Demand(Resource.ISSUE, 8.1e9, "instructions", 0.008, {1: 1.0}),
        Demand(Resource.LAUNCH, 1, "launch", 2e-6),
    ),
    blocks_per_sm=8,
    waves=62.06,
    hidden_costs=("Line 2 is in <float64>.",),
    caveats=("There was no data.",),
)


def words(prediction):
    return " ".join(repr(prediction).split())


def test_it_shows_the_time_the_bars_the_lines_and_the_advice():
    text = words(Prediction("H100", [LAUNCH]))
    assert text.startswith("About 16 ms, predicted for H100. The limit is L1 and shared memory.")
    assert "256 × 256 blocks of 16 × 16 threads" in text and "62 waves" in text
    assert f"memory {'#' * 24} 16 ms 4.2 billion wavefronts instruction issue {'#' * 12} 8" in text
    assert "70% line 2 | if (k < K) sum += a[k]; 17% line 4 | tile[y][x] = b[i]; What" in text
    assert ADVICE[Resource.L1] in text and "launch overhead" not in text
    assert text.endswith("A hidden cost: Line 2 is in <float64>. A caveat: There was no data.")


def test_a_small_grid_is_a_share_of_a_wave():
    assert "3.0% of one wave" in words(Prediction("H100", [replace(LAUNCH, waves=0.0303)]))


def test_a_real_time_stands_beside_it():
    text = words(Prediction("H100", [LAUNCH], observed=(0.018, "measured on H100")))
    assert "18.0 ms, measured on H100. The prediction is 90% of that." in text


def test_the_markup_is_escaped_and_nbval_compares_none_of_it(monkeypatch):
    monkeypatch.setattr(notebook, "in_notebook", lambda: True)
    bundle = Prediction("<gpu>", [LAUNCH, LAUNCH])._repr_mimebundle_()
    markup = bundle["text/html"]
    assert bundle["text/plain"] == "<Prediction>"
    assert markup.startswith(notebook.VARIES[0]) and markup.endswith(notebook.VARIES[1])
    assert not any(raw in markup for raw in ("<gpu>", "<int>", "<float64>", "k < K"))
    assert "k &lt; K" in markup and "width:50.0%" in markup


def test_like_launches_are_listed_together_and_the_costliest_kind_is_explained():
    small = replace(LAUNCH, kernel="step", seconds=1e-4, demands=LAUNCH.demands[1:])
    text = words(Prediction("H100", [LAUNCH, *[small] * 1000]))
    assert "step 1,000 256 × 256 blocks of 16 × 16 threads ≈ 100 ms instruction issue tiled" in text
    assert "step, one launch of about 100 µs" in text and ADVICE[Resource.ISSUE] in text
    assert text.count("There was no data") == 2


@pytest.mark.parametrize("field", ["grid", "kernel"])
def test_a_thousand_unlike_launches_fit_on_a_page(field):
    values = [(n, 1, 1) if field == "grid" else f"k{n}" for n in range(1, 1001)]
    text = repr(Prediction("H100", [replace(LAUNCH, **{field: value}) for value in values]))
    assert text.count("\n") < 40
    assert ("1,000 different" if field == "grid" else "992 others") in text


def test_an_empty_prediction_says_so():
    assert "Nothing was launched" in repr(Prediction("H100"))


def test_every_resource_has_advice():
    assert set(ADVICE) == set(Resource)


def test_a_predicted_number_has_two_digits():
    times = [numerals.rough_duration(time) for time in (9.99e-4, 2.24e-6, 0.1234, 1234)]
    assert times == ["1.0 ms", "2.2 µs", "120 ms", "1,200 s"]
    assert [numerals.large(n) for n in (1, 65536, 999_999)] == ["1", "66,000", "1.0 million"]


def test_the_scatter_is_judged_on_what_was_held_out_and_names_the_worst_of_each_family():
    def point(name, ratio, held_out):
        times = {"measured": 1e-3, "predicted": ratio * 1e-3}
        return SimpleNamespace(name=name, family=name[0], held_out=held_out, **times)

    held = [point("a1", 1.2, True), point("a2", 0.8, True), point("b1", 1.1, True)]
    figure = plot_accuracy([*held, point("b2", 1.3, True), point("b3", 0.5, False)], "H100")
    assert "within 25% on 75% of the 4 launches" in figure.get_suptitle()
    assert [text.get_text() for text in figure.axes[0].texts] == ["b3 (× 0.50)"]
    assert figure.png()
