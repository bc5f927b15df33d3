import numpy as np
import pytest

import matmul_lab as lab
from matmul_lab.checking.trials import Trial
from matmul_lab.timing import vetting
from support import kernel

pytestmark = pytest.mark.usefixtures("simulator")
NAIVE = kernel(lab.source("matmul/naive"))


def naive(A, B, C):
    NAIVE[1, (16, 16)](A, B, C, *C.shape, len(B))


@pytest.fixture
def trials(monkeypatch):
    tried, run = [], Trial.run
    monkeypatch.setattr(Trial, "run", lambda *args: tried.append(args[0].shape) or run(*args))
    monkeypatch.setattr(vetting, "_passed", set())
    return tried


def test_only_the_very_same_launches_are_not_tried_again(trials):
    launchers = {
        "first": naive,
        "same": lambda A, B, C: naive(A, B, C),
        "swapped": lambda A, B, C: naive(B, A, C),
    }
    for _ in range(2):
        (note,) = lab.benchmark(launchers, [8]).notes
    assert note.startswith("swapped was not timed") and len(trials) == 3


def test_launches_of_the_courses_code_that_were_recorded_are_not_tried(trials):
    ours = lab.launcher(NAIVE)
    assert not lab.benchmark(lambda A, B, C: ours(A, B, C), [1024]).notes and not trials
    assert lab.benchmark(lambda A, B, C: ours(B, A, C), [1024]).notes and trials


def test_the_courses_own_launchers_are_tried_only_on_the_wrong_problem(trials):
    def own(A, B, C):
        naive(A, B, C)

    own.is_course_kernel = True
    lab.benchmark({"own": own, "copies": lab.with_copies(own), "best": lab.matmul}, [8])
    lab.benchmark(lab.matvec, [8], "matvec")
    assert trials == []
    assert "float64" in lab.benchmark(own, [8], dtype=np.float64).notes[0]
