// The tab that steps through a solver's iterations.

import { data, range } from "./data.js";
import { byId, setOptions } from "./dom.js";
import { solutionFrame } from "./frame.js";
import { model, NONE, nStates, solvedValue, stageFor, times, words } from "./model.js";
import { stepper, stopRunning } from "./stepper.js";
import { counted } from "./text.js";
import { update } from "./view.js";

/** Backward induction has no data of its own: its iterations are the stages, from the last. */
function backwardInduction() {
  const title = "Backward induction";
  return times.length > 1 ? { title } : { title, reason: "the solve did not finish" };
}

const methods = model.horizon === null ? data.methods : [backwardInduction()];
let method = methods.find(({ reason }) => !reason) ?? methods[0];
let iteration = 0;

const setIteration = stepper("iteration", 450, (position) => {
  iteration = position;
  update(model.horizon === null ? {} : { stage: times.length - 1 - iteration });
});

export function setUpIterations() {
  setOptions(
    byId("method"),
    methods.map(({ title }) => title),
  );
  byId("method").value = methods.indexOf(method);
  byId("method").onchange = ({ target }) => {
    stopRunning();
    method = methods[target.value];
    iteration = 0;
    update();
  };
}

/** What to select on coming to this tab. */
export function enterIterations() {
  return model.horizon === null ? {} : { stage: times.length - 1 - iteration };
}

/** Fill in the tab's controls, and return the frame to draw. */
export function showIterations() {
  byId("iteration").hidden = Boolean(method.reason);
  if (method.reason) {
    byId("iteration-status").textContent = `${method.title} is not shown: ${method.reason}.`;
    return solutionFrame;
  }
  return model.horizon === null ? showIterate() : showInduction();
}

/** The frames are some of the method's iterations, and then the solution. */
function showIterate() {
  const last = method.numbers.length - 1;
  const number = method.numbers[iteration];
  const isLast = iteration === last;
  const hasPolicy = model.hasActions && model.isOptimal;
  const valuesAt = (position) => (state) => method.values[position * nStates + state];
  const count = (each) => each.toLocaleString("en");
  const place = isLast ? "solution" : `${count(number)} of ${count(method.numbers[last - 1])}`;
  setIteration(iteration, last, place);

  const sentences = [errorText()];
  if (hasPolicy && iteration > 0) sentences.push(changesText());
  if (model.gains) sentences.push("Values are relative to that of the start.");
  byId("iteration-status").textContent = sentences.join(" ");

  const name = model.gains ? `Relative ${words.value.toLowerCase()}` : words.value;
  const when = isLast ? "in the solution" : `after ${counted(number, "iteration")}`;
  return {
    title: `${name} ${when}`,
    jointTitle: `${name} and policy ${when}`,
    value: valuesAt(iteration),
    // Where gains differ, relative values drift apart for ever.
    target: model.drawsGain ? null : valuesAt(last),
    policy: (state) => ({ action: method.actions[iteration * nStates + state], weight: 1 }),
    hasPolicy,
  };
}

function errorText() {
  const bound = method.bounds[iteration];
  if (!bound) return "The error has no bound yet.";
  const subject = model.gains ? "The estimate of the gain is" : "The values are";
  const areFinite = range(0, nStates).every((state) => Number.isFinite(solvedValue(state, 0)));
  const scope = areFinite || model.gains ? "" : ", where that is finite";
  return `${subject} within ${bound} of the truth${scope}.`;
}

function changesText() {
  const actionAt = (position, state) => method.actions[position * nStates + state];
  const hasChanged = (state) => actionAt(iteration, state) !== actionAt(iteration - 1, state);
  const states = counted(range(0, nStates).filter(hasChanged).length, "state");
  const scope = model.isWhole ? "" : " of the slice";
  const before = method.numbers[iteration - 1].toLocaleString("en");
  return `Since iteration ${before}, the action has changed in ${states}${scope}.`;
}

function showInduction() {
  const reached = times.length - 1 - iteration;
  const isKnown = (state, stage) => stageFor(state, stage) >= reached;
  setIteration(
    iteration,
    times.length - 1,
    `${model.horizon - times[reached]} of ${model.horizon}`,
  );
  byId("iteration-status").textContent = iteration
    ? `The values at time ${times[reached]} follow from those at time ${times[reached] + 1}.`
    : `It begins with the values when the horizon ends, at time ${times[reached]}.`;
  return {
    ...solutionFrame,
    value: (state, stage) =>
      isKnown(state, stage) ? solutionFrame.value(state, stage) : Number.NaN,
    policy: (state, stage) =>
      isKnown(state, stage) ? solutionFrame.policy(state, stage) : { action: NONE },
    target: solutionFrame.value,
    isSolution: false,
  };
}
