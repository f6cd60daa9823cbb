// The picture and its controls: its kind, its axes, the sliders, and the arrow keys.

import { drawCurves } from "./curves.js";
import { byId, element, setOptions } from "./dom.js";
import { drawGraph } from "./graph.js";
import { drawMap } from "./map.js";
import { actions, axes, model, NONE, nearestWith, nStates, TIME_AXIS } from "./model.js";
import { currentSlice, runsDown } from "./slice.js";
import { drawnAxes, selectedCode, update, view } from "./view.js";

const DRAW = { map: drawMap, curves: drawCurves, graph: drawGraph };
const KEY_STEPS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };
const MOST_IN_KEY = 30;

const sliders = axes.map(({ name, labels }, axis) => {
  const input = element("input", {
    type: "range",
    min: 0,
    max: labels.length - 1,
    ariaLabel: name,
  });
  input.oninput = () => slideTo(axis, input.valueAsNumber);
  const output = element("output", { ariaHidden: "true" });
  return { input, output, label: element("label", {}, element("span", {}, name), input, output) };
});

function slideTo(axis, code) {
  if (axis === TIME_AXIS) update({ stage: code });
  else update({ state: nearestWith(view.state, axis, code, drawnAxes()) });
}

/** Put a variable on one axis. If it is on the other, they change places. */
function chooseAxis(own, other) {
  const chosen = Number(byId(own).value);
  if (chosen !== view[other]) update({ [own]: chosen });
  else if (view[own] !== NONE) update({ [own]: chosen, [other]: view[own] });
  else update({ y: chosen, x: (chosen + 1) % axes.length });
}

/** Select the next state in the direction of an arrow key, passing over cells that have none. */
function moveByKey(event) {
  if (!Object.hasOwn(KEY_STEPS, event.key) || event.altKey || event.metaKey) return;
  event.preventDefault();
  const [dx, dy] = KEY_STEPS[event.key];
  if (view.kind === "graph") {
    update({ state: Math.max(0, Math.min(nStates - 1, view.state + dx - dy)) });
    return;
  }
  const { cells, locate } = currentSlice();
  let { column, row } = locate(view);
  do {
    column += dx;
    row += view.kind === "map" && runsDown() ? -dy : dy;
  } while (cells[row]?.[column] === null);
  const place = cells[row]?.[column];
  if (place) update({ state: place.state, stage: place.stage });
}

export function setUpPicture() {
  const names = axes.map(({ name }) => name);
  setOptions(byId("x"), names);
  setOptions(byId("y"), ["nothing", ...names], NONE);
  setOptions(
    byId("aspect"),
    actions.aspects.map(({ title }) => title),
  );
  byId("x").onchange = () => chooseAxis("x", "y");
  byId("y").onchange = () => chooseAxis("y", "x");
  byId("aspect").onchange = ({ target }) => update({ aspect: Number(target.value) });
  byId("kind").onchange = ({ target }) => update({ kind: target.value });
  byId("pictures").onkeydown = moveByKey;
  byId("pictures").onpointerdown = () => byId("pictures").focus({ preventScroll: true });
}

function showControls(frame) {
  const hasAxes = view.kind !== "graph";
  byId("kind").querySelector(`[value=${view.kind}]`).checked = true;
  byId("y-name").textContent = view.kind === "map" ? "Up" : "A line for each";
  const offersAspects = frame.hasPolicy && actions.aspects.length > 1;
  for (const [id, isOffered] of [
    ["x", axes.length > 1],
    ["y", axes.length > 1],
    ["aspect", offersAspects],
  ]) {
    byId(id).value = view[id];
    byId(id).parentElement.hidden = !(hasAxes && isOffered);
  }
  // A slider that changes the whole picture stands above it. The others move the selection.
  sliders.forEach(({ input, output, label }, axis) => {
    const changesPicture = hasAxes ? !drawnAxes().includes(axis) : axis === TIME_AXIS;
    const home = byId(changesPicture ? "held" : "drawn");
    const isAfter = (other) => other.label.parentElement === home;
    if (label.parentElement !== home)
      home.insertBefore(label, sliders.slice(axis + 1).find(isAfter)?.label ?? null);
    input.value = selectedCode(axis);
    output.textContent = axes[axis].labels[selectedCode(axis)];
    input.ariaValueText = output.textContent;
  });
}

export function showPicture(frame) {
  showControls(frame);
  const { key = [], caption } = DRAW[view.kind](frame);
  const entry = ({ symbol, tint, name }) =>
    element("span", {}, element("b", { style: `background: ${tint}` }, symbol), name);
  byId("key").replaceChildren(
    ...key.slice(0, MOST_IN_KEY).map(entry),
    key.length > MOST_IN_KEY ? "…" : "",
  );
  if (model.ownTimes) caption.push("Each state is shown at the only time when it can occur.");
  if (!model.hasActions) caption.push("The model has no actions, so there is no policy to draw.");
  if (frame.traces?.length) caption.push("The larger a ring, the larger the eligibility trace.");
  byId("caption").textContent = ["Click a state, or use the arrow keys.", ...caption].join(" ");
}
