// The states along the one or two axes that are drawn, with the others held as in the selected state.

import { range } from "./data.js";
import { axes, layout, NONE, nStates, TIME_AXIS, times } from "./model.js";
import { drawnAxes, selectedCode, view } from "./view.js";

const MOST_CELLS = 90_000;
const WIDEST_IF_SPARSE = 300;

function codeOn(axis, { state, stage }) {
  if (axis === NONE) return 0;
  return axis === TIME_AXIS ? stage : axes[axis].codes[state];
}

function codesNearSelected(axis, codes) {
  const first = Math.max(0, codes.indexOf(selectedCode(axis)) - WIDEST_IF_SPARSE / 2);
  return codes.slice(first, first + WIDEST_IF_SPARSE);
}

/**
 * The slice has the `xCodes` and `yCodes` that occur, and its `places`. Each of those has a `state`,
 * a `stage`, a `column` and a `row`. `locate` finds the place of a state and a stage, if it has one.
 */
export function currentSlice() {
  const drawn = drawnAxes();
  const held = layout.axes.filter((_, axis) => !drawn.includes(axis));
  const isHeld = (state) => held.every(({ codes }) => codes[state] === codes[view.state]);
  const stages = drawn.includes(TIME_AXIS) ? range(0, times.length) : [view.stage];
  const all = range(0, nStates)
    .filter(isHeld)
    .flatMap((state) => stages.map((stage) => ({ state, stage })));

  let [xCodes, yCodes] = [view.x, view.y].map((axis) =>
    [...new Set(all.map((place) => codeOn(axis, place)))].sort((one, other) => one - other),
  );
  const isCut = xCodes.length * yCodes.length > Math.max(MOST_CELLS, 2 * all.length);
  if (isCut)
    [xCodes, yCodes] = [codesNearSelected(view.x, xCodes), codesNearSelected(view.y, yCodes)];

  const [columns, rows] = [xCodes, yCodes].map(
    (codes) => new Map(codes.map((code, at) => [code, at])),
  );
  const cells = yCodes.map(() => xCodes.map(() => null));
  for (const place of all) {
    place.column = columns.get(codeOn(view.x, place));
    place.row = rows.get(codeOn(view.y, place));
    if (place.column !== undefined && place.row !== undefined)
      cells[place.row][place.column] = place;
  }
  const locate = (place) =>
    isHeld(place.state)
      ? cells[rows.get(codeOn(view.y, place))]?.[columns.get(codeOn(view.x, place))]
      : null;
  return { xCodes, yCodes, cells, places: cells.flat().filter(Boolean), locate, isCut };
}

/** Whether the y axis runs down the page, as the rows of a grid world do. */
export function runsDown() {
  return layout.runsDown && view.y === layout.y;
}
