// Shares a section's pieces among slides, as TeX shares a paragraph's words among lines: each way
// to fill a slide has a cost, and dynamic programming finds the cheapest run of slides.

const SLIDE = { width: 1280, height: 720 };
const ROOM = SLIDE.height - 16; // what is left is for padding and rounding
const GUTTER = 32;
const SMALLEST = 0.7; // of the full size of type. Only a piece that fits in no other way gets less.
const FORMATS = [1, 2].flatMap((columns) =>
  [1, 0.9, 0.8, 0.75, SMALLEST].map((zoom) => ({ columns, zoom })),
);
const COST = {
  slide: 1,
  columns: 0.8,
  joining: 1.2, // for each of the notebook's sub-slides that is joined to the one before
  shrinking: 55, // times the square of the share by which the smallest thing is shrunk
  emptiness: 14, // for a slide with nothing on it, falling to 0 for one that is a third full
  wrapping: 0.6, // for each line of code that the narrowness of a column breaks
};
const LINE = 24; // the height of a line of code

const widthOf = ({ columns, zoom }) => (SLIDE.width - GUTTER * (columns - 1)) / columns / zoom;
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

// Give each piece its size in every format. The stage is the column that holds them meanwhile.
function measure(pieces, stage) {
  for (const piece of pieces) piece.sizes = new Map();
  for (const format of FORMATS) {
    Object.assign(stage.style, { width: `${widthOf(format)}px`, zoom: format.zoom });
    for (const { box, kind, sizes } of pieces) {
      const pictures = [...box.querySelectorAll("img")].filter((picture) => picture.offsetWidth);
      const shrunk = pictures.map((p) => p.offsetWidth / Math.min(p.naturalWidth, SLIDE.width));
      const full = sizes.get(FORMATS[0])?.unzoomed ?? box.offsetHeight;
      sizes.set(format, {
        unzoomed: box.offsetHeight,
        height: (box.offsetHeight + 0.5) * format.zoom,
        excess: box.scrollWidth / (box.clientWidth + 1),
        scale: Math.min(format.zoom, ...shrunk.map((share) => share * format.zoom)),
        wrapped: kind === "prose" || pictures.length ? 0 : Math.max(box.offsetHeight - full, 0) / LINE,
      });
    }
  }
}

// The ways to put these pieces on one slide. `split` is the first piece of the second column.
function* arrangements(pieces) {
  for (const format of FORMATS) {
    const sizes = pieces.map((piece) => piece.sizes.get(format));
    if (sizes.some((size) => size.excess > 1)) continue;
    const heights = sizes.map((size) => size.height);
    const cost =
      COST.shrinking * (1 - Math.min(...sizes.map((size) => size.scale))) ** 2 +
      COST.wrapping * sum(sizes.map((size) => size.wrapped));
    if (format.columns === 1 && sum(heights) <= ROOM) yield { format, cost, split: pieces.length };
    for (let split = 1; format.columns === 2 && split < pieces.length; split++) {
      const tallest = Math.max(sum(heights.slice(0, split)), sum(heights.slice(split)));
      const more = COST.columns + pieces[split].break.column + (0.2 * tallest) / ROOM;
      if (tallest <= ROOM) yield { format, cost: cost + more, split };
    }
  }
}

// The last resort for a piece that is too large: as small as it must be.
function squeezed(piece) {
  const { unzoomed, excess } = piece.sizes.get(FORMATS[0]);
  const zoom = 0.98 * Math.min(ROOM / unzoomed, 1 / excess, SMALLEST);
  return { format: { columns: 1, zoom }, cost: COST.shrinking, split: 1 };
}

// The best slide that holds just these pieces, or nothing if they do not fit on one.
function slideOf(pieces) {
  const [best] = [...arrangements(pieces)].sort((a, b) => a.cost - b.cost);
  if (!best && pieces.length > 1) return undefined;
  const { format, cost, split } = best ?? squeezed(pieces[0]);
  const fullness = sum(pieces.map((piece) => piece.sizes.get(FORMATS[0]).height)) / ROOM;
  const joins = pieces.slice(1).filter((piece) => piece.startsSubslide && !piece.break.slide);
  const ofContent =
    pieces[0].break.slide +
    COST.joining * joins.length +
    COST.emptiness * Math.max(1 - 3 * fullness, 0) ** 2;
  return { pieces, format, split, cost: COST.slide + cost + ofContent };
}

function paginate(pieces) {
  const cheapest = [{ cost: 0, slides: [] }]; // of the ways to place the first so many pieces
  for (let end = 1; end <= pieces.length; end++) {
    for (let start = end - 1, slide; start >= 0 && (slide = slideOf(pieces.slice(start, end))); start--) {
      const cost = cheapest[start].cost + slide.cost;
      if (cost < (cheapest[end]?.cost ?? Infinity)) {
        cheapest[end] = { cost, slides: [...cheapest[start].slides, slide] };
      }
    }
  }
  return cheapest.at(-1).slides;
}
