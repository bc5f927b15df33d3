"""The practice problems say what their sheets check, and each budget needs the idea."""

import re
from dataclasses import replace

import nbformat
import pytest

import matmul_lab as lab
from matmul_lab.course import lessons
from matmul_lab.course.sheet import sheets

ACROSS = "row = blockIdx.y * blockDim.y + threadIdx.y, col = blockIdx.x * blockDim.x + threadIdx.x"
DOWN = "row = blockIdx.y * 8 + threadIdx.x % 8, col = blockIdx.x * 32 + threadIdx.y * 4 + threadIdx.x / 8"  # noqa: E501
# Changes to the worked solution that keep it right and lose its idea, by the count that tells.
SHORT_CUTS = [
    ("grayscale", "global_load_sectors", [ACROSS, DOWN]),
    ("blur", "global_load_sectors", [ACROSS, DOWN]),
    ("transpose", "bank_conflicts", ["[32][33]", "[32][32]"]),
    ("transpose", "global_load_sectors", ["= tile[x][y]", "= X[(top + x) * N + left + y]"]),
    ("convolution", "constant_load_bytes", ["weights[i][j] *", "cosf(5 * i + j) *"]),
    ("histogram", "global_store_bytes", ["&counters[data[i]]", "&out[data[i]]"]),
    ("batched-product", "global_load_bytes", ["+= tile_a[y][k] *", "+= (row < M && start + k < K ? A[row * K + start + k] : 0) *"]),  # noqa: E501
    ("bias-and-relu", "global_store_bytes", ["if (row < M && col < N)", "if (row < M && col < N) ((volatile float*)out)[row * N + col] = sum;\nif (row < M && col < N)"]),  # noqa: E501
    ("row-softmax", "max_thread_loads", ["lane; col < N; col += 32) most", "0; col < N; ++col) most"]),  # noqa: E501
]  # fmt: skip


@pytest.mark.parametrize("name, count, change", SHORT_CUTS)
def test_a_right_answer_without_the_idea_is_over_budget(name, count, change):
    verdict = lab.exercise(name).check(
        replace(sheets()[name], changes=[change]).worked_answer(name)
    )
    assert verdict.heading.startswith("Right answers") and count in verdict.details


def test_the_page_shows_the_sheets_references_and_limits():
    (path,) = lessons.find(["23"])
    text = "\n".join(cell.source for cell in nbformat.read(path, 4).cells)
    problems = re.split(r"\n## \d\. ", text)[1:]
    assert len(problems) == 9
    for problem in problems:
        sheet = sheets()[re.search(r'lab\.exercise\("(.+?)"', problem)[1]]
        assert re.search(r"```python\n(.*?)```", problem, re.S)[1] in sheet.operation
        budget = re.search(r"\*\*Budget.*", problem)[0]
        for count, most in sheet.budget.items():
            assert f"{most:,}" in budget or not count.startswith("global"), count
