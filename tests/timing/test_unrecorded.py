"""With no GPU, a launcher that has no recording gets a prediction."""

import dataclasses
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import matmul_lab as lab
import stand_in
from matmul_lab.checking.problems import PROBLEMS
from matmul_lab.display.progress import Progress
from matmul_lab.gemm.catalog import launcher_for
from matmul_lab.runtime import calibrations
from matmul_lab.runtime.rates import Rates
from matmul_lab.timing import clock, measure, recordings
from matmul_lab.timing.calibration import measure as calibrating
from matmul_lab.timing.calibration.probes import Probe, Unit
from matmul_lab.timing.clock import Duration
from matmul_lab.timing.contenders import key_of
from support import kernel

NAIVE = lab.source("matmul/naive")
ORIGINAL = "the course's naive"
RENAMED = NAIVE.replace("sum", "acc")


def naive(source=NAIVE):
    return launcher_for("matmul/naive", kernel(source))


@pytest.mark.usefixtures("simulator")
class TestWithNoGpu:
    def test_a_renamed_variable_is_no_gain_over_the_recorded_kernel(self):
        timings = lab.benchmark({"before": naive(), "after": naive(RENAMED)}, [1024])
        before, after, _ = timings.rows
        assert before.origin.startswith("recorded") and after.origin == "predicted for H100"
        assert (after.low, after.high) == (None, None)
        assert timings.like_with_like()["before", 1024].seconds == after.seconds != before.seconds
        assert [row.name for row in timings.beside] == ["before"]
        assert timings.plot().get_suptitle() == "The model cannot tell after from before"

    def test_an_edited_kernel_alone_brings_the_courses_own(self):
        timings = lab.benchmark({"mine": naive(RENAMED)}, [1024])
        assert [row.name for row in timings.rows] == ["mine", "cuBLAS"]
        assert timings[ORIGINAL, 1024].origin.startswith("recorded")
        assert timings.like_with_like()[ORIGINAL, 1024].seconds == timings["mine", 1024].seconds

    def test_a_new_size_is_predicted_for_all_but_cublas(self):
        timings = lab.benchmark(naive(), [3208])
        assert [row.origin for row in timings.rows] == ["predicted for H100", "not measured"]
        assert timings.beside == () and timings.share(timings.rows[0]) is None
        assert not lab.benchmark(naive(), [3208], predict=False).has_predictions

    def test_the_journal_still_lacks_the_recording(self, tmp_path):
        with recordings.keeping(tmp_path / "journal"):
            lab.benchmark(naive(), [3208], cublas=False)
        (entry,) = recordings.read_journal(tmp_path / "journal").values()
        assert list(entry) == ["what"]

    @pytest.mark.parametrize(("size", "recorded_size", "scale"), [(1024, 1024, 1), (8192, 4096, 4)])
    def test_copies_cost_what_they_cost_in_the_recording(self, size, recorded_size, scale):
        def copies(launcher, n):
            timings = lab.benchmark({"trip": lab.with_copies(launcher), "kernel": launcher}, [n])
            return timings["trip", n].seconds - timings["kernel", n].seconds, timings["trip", n]

        seconds, row = copies(naive(RENAMED), size)
        assert seconds == pytest.approx(scale * copies(naive(), recorded_size)[0])
        assert row.is_predicted and "copies estimated from recordings" in row.origin

    def test_an_uncalibrated_gpus_recording_never_shares_a_plot_with_a_prediction(
        self, monkeypatch
    ):
        key = key_of(naive(), PROBLEMS["matmul"], (1024,) * 3, np.dtype("f4"))
        own = recordings.Recording("Own GPU", "", {key: {"seconds": [2, 1, 3]}})
        every = [own, *recordings.available()]
        monkeypatch.setattr(recordings, "available", lambda: every)
        timings = lab.benchmark({"a": naive(), "b": naive(RENAMED)}, [1024], cublas=False)
        assert all("H100" in row.origin for row in timings.shown) and "Own GPU" in timings.notes[0]

    def test_a_sweep_ranks_predictions(self):
        sweep = lab.sweep("matmul/tiled", 4096, TILE=[2, 16, 64])
        assert sweep.best == {"TILE": 16} and sweep.timings["TILE=2", 4096].is_predicted
        figure = sweep.plot()
        assert figure.axes[0].texts[2].get_text() == "cannot launch"
        assert "4,096 threads" in figure.get_supxlabel()

    @pytest.mark.parametrize(
        ("old", "new", "label"),
        [
            ("C[row * N + col]", "C[row * N]", "race on line 13"),
            ("+=", "-=", "wrong result"),
            ("C[row * N + col]", "C[row * N + col + N / 256 * M * N]", "out-of-bounds on line 13"),
        ],
    )
    def test_a_faulty_kernel_has_a_reason_and_no_time(self, old, new, label):
        timings = lab.benchmark({"mine": naive(NAIVE.replace(old, new))}, [1024])
        assert (timings.rows[0].seconds, timings.rows[0].origin) == (None, "wrong result")
        assert label in repr(timings).split("\n")[1] and label in timings.plot().get_supxlabel()
        with pytest.raises(lab.InputError, match="no time to explain"):
            timings.explain("mine", 1024)

    def test_a_hopper_kernel_is_predicted(self):
        timings = lab.benchmark({"mine": lab.launcher("hopper/wgmma")}, [520], dtype=np.float16)
        assert timings["mine", 520].origin == "predicted for H100"

    def test_a_kernel_that_the_model_cannot_follow_says_so(self):
        polling = NAIVE.replace("int row", "if (*(volatile float*)A != *A) return;\n    int row", 1)
        timings = lab.benchmark({"mine": naive(polling)}, [3208])
        assert timings.rows[0].origin == "not measured" and "mine was not timed" in timings.notes[0]
        assert "cannot be predicted" in timings.plot().get_supxlabel()

    def test_explain_sets_the_recording_beside_the_model(self):
        timings = lab.benchmark(naive(), [1024])
        row, prediction = timings.rows[0], timings.explain("naive", 1024)
        assert prediction.observed == (row.seconds, row.origin) and prediction.seconds > 0
        with pytest.raises(lab.InputError, match="not cuBLAS"):
            timings.explain("cuBLAS", 1024)
        with pytest.raises(lab.InputError, match="Only the timings"):
            replace(timings, explainer=None).explain("naive", 1024)

    def test_explain_refuses_a_kernel_that_was_edited_after_its_timing(self):
        cell = [naive()]
        timings = lab.benchmark({"mine": lambda *arrays: cell[0](*arrays)}, [1024])
        cell[0] = naive(RENAMED)
        with pytest.raises(lab.InputError, match="has changed"):
            timings.explain("mine", 1024)


def measured_on(monkeypatch, name, arch):
    stand_in.install(monkeypatch, name, arch)
    monkeypatch.setattr(measure, "on_gpu", lambda *args: ({"naive": Duration(9, 8, 10)}, {}))
    return lab.benchmark(lab.launcher("matmul/naive"), [3208], cublas=False)


def test_with_a_gpu_the_model_waits_to_be_asked(monkeypatch):
    timings = measured_on(monkeypatch, "NVIDIA H100 80GB HBM3", 90)
    assert not timings.predictions and not timings.beside
    assert timings.explain("naive", 3208).observed == (9, "measured on NVIDIA H100 80GB HBM3")


def test_a_gpu_is_calibrated_on_first_need(monkeypatch, tmp_path):
    monkeypatch.setattr(calibrations, "user_folder", lambda: tmp_path)
    monkeypatch.setattr(calibrations, "IS_CHECKOUT", False)
    # A stand-in cannot time a kernel, so each probe returns its own time.
    probe, shown = Probe(lambda n: 1e-4 + 1e-6 * n, 1000, Unit.NS), []
    names = [rate.name for rate in dataclasses.fields(Rates)][1:]
    probes = SimpleNamespace(
        clock=lambda: probe,
        by_rate=lambda: {name: probe for name in names if name != "launch_us"},
        kernels={"nothing": {(1, 32): lambda: 2e-6}},
    )
    monkeypatch.setattr(calibrating, "Probes", lambda spec: probes)
    monkeypatch.setattr(clock, "events", lambda _, works: [Duration(w(), 0, 1) for w in works])
    timings = measured_on(monkeypatch, "Tesla T4", 75)
    monkeypatch.setattr(Progress, "update", lambda bar, done: shown.append((bar.label, done)))

    with pytest.raises(lab.InputError, match="matmul-lab calibrate"), lab.predict("L4"):
        pass
    with lab.predict("H100"):
        assert not shown and not list(tmp_path.iterdir())
    assert timings.explain("naive", 3208).origin == "predicted for T4"
    assert calibrations.read(tmp_path / "tesla-t4.json").rates.launch_us == 2
    with lab.predict("T4"):
        steps = [done for label, done in shown if label == "Calibrating the Tesla T4"]
    assert steps == sorted(set(steps)) and (steps[0], steps[-1]) == (0, 1)  # once, and to the end
