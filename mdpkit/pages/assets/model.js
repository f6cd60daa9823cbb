// Looking things up in the solved model. A state is a number, and a stage is a place in the
// list of times. A choice is an action in one state at one stage.

import { data, offsetsOf, range } from "./data.js";

export const { model, layout, actions } = data;
export const { times } = data.stages;
export const nStates = layout.names.length;
export const NONE = -1;

const choiceOffsets = offsetsOf(data.stages.counts);
const listOffsets = offsetsOf(data.lists.counts);

/** The actions that the solution's policy takes in some state. */
export const policyActions = new Set(
  data.choices.actions.filter((_, at) => data.choices.weights[at] > 0),
);

/** What to call the numbers: values and rewards, or costs. */
export const words = {
  payoff: model.objective,
  value: model.objective === "cost" ? "Cost to go" : "Value",
};

/** The axes of the variables, and then that of time if it can be chosen freely. */
export const axes = [...layout.axes];
export const TIME_AXIS = times.length > 1 && !model.ownTimes ? axes.length : null;
if (TIME_AXIS !== null) {
  // On a number line, the times that a long horizon leaves out would take all the room.
  const hasAllTimes = times.length > model.horizon;
  axes.push({ name: "time", labels: times.map(String), numbers: hasAllTimes ? times : null });
}

/** The stage at which to show a state. If it can occur at only one time, it is that one. */
export function stageFor(state, stage) {
  return model.ownTimes ? model.ownTimes[state] : stage;
}

/** A state's value, or under the average criterion its bias. */
export function solvedValue(state, stage) {
  return data.stages.values[stage * nStates + state];
}

export function omittedActions(state, stage) {
  return data.stages.omitted[stage * nStates + state];
}

/** A state's choices, from the best to the worst. */
export function choicesOf(state, stage) {
  const cell = stage * nStates + state;
  const { choices } = data;
  return range(choiceOffsets[cell], choiceOffsets[cell + 1]).map((at) => ({
    action: choices.actions[at],
    name: actions.names[choices.actions[at]],
    q: choices.q[at],
    gap: choices.gaps[at],
    weight: choices.weights[at],
    payoff: choices.payoffs[at],
    duration: choices.durations?.[at],
    list: choices.lists[at],
  }));
}

/** The action that the policy is likeliest to take, and its probability. */
export function likeliestAction(state, stage) {
  const cell = stage * nStates + state;
  let likeliest = { action: NONE, weight: 0 };
  for (let at = choiceOffsets[cell]; at < choiceOffsets[cell + 1]; at++) {
    const weight = data.choices.weights[at];
    if (weight > likeliest.weight) likeliest = { action: data.choices.actions[at], weight };
  }
  return likeliest;
}

const ROUNDING = 1e-5;

/** Where a choice leads, likeliest first. What is not a state of the page has a `name` instead. */
export function successorsOf({ list }) {
  if (list === NONE) return [{ name: "a state that was not worked out", probability: 1 }];
  const { states, probabilities, outside, unlikely } = data.lists;
  const found = range(listOffsets[list], listOffsets[list + 1])
    .map((at) => ({ state: states[at], probability: probabilities[at] }))
    .sort((one, other) => other.probability - one.probability);
  found.push({
    name: "a less likely state, which the page leaves out",
    probability: unlikely[list],
  });
  found.push({ name: "a state outside the slice", probability: outside[list] });
  const rest = 1 - totalProbability(found);
  if (model.isTimed && rest > ROUNDING) {
    found.push({ name: "no further event, for ever", probability: rest });
  }
  return found.filter(({ probability }) => probability > 0);
}

export function totalProbability(outcomes) {
  return outcomes.reduce((sum, { probability }) => sum + probability, 0);
}

/** The state with this `code` on an axis that is otherwise most like `state`. */
export function nearestWith(state, axis, code, drawnAxes) {
  const { codes } = layout.axes[axis];
  let nearest = { state, distance: Number.POSITIVE_INFINITY };
  for (let other = 0; other < nStates; other++) {
    if (codes[other] !== code) continue;
    // A change in a variable that is not drawn would replace the whole picture.
    const distance = layout.axes.reduce((sum, each, at) => {
      const weight = at === axis || drawnAxes.includes(at) ? 1 : nStates;
      return sum + weight * Math.abs(each.codes[other] - each.codes[state]);
    }, 0);
    if (distance < nearest.distance) nearest = { state: other, distance };
  }
  return nearest.state;
}
