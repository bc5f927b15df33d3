"""A launch like the last is not searched for faults again, unless its numbers could matter."""

import numpy as np
import pytest

import matmul_lab as lab
from matmul_lab.devices.simulator.engine import scheduler
from support import kernel, traced

HEAD = "__global__ void f(const int* in, int* out, int n) { int t = threadIdx.x;\n"
TILE = "__shared__ int s[32]; s[t] = in[t];"
ZEROS, RAMP = np.zeros(32, np.int32), np.arange(32, dtype=np.int32)


def faults(f, values, n=0):
    return [fault.kind for fault in traced(f[1, 32], values, ZEROS.copy(), n).faults]


def test_other_numbers_alone_need_no_second_search(monkeypatch):
    runs, execute = [], scheduler.Scheduler.execute
    monkeypatch.setattr(
        scheduler.Scheduler, "execute", lambda *args: runs.append(1) or execute(*args)
    )
    f = kernel(HEAD + TILE + "__syncwarp(); out[t] = s[t ^ 1] * 2; }")
    assert faults(f, ZEROS) == faults(f, RAMP) == []
    assert len(runs) == 3


@pytest.mark.parametrize(
    "body",
    [
        TILE + "out[t] = s[t ^ (in[t] & 1)];",
        TILE + "if (in[t]) out[t] = s[t ^ 1];",
        "out[0] = in[t];",
        "if (t == 0) out[0] = in[t]; if (t == 1) out[0] = in[t];",
    ],
)
def test_a_race_that_only_some_numbers_cause(body):
    f = kernel(HEAD + body + "}")
    assert faults(f, ZEROS) == [] and faults(f, RAMP) == faults(f, RAMP) == ["race"]


def test_other_scalars_and_unwritten_inputs_are_searched():
    f = kernel(HEAD + TILE + "out[t] = s[t ^ n]; }")
    assert faults(f, RAMP) == [] and faults(f, RAMP, n=1) == ["race"]
    assert faults(f, lab.empty(32, np.int32)) == ["uninitialized-read"]
