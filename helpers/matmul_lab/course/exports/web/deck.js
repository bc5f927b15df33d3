// Lays the deck out afresh, now that the size of everything can be measured, and starts it.

function columnOf(pieces, format) {
  const column = document.createElement("div");
  column.className = "column";
  Object.assign(column.style, { width: `${widthOf(format)}px`, zoom: format.zoom });
  column.append(...pieces.map((piece) => piece.box));
  return column;
}

function sectionOf({ pieces, format, split }) {
  let step = -1;
  for (const piece of pieces.slice(1)) {
    if (piece.isStep) step++;
    if (step < 0) continue;
    piece.box.classList.add("fragment");
    piece.box.dataset.fragmentIndex = step;
  }
  const columns = document.createElement("div");
  columns.className = "columns";
  for (const some of [pieces.slice(0, split), pieces.slice(split)]) {
    if (some.length) columns.append(columnOf(some, format));
  }
  const section = pieces[0].subslide.cloneNode(); // with the notebook's own data- attributes
  section.append(columns, ...pieces.flatMap((piece) => piece.notes));
  return section;
}

function prepareSlider(slider) {
  if (slider.matches("[data-lm-suppress-shortcuts]")) { // ours, whose 0 is a tall still of several steps
    slider.min = slider.value = 1;
    slider.dispatchEvent(new Event("input"));
  }
  // reveal.js leaves the keys alone while an input has the focus.
  slider.dataset.preventSwipe = "";
  for (const end of ["pointerup", "click"]) {
    slider.addEventListener(end, () => setTimeout(() => slider.blur()));
  }
  slider.addEventListener("keydown", ({ key }) => {
    if (!["ArrowLeft", "ArrowRight", "Tab", "Shift"].includes(key)) slider.blur();
  });
}

// The section's heading stays at the foot of the screen, for the slides that go on from it.
function showRunningHeading() {
  const footer = document.createElement("footer");
  Reveal.getRevealElement().append(footer);
  const update = ({ currentSlide }) => {
    const heading = currentSlide.parentNode.querySelector("h1, h2, h3");
    footer.textContent = currentSlide.contains(heading) ? "" : heading?.textContent;
  };
  Reveal.on("slidechanged", update);
  update({ currentSlide: Reveal.getCurrentSlide() });
}

async function start() {
  const slides = document.querySelector(".slides");
  const sections = [...slides.children].map((section) => [section, piecesOf(section)]);
  const stage = columnOf(sections.flatMap(([, pieces]) => pieces), FORMATS[0]);
  slides.append(stage);
  stage.querySelectorAll("input[type=range]").forEach(prepareSlider);

  await new Promise((resolve) => addEventListener("load", resolve));
  await MathJax.startup.promise;
  for (const picture of stage.querySelectorAll(".output img:not([width])")) {
    // A notebook's figure is made for a reader who sits close, so it grows where there is room.
    const growth = Math.min(1.2, (0.78 * SLIDE.height) / picture.naturalHeight);
    picture.style.width = `${picture.naturalWidth * growth}px`;
  }
  stage.getBoundingClientRect(); // a font is fetched only once some text is laid out in it
  await document.fonts.ready;

  const cut = sections.map(([, pieces]) => pieces.flatMap((piece) => halved(piece, SLIDE.height)));
  measure(cut.flat(), stage);
  for (const [index, [section]] of sections.entries()) {
    section.replaceChildren(...paginate(cut[index]).map(sectionOf));
    if (!section.children.length) section.remove();
  }
  stage.remove();
  await Reveal.initialize({
    ...SLIDE, margin: 0.08, center: false, hash: true, slideNumber: "c/t", transition: "none",
    scrollActivationWidth: null, plugins: [RevealNotes],
  });
  showRunningHeading();
}

start();
