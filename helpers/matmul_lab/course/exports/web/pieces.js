// Takes a deck apart into pieces, between which a slide or a column may end.

// What it costs to end a slide, or a column, just before a piece. The unit is one more slide.
const BREAK = {
  invited: { slide: 0, column: 0 }, // where the notebook starts a sub-slide
  betweenCells: { slide: 1, column: 0.2 },
  beforeRemark: { slide: 1.5, column: 0 }, // between a result and a remark or a question on it
  betweenCode: { slide: 2.5, column: 0 }, // as between a kernel and its check
  inProse: { slide: 1.5, column: 0.5 },
  inListing: { slide: 4, column: 1 },
  inStatement: { slide: 6.5, column: 2 }, // in a listing, and not at a blank line
  afterLeadIn: { slide: 2.5, column: 0 }, // between prose and the code that it introduces
  beforeExcerpt: { slide: 5, column: 0.5 }, // the same, within one cell of prose
  afterQuestion: { slide: 9, column: 0 },
  beforeOutput: { slide: 9, column: 0.6 },
  afterHeading: { slide: 40, column: 40 },
};
// A piece is halved while it is taller than this share of a slide.
const TALLEST = { prose: 0.6, code: 0.25, output: 1.1 };

// Diagnoses cite a kernel's lines by number. The numbers are drawn by CSS, so they are not copied.
function numberLines(pre) {
  if (!/%%cuda|@cuda\.jit|__global__/.test(pre.textContent)) return;
  let left = pre.textContent.trimEnd().split("\n").length - 1;
  const number = (line) => Object.assign(document.createElement("i"), { className: "line", title: line });
  const texts = document.createTreeWalker(pre, NodeFilter.SHOW_TEXT);
  for (let line = 2; left && texts.nextNode(); ) {
    const end = texts.currentNode.data.indexOf("\n");
    if (end < 0) continue;
    texts.currentNode.splitText(end + 1).before(number(line++));
    left--;
  }
  pre.prepend(number(1));
}

function partsOf(cell) {
  const found = (selector, kind) => [...cell.querySelectorAll(selector)].map((n) => [n, kind]);
  if (cell.matches(".jp-MarkdownCell")) {
    const blocks = [...cell.querySelectorAll(".jp-RenderedMarkdown > *")];
    return blocks.map((block) => [block, block.matches(".highlight") ? "code" : "prose"]);
  }
  if (!cell.matches(".jp-CodeCell")) return [[cell, "prose"]];
  cell.querySelectorAll(".highlight pre").forEach(numberLines);
  return [...found(".highlight", "code"), ...found(".jp-OutputArea-output", "output")];
}

function boxOf(node, kind) {
  const box = document.createElement("div");
  box.className = `piece ${kind} ${kind === "prose" ? "jp-RenderedHTMLCommon" : ""}`;
  box.append(node);
  return box;
}

function breakBetween(before, piece) {
  if (before.box.firstChild.matches("h1, h2, h3, h4, h5, h6")) return BREAK.afterHeading;
  if (before.cell === piece.cell) {
    return { prose: BREAK.inProse, code: BREAK.beforeExcerpt, output: BREAK.beforeOutput }[piece.kind];
  }
  if (before.kind === "code" && before.cell.matches(".jp-MarkdownCell")) return BREAK.invited;
  if (before.kind === "prose" && piece.kind !== "prose") {
    return before.isQuestion || piece.isStep ? BREAK.afterQuestion : BREAK.afterLeadIn;
  }
  if (piece.kind === "code") return BREAK.betweenCode;
  if (before.kind !== "prose" && (piece.isRemark || piece.isPredict)) return BREAK.beforeRemark;
  return piece.startsSubslide ? BREAK.invited : BREAK.betweenCells;
}

// What was meant for a later slide is a step on this one, so that no answer comes early.
function waitsForKey(before, piece) {
  const followsProse = before.cell.matches(".jp-MarkdownCell") && piece.cell.matches(".jp-CodeCell");
  if (followsProse && before.isPredict) return true;
  if (piece.startsSubslide) return !followsProse || before.isQuestion;
  return before.fragment !== piece.fragment;
}

// The pieces of one section, in order.
function piecesOf(section) {
  const pieces = [];
  const withCode = new Set([...section.children].filter((sub) => sub.querySelector(".jp-CodeCell")));
  for (const cell of section.querySelectorAll(".jp-Cell")) {
    const before = pieces.at(-1);
    if (cell.closest("aside.notes")) {
      before?.notes.push(cell.closest("aside.notes"));
      continue;
    }
    const [subslide, fragment] = [cell.closest("section"), cell.closest(".fragment")];
    const isPredict = /\bPredict\b/.test(cell.textContent);
    const isQuestion = isPredict || /\?\s*$/.test(cell.textContent);
    const ofCell = { cell, subslide, fragment, isPredict, isQuestion, isRemark: !withCode.has(subslide) };
    for (const [node, kind] of partsOf(cell)) {
      const last = pieces.at(-1);
      const piece = { ...ofCell, box: boxOf(node, kind), kind, notes: [] };
      piece.startsSubslide = last?.subslide !== subslide;
      piece.isStep = last !== undefined && waitsForKey(last, piece);
      piece.break = last ? breakBetween(last, piece) : BREAK.invited;
      pieces.push(piece);
    }
  }
  return pieces;
}

// The places where a box can be cut: before an item, a row, a sentence or a line of code.
function* cutsOf(box) {
  const rows = "tr:has(td) + tr, :is(div, details) + :is(div, details):not(details *, table *)";
  for (const item of box.querySelectorAll(`:scope > :is(ul, ol) > li + li, ${rows}`)) {
    const range = new Range();
    range.setStartBefore(item);
    yield { range, top: item.getBoundingClientRect().top, isClean: true };
  }
  for (const text of box.querySelector(":scope > p")?.childNodes ?? []) {
    for (const { index } of text.nodeType === Node.TEXT_NODE ? text.data.matchAll(/[.?!] /g) : []) {
      const range = new Range();
      range.setStart(text, index + 1);
      range.collapse(true);
      yield { range, top: range.getBoundingClientRect().top, isClean: true };
    }
  }
  for (const pre of box.querySelectorAll("pre:not(table *, details *)")) {
    const texts = document.createTreeWalker(pre, NodeFilter.SHOW_TEXT);
    const whole = pre.textContent.trimEnd();
    for (let start = 0; texts.nextNode(); start += texts.currentNode.length) {
      for (const { index } of texts.currentNode.data.matchAll(/\n/g)) {
        const at = start + index;
        if (at >= whole.length || whole[at + 1] === "\n") continue;
        const range = new Range();
        range.setStart(texts.currentNode, index);
        range.setEnd(texts.currentNode, index + 1);
        const top = range.getBoundingClientRect().bottom;
        range.collapse(false);
        yield { range, top, isClean: whole[at - 1] === "\n" };
      }
    }
  }
}

// A piece that is on the page, as several that are short enough.
function halved(piece, slideHeight) {
  const { box } = piece;
  const { top, height } = box.getBoundingClientRect();
  if (height <= TALLEST[piece.kind] * slideHeight) return [piece];
  const badness = (cut) => Math.abs((cut.top - top) / height - 0.5) + (cut.isClean ? 0 : 0.4);
  const inner = [...cutsOf(box)].filter((cut) => cut.top > top && cut.top < top + height);
  const [cut] = inner.sort((a, b) => badness(a) - badness(b));
  if (!cut) return [piece];
  const headings = box.querySelector("tr:not(:has(td))");
  const rest = box.cloneNode();
  cut.range.setEnd(box, box.childNodes.length);
  rest.append(cut.range.extractContents());
  if (headings) rest.querySelector("tr")?.before(headings.cloneNode(true));
  if (box.firstChild.matches("ol")) {
    rest.firstChild.start = box.firstChild.start + box.firstChild.children.length;
  }
  rest.classList.add("continued");
  box.after(rest);
  const inText = cut.isClean ? BREAK.inListing : BREAK.inStatement;
  const second = { ...piece, box: rest, isStep: false, startsSubslide: false, notes: [] };
  second.break = piece.kind === "prose" ? BREAK.inProse : inText;
  return [piece, second].flatMap((half) => halved(half, slideHeight));
}
