"""Delete each barrier and each guard of each course kernel in turn. `check` must notice."""

import re

import pytest

import matmul_lab as lab
from matmul_lab.compiler.outline import without_comments
from matmul_lab.ladder.catalog import NAMES, launcher_for
from support import kernel

BARRIER = r"__syncthreads\(\);"
COMPARISON = r"(?<=[(&] |.\()[\w. +]+ (?:<|==) \w+(?=\)| &&)"  # one test of an `if` or a `?:`
CLAMP = r"min\((\w+), [^)]*\)"


def mutants():
    for name in (*NAMES, "basics/add"):
        source = without_comments(lab.source(name))
        for pattern, gone in ((BARRIER, ""), (COMPARISON, "true"), (CLAMP, r"\1")):
            for found in re.finditer(pattern, source):
                line = source.count("\n", 0, found.start()) + 1
                mutant = source[: found.start()] + found.expand(gone) + source[found.end() :]
                yield pytest.param(name, mutant, id=f"{name}:{line}:{found[0]}")


MUTANTS = list(mutants())


def test_no_guard_escapes_the_patterns():
    code = "".join(without_comments(lab.source(name)) for name in (*NAMES, "basics/add"))
    places = len(re.findall(r"__syncthreads|\bif\b|\?|&&|\bmin\b", code))
    assert len(MUTANTS) == places


@pytest.mark.parametrize(("name", "source"), MUTANTS)
def test_mutant_is_rejected(name, source):
    mutant = kernel(source)
    if name == "basics/add":
        verdict = lab.check(lambda *a: mutant[lab.cdiv(len(a[0]), 256), 256](*a, len(a[0])), "add")
    else:
        shapes = [(16, 16, 16), (32, 48, 64)] if name == "matmul/tiled_whole" else None
        verdict = lab.check(launcher_for(name, mutant), name.split("/")[0], shapes=shapes)
    assert verdict.status == "failed"
