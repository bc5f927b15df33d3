"""No kernel that students are given earns an assignment's points for method."""

import contextlib
import functools
from unittest import mock

import nbformat
import numpy as np
import pytest

import matmul_lab as lab
from lesson_kernels import shown
from matmul_lab import grading
from matmul_lab.course.exports.classroom import ASSIGNMENTS
from matmul_lab.course.judging.examination import is_test
from matmul_lab.course.sealed import hollow, plan_of
from matmul_lab.course.sheet import sheets
from matmul_lab.errors import LabError
from matmul_lab.gemm.catalog import NAMES
from matmul_lab.launch.kernel import Kernel
from support import HOPPER, run_cell

# The names that each assignment gives its launcher and its kernel, and its tests of method.
TASKS = {
    "a1": ("row_matmul", "row_kernel", ["method"]),
    "a2": ("turned_matmul", "turned_kernel", ["method", "banks"]),
    "a3": ("patch_matmul", "patch_kernel", ["method"]),
    "a4": ("column_matvec", "column_kernel", ["method", "reuse"]),
    "a5": ("shortest_paths", "paths_kernel", ["method", "wide", "overlap"]),
    "a6": ("", "distances", ["kernel-alone"]),
    "a7": ("pack_rows", "pack_kernel", ["method", "once"]),
}


def cells_of(name):
    (path,) = ASSIGNMENTS.glob(f"{name}*.ipynb")
    return {cell.id: cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"}


@functools.cache
def given():
    """Each worked solution and each of the course's files, with its own launcher."""
    found = {file: lab.launcher(file) for file in NAMES if file not in HOPPER}
    for name, sheet in sheets().items():
        if sheet.cuda and sheet.python:
            with contextlib.suppress(LabError):  # it needs another compiler
                found[name] = sheet.worked_answer(name)
    return found


def kernel_of(launcher):
    """The first that it launches, if it takes two inputs and an output."""
    for shapes in ([(64, 64)] * 3, [(64, 64), (64,), (64,)]):
        arrays = [hollow(shape, np.dtype("f")) for shape in shapes]
        with contextlib.suppress(ValueError, TypeError, IndexError, LabError):
            plan = plan_of(
                launcher, functools.partial(launcher, *arrays), [a._buffer for a in arrays]
            )
            return Kernel(plan.launches[0].program)
    return None


def earners(name, candidates):
    """Those that pass any test of method. A renamed course kernel is not refused here."""
    (launcher_name, kernel_name, tests), cells, scope = TASKS[name], cells_of(name), {}
    for cell in cells.values():
        if cell.metadata.nbgrader.locked and not is_test(cell):
            run_cell(cell.source, scope)
    found = []
    with (
        mock.patch.object(grading, "is_from_course", return_value=False),
        mock.patch("matmul_lab.checking.check.explain", return_value=""),
    ):
        for where, launcher, kernel in candidates(scope):
            scope |= {launcher_name: launcher, kernel_name: kernel}
            for test in tests:
                try:
                    run_cell(cells[test].source, scope)
                    found.append(f"{where} earns {test}")
                except grading.NotPassed as error:
                    if "over budget" not in str(error):
                        break  # it is wrong, and so it would be in the other tests
    return found


@pytest.mark.slow
@pytest.mark.parametrize("name", TASKS)
def test_nothing_that_students_get_earns_points_for_method(name, simulator):
    def candidates(scope):
        pairs = [(where, launcher, kernel_of(launcher)) for where, launcher in given().items()]
        yield from (pair for pair in pairs if pair[2])
        if launcher := cells_of(name).get("launcher"):
            run_cell(launcher.source, scope)
        model = scope.get(TASKS[name][0])
        yield from ((where, model, kernel) for where, kernel in shown().items())

    assert earners(name, candidates) == []


def test_the_search_finds_the_model_answer(simulator):
    def model(scope):
        for cell in ("kernel", "launcher"):
            run_cell(cells_of("a4")[cell].source, scope)
        yield "it", scope["column_matvec"], kernel_of(scope["column_matvec"])

    assert earners("a4", model) == ["it earns method", "it earns reuse"]
