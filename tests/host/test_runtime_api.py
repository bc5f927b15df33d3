"""Each call returns what it returned on a real GPU, when nvcc had built the same program."""

import json
from pathlib import Path

import pytest

import matmul_lab as lab

SOURCE = Path(__file__).parents[1] / "data" / "programs" / "api.cu"
GROUPS = json.loads(SOURCE.with_suffix(".json").read_text(encoding="utf-8"))["groups"]


@pytest.mark.parametrize("group", GROUPS)
def test_a_group_of_calls_prints_what_the_gpu_printed(group):
    lines = lab.run(SOURCE, [group]).output.splitlines()
    assert [line for line in lines if "Assertion" not in line] == GROUPS[group]  # that is stderr's
