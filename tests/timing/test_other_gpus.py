"""Benchmarks on a GPU that cannot run one of the contenders."""

import numpy as np
import pytest

import matmul_lab as lab
import stand_in
from matmul_lab.checking.problems import PROBLEMS
from matmul_lab.results.timings import NEEDS_ANOTHER_GPU, Reason
from matmul_lab.timing import measure, recordings
from matmul_lab.timing.clock import Duration
from matmul_lab.timing.contenders import key_of
from support import on_hopper

LAUNCHERS = {"hopper": on_hopper, "best": lab.matmul}


@pytest.fixture(autouse=True)
def t4(tmp_path, monkeypatch):
    stand_in.install(monkeypatch, "T4", 75)
    outcome = {"best": Duration(9, 9, 9)}, {"hopper": Reason(NEEDS_ANOTHER_GPU, "It needs sm_90a.")}
    monkeypatch.setattr(measure, "on_gpu", lambda *args: outcome)
    monkeypatch.setattr(recordings, "user_folder", lambda: tmp_path)
    monkeypatch.setattr(recordings, "IS_CHECKOUT", False)


def record(gpu, name, *sizes):
    keys = [key_of(LAUNCHERS[name], PROBLEMS["matmul"], (n,) * 3, np.dtype("f4")) for n in sizes]
    recordings.save(gpu, {key: {"what": name, "seconds": [2, 1, 3]} for key in keys})


def test_with_a_recording_of_it_every_time_is_recorded():
    record("T4", "best", 7, 8, 9)
    record("H100", "best", 7)
    record("H100", "hopper", 7)
    timings = lab.benchmark(LAUNCHERS, [7, 8, 9], cublas=False)
    assert {row.origin for row in timings.rows} == {"recorded on H100", "not measured"}
    assert timings["best", 7].seconds == timings["hopper", 7].seconds == 2
    assert "The T4 cannot run hopper" in timings.notes[0]


def test_with_none_only_that_contender_is_not_measured():
    record("H100", "best", 7)
    timings = lab.benchmark(LAUNCHERS, [7], cublas=False)
    assert [row.origin for row in timings.rows] == ["not measured", "measured on T4"]
    assert timings.notes == ("hopper was not timed. It needs sm_90a.",)
