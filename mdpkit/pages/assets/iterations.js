// The tab that steps through a solver's iterations.

import { data, range } from "./data.js";
import { byId, setOptions } from "./dom.js";
import { solutionFrame } from "./frame.js";
import { model, NONE, nStates, solvedValue, stageFor, times, words } from "./model.js";
import { stepper, stopRunning } from "./stepper.js";
import { counted, figure } from "./text.js";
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

function showIterate() {
  const last = method.bounds.length - 1;
  const at = (state) => iteration * nStates + state;
  const hasChanged = (state) => method.actions[at(state)] !== method.actions[at(state) - nStates];
  const bound = method.bounds[iteration];
  const largest = model.isWhole ? "The largest" : "In the slice, the largest";
  const sentences = [`${largest} distance from the solution is ${figure(largestDistance(at), 3)}.`];
  if (bound) sentences.push(`Stopping here would prove an error of at most ${bound}.`);
  const hasPolicy = model.hasActions && model.isOptimal;
  if (hasPolicy && iteration > 0) {
    sentences.push(
      `The action changed in ${counted(range(0, nStates).filter(hasChanged).length, "state")}.`,
    );
  }
  if (model.gains) sentences.push("The method estimates the gain, and finds the bias at the end.");
  if (iteration === last) sentences.push(method.ending);
  setIteration(iteration, last);
  byId("iteration-status").textContent = sentences.join(" ");
  const name = model.gains ? "Gain" : words.value;
  const when = `after ${counted(iteration + 1, "iteration")}`;
  return {
    title: `${name} ${when}`,
    jointTitle: `${name} and policy ${when}`,
    value: (state) => method.values[at(state)],
    policy: (state) => ({ action: method.actions[at(state)], weight: 1 }),
    hasPolicy,
    hasOwnScale: Boolean(model.gains),
  };
}

/** How far an iteration is from the solution, among the page's states. `at` finds a state in it. */
function largestDistance(at) {
  const distanceOf = (state) => {
    const solved = model.gains?.[state] ?? solvedValue(state, 0);
    return method.values[at(state)] === solved ? 0 : Math.abs(method.values[at(state)] - solved);
  };
  return range(0, nStates).reduce((largest, state) => Math.max(largest, distanceOf(state)), 0);
}

function showInduction() {
  const reached = times.length - 1 - iteration;
  const isKnown = (state, stage) => stageFor(state, stage) >= reached;
  setIteration(iteration, times.length - 1, 0);
  byId("iteration-status").textContent = iteration
    ? `The values at time ${times[reached]} follow from those at time ${times[reached] + 1}.`
    : `It begins with the values when the horizon ends, at time ${times[reached]}.`;
  return {
    ...solutionFrame,
    value: (state, stage) =>
      isKnown(state, stage) ? solutionFrame.value(state, stage) : Number.NaN,
    policy: (state, stage) =>
      isKnown(state, stage) ? solutionFrame.policy(state, stage) : { action: NONE },
    isSolution: false,
  };
}
