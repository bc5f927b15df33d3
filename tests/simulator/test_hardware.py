"""The simulator against what an H100 gave for the kernels of `tests/hardware/`."""

import numpy as np
import pytest

import matmul_lab as lab
from hardware import operands
from hardware.cases import stored
from hardware.catalogue import APPROXIMATE, CASES, EXACT
from matmul_lab.launch import devices

# CUDA's header has other code for these before sm_80, which differs in the sign of a zero or in
# the bits of a NaN. Their values are compared instead of their bits.
EMULATED = {
    "bfloat16": ["__hmin_nan(a, b)", "__hmax_nan(a, b)"],
    "bfloat16_pairs": ["__hmin2_nan(a, b)", "__hmax2_nan(a, b)"],
    "bfloat16_from_double": ["__double2bfloat16(a)"],
}
# How far an approximate result may be from the GPU's: in units of its last place, and in all.
LIMITS = {"sin": (0, 2**-20), "cos": (0, 2**-20), "lg2": (4, 2**-22), "tanh.approx.f32": (2**13, 0)}
LIMITS |= dict.fromkeys(("rcp.approx.ftz.f64", "rsqrt.approx.ftz.f64"), (2**33, 0))
USUAL_LIMIT, LIBRARY_LIMIT = (2, 0), (4, 0)


def named(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.name)


def simulated(case):
    """Each row's label, with the simulator's results and the GPU's."""
    with lab.trace() as t:
        rows = case.run(lab.compile(case.source))
    assert not t.faults and not t.caveats
    theirs = stored(case)[1]
    return [(label, row, theirs[label]) for label, row in zip(case.labels, rows, strict=True)]


def as_floats(row, kind):
    """Pairs of 16-bit numbers come out side by side."""
    dtype = np.dtype(operands.FLOATS[kind])
    return row.astype(f"u{max(dtype.itemsize, 4)}").view(dtype)


@named(EXACT)
@pytest.mark.slow
def test_the_simulator_gives_the_gpus_bits(case):
    for label, ours, theirs in simulated(case):
        if label in EMULATED.get(case.name, ()):
            ours, theirs = (as_floats(row, "bf16").astype("f4") for row in (ours, theirs))
        np.testing.assert_array_equal(ours, theirs, label)


@named(APPROXIMATE)
@np.errstate(all="ignore")
@pytest.mark.slow
def test_approximate_results_are_near_the_gpus(case):
    is_ptx = case.name.startswith("ptx")
    for label, *rows in simulated(case):
        kind = (
            label.split()[0].split(".")[-1][:3]
            if is_ptx
            else {"f": "f32", "d": "f64"}[case.name[0]]
        )
        ours, theirs = (as_floats(row, kind) for row in rows)
        limits = [limit for start, limit in LIMITS.items() if is_ptx and label.startswith(start)]
        units, absolute = limits[0] if limits else USUAL_LIMIT if is_ptx else LIBRARY_LIMIT
        is_near = abs(ours - theirs) <= absolute + units * np.spacing(abs(theirs)).astype("f8")
        agrees = is_near | (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
        if label.startswith(("sin.", "cos.")):  # no error is promised beyond a turn
            angles = as_floats(operands.float_singles("f32")[0], "f32")
            agrees |= np.isfinite(angles) & (abs(angles) > 2 * np.pi)
        assert agrees.all(), (label, ours[~agrees], theirs[~agrees])


@pytest.mark.gpu
@named(CASES.values())
def test_the_stored_results_are_this_gpus(case):
    gpu, theirs = stored(case)
    if gpu.split()[1] not in devices.gpu().name:
        pytest.skip(f"the results are those of an {gpu}")
    for label, row in zip(case.labels, case.run(lab.compile(case.source)), strict=True):
        np.testing.assert_array_equal(row, theirs[label], label)
