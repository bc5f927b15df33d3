"""The stored notebooks, and the tools that look after them."""

import copy
import difflib
import re
import shutil
import subprocess
import sys

import nbformat
import pytest

import matmul_lab as lab
from matmul_lab.course import gpu_only, lessons, record
from matmul_lab.gemm.sources import paths
from support import ROOT

LESSONS = {path.stem: nbformat.read(path, 4) for path in lessons.find()}
each_lesson = pytest.mark.parametrize("name", LESSONS)
# One is for teachers' own exercises. The lessons time the rest, and teach smaller kernels for them.
NOT_TAUGHT = {"programs/array_io", "basics/repack"}
NOT_TAUGHT |= {f"tensor/{name}" for name in ("mma", "sums", "mma_swizzled", "mma_stages")}
NOT_TAUGHT |= {f"float32/{name}" for name in ("survey", "judge", "lines", "unscale")}
NOT_TAUGHT |= {f"float32/{name}" for name in ("cut_pieces", "pieces_mma", "pieces_wgmma")}


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


@each_lesson
def test_every_cell_was_run_so_that_nbval_compares_it(name):
    cells = code_cells(LESSONS[name])
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert all(
        o.output_type != "error" and o.get("name") != "stderr" for c in cells for o in c.outputs
    )


@each_lesson
def test_stored_outputs_are_a_real_gpus(name):
    cells = code_cells(LESSONS[name])
    outputs = str([cell.outputs for cell in cells])
    if any("timings.plot(" in cell.source for cell in cells):
        assert "<Figure: timings>" in outputs
    assert not re.search(
        r"(?i)recorded on|not measured|Not run here|Checked in the simulator\.", outputs
    )


def difference(before, after):
    """The lines that differ between two kernels, apart from their first lines and their names."""
    old, new = (
        lab.source(name).replace(f"\n{name.partition('/')[2]}(", "\n(").splitlines()[1:]
        for name in (before, after)
    )
    lines = list(difflib.unified_diff(old, new, n=0, lineterm=""))[3:]
    return "\n".join("" if line.startswith("@@") else line.rstrip() for line in lines)


def test_taught_kernels_match_their_master_copies():
    taught = set()
    for cell in (cell for notebook in LESSONS.values() for cell in notebook.cells):
        about = cell.metadata.get("matmul_lab", {})
        if "after" in about:
            assert f"```diff\n{difference(about['after'], about['kernel'])}\n```" in cell.source
            assert about["after"] in taught
            taught.add(about["kernel"])
        elif name := about.get("kernel"):
            source = lab.source(name).strip()
            line, _, body = cell.source.partition("\n")
            is_run = line.startswith("%%cuda") and body == source
            assert is_run or f"```cpp\n{source}\n```" in cell.source, name
            taught.add(name)
        elif name := about.get("excerpt"):
            (excerpt,) = re.findall(r"```cpp\n(.*?)```", cell.source, re.S)
            assert excerpt in lab.source(name), name
            if paths()[name].suffix == ".cuh":  # a kernel must be shown whole as well
                taught.add(name)
        else:
            assert about.keys() & {"exercise", "standalone"} or not cell.source.startswith("%%cuda")
    assert taught == set(paths()) - NOT_TAUGHT


def test_lessons_are_numbered_in_a_row_and_the_readme_has_the_same_parts():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [int(name[:2]) for name in LESSONS] == list(range(len(LESSONS)))
    wanted = []
    for heading, part in lessons.by_part(lessons.find()).items():
        wanted += [heading, *(path.name for path in part)]
        for path in part:
            title = LESSONS[path.stem].cells[0].source
            assert title.startswith(f"# {path.name[:2]} · ") and f"*{heading}." in title
            assert ("optional" in path.name) == ("(optional)" in title)
    found = re.findall(r"(Part \d: [^*|\n]+)|\| \[.*\]\(notebooks/(.*)\) \|", readme)
    assert ["".join(pair) for pair in found] == wanted


def test_every_link_between_lessons_leads_to_one():
    text = "".join(cell.source for notebook in LESSONS.values() for cell in notebook.cells)
    assert set(re.findall(r"\]\((\w+)\.ipynb", text)) == set(list(LESSONS)[1:])


def test_a_wrong_kernel_in_a_lesson_fails_nbval(tmp_path):
    notebook = copy.deepcopy(LESSONS["00_part1_start_here"])
    (cell,) = (c for c in notebook.cells if "z[i] = x[i] + y[i]" in c.source)
    cell.source = cell.source.replace("x[i] + y[i]", "x[i] + y[i % 256]")  # right at the small size
    nbformat.write(notebook, tmp_path / "wrong.ipynb")
    options = ["--nbval-current-env", f"--nbval-sanitize-with={ROOT / 'tests' / 'sanitize.cfg'}"]
    command = [sys.executable, "-m", "pytest", "-x", "--nbval", *options, "wrong.ipynb"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 1 and "Failed at n = 300" in result.stdout


def test_record_check_lists_what_lacks_a_recording(tmp_path, monkeypatch, simulator):
    code = 'import matmul_lab as lab\nlab.benchmark(lab.launcher("matmul/naive"), [1024, 778]);'
    path = tmp_path / "90_new.ipynb"
    nbformat.write(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)]), path)
    before = path.read_bytes()
    monkeypatch.setattr(lessons, "find", lambda names: [path])
    missing = record.record(["90"], check_only=True)
    assert len(missing) == 2 and all("778" in what for what in missing)
    assert path.read_bytes() == before


def test_record_with_no_gpu_refreshes_only_what_is_compared(tmp_path, monkeypatch, simulator):
    path = tmp_path / "00_part1_start_here.ipynb"
    shutil.copy(lessons.find(["0"])[0], path)
    path.write_text(
        path.read_text(encoding="utf-8").replace("Passed on 6", "Stale"), encoding="utf-8"
    )
    monkeypatch.setattr(lessons, "find", lambda names: [path])
    assert record.record(["00"], check_only=False) == []
    for new, old in zip(
        *map(code_cells, (nbformat.read(path, 4), LESSONS["00_part1_start_here"])), strict=True
    ):
        if "lab.figure" not in new.source:  # a diagram is drawn again, by this Matplotlib
            assert new.outputs == old.outputs


def test_a_gpu_only_cell_is_not_run_without_one(simulator):
    assert "has no recording" in repr(gpu_only.run("SM_90", "1 / 0", {}))
    with pytest.raises(lab.InputError, match="sm_90"):
        gpu_only.run("hopper", "pass", {})
