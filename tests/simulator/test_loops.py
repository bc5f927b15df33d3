"""A loop is called endless only on proof. Past a limit, the simulator says that it is a limit."""

import numpy as np
import pytest

import matmul_lab as lab
from matmul_lab.devices.simulator import back_ends
from matmul_lab.devices.simulator.engine import loops
from support import kernel, traced

pytestmark = pytest.mark.usefixtures("simulator")


def launch(body, n=10**6):
    out = np.zeros(4, np.float32)
    source = f"""__global__ void f(const int* in, float* out, int n) {{ int t = threadIdx.x;
        {body} }}"""
    return traced(kernel(source)[1, 4], np.ones(4, np.int32), out, n), out


@pytest.mark.parametrize(
    "loop",
    [
        "for (int i = 0; i < n; i--)",
        "for (int i = n; i > 0; ++i)",
        "for (int i = n; i >= t; i += 3)",
        "for (long long i = 0; i < n; i -= 2)",
        "for (int i = 0, j = 0; i < n; ++j)",
        "for (int i = 1; i != n / 1000; i += 2)",
        "for (unsigned i = n; i >= 0; --i)",
        "for (unsigned char i = 0; i < n; i += 32)",
        "for (int i = 0; i < n; i = (i + 1) % 3)",
        "for (int i = 0; i < n; i += 1 / 2)",
        "for (int s = n; s >= 0; s /= 2)",
        "for (int i = 0; i < n; --i) if (in[t] > 0)",
        "for (int i = 0; i < n;) for (int j = 0; j < in[t]; ++j)",
        "for (int i = 0; i < 3; ++i) for (int j = 0; j < n; ++i)",
    ],
)
def test_a_loop_that_cannot_end(loop):
    (fault,) = launch(f"{loop} out[t] += 1;")[0].faults
    assert (fault.kind, fault.line) == ("endless-loop", 2)


def test_a_loop_that_only_reads_what_nothing_changes():
    (fault,) = launch("int i = 0; while (in[i] > 0) i = in[i]; out[t] = i;")[0].faults
    assert fault.kind == "endless-loop"


@pytest.mark.parametrize(
    ("loop", "turns"),
    [
        ("for (unsigned i = n - 1; i < n; --i)", 1000),
        ("for (int i = 0; i < n; --i) if (i < -500) break; else", 501),
        ("for (int i = 0; i < n; i = i < -300 ? n : i - 1)", 302),
        ("for (int i = 0, step = -200; i < n; i += step++)", 406),
        ("for (int i = -400; i * i > 0; ++i)", 400),
        ("for (int i = 0; i != n; i += 4)", 250),
        ("while (out[t] < 300)", 300),
        ("for (float x = 0; x < n; x += 2)", 500),
    ],
)
def test_a_loop_that_ends_in_time(loop, turns):
    t, out = launch(f"{loop} out[t] += 1;", n=1000)
    assert t.faults == [] and t.caveats == [] and (out == turns).all()


def test_a_counted_loop_past_the_limit_is_refused_at_once():
    with pytest.raises(lab.Unsupported, match="line 2: .*a limit, not a fault"):
        launch("for (int i = 0; i < n; ++i) out[t] = sqrtf(out[t] + i);", n=2 * 10**9)


@pytest.mark.parametrize("is_compiled", [False, True])
def test_a_loop_whose_end_cannot_be_foreseen_meets_a_limit(monkeypatch, is_compiled):
    monkeypatch.setattr(back_ends, "can_compile", lambda *_: is_compiled)
    for name in ("FIRST_FUEL", "MOST_FUEL", "DEEP"):
        monkeypatch.setattr(back_ends, name, 5000)
    monkeypatch.setattr(loops, "MOST_UNCOUNTED_STEPS", 5000)
    with pytest.raises(lab.Unsupported, match="line 2: .*a limit, not a fault"):
        launch("while (out[t] < n) out[t] += 1;")


def test_a_wide_launch_meets_the_interpreters_limit_in_fewer_iterations(monkeypatch):
    monkeypatch.setattr(back_ends, "can_compile", lambda *_: False)
    monkeypatch.setattr(loops, "MOST_UNCOUNTED_STEPS", 5000)
    count = kernel("""__global__ void f(float* out, float n) {
        float x = 0; while (x < n) x += 1; out[blockIdx.x * 256 + threadIdx.x] = x; }""")
    count[1, 256](out := np.zeros(1 << 16, np.float32), 400)
    assert out[0] == 400
    with pytest.raises(lab.Unsupported, match="a limit, not a fault"):
        count[256, 256](out, 400)


NEST = "for (int i = 0; i < n; ++i) {} for (int j = 0; j < 300; ++j) out[t] = sqrtf(out[t] + j);"


def test_a_nest_of_short_loops_past_the_limit_is_refused_early(monkeypatch):
    monkeypatch.setattr(loops, "_STEPS_BEFORE_A_FORECAST", 0)
    with pytest.raises(lab.Unsupported, match="a limit, not a fault"):
        launch(NEST.format(""), n=10**7)


def test_a_loop_that_is_seldom_entered_is_not_taken_for_a_nest(monkeypatch):
    monkeypatch.setattr(loops, "_STEPS_BEFORE_A_FORECAST", 0)
    monkeypatch.setattr(loops, "MOST_STEPS", 150_000)
    t, out = launch(NEST.format("if (i % 1000 == in[t])"), n=2000)
    assert t.faults == [] and (out > 17).all()


def test_a_runaway_counter_comes_before_the_reads_that_it_leads_astray():
    source = lab.source("matmul/tiled_whole").replace("++k", "--k")
    tiled = kernel(source)
    verdict = lab.check(lambda A, B, C: tiled[1, (16, 16)](A, B, C, 16, 16, 16), shapes=[16])
    assert verdict.details.startswith("endless-loop") and "--k" in verdict.details


def test_an_interrupt_gives_the_line_and_no_traceback(monkeypatch):
    def interrupt(*args):
        raise KeyboardInterrupt

    monkeypatch.setattr(loops.IterationCounter, "_inspect", interrupt)
    with pytest.raises(KeyboardInterrupt) as caught:
        launch("while (out[t] < n) out[t] += 1;")
    (shown,) = caught.value._render_traceback_()
    assert "line 2 of `f`" in shown and "while (out[t] < n)" in shown
