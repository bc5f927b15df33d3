"""Learner-style kernels, each with its right diagnosis."""

import numpy as np
import pytest

import matmul_lab as lab
from support import DATA, operands, stored, traced


@pytest.mark.parametrize("case", stored("cases/cases.json"), ids=lambda case: case["name"])
def test_diagnosis(case):
    source = (DATA / "cases" / f"{case['name']}.cu").read_bytes().decode()
    kernel = lab.compile(source)[case["kernel"]]
    if case["expect"] == "bad-launch":
        with pytest.raises(lab.LaunchError):
            kernel[case["grid"], case["block"]]
        return
    a, b, out = operands(case["shape"], case["dtype"], whole=True)
    out = lab.zeros(out.shape, out.dtype) if case["zero_output"] else out
    launch = kernel[case["grid"], case["block"]]
    t = traced(launch, a, b, out, *case["shape"], shared_bytes=case["shared_bytes"])
    if case["expect"] in ("ok", "wrong-result"):
        assert t.faults == []
        assert np.array_equal(out.get(), a @ b) == (case["expect"] == "ok")
    else:
        (fault,) = t.faults
        assert fault.kind == case["expect"] and fault.line in case["lines"]
        assert source.split("\n")[fault.line - 1].strip() in fault.message
