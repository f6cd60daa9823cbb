// The curves: the value and the policy along one axis, with a line for some values of another.

import {
  acrossAxis,
  drawChart,
  INK,
  LINE_COLOURS,
  marks,
  plainAxis,
  SOFT,
  scatter,
  useFigures,
} from "./chart.js";
import { range } from "./data.js";
import { extent, hoverText, policyTitle, valueExtent } from "./frame.js";
import { actions, axes, NONE } from "./model.js";
import { currentSlice } from "./slice.js";
import { figure, plotText } from "./text.js";
import { view } from "./view.js";

const DASHES = ["solid", "dash", "dot", "dashdot", "longdash", "longdashdot", "solid"];
const MARKERS = ["circle", "square", "diamond", "triangle-up", "x", "triangle-down", "cross"];
const MOST_LINES = 6;
const MOST_TICKS = 6;
const MOST_MARKED_POINTS = 40;

/** Draw a frame, and return the sentences of its caption. */
export function drawCurves(frame) {
  const width = useFigures(frame.hasPolicy ? 2 : 1);
  const slice = currentSlice();
  const rows = rowsToDraw(slice);
  const curves = { ...slice, frame, rows, width };
  const places = rows.flatMap((row) => slice.cells[row].filter(Boolean));

  const valueIn = (numberOf) => (place) => numberOf(place.state, place.stage);
  const valueAxis = { ...plainAxis(""), range: padded(valueExtent(frame, places)) };
  const target = frame.target && valueIn(frame.target);
  drawLines("first", frame.title, curves, valueIn(frame.value), valueAxis, { target });
  if (frame.hasPolicy) {
    const { levelAt, axis, title } = policyLevels(frame, places);
    drawLines("second", title, curves, levelAt, axis, { shape: "hvh" });
  }

  const caption = [];
  if (rows.length < slice.yCodes.length) {
    caption.push(
      `There are lines for ${rows.length} of ${slice.yCodes.length} values, with the selected one.`,
    );
  }
  if (target) caption.push("The thin grey line is the solution.");
  if (places.some((place) => Math.abs(valueIn(frame.value)(place)) === Number.POSITIVE_INFINITY)) {
    caption.push("Infinite values are not drawn here. The map has them.");
  }
  if (
    frame.isSolution &&
    places.some((place) => frame.policy(place.state, place.stage).weight % 1)
  ) {
    caption.push("Where the policy draws its action, the line shows the likeliest.");
  }
  return { caption };
}

function rowsToDraw({ yCodes, locate }) {
  const count = Math.min(MOST_LINES, yCodes.length);
  const spaced = range(0, count).map((at) =>
    Math.round((at * (yCodes.length - 1)) / Math.max(1, count - 1)),
  );
  return [...new Set([...spaced, locate(view).row])];
}

function padded([low, high]) {
  return [low - 0.06 * (high - low), high + 0.06 * (high - low)];
}

/** Each action's height. An amount stands at its number, and names stand below all of those. */
function policyLevels(frame, places) {
  const aspect = actions.aspects[view.aspect];
  const actionAt = ({ state, stage }) => frame.policy(state, stage).action;
  // A few actions are all listed, to show what the policy passes over.
  const isFew = aspect.texts.length <= MOST_TICKS;
  const shown = isFew ? range(0, aspect.texts.length) : new Set(places.map(actionAt));
  const used = [...shown].filter((action) => action !== NONE);
  used.sort((one, other) => one - other);
  const amounts = used.map((action) => aspect.amounts[action]).filter(Number.isFinite);
  const isNamed = (action) => Number.isNaN(aspect.amounts[action]);
  const names = [...new Set(used.filter(isNamed).map((action) => aspect.texts[action]))];

  const [low, high] = extent(amounts);
  const heightOf = (name) => low - ((names.indexOf(name) + 1) * (high - low)) / 4;
  const levelOf = (action) =>
    isNamed(action) ? heightOf(aspect.texts[action]) : aspect.amounts[action];
  const axis = { ...plainAxis(""), range: padded(extent(used.map(levelOf))) };
  if (names.length || new Set(amounts).size <= MOST_TICKS) {
    const ticked = new Set(amounts).size <= MOST_TICKS ? [...new Set(amounts)] : [low, high];
    axis.tickvals = [...names.map(heightOf), ...ticked];
    axis.ticktext = [
      ...names.map((name) => plotText(name, 16)),
      ...ticked.map((each) => figure(each, 4)),
    ];
  }
  return { levelAt: (place) => levelOf(actionAt(place)), axis, title: policyTitle(aspect) };
}

/** Whether a point has no neighbour, so that no line would show it. */
function isAlone(point, at, points) {
  return point && !points[at - 1] && !points[at + 1];
}

function xAxisOf({ xCodes, width }) {
  const across = axes[view.x];
  const labels = xCodes.map((code) => across.labels[code]);
  const labelled = acrossAxis(across, labels, width - 80);
  if (!across.numbers) return labelled;
  const numbers = xCodes.map((code) => across.numbers[code]);
  const tickvals = labelled.tickvals.map((column) => numbers[column]);
  const axis = numbers.length > 8 ? plainAxis(across.name) : { ...labelled, tickvals };
  return { ...axis, range: padded(extent(numbers)) };
}

function drawLines(id, title, curves, heightAt, yaxis, { target, shape = "linear" }) {
  const { frame, rows, xCodes, cells, locate } = curves;
  const across = axes[view.x];
  const pointBy = (height) => (place) => {
    if (!place || !Number.isFinite(height(place))) return null;
    return { x: across.numbers?.[xCodes[place.column]] ?? place.column, y: height(place) };
  };
  const pointOf = pointBy(heightAt);

  const line = (row, at) => {
    const places = cells[row].filter(Boolean);
    const points = places.map(pointOf);
    const isMarked = places.length <= MOST_MARKED_POINTS || points.some(isAlone);
    const up = axes[view.y];
    return scatter(points, {
      name: up ? plotText(`${up.name} = ${up.labels[curves.yCodes[row]]}`, 30) : "curve",
      mode: isMarked ? "lines+markers" : "lines",
      line: { color: LINE_COLOURS[at], dash: DASHES[at], width: 2, shape },
      marker: { symbol: MARKERS[at], size: places.length > MOST_MARKED_POINTS ? 4 : 7 },
      customdata: places,
      text: places.map((place) => hoverText(frame, place)),
      hoverinfo: "text",
      showlegend: true,
    });
  };
  const targetLine = (row) =>
    scatter(cells[row].filter(Boolean).map(pointBy(target)), {
      mode: "lines",
      line: { color: SOFT, width: 1 },
    });
  const selected = scatter([pointOf(locate(view))], {
    mode: "markers",
    marker: { symbol: "square-open", size: 16, color: INK, line: { width: 2.5 } },
  });
  const marked = marks({ traces: frame.traces }, (place) => pointOf(locate(place)), 34);

  drawChart(
    id,
    title,
    [...(target ? rows.map(targetLine) : []), ...rows.map(line), ...marked, selected],
    {
      xaxis: xAxisOf(curves),
      yaxis,
      height: rows.length > 1 ? 400 : 360,
      margin: { l: 44, r: 14, t: 12, b: 48 },
      showlegend: rows.length > 1,
      legend: {
        orientation: "h",
        y: 1.02,
        yanchor: "bottom",
        itemclick: false,
        itemdoubleclick: false,
      },
    },
  );
}
