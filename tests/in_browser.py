"""The decks and the site in a real browser. It takes some minutes, so CI leaves it out.

apt-get install chromium && pip install -e ".[publish,test,browser]"
pytest tests/in_browser.py
"""

import re
import shutil

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output
from playwright.sync_api import sync_playwright

from matmul_lab.course import lessons
from matmul_lab.course.exports import publishing, site, slides

PROJECTOR, PHONE = {"width": 1280, "height": 720}, {"width": 390, "height": 844}
SMALLEST = 0.7  # of the full size of type
each_lesson = pytest.mark.parametrize("lesson", lessons.find(), ids=lambda path: path.stem)

# Shows each slide with all its steps, and measures it. A scrap has three lines at most.
MEASURES = """() => Reveal.getSlides().map((slide) => {
  const { h, v } = Reveal.getIndices(slide);
  Reveal.slide(h, v, 99);
  const boxes = [...slide.querySelectorAll(".piece, img")].map((e) => e.getBoundingClientRect());
  return {
    text: slide.innerText.slice(0, 80),
    fits: slide.scrollHeight <= slide.clientHeight && slide.scrollWidth <= slide.clientWidth
      && boxes.every((box) => box.bottom <= innerHeight && box.right <= innerWidth),
    zoom: Number(slide.querySelector(".column").style.zoom),
    isScrap: slide.offsetHeight < 120 && slide.parentNode.children.length > 1,
  };
})"""
# For each Predict, whether the next code is on its slide, and whether it waits for a key.
PREDICTS = """() => {
  const pieces = [...document.querySelectorAll(".piece")];
  return pieces.filter((piece) => /^Predict/.test(piece.querySelector("strong")?.textContent))
    .map((ask) => [ask, pieces.slice(pieces.indexOf(ask)).find((p) => p.matches(".output"))])
    .filter(([ask, answer]) => answer && ask.closest("section") === answer.closest("section"))
    .map(([ask, answer]) => [ask.textContent, ...[ask, answer].map(
      (piece) => Number(piece.dataset.fragmentIndex ?? -1))]);
}"""


@pytest.fixture(scope="module")
def browser():
    assert (chromium := shutil.which("chromium")), "Install Chromium: apt-get install chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="module")
def decks(tmp_path_factory):
    slides.export(folder := tmp_path_factory.mktemp("decks"))
    return folder


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    site.export(folder := tmp_path_factory.mktemp("site"))
    return folder


def tab(browser, **options):
    page, errors = browser.new_page(**options), []
    page.set_default_timeout(120_000)
    page.on("pageerror", lambda error: errors.append(error))
    yield page
    page.close()
    # From a disk, search cannot fetch the extracts that it would show under its results.
    assert [error for error in errors if error.message != "Failed to fetch"] == []


@pytest.fixture
def projector(browser):
    yield from tab(browser, viewport=PROJECTOR)


@pytest.fixture
def phone(browser):
    yield from tab(browser, viewport=PHONE, is_mobile=True, has_touch=True)


def present(page, deck):
    page.goto(deck.as_uri())
    page.wait_for_selector(".reveal.ready")


def assert_all_code_is_shown(page, lesson):
    def squashed(text):
        return re.sub(r"\s", "", text)

    shown = squashed("".join(page.locator(".piece.code").all_text_contents()))
    for cell in publishing.read(lesson).cells:
        is_skipped = cell.metadata.get("slideshow", {}).get("slide_type") == "skip"
        assert cell.cell_type != "code" or is_skipped or squashed(cell.source) in shown


@each_lesson
def test_each_slide_fits_and_is_legible_and_none_is_a_scrap(lesson, decks, projector):
    present(projector, decks / f"{lesson.stem}.html")
    measures = projector.evaluate(MEASURES)
    assert measures
    assert [m for m in measures if not m["fits"] or m["zoom"] < SMALLEST or m["isScrap"]] == []
    assert_all_code_is_shown(projector, lesson)
    assert [text for text, asked, told in projector.evaluate(PREDICTS) if told <= asked] == []


def test_a_kernels_lines_have_the_numbers_that_diagnoses_cite(decks, projector):
    present(projector, decks / "04_part1_tiles.html")
    before = """(pre) => {
      const range = new Range();
      range.setStartAfter(pre.querySelector('i[title="15"]'));
      range.setEnd(pre, pre.childNodes.length);
      return range.toString();
    }"""
    kernel = projector.locator('pre:has(i[title="15"])').first
    assert kernel.evaluate(before).lstrip().startswith("tile_a[ty][tx] = A[")


def test_a_lesson_that_was_never_meant_for_slides_fits_too(tmp_path, projector, monkeypatch):
    lines = "".join(f"line_{i} = {i}\n" for i in range(150))
    table = "<table><tr><th>n</th></tr>" + "<tr><td>row</td></tr>" * 90 + "</table>"
    tower = '<div style="width:3000px;height:3000px">too large to cut</div>'
    outputs = [new_output("display_data", {"text/html": markup}) for markup in (table, tower)]
    cells = [
        new_markdown_cell("# Long\n\n" + "Many words. " * 400),
        new_markdown_cell("".join(f"{i}. An item\n" for i in range(1, 61))),
        new_code_cell(lines, outputs=[new_output("stream", name="stdout", text=lines), *outputs]),
        new_markdown_cell("For the speaker", metadata={"slideshow": {"slide_type": "notes"}}),
    ]
    nbformat.write(new_notebook(cells=cells), lesson := tmp_path / "42_long.ipynb")
    monkeypatch.setattr(lessons, "find", lambda: [lesson])
    slides.export(tmp_path / "out")
    present(projector, tmp_path / "out" / "42_long.html")
    assert [m for m in projector.evaluate(MEASURES) if not m["fits"]] == []
    assert_all_code_is_shown(projector, lesson)
    assert projector.locator(".piece td").count() == 90
    assert projector.locator("ol").last.evaluate("list => list.start + list.children.length") == 61
    assert "For the speaker" in projector.locator("aside.notes").text_content()


@pytest.mark.parametrize("key", ["Space", "PageDown"])
@pytest.mark.parametrize("by", ["mouse", "keyboard"])
def test_the_keys_go_forward_after_the_slider(key, by, decks, projector):
    present(projector, decks / "04_part1_tiles.html")
    slider = projector.locator("input[type=range]").first
    slider.evaluate("""slider => {
      const { h, v } = Reveal.getIndices(slider.closest("section"));
      Reveal.slide(h, v, 99);
    }""")
    slider.wait_for()  # it answers a prediction, and fades in
    if by == "mouse":
        slider.click()
    else:
        slider.press("ArrowRight")
    step, before = slider.input_value(), projector.evaluate("Reveal.getSlidePastCount()")
    assert projector.locator(f'img[alt^="Step {step} of"]').first.is_visible() and step != "1"
    projector.keyboard.press(key)
    assert projector.evaluate("Reveal.getSlidePastCount()") == before + 1
    assert slider.input_value() == step


@each_lesson
def test_a_page_suits_a_phone(lesson, pages, phone):
    phone.goto((pages / f"{lesson.stem}.html").as_uri())
    assert phone.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    for alt in phone.locator("article img").evaluate_all("all => all.map((img) => img.alt)"):
        assert alt and not re.search("[0-9a-f]{20}", alt)
    too_wide = "all => all.filter((pre) => pre.scrollWidth > pre.clientWidth + 1).length"
    assert not phone.locator(".cell_output :is(.text_plain, .text_html) pre").evaluate_all(too_wide)
    code = phone.locator('td[style*="text-indent"]')
    for box in code.evaluate_all("all => all.map((td) => td.getBoundingClientRect().toJSON())"):
        assert box["width"] > 0.6 * PHONE["width"] and box["right"] <= PHONE["width"]


def test_a_lesson_leads_to_how_to_install(pages, phone):
    phone.goto((pages / "05_part1_roofline.html").as_uri())
    assert phone.locator("table.listing").count()
    phone.get_by_role("link", name="install the course").tap()
    assert "python3 start.py" in phone.locator("section#install").inner_text()


@pytest.mark.parametrize("word", ["syncthreads", "__syncthreads", "memcpy"])
def test_search_finds_a_word_inside_a_name(word, pages, phone):
    phone.goto(f"{(pages / 'search.html').as_uri()}?q={word}")
    phone.get_by_text("Search finished").wait_for()
    links = phone.locator("ul.search a").evaluate_all("all => all.map((a) => a.pathname)")
    wanted = {
        lesson.stem
        for lesson in lessons.find()
        if any(word in cell.source.lower() for cell in publishing.read(lesson).cells)
    }
    assert len(wanted) > 1 and wanted <= {link.split("/")[-1][:-5] for link in links}
