"""The slides, the site, and the JupyterLab extension's place in a wheel."""

import base64
import json
import re
import shutil
import subprocess
import sys
import zipfile
from html.parser import HTMLParser
from urllib.parse import urlsplit

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from matmul_lab.course import lessons
from matmul_lab.course.exports import site, slides
from matmul_lab.display.canvas import Canvas
from matmul_lab.errors import InputError, SetupError
from support import ROOT

pytest.importorskip("myst_nb", reason="needs the publish extra")
BeautifulSoup = pytest.importorskip("bs4").BeautifulSoup
both = pytest.mark.parametrize("form", [slides, site], ids=["slides", "site"])


class Page(HTMLParser):
    """The addresses that a page loads, and those that it links to."""

    def __init__(self, path):
        super().__init__()
        self.loads, self.links = [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        found = [value for name, value in attributes if name in ("src", "href")]
        (self.links if tag == "a" else self.loads).extend(found)


@pytest.fixture
def new_lesson(tmp_path, monkeypatch):
    """A course of one lesson that the exports have never met, which cannot be run."""
    stored = new_output("stream", name="stdout", text="stored_output\n")
    cells = [
        new_code_cell("only_for_colab", metadata={"tags": ["colab-setup"]}),
        new_markdown_cell("# Rows & columns\n\nTake $x_i^2$, and [go round](42_new.ipynb)."),
        new_code_cell("%%cuda\n__global__ void k() { __syncthreads(); }  // a C++ comment"),
        new_code_cell("%%cuda_program\nint main() {}  // in a program"),
        new_code_cell("%%gpu_only nvcc\npass  # on a GPU"),
        new_code_cell("raise SystemExit(7 // 2)  # a Python comment", outputs=[stored]),
    ]
    path = tmp_path / "42_new.ipynb"
    nbformat.write(new_notebook(cells=cells), path)
    monkeypatch.setattr(lessons, "find", lambda: [path])
    return path


@both
@pytest.mark.slow
def test_the_whole_course_needs_nothing_outside_its_folder(form, tmp_path, capfd):
    form.export(tmp_path)
    assert "WARNING" not in capfd.readouterr().err
    names = [f"{lesson.stem}.html" for lesson in lessons.find()]
    assert set(names) <= set(Page(tmp_path / "index.html").links)
    for path in tmp_path.glob("*.html"):
        page = Page(path)
        loads = [urlsplit(url) for url in page.loads if not url.startswith("data:")]
        assert [url for url in loads if url.netloc or url.path.startswith("/")] == []
        local = [url.path for url in loads + list(map(urlsplit, page.links)) if not url.scheme]
        assert [name for name in local if not (tmp_path / name).exists()] == [], path.name
        assert "A figure from the code above" not in path.read_text(encoding="utf-8")
    tiling = (tmp_path / "04_part1_tiles.html").read_text(encoding="utf-8")
    alts = re.findall(r'<img[^>]* alt="([^"]*)"', tiling)
    assert len(alts) == tiling.count("<img") and not re.search("[0-9a-f]{20}|No descr", str(alts))
    assert any("a tile at a time" in alt for alt in alts)
    assert re.search(r'<input[^>]* oninput="', tiling)


@both
def test_a_new_lesson_needs_no_special_case(form, new_lesson, tmp_path):
    out = tmp_path / "new folder" / "out"
    form.export(out)
    text = (out / "42_new.html").read_text(encoding="utf-8")
    assert "stored_output" in text and "only_for_colab" not in text
    assert re.search("<title>Rows &amp; columns", text)
    assert '<span class="c1">// a C++ comment</span>' in text
    assert '<span class="c1"># a Python comment</span>' in text
    assert '"c1">// in a program<' in text and '"c1"># on a GPU<' in text
    assert "x_i^2" in text and "42_new.ipynb" not in Page(out / "42_new.html").links
    assert any(re.search("mathjax|tex-svg", url) for url in Page(out / "42_new.html").loads)
    if form is site:
        index = (out / "searchindex.js").read_text(encoding="utf-8")
        assert '"syncthread"' in index and "python3" in (out / "index.html").read_text("utf-8")
        assert '"round"' in index and "only_for_colab" not in index


def test_alt_text_is_the_figures_finding_and_stays_text(new_lesson, tmp_path):
    figure = Canvas(2, 2, "timings")
    figure.headline('<b>"Mine"</b> costs $2')
    figure.add_subplot().set_title("Measured", loc="left")
    data = {"image/png": base64.b64encode(figure.png()).decode(), "text/plain": repr(figure)}
    cell = new_code_cell(outputs=[new_output("display_data", data)])
    nbformat.write(new_notebook(cells=[cell]), new_lesson)
    slides.export(tmp_path / "out")
    deck = BeautifulSoup((tmp_path / "out" / "42_new.html").read_bytes(), "html.parser")
    assert deck.img["alt"] == '<b>"Mine"</b> costs $2. Measured'


def test_a_deck_follows_the_slide_metadata(new_lesson, tmp_path):
    kinds = ["slide", "subslide", "skip", "slide"]
    cells = [
        new_markdown_cell(f"cell_{i}", metadata={"slideshow": {"slide_type": kind}})
        for i, kind in enumerate(kinds)
    ]
    nbformat.write(new_notebook(cells=cells), new_lesson)
    slides.export(tmp_path / "out")
    deck = (tmp_path / "out" / "42_new.html").read_text(encoding="utf-8")
    shape = "".join(re.findall(r"</?section|cell_\d", deck[deck.index("<main>") :]))
    shape = shape.replace("</section", ")").replace("<section", "(")
    assert shape == "((cell_0)(cell_1))((cell_3))"


@both
def test_nothing_is_overwritten(form, tmp_path):
    mine = tmp_path / "index.html"
    mine.write_text("my work")
    with pytest.raises(InputError, match="not empty"):
        form.export(tmp_path)
    with pytest.raises(InputError, match="Cannot export"):
        form.export(mine)
    assert list(tmp_path.iterdir()) == [mine] and mine.read_text() == "my work"


@pytest.mark.parametrize(("form", "package"), [(slides, "sphinx_revealjs"), (site, "myst_nb")])
def test_a_missing_package_names_the_extra(form, package, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(SetupError, match=rf"{package}.*\[publish\]"):
        form.export(tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_failed_build_leaves_the_folder_empty(new_lesson, tmp_path, monkeypatch):
    templates = shutil.copytree(site.TEMPLATES, tmp_path / "templates")
    (templates / "conf.py").write_text("1 / 0")
    monkeypatch.setattr(site, "TEMPLATES", templates)
    with pytest.raises(SetupError, match="Sphinx could not"):
        site.export(tmp_path / "out")
    assert list((tmp_path / "out").iterdir()) == []


@pytest.mark.parametrize("hook", ["build_wheel", "build_editable"])
def test_each_kind_of_install_carries_the_extension(hook, tmp_path):
    source = tmp_path / "source"
    ignored = shutil.ignore_patterns(".*", "*.egg-info", "__pycache__", "build", "my-lessons")
    shutil.copytree(ROOT, source, ignore=ignored)
    code = f"from setuptools import build_meta; build_meta.{hook}({str(tmp_path)!r})"
    subprocess.run([sys.executable, "-c", code], cwd=source, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        pattern = r".*\.data/data/share/jupyter/labextensions/matmul-lab/(.+)"
        found = [re.fullmatch(pattern, name) for name in wheel.namelist()]
        files = {match[1]: wheel.read(match[0]) for match in found if match}
    package = json.loads(files["package.json"])
    assert f'["{package["name"]}"]' in files[package["jupyterlab"]["_build"]["load"]].decode()
