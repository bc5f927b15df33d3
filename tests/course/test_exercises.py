"""Every skeleton in the lessons fails its check, and every solution passes."""

import nbformat
import pytest

import matmul_lab as lab
from matmul_lab.course import exercises, lessons
from matmul_lab.gemm.catalog import launcher_for
from support import kernel, run_cell


def cells_by_exercise():
    found = {}
    for path in lessons.find():
        cells = [c for c in nbformat.read(path, 4).cells if c.cell_type == "code"][1:]
        for cell in cells:
            if name := cell.metadata.get("matmul_lab", {}).get("exercise"):
                found.setdefault(name, [cells[0]]).append(cell)  # with the helpers
    return found


CELLS = cells_by_exercise()


def skeleton_of(name, monkeypatch):
    """What the lesson's untouched cells hand to `check`."""
    answers, scope = [], dict(lab.load("matmul/naive"))
    with monkeypatch.context() as patch:
        patch.setattr(exercises.Exercise, "check", lambda self, answer: answers.append(answer))
        for cell in CELLS[name]:
            run_cell(cell.source, scope)
    (answer,) = answers
    return answer


def test_lessons_and_sheets_have_the_same_exercises():
    assert CELLS.keys() == {name for name, s in exercises.sheets().items() if not s.retired}


@pytest.mark.parametrize("name", CELLS)
def test_skeleton_is_not_done_and_would_fail(name, monkeypatch):
    answer, exercise = skeleton_of(name, monkeypatch), lab.exercise(name)
    verdict = exercise.check(answer)
    assert not verdict and "not done yet" in repr(verdict), exercises.marks(
        exercises.sheets()[name], answer
    )
    monkeypatch.setattr(exercises.Exercise, "_is_untouched", lambda self, answer: False)
    assert exercise.check(answer).status == "failed"


@pytest.mark.parametrize("name", exercises.sheets())
def test_solution_passes(name):
    assert lab.exercise(name).check(exercises.worked_answer(name))
    for slip, cause in exercises.sheets()[name].slips.items():
        verdict = lab.exercise(name).check(float(slip))
        assert not verdict and verdict.details == cause


def test_hints_come_one_at_a_time():
    exercise = exercises.Exercise("tiled-kernel")
    assert [repr(exercise.hint()).count("Hint") for _ in range(5)] == [1, 2, 3, 4, 4]
    assert "__syncthreads" in repr(exercise.solution())


def test_an_untiled_kernel_fails_the_tiling_exercise():
    assert "over budget" in lab.exercise("tiled-kernel").check(lab.launcher("matmul/naive")).heading


def test_with_no_gpu_an_answer_is_predicted_beside_the_solution_and_both_counts(simulator):
    mine = launcher_for("matmul/tiled", kernel(lab.source("matmul/tiled").replace("sum", "total")))
    timings = lab.exercise("tiled-kernel").benchmark(mine, [2048])
    assert timings["yours", 2048].origin == "predicted for H100"
    assert timings["worked solution", 2048].origin.startswith("recorded")
    assert "global_load_sectors" in timings.notes[0]
    assert timings.like_with_like()["worked solution", 2048].is_predicted


def test_an_answer_that_fails_is_told_why_it_has_no_time(simulator):
    timings = lab.exercise("tiled-kernel").benchmark(lab.launcher("matmul/naive"), [2048])
    assert [row.name for row in timings.rows] == ["worked solution", "cuBLAS"]
    assert "over budget" in timings.notes[0] and "over budget" in timings.plot().get_supxlabel()


def test_fragments_stored_with_the_wrong_pitch_are_said_to_overlap():
    source = exercises.sheets()["four-fragments"].kernel_source.replace(
        "32, mem_row", "16, mem_row"
    )
    launch = lab.compile(source)["four_fragments"][1, 32]
    verdict = lab.check(lambda *a: launch(*a, 32, 32, 32), dtype="f2", shapes=[32])
    assert not verdict and "leading dimension" in " ".join(verdict.details.split())


def test_an_answer_that_is_half_done_is_told_which_half_is_left(simulator):
    def my_launcher(A, B, C): ...

    exercise = lab.exercise("tiled-kernel")
    assert "`my_launcher` has nothing in its body" in exercise.check(my_launcher).details
    assert "`my_launcher`" in exercise.benchmark(my_launcher, [2048]).notes[0]
