"""No kernel of the lessons passes an exercise as it stands."""

import math
from unittest import mock

import pytest

import matmul_lab as lab
from lesson_kernels import shown
from matmul_lab.checking.dry_runs import dry_run
from matmul_lab.course.sheet import sheets
from matmul_lab.devices.simulator import search
from matmul_lab.devices.simulator.loader import load
from matmul_lab.gemm.catalog import NAMES
from support import HOPPER

# A bug hunt asks for a broken copy of a taught kernel to be mended, so that kernel is its answer.
WRITTEN = [
    name
    for name, sheet in sheets().items()
    if sheet.cuda and not sheet.retired and not name.startswith("case-")
]
LAUNCHERS_ONLY = {"wide-blocks"}  # which give the kernel, and ask for its launcher


def candidates(name):
    """Each of the course's launchers, and each kernel in the exercise's own launcher."""
    yield from ((file, lab.launcher(file)) for file in NAMES if file not in HOPPER)
    sheet = sheets()[name]
    if name in LAUNCHERS_ONLY:
        return
    kernels = dict(lab.compile(sheet.kernel_source))
    # Any others only clear or add up, and take fewer arguments.
    main = max(
        reversed(kernels), key=lambda k: len(kernels[k]._current().program_for(None).parameters)
    )
    for where, kernel in shown().items():
        try:
            yield where, sheet.answer_with(kernels | {main: kernel}, name)
        except lab.InputError:  # it lacks a variable or a constant that the launcher sets
            continue


def is_plausible(sheet, answer):
    """False if the check is sure to fail. This costs little, with no faults sought or explained."""
    task, dtype = sheet.task, sheet.task.element_type(sheet.dtype)
    try:
        launches = dry_run(answer, task, task.budget_shape, dtype)
    except (ValueError, TypeError, IndexError):  # it takes other arguments
        return False
    if sheet.block and any(list(launch.block) != sheet.block for launch in launches):
        return False
    threads = sum(launch.blocks * launch.threads for launch in launches)
    most_each = sheet.limits.get("max_thread_flops")
    flops = task.flops(*task.budget_shape) if task.flops else 0
    if isinstance(most_each, int) and 2 * threads * most_each < flops:
        return False  # too few threads to share out even half of the arithmetic
    has_atomics = any(load(launch.program.ptx()).atomics for launch in launches)
    if sheet.at_least.get("atomic_requests") and not has_atomics:
        return False
    small = sorted(task.shapes_of(sheet.shapes or task.shapes), key=math.prod)[:2]
    with (
        mock.patch.object(search.Search, "_second_pass", return_value=None),
        mock.patch("matmul_lab.checking.check.explain", return_value=""),
    ):
        return lab.check(answer, task, dtype, sheet.limits, shapes=small)


def passes(name, answer):
    return is_plausible(sheets()[name], answer) and lab.exercise(name).check(answer)


@pytest.mark.parametrize("name", WRITTEN)
@pytest.mark.slow
def test_no_cell_passes(name, simulator):
    assert [where for where, answer in candidates(name) if passes(name, answer)] == []


def test_the_search_finds_a_cell_that_does(simulator):
    assert any(
        passes("tiled-kernel", a) for where, a in candidates("tiled-kernel") if "cell" in where
    )
