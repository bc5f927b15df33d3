"""A right answer that dodges the idea of its exercise is over budget."""

import pytest

import matmul_lab as lab
from matmul_lab.course.exercises import sheets
from support import edited_solution

pytestmark = pytest.mark.usefixtures("simulator")

ROW, COL = "blockIdx.y * blockDim.y + threadIdx.y", "blockIdx.x * blockDim.x + threadIdx.x"
TREE = "for (int half = WIDTH / 2; half > 0; half /= 2) {"
# An exercise, the count that should catch the shortcut, and the edits that make it of the solution.
SHORTCUTS = [
    ("gemm-diet", "global_store_sectors", {"sum += ": "D[i * N + j] = sum += "}),
    (
        "mirror-rows",
        "global_load_sectors",
        {
            f"row = {ROW}": f"row = {COL}",
            f"col = {COL}": f"col = {ROW}",
            "lab.cdiv(N, 16), lab.cdiv(M, 16)": "lab.cdiv(M, 16), lab.cdiv(N, 16)",
        },
    ),
    ("column-dots", "global_load_sectors", {"[lab.cdiv(N, 256), 256]": "[N, 1]"}),
    ("lows-and-highs", "global_load_requests", {"(lab.cdiv(N, 256), 2), 256": "(N, 2), 1"}),
    ("lower-triangle", "divergent_branches", {"cdiv(N, 32)": "cdiv(N, 16)", "(32, 8)": "(16, 8)"}),
    (
        "lower-triangle",
        "flops",
        {"k <= row": "k < M", "L[row * M + k]": "(k <= row) * L[row * M + k]"},
    ),
    ("share-a-row", "global_load_bytes", {"scores[j]": "A[row * 64 + j]"}),
    ("cheapest-trips", "global_load_bytes", {"tile_b[k][tx]": "B[(start + k) * N + col]"}),
    ("total-distances", "global_load_bytes", {"tile[k]": "p[start + k]"}),
    ("total-distances", "shared_bytes", {"tile[TILE]": "tile[4096]"}),
    ("running-sums", "bank_conflicts", {"[33]": "[32]"}),
    (
        "weighted-product",
        "global_load_bytes",
        {" * w[start + tx]": "", "sum += ": "if (start + k < K) sum += w[start + k] * "},
    ),
    ("reorder-columns", "shared_bytes", {"4 * N": "24000"}),
    ("reorder-columns", "global_load_sectors", {"values[order[col]]": "A[row * N + order[col]]"}),
    ("eight-rows", "flops", {"ROWS 8": "ROWS 32", "(M, 8)), (32, 8)": "(M, 32)), (32, 32)"}),
    ("eight-rows", "global_load_bytes", {"TILE 32": "TILE 8", "32)": "8)", "(32, 8)": "(8, 8)"}),
    (
        "row-maxima",
        "shared_load_requests",
        {
            TREE: "__syncthreads(); for (int half = 1; half < WIDTH; ++half) {",
            "    __syncthreads();\n": "",
            "tx < half": "tx == 0",
        },
    ),
    (
        "split-rows",
        "max_thread_flops",
        {"first + lane; col < end; col += 32": "first; lane == 0 && col < end; ++col"},
    ),
    ("split-rows", "global_store_bytes", {"half = 16": "half = 0", "if (lane == 0) ": ""}),
    ("split-rows", "max_thread_flops", {"PIECE 1024": "PIECE 1000000"}),
    (
        "unit-rows",
        "max_thread_flops",
        {
            "lane; col < N; col += 32) {\n        sum": "0; col < N; ++col) { sum",
            "half = 16": "half = 0",
        },
    ),
    (
        "registers-alone",
        "global_load_bytes",
        {"a[i] * b[j]": "a[i] * __ldcv(&B[k * N + left + j])"},
    ),
    ("interleave-columns", "global_store_sectors", {"tx + 16 * j": "4 * tx + j"}),
    (
        "wide-product",
        "global_load_requests",
        {"*(const float4*)&A[(top + i) * K + start]": "{A[AT], A[AT + 1], A[AT + 2], A[AT + 3]}"}
        | {"AT": "(top + i) * K + start"},
    ),
    (
        "double-buffering",
        "unoverlapped_flops",
        {"fetch(start + 16);": "", "tile_a[side][ty][tx]": "fetch(start); tile_a[side][ty][tx]"},
    ),
    ("double-buffering", "barriers", {", side ^= 1": "", "[k][tx];": "[k][tx]; __syncthreads();"}),
    (
        "split-sums",
        "max_thread_flops",
        {"blockIdx.z * length, end = min(begin + length, K)": "0, end = blockIdx.z ? 0 : K"},
    ),
    (
        "no-guards",
        "divergent_branches",
        {"phase(A[start + tx], ": "phase(A[start + tx], col >= N ? 0 : "},
    ),
    (
        "fused-forward",
        "global_load_sectors",
        {"(32, 8)": "(1, 32)", "(M, 8)": "(M, 32)", "+= 32": "++", "half = 16": "half = 0"},
    ),
    ("swizzle", "shared_bytes", {"[32][32]": "[32][33]", " ^ ty]": "]", " ^ tx]": "]"}),
    ("input-gradient", "bank_conflicts", {"TILE + 1": "TILE"}),
    ("weight-gradient", "global_load_bytes", {"tile_x[i][ty]": "X[(start + i) * K + top + ty]"}),
]


@pytest.mark.parametrize(("name", "count", "edits"), SHORTCUTS, ids=[row[0] for row in SHORTCUTS])
def test_a_shortcut_is_over_budget(name, count, edits):
    sheet, answer = sheets()[name], edited_solution(name, edits)
    task = sheet.task
    verdict = lab.check(answer, task, budget=sheet.limits, shapes=[task.budget_shape])
    assert "over budget" in verdict.heading and count in verdict.details, verdict
