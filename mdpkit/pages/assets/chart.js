// What all pictures share: colours, axes, the marks of traces and paths, and the call to plotly.

import { byId } from "./dom.js";
import { plotText } from "./text.js";
import { update } from "./view.js";

export const INK = "#1b2430";
export const SOFT = "#7d8896";
export const ORANGE = "#e66100";
/** Okabe and Ito's colours, which are told apart with any kind of colour blindness. */
export const LINE_COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", INK];
/** Scales run from light to dark, so they can be read without their hue. */
export const VALUE_SCALE = ["#f7fcf0", "#ccebc5", "#7bccc4", "#2b8cbe", "#08356b"];
export const AMOUNT_SCALE = ["#fff9e0", "#fee391", "#fe9929", "#cc4c02", "#662506"];

export const CHARACTER_WIDTH = 0.62;
const TILTED_ROOM = 18;
const FONT = { family: "system-ui, sans-serif", size: 12, color: INK };
const SETTINGS = { displayModeBar: false, doubleClick: false, showTips: false };

export function colourScale(colours) {
  return colours.map((colour, at) => [at / (colours.length - 1), colour]);
}

/** The colour of text that stands on a scale's colour for this value. */
export function inkOn(value, [low, high]) {
  return Number.isFinite(value) && (value - low) / (high - low) > 0.66 ? "white" : INK;
}

export function colourBar(length) {
  return { thickness: 10, outlinewidth: 0, xpad: 6, ypad: 0, lenmode: "pixels", len: length };
}

export function longest(texts) {
  return texts.reduce((most, text) => Math.max(most, text.length), 0);
}

export function plainAxis(title) {
  return {
    title: { text: plotText(title, 40), standoff: 8 },
    fixedrange: true,
    zeroline: false,
    automargin: true,
    gridcolor: "#e9edf1",
    exponentformat: "e",
    minexponent: 5,
  };
}

/** An axis with a label at each whole number, thinned out so that each has `room` of the `pixels`. */
export function labelledAxis(title, labels, pixels, room) {
  const least = (labels.length * room) / Math.max(1, pixels);
  const power = 10 ** Math.floor(Math.log10(Math.max(1, least)));
  const step = [1, 2, 5, 10].map((each) => each * power).find((each) => each >= least);
  const firstRound = Math.max(
    0,
    labels.slice(0, step).findIndex((label) => label % step === 0),
  );
  const tickvals = labels.map((_, at) => at).filter((at) => at % step === firstRound);
  return {
    ...plainAxis(title),
    range: [-0.5, labels.length - 0.5],
    showgrid: false,
    tickangle: 0,
    tickvals,
    ticktext: tickvals.map((at) => plotText(labels[at], 16)),
  };
}

/** The x axis of a variable. A reader can fill in numbers but not names, so those are tilted. */
export function acrossAxis({ name, numbers }, labels, pixels) {
  const fits = labels.length * labelRoom(labels) <= pixels;
  if (fits || numbers) return labelledAxis(name, labels, pixels, labelRoom(labels));
  return { ...labelledAxis(name, labels, pixels, TILTED_ROOM), tickangle: -45 };
}

/** The width that a label of this axis needs. */
export function labelRoom(labels) {
  return 8 + 12 * CHARACTER_WIDTH * Math.min(16, longest(labels));
}

/** A scatter trace of points, each of which has an `x` and a `y`. By default it has no hover. */
export function scatter(points, settings) {
  return {
    type: "scatter",
    x: points.map((point) => point?.x ?? null),
    y: points.map((point) => point?.y ?? null),
    hoverinfo: "skip",
    showlegend: false,
    cliponaxis: false,
    ...settings,
  };
}

/** Rings for a frame's traces, and a line for its path. `pointOf` places a state at a stage. */
export function marks(frame, pointOf, largestRing) {
  const rings = (frame.traces ?? [])
    .map((trace) => ({ ...pointOf(trace), amount: trace.amount }))
    .filter(({ x }) => x !== undefined);
  const size = rings.map(({ amount }) => 4 + (largestRing - 4) * Math.sqrt(Math.min(1, amount)));
  const ring = (color, width) => ({
    symbol: "circle-open",
    size,
    color,
    opacity: 1,
    line: { width },
  });
  const path = (frame.path ?? []).map(pointOf);
  return [
    scatter(path, { mode: "lines", line: { color: "white", width: 6 }, opacity: 0.8 }),
    scatter(path, {
      name: "path",
      mode: "lines+markers",
      line: { color: ORANGE, width: 3 },
      marker: { size: 7 },
      opacity: 0.8,
    }),
    scatter(rings, { mode: "markers", marker: ring("white", 5) }),
    scatter(rings, { name: "traces", mode: "markers", marker: ring(ORANGE, 3) }),
  ];
}

function selectClicked({ points: [{ customdata }] }) {
  if (customdata) update({ state: customdata.state, stage: customdata.stage });
}

/** Draw into the element `id`. A click on a point whose `customdata` is a place selects that. */
export function drawChart(id, title, traces, layout, onClick = selectClicked) {
  const target = byId(id);
  const isNew = !target.layout;
  byId(`${id}-title`).textContent = title;
  const shared = {
    width: target.clientWidth,
    font: FONT,
    dragmode: false,
    hovermode: "closest",
    hoverlabel: { bgcolor: "white", bordercolor: SOFT, font: FONT },
    showlegend: false,
  };
  Plotly.react(target, traces, { ...shared, ...layout }, SETTINGS);
  if (isNew) target.on("plotly_click", onClick);
}

/** Show one figure, or two. This comes before drawing, since it decides their widths. */
export function useFigures(count) {
  byId("second").parentElement.hidden = count < 2;
  return byId("first").clientWidth;
}
