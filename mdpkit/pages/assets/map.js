// The map: a cell for each state, coloured by its value, and the same cells by the policy.

import {
  AMOUNT_SCALE,
  acrossAxis,
  CHARACTER_WIDTH,
  colourBar,
  colourScale,
  drawChart,
  INK,
  inkOn,
  labelledAxis,
  labelRoom,
  longest,
  marks,
  scatter,
  useFigures,
  VALUE_SCALE,
} from "./chart.js";
import { extent, hoverText, jointTitle, policyTitle, valueExtent } from "./frame.js";
import { actions, axes, layout, model, NONE, policyActions } from "./model.js";
import { currentSlice, runsDown } from "./slice.js";
import { figure, plotText } from "./text.js";
import { view } from "./view.js";

const TINTS = ["#a6d1ef", "#f7c78a", "#97d8c0", "#e6bcd3", "#f5ee9e", "#c9c3ea", "#eeb199"];
const SYMBOLS = [..."●○▲□◆+×▽■◇▼△"];
const SMALLEST_FONT = 7.5;
const TALLEST_MAP = 430;
const LARGEST_CELL = 130;
const SPACING_IF_THINNED = 1.5;
const MOST_TEXTS = 2500;
const MOST_TICKED_AMOUNTS = 6;

/** Draw a frame, and return the key to its symbols and the sentences of its caption. */
export function drawMap(frame) {
  const hasArrows = frame.hasPolicy && actions.arrows && view.x === layout.x && view.y === layout.y;
  const hasPolicyMap = frame.hasPolicy && !hasArrows;
  const slice = currentSlice();
  const map = { ...slice, frame, ...geometry(slice, useFigures(hasPolicyMap ? 2 : 1), hasArrows) };
  map.hovers = onCells(map, (place) => hoverText(frame, place));

  const title = hasArrows ? jointTitle(frame) : frame.title;
  drawCells("first", title, map, valueLayers(map, hasArrows));
  const policy = hasPolicyMap ? policyLayers(map) : null;
  if (policy) drawCells("second", policy.title, map, policy.layers);

  const caption = [];
  if (slice.places.length < slice.xCodes.length * slice.yCodes.length) {
    caption.push(`A grey cell is not a state${model.isWhole ? "" : " of the slice"}.`);
  }
  const idle = slice.places.filter(
    ({ state, stage }) => frame.policy(state, stage).action === NONE,
  );
  const lack = frame.isSolution ? "no action" : "no action, or prefers none yet";
  if (policy && idle.length) caption.push(`A white cell has ${lack}.`);
  if (hasArrows && idle.some(({ state }) => !model.terminal[state])) {
    caption.push(`A cell without an arrow has ${lack}.`);
  }
  if (hasArrows && slice.places.some(({ state }) => model.terminal[state])) {
    caption.push("A square is a terminal state.");
  }
  if (slice.isCut) caption.push("The map shows only the part near the selected state.");
  if (frame.hasPolicy && slice.places.some((place) => drawsAtRandom(frame, place))) {
    caption.push("Where the policy draws its action (*), the map shows the likeliest.");
  }
  return { key: policy?.key, caption };
}

/** The sizes of the cells and the margins, in pixels. A grid world has square cells. */
function geometry({ xCodes, yCodes }, width, isSquare) {
  const xLabels = xCodes.map((code) => axes[view.x].labels[code]);
  const yLabels = yCodes.map((code) => axes[view.y]?.labels[code] ?? "");
  const [left, right] = [view.y === NONE ? 10 : 26 + labelRoom(yLabels), 62];
  let cellWidth = Math.min(LARGEST_CELL, (width - left - right) / xCodes.length);
  const tallestCell = isSquare
    ? cellWidth
    : Math.min(70, Math.max(1.5 * cellWidth, 300 / yCodes.length));
  const cellHeight = Math.min(tallestCell, TALLEST_MAP / yCodes.length);
  if (isSquare) cellWidth = cellHeight;
  const [across, up] = [cellWidth * xCodes.length, cellHeight * yCodes.length];
  const spare = (width - left - right - across) / 2;

  const xaxis = acrossAxis(axes[view.x], xLabels, across);
  const yaxis = labelledAxis(axes[view.y]?.name ?? "", yLabels, up, 18);
  if (runsDown()) yaxis.range.reverse();
  const below = 48 + (xaxis.tickangle ? 0.75 * labelRoom(xLabels) : 0);
  const margin = { l: left + spare, r: right + spare, t: 8, b: below };
  const page = { xaxis, yaxis, margin, height: 8 + up + below, plot_bgcolor: "#aeb5be" };
  return { cellWidth, cellHeight, up, page };
}

function onCells({ cells }, itemOf) {
  return cells.map((row) => row.map((place) => (place ? itemOf(place) : null)));
}

function pointOf(place) {
  return place && { x: place.column, y: place.row };
}

function heatmap(map, numberOf, settings) {
  const gap = Math.min(map.cellWidth, map.cellHeight) >= 24 ? 1 : 0;
  const z = onCells(map, (place) => (Number.isFinite(numberOf(place)) ? numberOf(place) : null));
  return { type: "heatmap", z, xgap: gap, ygap: gap, hoverinfo: "skip", ...settings };
}

function scaled(map, colours, [zmin, zmax]) {
  return {
    colorscale: colourScale(colours),
    zmin,
    zmax,
    colorbar: colourBar(Math.max(60, map.up)),
  };
}

/** Draw layers between a white one, which takes the hovers and clicks, and the marks. */
function drawCells(id, title, map, layers) {
  const base = heatmap(map, () => 0, {
    colorscale: colourScale(["white", "white"]),
    showscale: false,
    hoverinfo: "text",
    hoverongaps: false,
    text: map.hovers,
    customdata: map.cells,
  });
  const ring = Math.max(12, 0.9 * Math.min(map.cellWidth, map.cellHeight));
  const marked = marks(map.frame, (place) => pointOf(map.locate(place)), ring);
  const { x, y } = pointOf(map.locate(view));
  const [dx, dy] = [map.cellWidth, map.cellHeight].map((size) => Math.max(0.5, 5 / size));
  const box = { type: "rect", x0: x - dx, x1: x + dx, y0: y - dy, y1: y + dy };
  const shapes = [
    { ...box, line: { color: "white", width: 5 } },
    { ...box, line: { color: INK, width: 2.5 } },
  ];
  drawChart(id, title, [base, ...marked, ...layers], { ...structuredClone(map.page), shapes });
}

/** The largest font in which these texts fit a cell, on this share of its height. */
function fontFor(map, texts, share = 1) {
  const byWidth = (0.86 * map.cellWidth) / (CHARACTER_WIDTH * Math.max(1, longest(texts)));
  return Math.min(15, byWidth, 0.8 * share * map.cellHeight);
}

/** Texts in the cells. If these are too small, only every few cells have one. */
function cellTexts(map, places, textOf, colourOf, size, shift = 0) {
  const crowding = Math.sqrt(places.length / MOST_TEXTS);
  const [across, up] = [map.cellWidth, map.cellHeight].map((cell) =>
    Math.ceil(Math.max(crowding, size > cell ? (SPACING_IF_THINNED * size) / cell : 1)),
  );
  const shown = places.filter(({ column, row }) => column % across === 0 && row % up === 0);
  const points = shown.map(({ column, row }) => ({
    x: column,
    y: row + (runsDown() ? -shift : shift),
  }));
  return scatter(points, {
    mode: "text",
    text: shown.map((place) => plotText(textOf(place))),
    textfont: { size, color: shown.map(colourOf) },
  });
}

function drawsAtRandom(frame, { state, stage }) {
  const { action, weight } = frame.policy(state, stage);
  return action !== NONE && weight < 1;
}

function valueLayers(map, hasArrows) {
  const { frame, places } = map;
  const valueAt = ({ state, stage }) => frame.value(state, stage);
  const scale = valueExtent(frame, places);
  const ink = (place) => inkOn(valueAt(place), scale);
  const layers = [heatmap(map, valueAt, { name: "values", ...scaled(map, VALUE_SCALE, scale) })];

  const textOf = (place) => (Number.isNaN(valueAt(place)) ? "" : figure(valueAt(place), 3));
  const size =
    places.length > MOST_TEXTS ? 0 : fontFor(map, places.map(textOf), hasArrows ? 0.4 : 1);
  const hasNumbers = size >= SMALLEST_FONT;
  if (hasNumbers) {
    layers.push(cellTexts(map, places, textOf, ink, size, hasArrows ? -0.24 : 0));
  } else {
    const infinite = places.filter(
      (place) => Math.abs(valueAt(place)) === Number.POSITIVE_INFINITY,
    );
    layers.push(cellTexts(map, infinite, textOf, ink, 12));
  }
  if (hasArrows) {
    const arrowOf = (place) => {
      if (model.terminal[place.state]) return "■";
      const arrow = actions.arrows[frame.policy(place.state, place.stage).action] ?? "";
      return arrow + (drawsAtRandom(frame, place) ? "*" : "");
    };
    const arrowSize = Math.max(13, Math.min(40, (hasNumbers ? 0.42 : 0.7) * map.cellHeight));
    layers.push(cellTexts(map, places, arrowOf, ink, arrowSize, hasNumbers ? 0.14 : 0));
  }
  return layers;
}

/** An amount is drawn on a scale. Any other action has a tint, and its name or a symbol. */
function policyLayers(map) {
  const { frame } = map;
  const aspect = actions.aspects[view.aspect];
  const actionAt = ({ state, stage }) => frame.policy(state, stage).action;
  const amountAt = (place) => aspect.amounts[actionAt(place)];
  const nameAt = (place) => aspect.texts[actionAt(place)];
  const star = (place) => (drawsAtRandom(frame, place) ? "*" : "");

  const acting = map.places.filter((place) => actionAt(place) !== NONE);
  const named = acting.filter((place) => Number.isNaN(amountAt(place)));
  const allNames = new Set(
    aspect.texts.filter((_, action) => Number.isNaN(aspect.amounts[action])),
  );
  const kinds = new Map([...allNames].map((name, kind) => [name, kind]));
  const kindAt = (place) => kinds.get(nameAt(place));
  const symbolOf = (kind) => SYMBOLS[kind] ?? String(kind + 1);

  // The scale covers the whole solution, so that a colour keeps its meaning as a slider moves.
  const shown = new Set([...policyActions, ...acting.map(actionAt)]);
  const amounts = [...new Set([...shown].map((action) => aspect.amounts[action]))].filter(
    Number.isFinite,
  );
  const scale = extent(amounts.length > 1 ? amounts : [...aspect.amounts]);
  const tints = {
    colorscale: colourScale(TINTS),
    zmin: 0,
    zmax: TINTS.length - 1,
    showscale: false,
  };
  const layers = [
    heatmap(map, (place) => kindAt(place) % TINTS.length, { name: "kinds", ...tints }),
  ];
  if (named.length < acting.length) {
    const colours = scaled(map, AMOUNT_SCALE, scale);
    if (amounts.length <= MOST_TICKED_AMOUNTS) colours.colorbar.tickvals = amounts;
    layers.push(heatmap(map, amountAt, { name: "amounts", ...colours }));
  }

  const ink = (place) => inkOn(amountAt(place), scale);
  const textOf = (place) => nameAt(place) + star(place);
  const size = acting.length > MOST_TEXTS ? 0 : fontFor(map, acting.map(textOf));
  const hasNames = size >= SMALLEST_FONT;
  if (hasNames) layers.push(cellTexts(map, acting, textOf, ink, size));
  else
    layers.push(cellTexts(map, named, (place) => symbolOf(kindAt(place)) + star(place), ink, 13));

  const key = [...new Set(hasNames ? [] : named.map(nameAt))].map((name) => {
    const kind = kinds.get(name);
    return { symbol: symbolOf(kind), tint: TINTS[kind % TINTS.length], name };
  });
  return { title: policyTitle(aspect), layers, key };
}
