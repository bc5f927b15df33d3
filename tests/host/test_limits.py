"""A program that crashes or runs away ends with a message, and leaves nothing behind."""

import _thread
import signal
import threading

import psutil
import pytest

import matmul_lab as lab
from matmul_lab.errors import Interrupted, Unsupported
from matmul_lab.host import process

MENU = r"""
#include <cstdio>
#include <cstring>
#include <stdexcept>
#include <string>
#include <unistd.h>
__global__ void touch(float* x, long n) { if (threadIdx.x == 2000) x[n] = 0; }
int deep(int n) { return deep(n + 1) + 1; }
int main(int count, char** argv) {
    std::string is = argv[1];
    float* d;
    if (is == "null") *(int*)nullptr = 1;
    if (is == "overrun") cudaMallocManaged(&d, 100000), d[99999] = 1;
    if (is == "divide") return 7 / (count - 2);
    if (is == "throw") throw std::runtime_error("no such matrix");
    if (is == "stack") return deep(0);
    if (is == "endless") while (true) {}
    if (is == "asleep") sleep(1000);
    if (is == "calls") while (true) cudaGetLastError();
    if (is == "flood") while (true) puts("0123456789012345678901234567890123456789");
    if (is == "memory") while (true) memset(new char[1 << 20], 1, 1 << 20);
    if (is == "status") return 3;
    if (is == "array") cudaMalloc(&d, size_t(3) << 30);
    if (is == "launch") cudaMalloc(&d, 4), touch<<<1 << 23, 256>>>(d, 1l << 31);
}
"""


def line_of(choice):
    return next(n for n, line in enumerate(MENU.split("\n"), 1) if f'"{choice}"' in line)


@pytest.fixture(autouse=True)
def nothing_is_left_running():
    before = set(psutil.Process().children())
    yield
    assert set(psutil.Process().children()) <= before


@pytest.mark.parametrize(
    ("choice", "words"),
    [
        ("null", "null"),
        ("divide", "by zero"),
        ("throw", "exception"),
        ("overrun", "past the end of d, which"),
    ],
)
def test_a_crash_has_its_line_and_its_cause(choice, words):
    run = lab.run(MENU, [choice])
    (fault,) = run.faults
    assert run.status < 0 and (fault.kind, fault.line) == ("crash", line_of(choice))
    assert words in fault.message


def test_endless_recursion_is_named():
    assert "out of stack" in lab.run(MENU, ["stack"]).faults[0].message


@pytest.mark.parametrize("choice", ["endless", "asleep", "calls"])
def test_an_endless_loop_is_stopped_on_its_line(choice):
    (fault,) = lab.run(MENU, [choice], seconds=0.1).faults
    assert (fault.kind, fault.line) == ("limit", line_of(choice))


def test_a_flood_of_output_is_stopped_and_shown_in_part():
    run = lab.run(MENU, ["flood"])
    assert "printed 32 MB" in run.faults[0].message
    assert len(run.output) <= process.MOST_OUTPUT and len(str(run)) < 50_000


def test_runaway_memory_is_stopped(monkeypatch):
    monkeypatch.setattr(process, "MOST_MEMORY", 100 << 20)
    (fault,) = lab.run(MENU, ["memory"]).faults
    assert (fault.kind, fault.line) == ("limit", line_of("memory"))
    assert "memory" in fault.message


def test_a_status_is_kept_and_is_no_fault():
    run = lab.run(MENU, ["status"])
    assert (run.status, run.faults, bool(run)) == (3, (), False)


def test_stop_ends_the_process(monkeypatch):
    start = process.Process.__enter__

    def interrupted_soon(self):
        threading.Timer(0.2, _thread.interrupt_main).start()
        return start(self)

    monkeypatch.setattr(process.Process, "__enter__", interrupted_soon)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job has none
    try:
        with pytest.raises(Interrupted, match="stopped"):
            lab.run(MENU, ["endless"])
    finally:
        signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize("choice", ["array", "launch"])
def test_what_the_simulator_cannot_hold_is_refused_with_a_size_that_fits(choice, simulator):
    with pytest.raises(Unsupported, match=rf"(?s)line {line_of(choice)}: .* would fit"):
        lab.run(MENU, [choice])
