// A frame is what a picture shows: the solution, one iteration, or a learner after one step.
//
//   title                 what its values are called
//   jointTitle            optionally, what they are called together with the policy
//   value(state, stage)   a number, or NaN
//   policy(state, stage)  the likeliest `action`, or NONE, and its probability as `weight`
//   hasPolicy             whether to draw that
//   isSolution            whether these are the solved values
//   target(state, stage)  optionally, the value that it tends to
//   traces, path          optional lists of { state, stage }, the former with an `amount`

import {
  actions,
  layout,
  likeliestAction,
  model,
  NONE,
  solvedValue,
  stageFor,
  times,
  words,
} from "./model.js";
import { figure, percent, plotText } from "./text.js";

function solvedTitle() {
  if (!model.gains) return words.value;
  return model.drawsGain ? "Gain" : "Bias";
}

export const solutionFrame = {
  title: solvedTitle(),
  value: (state, stage) =>
    model.drawsGain ? model.gains[state] : solvedValue(state, stageFor(state, stage)),
  policy: (state, stage) => likeliestAction(state, stageFor(state, stage)),
  hasPolicy: model.hasActions,
  isSolution: true,
};

/** A state's name, and under a horizon its time. */
export function placeName(state, stage) {
  const time = model.horizon === null ? "" : ` at time ${times[stageFor(state, stage)]}`;
  return layout.names[state] + time;
}

export function policyText({ action, weight }) {
  if (action === NONE) return "";
  return actions.names[action] + (weight < 1 ? ` (${percent(weight)})` : "");
}

/** The title of a picture that has both the values and the policy. */
export function jointTitle(frame) {
  return frame.jointTitle ?? `${frame.title} and policy`;
}

export function policyTitle({ title }) {
  return title === "action" ? "Policy" : `Policy: ${title}`;
}

export function hoverText(frame, { state, stage }) {
  const lines = [placeName(state, stage), `${frame.title}: ${figure(frame.value(state, stage))}`];
  if (model.terminal[state]) lines.push("terminal");
  else if (frame.hasPolicy) lines.push(policyText(frame.policy(state, stage)));
  return lines.map((line) => plotText(line)).join("<br>");
}

/** The least and the largest finite number of a list, which are apart even if all are equal. */
export function extent(numbers) {
  const finite = numbers.filter(Number.isFinite);
  if (!finite.length) return [0, 1];
  const low = finite.reduce((one, other) => Math.min(one, other));
  const high = finite.reduce((one, other) => Math.max(one, other));
  const margin = high - low > 1e-9 * Math.abs(high) ? 0 : Math.abs(high) / 10 || 1;
  return [low - margin, high + margin];
}

/** The scale of a frame's values. It covers their targets too, so that frames can be compared. */
export function valueExtent({ value, target }, places) {
  const functions = target ? [value, target] : [value];
  return extent(functions.flatMap((each) => places.map(({ state, stage }) => each(state, stage))));
}
