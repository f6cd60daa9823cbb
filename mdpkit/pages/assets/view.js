// What the reader has chosen. Every change goes through `update`, which draws the page again.

import { actions, axes, layout, model, NONE, nStates, TIME_AXIS } from "./model.js";

function firstPicture() {
  const hasTime = layout.y === null && TIME_AXIS !== null;
  const [x, y] = hasTime ? [TIME_AXIS, layout.x] : [layout.x, layout.y ?? NONE];
  if (layout.isListed && (layout.places || !axes[layout.x].numbers)) return { kind: "graph", x, y };
  if (y === NONE) return { kind: nStates <= 5 ? "graph" : "curves", x, y };
  const suitsCurves = (across, lines) =>
    !actions.arrows &&
    axes[across].numbers &&
    axes[across].labels.length > 24 &&
    axes[lines].labels.length <= 5;
  if (suitsCurves(y, x)) return { kind: "curves", x: y, y: x };
  return { kind: suitsCurves(x, y) ? "curves" : "map", x, y };
}

export const view = {
  mode: "solution",
  ...firstPicture(),
  aspect: 0,
  state: model.centre,
  stage: 0,
  /** The action whose successors are listed, if it is not the policy's. */
  openAction: NONE,
};

let redraw;

export function onUpdate(listener) {
  redraw = listener;
}

export function update(changes = {}) {
  const hasMoved = "state" in changes || "stage" in changes;
  Object.assign(view, hasMoved ? { openAction: NONE } : {}, changes);
  redraw();
}

/** The selected place on an axis. */
export function selectedCode(axis) {
  return axis === TIME_AXIS ? view.stage : axes[axis].codes[view.state];
}

export function drawnAxes() {
  return [view.x, view.y].filter((axis) => axis !== NONE);
}
