"""A teacher's own exercise and assignment, made of the examples in the docs, and exported."""

import re

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

import matmul_lab as lab
from matmul_lab.cli import main
from matmul_lab.course import lessons
from matmul_lab.course.exports import classroom
from support import ROOT

PAGE = (ROOT / "docs" / "own-exercises.md").read_text(encoding="utf-8")
SHEET, SKELETON, *ASSIGNMENT = re.findall(r"```(?:toml|python|cpp)\n(.*?)```", PAGE, re.S)


def write(path, *cells):
    path.parent.mkdir(parents=True, exist_ok=True)
    title = new_markdown_cell("# Clipping <x>\n\n![A dot](dot.png)")
    nbformat.write(new_notebook(cells=[title, *map(new_code_cell, cells)]), path)


def run(path):
    scope = {}
    for cell in nbformat.read(path, 4).cells:
        if cell.source.startswith("%%cuda"):
            scope |= lab.compile(cell.source.removeprefix("%%cuda"))
        elif cell.cell_type == "code":
            exec(cell.source, scope)
    return scope


@pytest.fixture
def mine(tmp_path, monkeypatch):
    """The teacher's folder, beside a course of one lesson."""
    folder, first = tmp_path / "mine", lessons.find()[:1]
    write(folder / "13 clip #1.ipynb", "import matmul_lab as lab", SKELETON)
    write(folder / "assignments" / "a7_squares.ipynb", *ASSIGNMENT, "# 'data/x.cu' '../dot.png'")
    (folder / "clipping.toml").write_bytes(SHEET.replace("\n", "\r\n").encode("utf-8-sig"))
    (folder / "dot.png").write_bytes(b"dot")
    (folder / "assignments" / "data").mkdir()
    for name, text in {"x.cu": '#include "y.cuh"', "y.cuh": "", "marks.csv": ""}.items():
        (folder / "assignments" / "data" / name).write_text(text)
    monkeypatch.setattr(lessons, "find", lambda: first)
    monkeypatch.chdir(tmp_path)
    return folder


def test_an_exercise_works_in_colab_with_only_its_notebook(mine, simulator):
    assert main(["export", "colab", "out", "--with", "mine", "--repo", "https://a.example/b"]) == 0
    scope = run(notebook := mine.parent / "out" / "13 clip #1.ipynb")
    exercise = scope["clipping"]
    assert exercise.check(scope["my_clip"]).status == "not done"
    _, cuda, python = re.split(r"%%cuda|# -+ Second cell.*", repr(exercise.solution()))
    exec(python, scope := {"lab": lab, **lab.compile(cuda)})
    assert exercise.benchmark(scope["my_clip"], [9000])["yours", 9000].is_predicted

    (sheet := mine.parent / "clipping.toml").write_text(SHEET.replace("512", "511"))
    assert not run(notebook)["clipping"].check(scope["my_clip"])
    assert "511" in sheet.read_text()


def test_an_assignment_is_exported_with_the_files_that_it_names(mine, monkeypatch, capsys):
    monkeypatch.setattr(classroom, "ASSIGNMENTS", mine / "as in a wheel")
    assert main(["export", "class", "out", "--with", "mine"]) == 0
    source = mine.parent / "out" / "source"
    assert {path.name for path in source.rglob("*.*")} == {"a7_squares.ipynb", "x.cu", "y.cuh"}
    run(source / "a7_squares" / "a7_squares.ipynb")
    assert capsys.readouterr().out.count("Passed on 2 shapes") == 2


def test_a_lesson_becomes_a_deck(mine):
    pytest.importorskip("myst_nb", reason="needs the publish extra")
    assert main(["export", "slides", "out", "--with", "mine"]) == 0
    index, deck = (
        (mine.parent / "out" / f"{n}.html").read_text("utf-8") for n in ("index", "13 clip #1")
    )
    assert '"13%20clip%20%231.html">Clipping &lt;x&gt;' in index
    assert "data:image/png;base64,ZG90" in deck


SHOWN = [
    "![a](<my dot (1).png>)",
    '![a [b]](my%20dot%20(1).png "title")',
    "![a](my dot (1).png)",
    "![a][dot]\n\n[dot]: ./dot.png 'title'",
    "![a](../above.svg)",
    "![a](attachment:pasted%20one.png)",
    """<img alt="a" src='my dot (1).png' width=40>""",
    '<p><IMG\nsrc="attachment:pasted one.png"/></p>',
    "<img src=dot.png>",
]


@pytest.mark.parametrize("form", ["colab", "slides", pytest.param("site", marks=pytest.mark.slow)])
def test_pictures_reach_each_export_however_they_are_written(mine, form, capsys):
    if form != "colab":
        pytest.importorskip("myst_nb", reason="needs the publish extra")
    (mine / "my dot (1).png").write_bytes(b"dot" * 9000)
    (mine.parent / "above.svg").write_text("<svg xmlns='http://www.w3.org/2000/svg'/>")
    texts = ["# Pictures", *SHOWN, "`![a](dot.png)`\n```\n<img src=dot.png>\n```", "![a](gone.png)"]
    cells = [new_markdown_cell(text) for text in texts]
    for cell in (cell for cell in cells if "attachment:" in cell.source):
        cell.attachments = {"pasted one.png": {"image/png": "ZG90\n"}}
    nbformat.write(new_notebook(cells=cells), mine / "20_pictures.ipynb")
    options = ["--repo", "https://a.example/b"] * (form == "colab")
    assert main(["export", form, "out", "--with", "mine", *options]) == 0
    assert "shows the picture gone.png" in capsys.readouterr().err
    (page,) = (mine.parent / "out").glob("20_pictures.*")
    text = page.read_text("utf-8")
    if form == "colab":
        assert text.count("data:image/") == len(SHOWN) and "attachment" not in text
        assert "`![a](dot.png)`" in text and "<img src=dot.png>" in text
    else:
        sources = re.findall(r'(?i)<img\s[^>]*?src="([^"]*)"', text)
        found = [s for s in sources if s.startswith("data:") or (page.parent / s).is_file()]
        assert len(found) == len(SHOWN)


def test_a_wrong_folder_or_a_broken_notebook_is_named(mine, capsys):
    assert main(["export", "class", "out", "--with", "typo"]) == 1
    (mine / "assignments" / "a8.ipynb").write_text("[")
    assert main(["export", "class", "out", "--with", "mine"]) == 1
    assert re.search("(?s)typo has none.*a8.ipynb is not a notebook", capsys.readouterr().err)
    assert not (mine.parent / "out").exists()


@pytest.mark.parametrize(
    "old, new, message",
    [
        ("hints =", "hint =", "no field `hint`. Try hints"),
        ("[16777216]", "4096", "`sizes` must be a list"),
        ("[clip]", "", "above the first"),
        ("[clip]", "[clip", "not TOML"),
        ("python =", "op =", "needs its solution"),
        ("max_thread_loads", "loads", "no count named 'loads'"),
        ("lab.Operation(", "dict(name=", "must end with a lab.Operation"),
        ("lab.Operation(", "Operation(", "NameError"),
    ],
)
def test_a_mistake_in_a_sheet_is_named(tmp_path, old, new, message):
    (path := tmp_path / "sheet.toml").write_text(SHEET.replace(old, new))
    with pytest.raises(lab.InputError, match=message):
        lab.exercise("clip", path).check(print)
