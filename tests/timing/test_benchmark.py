"""Benchmarks with no GPU, against recordings made here."""

import json

import numpy as np
import pytest

import matmul_lab as lab
from matmul_lab.checking.problems import PROBLEMS
from matmul_lab.gemm.catalog import launcher_for
from matmul_lab.timing import recordings
from matmul_lab.timing.contenders import key_of
from support import kernel

pytestmark = pytest.mark.usefixtures("simulator")
NAIVE = lab.source("matmul/naive")


def naive(source=NAIVE):
    return launcher_for("matmul/naive", kernel(source))


@pytest.fixture
def own_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(recordings, "user_folder", lambda: tmp_path)
    monkeypatch.setattr(recordings, "IS_CHECKOUT", False)
    return tmp_path


def test_a_course_kernel_shows_its_labelled_recording():
    timings = lab.benchmark({"mine": naive(NAIVE.replace("sum = 0;", "sum=0; // start"))}, [1024])
    assert timings["mine", 1024].origin.startswith("recorded on NVIDIA")
    assert 0 < timings.share(timings["mine", 1024]) < 1
    assert "Recorded on NVIDIA" in timings.plot().axes[0].get_title("left")


def test_another_kernel_or_launch_shape_does_not_get_that_recording():
    same = kernel(NAIVE)

    def wide(A, B, C):
        (M, K), N = A.shape, B.shape[1]
        same[(lab.cdiv(N, 64), lab.cdiv(M, 4)), (64, 4)](A, B, C, M, N, K)

    timings = lab.benchmark({"edited": naive(NAIVE.replace("++k", "k += 1")), "wide": wide}, [1024])
    assert [row.origin for row in timings.rows[:2]] == ["predicted for H100"] * 2
    assert "edited, wide, the course's naive: predicted" in timings.plot().axes[0].get_title("left")


def test_a_wrong_result_is_never_timed():
    launchers = {"gpu": naive(NAIVE.replace("+=", "-=")), "cpu": lab.on_cpu(lambda A, B, C: None)}
    timings = lab.benchmark(launchers, [32])
    assert [row.origin for row in timings.rows[:2]] == ["wrong result"] * 2
    assert "gpu: wrong result" in repr(timings.plot())


def test_a_kernel_may_rely_on_the_sizes_being_whole_tiles():
    assert lab.benchmark(naive(NAIVE.replace("k < K", "k < K / 128 * 128")), [512]).notes == ()
    assert lab.benchmark(naive(NAIVE.replace("k < K", "k < K / 128 * 128")), [513]).notes != ()


def test_a_plot_says_which_times_are_live():
    blas = lab.on_cpu(lambda A, B, C: np.matmul(A, B, out=C), up_to=64)
    timings = lab.benchmark({"<b>$\\x$": blas, "naive": naive()}, [64, 128])
    assert [row.shape[0] for row in timings.rows] == [64, 64, 128, 64, 128]
    assert (
        "measured on this CPU" in timings.origin and "naive, cuBLAS: recorded on" in timings.origin
    )
    assert "<b>" not in timings._repr_mimebundle_()["text/html"] and timings.plot(y="time").png()


def test_a_users_own_recording_is_preferred(own_folder):
    key = key_of(naive(), PROBLEMS["matmul"], (1024,) * 3, np.dtype("f4"))
    recordings.save("Own GPU", {key: {"what": "naive", "seconds": [2, 1, 3]}})
    recordings.save("Own GPU", {"other": {"what": "cell", "text": ""}})
    (row,) = lab.benchmark(naive(), [1024], cublas=False).rows
    assert (row.seconds, row.origin) == (2, "recorded on Own GPU")


def test_format_1_opens_with_its_keys_unchanged(own_folder):
    """A key that changed would orphan every recording that users have stored."""
    source = "__global__ void f(const float* x, const float* y, float* z) { *z = *x + *y; }"
    entries = {"61726e3bd55c5c2f": {"what": "f", "seconds": [2, 1, 3]}}
    stored = {"format": 1, "gpu": "Old GPU", "date": "2026-12-25", "entries": entries}
    (own_folder / "old.json").write_text(json.dumps(stored))
    assert lab.benchmark({"f": kernel(source)[1, 1]}, [1], "add", cublas=False)["f", 1].seconds == 2


@pytest.mark.parametrize(("text", "message"), [('{"format": 3}', "newer"), ('{"form', "damaged")])
def test_an_unreadable_recording_is_named(own_folder, text, message):
    (own_folder / "bad.json").write_text(text)
    with pytest.raises(lab.InputError, match=f"bad.json.*{message}"):
        lab.benchmark(naive(), [64])
