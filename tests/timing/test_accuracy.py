"""The time model against stored times. It was not fitted to these launches."""

import functools

import pytest

import matmul_lab as lab
import timed_launches
from matmul_lab.timing.prediction import scores

HELD_OUT = timed_launches.records("held_out")


@functools.cache
def predictions(gpu):
    return {record["id"]: timed_launches.predicted(record, gpu).seconds for record in HELD_OUT}


@pytest.mark.parametrize("gpu", ["H100", "H200"])
@pytest.mark.slow
def test_the_targets(gpu):
    close, median, in_order = timed_launches.accuracy(HELD_OUT, predictions(gpu), gpu)
    assert close >= 0.8 and median <= 0.15
    assert len(in_order) > 20 and sum(in_order) >= 0.95 * len(in_order)


@pytest.mark.slow
def test_the_lessons_scatter_shows_this_model():
    shown = {score.name: score for score in scores.stored("H100") if score.held_out}
    assert [shown[record["id"]].measured for record in HELD_OUT] == [
        record["seconds"]["H100"] for record in HELD_OUT
    ]
    ratios = [shown[name].predicted / seconds for name, seconds in predictions("H100").items()]
    # Another version of the compiler makes other code of a few kernels.
    assert sum(abs(ratio - 1) < 0.05 for ratio in ratios) >= 0.9 * len(ratios)
    assert lab.figure("predictions").png()
