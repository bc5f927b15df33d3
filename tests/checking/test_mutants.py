"""Delete each barrier and each guard of each course kernel in turn. `check` must notice.

Compiling takes far longer than checking, so each kernel is compiled once, with every barrier and
guard numbered. A variable in device memory says which of them to leave out.
"""

import functools
import re

import pytest

import matmul_lab as lab
from matmul_lab.compiler.lexer import blank, edited, lex
from matmul_lab.gemm import pipelines
from matmul_lab.gemm.catalog import NAMES, launcher_for
from support import HOPPER, TENSOR, misaligned

pytestmark = pytest.mark.usefixtures("simulator")

BARRIER = r"__sync(?:threads|warp)\(\);"
BRACKETED = r"\(((?:[^()]|\([^()]*\))*)\)"
CONDITION = rf"\bif {BRACKETED}|{BRACKETED} \?"
CLAMP = r"\bmin\(([^,]+), [^)]*\)"
SWITCH = "__device__ int gone; __global__ void leave_out(int number) { gone = number; }\n"

# Lines that look like guards, by a piece of their text.
NOT_GUARDS = {
    "static_assert(": "a check of the settings, at compile time",
    '"the threads must share': "the rest of one",
    "alignas(COUNT == 4 ?": "an alignment, settled at compile time",
    "BY_COLUMNS ?": "the order of a thread's products; any order is right",
    "line % 2 ?": "the same",
    "first > 0 ?": "which of two places a share's sums go to, and that place's pitch",
    "GAP = BK": "a padding, settled at compile time",
    "From::ALONG": "which way k runs, settled at compile time",
    "has_runs()": "true at compile time, unless a tile is smaller than the block",
    "i % 2 ?": "the order of a thread's products",
    "alignas(WIDTH == 4 ?": "an alignment, settled at compile time",
    "bool is_aligned =": "the next guard's condition",
    "step == 0": "when a phase's one fetch is made",
}
# Guards whose loss changes no access and no result in the simulator.
UNNOTICED = {
    "min(begin + share, total)": "the tile after the last lies outside C, so nothing is stored. "
    "But after a whole band, corner_of would divide by zero, which the simulator lets pass",
    ":!is_aligned": "split_k would store an aligned C one float at a time, which is only slower",
    ":t == 0": "in row_pieces, every thread would add up the same total and store it",
}

KERNELS = [name for name in (*NAMES, "basics/add") if name not in HOPPER]
REGISTER_TILES = [name for name in KERNELS if "#define TM" in lab.source(name)]
# Small tiles have the same guards, and compile several times sooner. Each still has two warps.
SETTINGS = dict.fromkeys(REGISTER_TILES, {"BM": 32, "BN": 32, "TM": 4, "TN": 4}) | {
    "tensor/wmma_tiled": {"BM": 32, "BN": 32, "BK": 16, "WM": 32, "WN": 16},
    "matvec/row_pieces": {"THREADS": 64},
    "matmul/split_k": {"BM": 16, "BN": 16, "BK": 16, "WIDTH_A": 1, "WIDTH_B": 1},
    "matvec/short_rows": {"WIDTH": 1},
}
SETTINGS |= {
    f"tensor/mma_{name}": {"BM": 32, "BN": 16, "WM": 16, "WN": 16}
    for name in ("swizzled", "stages")
}
SHAPES = {
    "matmul/tiled_whole": [(32, 48, 64)],
    "matmul/pipelined": [(40, 36, 20)],
    "matmul/stream_k": [(250, 4, 20)],  # one share ends a tile on the side where it begins the next
    "matmul/split_k": [(17, 19, 35), (17, 20, 3)],
    "tensor/mma_swizzled": [(33, 24, 104)],
    "tensor/mma_stages": [(33, 24, 168)],
    "matvec/row_pieces": [(3, 250)],
    "tensor/wmma_direct": [(17, 16, 32), (17, 19, 31)],  # in the first, only A goes by the patch
}
USUAL_SHAPES = {"matmul": [(33, 37, 35)], "matvec": [(37, 300)], "add": [300]}


def also_misaligned(launch):
    def twice(A, B, C):
        launch(A, B, C)
        launch(A, misaligned(B.get()), C)

    return twice


def also_with_one_slice(kernel):
    """That setting stores a ragged result in a way of its own. It is a module of its own too."""
    alone = kernel.with_defines(SLICES=1)
    alone.variable("gone").set(kernel.variable("gone").get())
    launchers = [launcher_for("matmul/split_k", each) for each in (alone, kernel)]
    return lambda A, B, C: [launch(A, B, C) for launch in launchers]


LAUNCHERS = {
    "tensor/wmma_direct": lambda k: also_misaligned(launcher_for("tensor/wmma_direct", k)),
    "matmul/stream_k": lambda kernel: pipelines.stream_k(kernel, least_share=5),
    "matvec/row_pieces": lambda kernel: pipelines.row_pieces(kernel, piece=100),
    "matmul/split_k": also_with_one_slice,
    "basics/add": lambda kernel: lambda *a: kernel[lab.cdiv(len(a[0]), 256), 256](*a, len(a[0])),
}


def lines_of(name):
    source = lab.source(name)
    if name == "matmul/pipelined":  # stream_k shares the header, which is mutated only here
        header = lab.source("matmul/pipeline").replace("#pragma once", "")
        source = source.replace('#include "pipeline.cuh"', header)
    code = ((token.start, token.end, token.text) for token in lex(source))
    return edited(blank(source), code).split("\n")


def places(line):
    """Where each barrier and guard of a line starts and ends, and how to make it optional."""
    if any(text in line for text in NOT_GUARDS):
        return
    for found in re.finditer(BARRIER, line):
        yield *found.span(), "if (gone != {number}) {text}"
    for found in re.finditer(CLAMP, line):
        yield *found.span(), f"(gone == {{number}} ? {found[1]} : {{text}})"
    for found in re.finditer(CONDITION, line):
        start = found.start(found.lastindex)
        for test in found[found.lastindex].split(" && "):
            yield start, start + len(test), "((gone == {number}) | ({text}))"
            start += len(test) + len(" && ")


def numbered(name):
    """The source with its barriers and guards optional, and a label for each from number 1 on."""
    lines, labels = lines_of(name), []
    for i, line in enumerate(lines):
        for start, end, form in sorted(places(line), reverse=True):
            labels.append(f"{name}:{i + 1}:{line[start:end]}")
            optional = form.format(number=len(labels), text=line[start:end])
            lines[i] = lines[i][:start] + optional + lines[i][end:]
    return SWITCH + "\n".join(lines), labels


@functools.cache
def compiled(name):
    return lab.compile(numbered(name)[0], SETTINGS.get(name))


def verdict_without(number, name, monkeypatch):
    kernels, (folder, own_name) = compiled(name), name.split("/")
    monkeypatch.setattr(
        pipelines, "siblings_of", lambda *_, **__: kernels
    )  # all must see the one `gone`
    op = {"basics": "add", "tensor": "matmul"}.get(folder, folder)
    kernels["leave_out"][1, 1](number)
    launch = LAUNCHERS.get(name, functools.partial(launcher_for, name))(kernels[own_name])
    shapes = SHAPES.get(name, USUAL_SHAPES[op])
    return lab.check(launch, op, "f2" if name in TENSOR else "f4", shapes=shapes)


def test_no_guard_escapes_the_patterns():
    lines = [line for name in KERNELS for line in lines_of(name)]
    for line in lines:
        if not any(text in line for text in NOT_GUARDS):
            signs = re.findall(r"__sync|\bif\b|\?|&&|\|\||\bmin\b|\bmax\b", line)
            assert len(list(places(line))) == len(signs), line
    assert all(any(text in line for line in lines) for text in NOT_GUARDS)


@pytest.mark.parametrize("name", KERNELS)
def test_with_nothing_left_out_the_kernel_passes(name, monkeypatch):
    verdict = verdict_without(0, name, monkeypatch)
    assert verdict, verdict


@pytest.mark.parametrize(
    ("name", "number"),
    [
        pytest.param(name, number, id=label)
        for name in KERNELS
        for number, label in enumerate(numbered(name)[1], 1)
        if not label.endswith(tuple(UNNOTICED))
    ],
)
def test_mutant_is_rejected(name, number, monkeypatch):
    verdict = verdict_without(number, name, monkeypatch)
    assert verdict.status == "failed" and "It raised" not in verdict.details
