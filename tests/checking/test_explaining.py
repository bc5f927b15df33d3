"""A wrong number is followed back to its inputs, and nothing false is said of it."""

import re

import numpy as np
import pytest

import matmul_lab as lab
from matmul_lab.checking import explaining
from matmul_lab.checking.explaining import expected, replays
from matmul_lab.checking.problems import PROBLEMS, WHOLE
from matmul_lab.checking.trials import Trial
from matmul_lab.devices.simulator.analyses.provenance import log
from matmul_lab.devices.simulator.analyses.provenance.terms import Algebra
from matmul_lab.gemm.catalog import launcher_for
from support import kernel
from wrong_kernels import CASES, normal

SAYS = {
    "transposed result": [
        "result is transposed",
        "C[0, 1] is written by thread (0, 1)",
        "belongs in C[1, 0]",
    ],
    "transposed operand": [
        "B read transposed",
        "A[0, 1] * B[0, 1], in place of A[0, 1] * B[1, 0]",
        "on line 11",
    ],
    "swapped": ["This is B @ A"],
    "row stride": ["stride for B: 3 (K)", "needs B[1, 0] (at index 7)"],
    "starts late": ["only the last 2 terms", "No thread ever reads A[0, 0]"],
    "set, not added": ["only the last term", "with = and not +="],
    "doubled": ["A[0, 0] * B[0, 0] is added in twice", "line 9"],
    "starts at one": ["extra: 1", "start at zero"],
    "sign": ["-1 * A[0, 0] * B[0, 0]", "sign is wrong"],
    "added, not multiplied": ["None of the sum's 3 terms"],
    "int sum": ["right terms", "in int32, on line 11"],
    "half sum": ["in float16, on line 12"],
    "float sum": ["in float32, on line 11"],
    "float for int": ["in float32, on line 11"],
    "overwritten": ["That overwrites the 6", "written 3 times"],
    "short guard": ["unwritten part is columns 5 and 6", ".....??"],
    "tile read across": [
        "B read transposed",
        "reads it from tile_b[0][1]",
        "B[1, 0] was in tile_b[1][0]",
        "lines 17 and 21",
    ],
    "tile never moves": ["A[0, 16] was nowhere in tile_a", "filled, on line 16"],
    "tile reversed": ["B[15, 0], in place of A[0, 0] * B[0, 0]", "on line 21"],
    "short phase": ["missing: A[0, 15] * B[15, 0]", "their product never reaches"],
    "last tile": ["only the first 16 terms of its 20"],
    "sum reset": ["only the last 4 terms", "reset inside a loop"],
    "infinity": ["0 * A[4, 0]", "NaN", "rows 1 to 3"],
    "padded with ones": ["extra: 13"],
    "register tile": ["belongs in C[2, 0]", "* B[0, 2]. It is added", "on line 42"],
    "shuffles stop": ["20 of the sum's 40 terms", "worked out by thread (1, 0)"],
    "shuffles repeat": ["added in twice: first by thread (16, 0)"],
    "tree stops": ["128 of the sum's 200 terms", "worked out by thread (64, 0)"],
    "tensor cores": ["B read transposed", "Use row_major, not col_major"],
    "atomics": ["5 atomic updates", "of A[0, 1] * x[1]", "on line 5 in `parts`"],
    "not zeroed": ["added in twice, though worked out once"],
    "zeroed too late": ["line 2 in `clear`", "That overwrites what thread 4"],
    "asynchronous copy": ["x[0], in place of x[4]", "stores it in held[1]"],
    "softmax stops": ["missing: X[0, 5]"],
    "softmax's row": ["should have: X[1, 1]"],
    "softmax's formula": ["It has the right elements"],
    "flipped mask": ["x[0] * mask[2], in place of x[0] * mask[0]"],
    "wrong bins": ["6 atomic updates", "text[7] = 12"],
    "bias by row": ["it has:      bias[0]", "should have: bias[1]"],
    "weights from the host": ["it has:      3 * x[0]", "should have: x[0]"],
    "wrong weight": ["0.27 * rgb[0, 1]", "should have: 0.72 * rgb[0, 1]"],
    "minimum of one tile": ["elements of D are wrong", "No thread ever reads A[0, 16]"],
    "zeros win": ["The one element of D is wrong", "a 0 that comes from no input beats them"],
    "count of the wrong row": ["extra: A[0, 0]", "stores it in scores[0]"],
    "count of too many": ["Check the conditions"],
    "byte sum": ["274 becomes 18 in uint8, on line 9"],
    "overflow": ["makes inf of finite numbers, on line 11"],
    "flat guard": ["wrong part is row 17", "extra: A[18, 0]"],
    "mm01": ["stride for B: 18 (K), where its rows are 26 (N)"],
    "mm20": ["columns 32 to 59", "32 x 64 threads"],
    "numba": ["B read transposed", "stores it in tile[1, 0]", "B[1, 0] was in tile[0, 1]"],
    "on the CPU": ["A read transposed"],
    "no launch": ["launched no kernel"],
    "over budget": ["32,768 on line 11:\n   11 | sum +="],
}
FLOAT = np.dtype("f4")


@pytest.fixture(autouse=True)
def intolerant(monkeypatch):
    """Let a mistake of the explanation's own be seen."""
    monkeypatch.setattr(explaining, "TOLERATED", ())


@pytest.mark.parametrize("case", CASES)
def test_a_wrong_kernel_is_explained(case):
    shown = repr(CASES[case]())
    assert [phrase for phrase in SAYS[case] if phrase not in shown] == [], shown
    assert "XXXXXXX" not in shown
    assert ("transposed" in shown) == ("transposed" in str(SAYS[case]))


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("matmul/naive_in_memory", (5, 7, 3)),
        ("matmul/tiled_dynamic", (20, 18, 35)),
        ("matmul/wide_loads", (4, 8, 12)),
        ("matvec/row_pieces", (2, 600)),
        ("tensor/wmma_direct", (17, 19, 35)),
        ("tensor/wmma_tiled", (5, 7, 11)),
        ("tensor/mma_swizzled", (9, 16, 40)),
        ("tensor/mma_stages", (9, 16, 40)),
    ],
)
def test_the_terms_of_a_right_kernel_are_the_references(name, shape):
    dtype = np.dtype("f2") if name.startswith("tensor") else FLOAT
    trial = Trial(PROBLEMS["matmul" if len(shape) == 3 else "matvec"], shape, dtype, WHOLE)
    require_reference_terms(trial, lab.launcher(name))


FRAGMENTS = """#include <mma.h>
using namespace nvcuda::wmma;
__global__ void f(const T* A, const T* B, OUT* C) {
    fragment<matrix_a, M, N, K, ELEMENT, row_major> a;
    fragment<matrix_b, M, N, K, ELEMENT, row_major> b;
    fragment<accumulator, M, N, K, OUT> sum;
    fill_fragment(sum, 0);
    load_matrix_sync(a, A, K), load_matrix_sync(b, B, N);
    ROUND
    mma_sync(sum, a, b, sum);
    store_matrix_sync(C, sum, N, mem_row_major);
}"""


@pytest.mark.parametrize(
    ("shape", "element", "dtype"),
    [
        ((32, 8, 16), "half", "f2"),
        ((8, 32, 16), "half", "f2"),
        ((16, 16, 8), "precision::tf32", "f4"),
        ((8, 8, 4), "double", "f8"),
    ],
)
def test_the_terms_of_each_kind_of_fragment_are_the_references(shape, element, dtype):
    plain = "float" if dtype == "f4" else element
    rounding = "for (auto& x : a.x) x = __float_to_tf32(x);" * (dtype == "f4")
    source = FRAGMENTS.replace("ROUND", rounding)
    names = dict(zip("MNK", shape, strict=True), T=plain, OUT=plain, ELEMENT=element)
    source = re.sub(r"\w+", lambda word: str(names.get(word[0], word[0])), source)
    trial = Trial(PROBLEMS["matmul"], shape, np.dtype(dtype), WHOLE)
    require_reference_terms(trial, kernel(source)[1, 32])


def require_reference_terms(trial, launcher):
    sources, out = replays.replay(trial, launcher, 2)
    size = out.dtype.itemsize
    region, offset = sources.log.region_of(out.allocation), out.nbytes - size
    last = next(sources.stores_to(region, offset, size, None)).done
    value = sources.held(region, offset, size).used_as(f"f{8 * size}")
    terms = Algebra(sources).terms([value], last)
    wanted = expected.Expected(trial, 0, tuple(n - 1 for n in out.shape)).terms
    assert sorted((term.elements, term.scale) for term in terms) == sorted(wanted.items())


def test_a_reference_gives_up_its_terms_only_if_it_is_a_sum_of_products():
    def terms(reference):
        op = lab.Operation("mine", reference, normal((0, 2), (2, 1)), [(3, 4, 5)])
        return expected.Expected(Trial(op, (3, 4, 5), FLOAT, "random numbers"), 0, (1, 2)).terms

    built_in = expected.Expected(Trial(PROBLEMS["matmul"], (3, 4, 5), FLOAT, WHOLE), 0, (1, 2))
    assert terms(lambda A, B: A @ B) == built_in.terms
    assert terms(lambda A, B: np.maximum(A @ B, -9)) is None
    assert terms(lambda A, B: A @ B**2) is None


def test_no_length_is_guessed_for_a_few_sums():
    source = lab.source("matvec/thread_per_row").replace("col < N", "col < 32")
    launcher = launcher_for("matvec/thread_per_row", kernel(source))
    details = lab.check(launcher, "matvec", shapes=[(1, 40)]).details
    assert "32 of the sum's 40 terms" in details and "Each sum" not in details


def test_numbers_that_the_host_made_are_not_followed():
    naive = lab.launcher("matmul/naive")
    verdict = lab.check(lambda A, B, C: naive(lab.to_device(2 * A.get()), B, C), shapes=[4])
    assert "is written by" in verdict.details and "term" not in verdict.details


def test_a_launch_that_is_too_long_to_log_keeps_the_rest_of_its_verdict(monkeypatch):
    monkeypatch.setattr(log, "_MOST_EVENTS", 3)
    details = CASES["swapped"]().details
    assert "B @ A" in details and "written by" not in details


def test_a_launcher_that_fails_when_it_is_run_again_keeps_its_verdict(monkeypatch):
    monkeypatch.undo()
    launchers = iter([lambda A, B, C: lab.launcher("matmul/naive")(A, A, C)])
    assert "are wrong" in lab.check(lambda *arrays: next(launchers)(*arrays), shapes=[4]).details


def test_a_check_that_passes_logs_nothing(monkeypatch):
    monkeypatch.delattr(log.Log, "follow")
    assert lab.check(lab.launcher("matmul/naive"), shapes=[4])


def test_a_second_output_is_not_taken_for_partial_sums_that_nothing_reads(simulator):
    op = lab.Operation(
        "sum twice",
        inputs=lambda rng, n: [rng.standard_normal(n).astype("f4")],
        reference=lambda x: (x.sum(keepdims=True), x.sum(keepdims=True)),
        shapes=[8],
    )
    f = kernel("""__global__ void f(const float* x, float* part, float* whole) { float sum = 0;
        for (int i = 0; i < 8; ++i) { if (i == 7) *part = sum; sum += x[i]; }
        *whole = sum; }""")
    verdict = lab.check(lambda x, part, whole: f[1, 1](x, part, whole), op)
    assert not verdict and "x[7]" in verdict.details and "afterwards" not in verdict.details
