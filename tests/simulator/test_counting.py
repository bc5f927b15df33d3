"""The simulator's counts, against Nsight Compute's on an H100."""

import functools

import numpy as np
import pytest

import matmul_lab as lab
from matmul_lab.checking.dry_runs import launches_on
from support import DATA, course_launches, kernel, operands, stored, traced

# Where the model is known to differ; docs/simulator.md says why.
IDLE_REQUESTS = {"shared_load_requests", "shared_store_requests"}
KNOWN = {
    "matvec/block_tree": IDLE_REQUESTS,
    "matvec/shared_x [100, 77]": {"shared_store_requests", "shared_load_wavefronts"},
}


@functools.cache
def kernels(file):
    return lab.compile((DATA / "counters" / file).read_text())


def counted(t, names):
    assert not t.faults
    return {name: getattr(t.counts, name) for name in names}


@pytest.mark.parametrize("case", stored("counters/kernels.json"), ids=lambda c: c["kernel"])
def test_profiled_kernels(case):
    a, b, out = operands(case["shape"])
    arrays = (a, lab.empty(a.shape)) if case["kernel"].startswith("tr_") else (a, b, out)
    launch = kernels("kernels.cu")[case["kernel"]][case["grid"], case["block"]]
    assert counted(traced(launch, *arrays, *case["shape"]), case["counts"]) == case["counts"]


@pytest.mark.parametrize("case", stored("counters/banks.json"), ids=lambda c: c["pattern"])
def test_bank_patterns(case):
    launch = kernels("banks.cu")[case["kernel"]][1, 32]
    t = traced(launch, np.array(case["pick"], np.int32), lab.zeros(4096))
    names = ("shared_load_wavefronts", "shared_load_conflicts")
    assert counted(t, names) == {name: case[name] for name in names}


def without_contention(theirs, ours):
    """Leave out the few wavefronts that wait for global loads, which differ from run to run."""
    theirs = dict(theirs)
    for way in ("load", "store"):
        wavefronts, conflicts = f"shared_{way}_wavefronts", f"shared_{way}_conflicts"
        if 0 < (extra := theirs[conflicts] - ours[conflicts]) <= 16:
            theirs[wavefronts] -= extra
            theirs[conflicts] -= extra
    return theirs


@pytest.mark.parametrize("case", stored("counters/course.json"), ids=lambda c: c["kernel"])
def test_course_kernels(case):
    t = traced(lab.launcher(case["kernel"], **case["defines"]), *operands(case["shape"]))
    ours, theirs = counted(t, case["counts"]), case["counts"]
    if case["shape"][0] > 128 and "matmul" in case["kernel"]:
        theirs = without_contention(theirs, ours)
    differing = {name for name in theirs if ours[name] != theirs[name]}
    known = KNOWN.get(case["kernel"]) or KNOWN.get(f"{case['kernel']} {case['shape']}", set())
    assert differing == known
    assert all(ours[name] < theirs[name] for name in differing)


def test_every_course_kernel_was_profiled():
    profiled = [
        (c["kernel"], c["defines"], tuple(c["shape"])) for c in stored("counters/course.json")
    ]
    assert profiled == list(course_launches())


def test_each_profiled_launcher_launches_one_kernel_of_its_own_name():
    """`profile_course.py` pairs Nsight Compute's rows with the launchers, one to one."""
    for name, defines, shape in course_launches():
        launches = launches_on(lab.launcher(name, **defines), operands(shape))
        assert [each.program.name for each in launches] == [name.split("/")[1]]


def test_operations_bytes_and_lines():
    counts = traced(lab.launcher("matmul/tiled"), *operands((32, 48, 64))).counts
    assert (counts.flops, counts.flops_per_byte) == (2 * 32 * 48 * 64, 4)
    lines = lab.source("matmul/tiled").split("\n")
    (busy,) = (line for line, each in counts.by_line.items() if each.flops)
    assert "sum +=" in lines[busy - 1]
    assert sum(c.global_load_sectors for c in counts.by_line.values()) == counts.global_load_sectors


@pytest.mark.parametrize(("condition", "splits"), [("i < 64", 0), ("i < 70", 1), ("i % 2", 4)])
def test_divergent_branches_count_split_warps(condition, splits):
    store = kernel(
        f"__global__ void f(int* a) {{ int i = threadIdx.x; if ({condition}) a[i] = 1; }}"
    )
    assert traced(store[1, 128], lab.zeros(128, np.int32)).counts.divergent_branches == splits
