// The state graph: all of a small model, or what follows the selected state in a large one.
// Its coordinates are pixels, so that an arrow can end at the edge of a node.

import {
  CHARACTER_WIDTH,
  colourBar,
  colourScale,
  drawChart,
  INK,
  inkOn,
  marks,
  SOFT,
  scatter,
  useFigures,
  VALUE_SCALE,
} from "./chart.js";
import { range } from "./data.js";
import { extent, hoverText, jointTitle, policyText, valueExtent } from "./frame.js";
import { actions, choicesOf, layout, model, nStates, stageFor, successorsOf } from "./model.js";
import { figure, plotText, shortened } from "./text.js";
import { view } from "./view.js";

const MOST_ARROWS_PER_ACTION = 4;
const MOST_NODES_IN_LAYER = 6;
const MOST_LABELS = 16;
const MOST_OTHER_ARROWS = 40;
const PLACES_ALONG_ARROW = [0.5, 0.35, 0.65, 0.2, 0.8];
const LINE_HEIGHT = 13;
const BAR_WIDTH = 56;
const LEAST_ROOM_IN_LINE = 58;
const USUAL_ROOM_IN_LINE = 100;
const hasShortNames = !layout.isListed && layout.axes.length <= 6;

/** Draw a frame, and return the sentences of its caption. */
export function drawGraph(frame) {
  const width = useFigures(1) - BAR_WIDTH;
  const { nodes, height } = layout.places ? wholeGraph(width) : layersAhead(frame, width);
  const radius = radiusFor([...nodes.values()]);
  for (const [state, node] of nodes)
    node.nameBox = textBox(nodeName(state), node.x, node.y + radius + 11);
  const all = [...nodes.keys()].flatMap((state) => arrowsFrom(frame, state));
  // In layers, an arrow along one of them would run through its nodes.
  const isAlongLayer = ({ from, to }) =>
    !layout.places && from !== to && nodes.get(from).x === nodes.get(to).x;
  const between = all.filter((arrow) => nodes.has(arrow.to) && !isAlongLayer(arrow));
  const hasAllActions = between.length <= MOST_OTHER_ARROWS;
  const arrows = between.filter(
    ({ from, isTaken }) => isTaken || hasAllActions || from === view.state,
  );

  const shown = inLanes(arrows);
  const traces = [
    ...arrowTraces(shown, nodes, radius, height),
    ...marks({ traces: frame.traces }, ({ state }) => nodes.get(state), 2 * radius + 26),
    ...nodeTraces(frame, nodes, radius, height, frame.hasPolicy && shown.length > MOST_LABELS),
  ];
  drawChart("first", frame.hasPolicy ? jointTitle(frame) : frame.title, traces, {
    height,
    margin: { l: 0, r: BAR_WIDTH, t: 0, b: 0, autoexpand: false },
    xaxis: { visible: false, fixedrange: true, range: [0, width] },
    yaxis: { visible: false, fixedrange: true, range: [height, 0] },
    hoverdistance: radius,
  });

  const caption = layout.places
    ? []
    : ["The graph shows the likeliest two steps from the selected state."];
  if (hasShortNames)
    caption.push(`A state goes by its ${layout.axes.map(({ name }) => name).join(", ")}.`);
  if (model.hasActions)
    caption.push("Solid arrows follow the policy, and dotted ones other actions.");
  if (all.some(({ isCut }) => isCut)) {
    caption.push(`Each action has arrows to its ${MOST_ARROWS_PER_ACTION} likeliest successors.`);
  }
  if (model.terminal.includes(1)) caption.push("A square is a terminal state.");
  return { caption };
}

function arrowsFrom(frame, state) {
  const taken = frame.policy(state, view.stage).action;
  const isTaken = (choice) =>
    frame.isSolution || !frame.hasPolicy ? choice.weight > 0 : choice.action === taken;
  const choices = choicesOf(state, stageFor(state, view.stage));
  return choices
    .filter((choice, rank) => isTaken(choice) || choices.length <= 6 || rank < 3)
    .flatMap((choice) => {
      const listed = successorsOf(choice).filter((successor) => "state" in successor);
      return listed.slice(0, MOST_ARROWS_PER_ACTION).map(({ state: to, probability }) => {
        const name = model.hasActions ? actions.names[choice.action] : "";
        const chance = probability < 1 ? figure(probability, 2) : "";
        const label = [shortened(name, 16), chance].filter(Boolean).join(": ");
        const isCut = listed.length > MOST_ARROWS_PER_ACTION;
        return { from: state, to, probability, label, isTaken: isTaken(choice), isCut };
      });
    });
}

/** Number the arrows between the same two states. In a busy graph, only the first is kept. */
function inLanes(arrows) {
  const counts = new Map();
  const numbered = arrows.toSorted(byImportance).map((arrow) => {
    const ends = `${arrow.from} ${arrow.to}`;
    counts.set(ends, (counts.get(ends) ?? 0) + 1);
    return { ...arrow, lane: counts.get(ends) - 1 };
  });
  return numbered.filter(({ lane }) => lane < (arrows.length <= MOST_LABELS ? 2 : 1));
}

function byImportance(one, other) {
  return other.isTaken - one.isTaken || other.probability - one.probability;
}

function wholeGraph(width) {
  let [xs, ys] = layout.places.map((places) => [...places]);
  let height = 460;
  if (new Set(ys).size === 1) {
    // A line of states that is too long winds to and fro.
    const fits = nStates * LEAST_ROOM_IN_LINE <= width;
    const perRow = fits ? nStates : Math.max(3, Math.floor(width / USUAL_ROOM_IN_LINE));
    ys = xs.map((place) => Math.floor(place / perRow));
    xs = xs.map((place, state) => (ys[state] % 2 ? perRow - 1 - (place % perRow) : place % perRow));
    height = Math.max(300, 140 + 130 * Math.max(...ys));
  } else if (!layout.runsDown) {
    ys = ys.map((y) => -y);
  }
  const onto = (numbers, size, edge) => {
    const [low, high] = extent(numbers);
    return numbers.map((number) => edge + ((number - low) / (high - low)) * (size - 2 * edge));
  };
  const edge = nStates <= 3 && width > 500 ? width / 5 : Math.min(60, width / 8);
  const [across, down] = [onto(xs, width, edge), onto(ys, height, 70)];
  const nodes = new Map(
    range(0, nStates).map((state) => [state, { x: across[state], y: down[state] }]),
  );
  return { nodes, height };
}

function layersAhead(frame, width) {
  const layers = [[view.state]];
  for (const _step of [1, 2]) {
    const likeliestFirst = layers
      .at(-1)
      .flatMap((state) => arrowsFrom(frame, state))
      .filter(({ from, isTaken }) => isTaken || from === view.state)
      .sort(byImportance);
    const fresh = likeliestFirst.map(({ to }) => to).filter((to) => !layers.flat().includes(to));
    layers.push(
      [...new Set(fresh)].slice(0, MOST_NODES_IN_LAYER).sort((one, other) => one - other),
    );
  }
  const height = 520;
  const placed = layers.flatMap((layer, depth) =>
    layer.map((state, at) => [
      state,
      { x: (width * (depth + 0.5)) / 3, y: 20 + ((height - 40) * (at + 0.5)) / layer.length },
    ]),
  );
  return { nodes: new Map(placed), height };
}

function radiusFor(points) {
  const distances = points.flatMap((one, at) =>
    points.slice(0, at).map((other) => Math.hypot(one.x - other.x, one.y - other.y)),
  );
  return Math.max(9, Math.min(26, ...distances.map((distance) => 0.3 * distance)));
}

/** The room that a line of text takes around its centre. */
function textBox(text, x, y) {
  return { x, y, width: 12 * CHARACTER_WIDTH * text.length, height: LINE_HEIGHT };
}

function overlap(one, other) {
  return (
    2 * Math.abs(one.x - other.x) < one.width + other.width &&
    2 * Math.abs(one.y - other.y) < one.height + other.height
  );
}

/** The points of an arrow. It bends to its left, so that the way back does not cover it. */
function arrowPoints(from, to, lane, radius, height) {
  const shares = range(0, 41).map((at) => at / 40);
  if (from === to) {
    const size = 0.6 * radius + 14 * lane;
    const loop = shares.map((share) => ({
      x: from.x - size * Math.sin(2 * Math.PI * share),
      y: from.y - 0.7 * radius - size + size * Math.cos(2 * Math.PI * share),
    }));
    return loop.filter(({ x, y }) => Math.hypot(x - from.x, y - from.y) > radius + 2);
  }
  const [dx, dy] = [to.x - from.x, to.y - from.y];
  const length = Math.hypot(dx, dy);
  const steepest = !layout.places ? 0.04 : length > 300 ? 0.22 : 0.13;
  const bend = Math.min(steepest, (0.3 * height) / length) + (30 * lane) / length;
  const curve = shares.map((share) => ({
    x: from.x + share * dx + 4 * share * (1 - share) * bend * dy,
    y: from.y + share * dy - 4 * share * (1 - share) * bend * dx,
  }));
  const isClearOf = (node, { x, y }) => Math.hypot(x - node.x, y - node.y) > radius + 1;
  const visible = curve.filter((point) => isClearOf(from, point) && isClearOf(to, point));
  // From below, the head would be hidden under the node's name.
  const hidden = visible.findIndex((point) =>
    overlap({ ...point, width: 0, height: 0 }, to.nameBox),
  );
  return hidden > visible.length / 2 ? visible.slice(0, hidden) : visible;
}

function arrowTraces(arrows, nodes, radius, height) {
  const labelsAll = arrows.length <= MOST_LABELS;
  const drawn = arrows
    .map((arrow) => ({
      ...arrow,
      points: arrowPoints(nodes.get(arrow.from), nodes.get(arrow.to), arrow.lane, radius, height),
    }))
    .filter(({ points }) => points.length > 1);
  // A trace for each style is much quicker to draw than one for each arrow.
  const weightOf = ({ isTaken, probability }) => (isTaken ? Math.ceil(3 * probability) : 0);
  const lines = [...new Set(drawn.map(weightOf))].map((weight) => {
    const group = drawn.filter((arrow) => weightOf(arrow) === weight);
    const color = weight ? INK : SOFT;
    const heads = group.flatMap(({ points }) => [
      ...points.map((point) => (point === points.at(-1) ? 8 + weight : 0)),
      0,
    ]);
    return scatter(
      group.flatMap(({ points }) => [...points, null]),
      {
        mode: "lines+markers",
        line: { color, width: weight ? 0.75 * weight : 1.2, dash: weight ? "solid" : "dot" },
        marker: {
          symbol: "arrow",
          angleref: "previous",
          size: heads,
          color,
          opacity: 1,
          line: { width: 0 },
        },
      },
    );
  });
  const labelled = drawn.filter(
    ({ from, isTaken }) => labelsAll || (from === view.state && isTaken),
  );
  return [...lines, labelTrace(labelled, nodes, radius)];
}

/** Each arrow's label, near its middle. One that would cover a node or a label is left out. */
function labelTrace(arrows, nodes, radius) {
  const taken = [...nodes.values()].flatMap(({ x, y, nameBox }) => [
    { x, y, width: 2 * radius, height: 2 * radius },
    nameBox,
  ]);
  const placed = [];
  for (const { from, to, points, label, isTaken } of arrows) {
    const shift = nodes.get(to).x < nodes.get(from).x ? 9 : -9;
    const boxes = PLACES_ALONG_ARROW.map((share) => {
      const { x, y } = points[Math.floor(share * points.length)];
      return { ...textBox(label, x, y + shift), label, isTaken };
    });
    const free = boxes.find((box) => ![...taken, ...placed].some((other) => overlap(box, other)));
    if (free) placed.push(free);
  }
  return scatter(placed, {
    name: "arrows",
    mode: "text",
    text: placed.map(({ label }) => plotText(label)),
    textfont: { color: placed.map(({ isTaken }) => (isTaken ? INK : "#556170")), shadow: "auto" },
  });
}

/** A short name. With a few variables, their values are enough. */
function nodeName(state) {
  const values = layout.axes.map(({ labels, codes }) => labels[codes[state]]);
  return shortened(hasShortNames ? values.join(", ") : layout.names[state], 22);
}

function nodeTraces(frame, nodes, radius, height, namesActions) {
  const places = [...nodes.keys()].map((state) => ({ state, stage: view.stage }));
  const points = [...nodes.values()];
  const values = places.map(({ state, stage }) => frame.value(state, stage));
  const scale = valueExtent(frame, places);
  const circles = scatter(points, {
    name: "states",
    mode: "markers+text",
    marker: {
      size: 2 * radius,
      symbol: places.map(({ state }) => (model.terminal[state] ? "square" : "circle")),
      color: values.map((value) => (Number.isFinite(value) ? value : "white")),
      colorscale: colourScale(VALUE_SCALE),
      cmin: scale[0],
      cmax: scale[1],
      colorbar: { ...colourBar(Math.min(300, height - 60)), x: 1 },
      line: { color: INK, width: places.map(({ state }) => (state === view.state ? 4 : 1)) },
    },
    text: values.map((value) =>
      radius < 15 || Number.isNaN(value) ? "" : figure(value, radius < 22 ? 2 : 3),
    ),
    textfont: { size: radius < 22 ? 10 : 13, color: values.map((value) => inkOn(value, scale)) },
    hovertext: places.map((place) => hoverText(frame, place)),
    hoverinfo: "text",
    customdata: places,
  });
  const names = scatter(
    points.map(({ nameBox }) => nameBox),
    {
      name: "names",
      mode: "text",
      text: places.map(({ state, stage }) => {
        const action = namesActions && radius >= 20 ? policyText(frame.policy(state, stage)) : "";
        return `<b>${plotText(nodeName(state))}</b>${action && ` ${plotText(action, 16)}`}`;
      }),
      textfont: { shadow: "auto" },
    },
  );
  return [circles, names];
}
