"""`matmul-lab record` keeps whatever is saved to a lesson while it runs."""

import nbformat
import pytest
from nbformat import v4

import matmul_lab as lab
from matmul_lab.course import lessons, record


@pytest.fixture
def saved_while_it_runs(tmp_path, monkeypatch, simulator):
    """Make a lesson whose last cell stands in for JupyterLab, and saves an edit to it."""
    lesson = tmp_path / "50_own.ipynb"
    monkeypatch.setattr(lessons, "find", lambda _: [lesson])

    def make(edit):
        path = repr(str(lesson))
        save = f"import nbformat\nnb = nbformat.read({path}, 4)\n{edit}\nnbformat.write(nb, {path})"
        cells = [v4.new_code_cell("print(6 * 7)"), v4.new_code_cell(save)]
        nbformat.write(v4.new_notebook(cells=cells), lesson)
        return lesson

    return make


def test_new_prose_is_kept_and_the_outputs_are_stored(saved_while_it_runs):
    lesson = saved_while_it_runs("nb.cells.insert(0, nbformat.v4.new_markdown_cell('new'))")
    record.record(["50"], check_only=False)
    prose, code, _ = nbformat.read(lesson, 4).cells
    assert (prose.source, code.outputs[0].text) == ("new", "42\n")


def test_new_code_is_kept_and_does_not_get_the_old_codes_output(saved_while_it_runs):
    lesson = saved_while_it_runs("nb.cells[0].source = 'print(1)'")
    with pytest.raises(lab.InputError, match="50_own.ipynb was changed while it ran"):
        record.record(["50"], check_only=False)
    code = nbformat.read(lesson, 4).cells[0]
    assert (code.source, code.outputs) == ("print(1)", [])
