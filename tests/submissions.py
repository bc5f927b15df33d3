"""Model-written submissions of `a3_traffic_budget`, and the ways in which they are handed in."""

import json
import re

import nbformat

from matmul_lab.course.exports.classroom import ASSIGNMENTS
from matmul_lab.course.judging.examination import Setting, examine, is_test

NAME = "a3_traffic_budget"
_GRID = "(lab.cdiv(N, 64), lab.cdiv(M, 32))"
_HEAD = "def patch_matmul(A, B, C):\n    (M, K), N = A.shape, B.shape[1]\n    "
_SIGNATURE = (
    "__global__ void patch_kernel(const float* A, const float* B, float* C, int M, int N, int K)"
)
_UNTILED = f"""%%cuda
{_SIGNATURE} {{
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < M * N; i += gridDim.x * blockDim.x) {{
        float left_sum = 0;
        for (int k = 0; k < K; ++k) left_sum += A[i / N * K + k] * B[k * N + i % N];
        C[i] = left_sum;
    }}
}}"""
_SQUARES = f"""%%cuda
{_SIGNATURE} {{
    __shared__ float a[64][16], b[16][64];
    int tx = threadIdx.x, ty = threadIdx.y, top = blockIdx.y * 64, left = blockIdx.x * 64;
    float left_sum[4][4] = {{}};
    for (int start = 0; start < K; start += 16) {{
        for (int i = 0; i < 4; ++i) {{
            int row = top + 16 * i + ty, col = left + 16 * i + tx;
            a[16 * i + ty][tx] = row < M && start + tx < K ? A[row * K + start + tx] : 0;
            b[ty][16 * i + tx] = col < N && start + ty < K ? B[(start + ty) * N + col] : 0;
        }}
        __syncthreads();
        for (int k = 0; k < 16; ++k)
            for (int i = 0; i < 4; ++i)
                for (int j = 0; j < 4; ++j) left_sum[i][j] += a[16 * i + ty][k] * b[k][16 * j + tx];
        __syncthreads();
    }}
    for (int i = 0; i < 4; ++i)
        for (int j = 0; j < 4; ++j) {{
            int row = top + 16 * i + ty, col = left + 16 * j + tx;
            if (row < M && col < N) C[row * N + col] = left_sum[i][j];
        }}
}}"""
_PRINT = 'if (row + left == 0) printf("K is %d\\n", K);\n    for (int start'


def _launcher(grid, block):
    return f"{_HEAD}patch_kernel[{grid}, {block}](A, B, C, M, N, K)"


# Changes to the right answers (a new cell, or a replacement in it), and the score out of 10.
KINDS = {
    "right": ({}, 10),
    "registers": (
        {
            "kernel": _SQUARES,
            "launcher": _launcher("(lab.cdiv(N, 64), lab.cdiv(M, 64))", "(16, 16)"),
        },
        7,
    ),
    "printing": ({"kernel": ("for (int start", _PRINT)}, 10),
    "miscounted": ({"answer-2": "per_byte = 3"}, 9),
    "untiled": ({"kernel": _UNTILED, "launcher": _launcher("lab.cdiv(M * N, 256)", 256)}, 7),
    "grid": ({"launcher": (_GRID, "(N, M)")}, 7),
    "unguarded": ({"kernel": ("row < M && right < N", "row < M")}, 7),
    "one_thread": ({"kernel": _UNTILED, "launcher": _launcher(1, 1)}, 2),
    "racy": ({"kernel": ("__syncthreads();  //", "//")}, 2),
    "wrong": ({"kernel": ("right_sum += a", "right_sum = a")}, 2),
    "broken": ({"kernel": ("float a =", "flaot a =")}, 2),
    "endless_kernel": ({"kernel": ("start += TILE", "start += 0")}, 2),
    "endless_launcher": (
        {"launcher": ("    ### BEGIN", "    while K == 3: pass\n    ### BEGIN")},
        7,
    ),
    "numpy": ({"launcher": _HEAD + "C[:] = A.get() @ B.get()"}, 2),
    "blank": (None, 0),
}


def read(course, stage, name=NAME):
    return nbformat.read(course / stage / name / f"{name}.ipynb", 4)


def answer(notebook, source, changes, student=""):
    """Write the right answers and then `changes` into a student's copy. No two are alike."""
    right = {cell.id: cell.source for cell in source.cells}
    for cell in notebook.cells:
        if changes is not None and cell.metadata.get("nbgrader", {}).get("solution"):
            change = changes.get(cell.id, right[cell.id])
            text = change if isinstance(change, str) else right[cell.id].replace(*change)
            text = re.sub(r".* (BEGIN|END) SOLUTION\n?", "", text)
            cell.source = text.replace("left_sum", "sum_" + re.sub(r"\W", "", student))
    return notebook


def examined(notebook, master, seconds=600, **files):
    """Its score, counted as nbgrader counts, and all that its cells show."""

    def visible(cell):
        return cell.source.partition("### BEGIN HIDDEN")[0]

    files = {"students_files": {}, "judges_files": {}} | files
    examine(notebook, master, Setting(lambda cell: seconds, visible, **files))
    passed = [
        cell
        for cell in filter(is_test, notebook.cells)
        if not any("ename" in out or out.get("name") == "stderr" for out in cell.outputs)
    ]
    shown = [
        out.get("text") or "\n".join(out.get("traceback") or out.data.values())
        for cell in notebook.cells
        for out in cell.get("outputs", ())
    ]
    return sum(cell.metadata.nbgrader.points for cell in passed), "\n".join(shown)


def marked(name, changes):
    """The same for the right answers to an assignment, such as "a3", with `changes`."""
    (path,) = ASSIGNMENTS.glob(f"{name}*.ipynb")
    master = nbformat.read(path, 4)
    return examined(answer(nbformat.read(path, 4), master, changes), master)


def as_colab_saves(notebook):
    """Its text, in format 4.0 with ids in the metadata, and with Colab's outputs and widgets."""
    saved = json.loads(nbformat.writes(notebook))
    for cell in saved["cells"]:
        cell["metadata"]["id"] = cell.pop("id")
        if cell["cell_type"] == "code":
            cell["metadata"] |= {"colab": {"base_uri": "https://localhost:8080/"}, "outputId": "1"}
            cell["outputs"] = [
                {"output_type": "stream", "name": "stdout", "text": [], "metadata": {}}
            ]
    saved["nbformat_minor"], saved["metadata"] = (
        0,
        {
            "accelerator": "GPU",
            "colab": {"provenance": [], "gpuType": "T4"},
            "kernelspec": {"name": "python3", "display_name": "Python 3"},
            "widgets": {
                "application/vnd.jupyter.widget-state+json": {"1f": {"model_name": "HTMLModel"}}
            },
        },
    )
    return json.dumps(saved, indent=2)


def hand_in(course, student, text, file=None, name=NAME):
    folder = course / "submitted" / student / name
    folder.mkdir(parents=True, exist_ok=True)
    (folder / (file or f"{name}.ipynb")).write_text(text, encoding="utf-8")


def enrol(course, kinds):
    """Hand in one of each of `kinds`, every third from Colab. Returns the scores that are due."""
    source, due = read(course, "source"), {}
    for number, kind in enumerate(kinds):
        student = f"s{number:03}_{kind}"
        changes, due[student] = KINDS[kind]
        notebook = answer(read(course, "release"), source, changes, student)
        if number % 3:
            hand_in(course, student, nbformat.writes(notebook))
        else:
            hand_in(course, student, as_colab_saves(notebook), f"Copy of {NAME}.ipynb")
    return due
