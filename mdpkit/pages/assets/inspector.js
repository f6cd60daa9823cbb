// The panel on the selected state: its value, its Q values, and where each action leads.

import { byId, element, refill, remark, showFigures, table } from "./dom.js";
import { placeName, policyText, solutionFrame } from "./frame.js";
import {
  choicesOf,
  layout,
  likeliestAction,
  model,
  NONE,
  omittedActions,
  solvedValue,
  stageFor,
  successorsOf,
  times,
  totalProbability,
  words,
} from "./model.js";
import { counted, figure, percent } from "./text.js";
import { update, view } from "./view.js";

const MOST_SUCCESSORS = 100;
const solvedName = model.hasBias ? "Bias" : words.value;

export function showState(frame) {
  const { state } = view;
  const stage = stageFor(state, view.stage);
  const choices = choicesOf(state, stage);
  const likeliest = likeliestAction(state, stage);
  const openAction = view.openAction === NONE ? likeliest.action : view.openAction;
  const open = choices.find(({ action }) => action === openAction);

  const figures = [];
  if (frame.title !== solutionFrame.title)
    figures.push([frame.title, figure(frame.value(state, stage))]);
  if (model.gains) figures.push(["Gain", figure(model.gains[state])]);
  if (!model.gains || model.hasBias) figures.push([solvedName, figure(solvedValue(state, stage))]);
  if (model.hasActions && open)
    figures.push([
      model.isOptimal && model.hasConverged ? "Optimal action" : "Action",
      policyText(likeliest),
    ]);
  byId("state-name").textContent = placeName(state, stage);
  showFigures("state-figures", figures);

  refill(byId("choices"), ...choiceParts(state, stage, choices, open, frame));
  refill(byId("successors"), ...(open ? successorParts(open, stage) : []));
}

function link(name, text, onclick) {
  return element("button", { type: "button", className: "link", name, onclick }, text);
}

function scrolling(content) {
  return element("div", { className: "scrolls" }, content);
}

function choiceParts(state, stage, choices, open, frame) {
  if (model.terminal[state]) return [remark("This state is terminal. The process stops here.")];
  if (!choices.length) return [remark("The horizon has ended, so there is nothing to decide.")];
  if (!model.hasActions) return [remark("Q values do not apply, since the model has no actions.")];
  if (model.hasTimeHorizon)
    return [remark("Q values do not apply to a horizon in continuous time.")];

  const rows = choices.map(({ action, name, q, gap, weight }) => {
    const button = link(action, name, () => update({ openAction: action }));
    button.ariaPressed = String(action === open?.action);
    const taken = weight === 1 ? "✓" : percent(weight);
    return [button, weight ? taken : "", figure(q), figure(gap, 4)];
  });
  const listing = table(["Action", "Policy", "Q value", "Gap"], rows);
  listing.tBodies[0].rows[choices.indexOf(open)]?.classList.add("open");

  const remarks = ["A gap is the loss against the best action.", model.remark];
  if (model.gains && choices.some(({ q }) => Number.isNaN(q))) {
    remarks.push("An action that changes the gain has no Q value.");
  }
  const omitted = omittedActions(state, stage);
  if (omitted) remarks.push(`The page leaves out ${counted(omitted, "more action")}.`);
  const heading = frame.isSolution ? "Actions" : "Actions, in the solution";
  return [element("h3", {}, heading), scrolling(listing), remark(remarks.join(" "))];
}

function successorParts(choice, stage) {
  const next = model.horizon === null ? stage : times.indexOf(times[stage] + 1);
  const hasValues = next !== NONE && !model.hasTimeHorizon && (!model.gains || model.hasBias);
  const all = successorsOf(choice);
  const listed = all.filter((successor) => "state" in successor);
  const rest = listed.splice(MOST_SUCCESSORS);
  const others = all.filter((successor) => !("state" in successor));
  if (rest.length)
    others.unshift({
      name: counted(rest.length, "more state"),
      probability: totalProbability(rest),
    });

  const follow = (state) => () => update({ state, stage: next === NONE ? stage : next });
  const rows = [
    ...listed.map(({ state, probability }) => [
      link(`to ${state}`, layout.names[state], follow(state)),
      figure(probability, 4),
      hasValues ? figure(solvedValue(state, next)) : "",
    ]),
    ...others.map(({ name, probability }) => [name, figure(probability, 4), ""]),
  ];
  const time = model.isTimed ? `, in a mean time of ${figure(choice.duration)}` : "";
  return [
    element("h3", {}, model.hasActions ? `Where ${choice.name} leads` : "Where it leads"),
    scrolling(table(["Next state", "Probability", hasValues ? solvedName : ""], rows)),
    remark(`The mean ${words.payoff} of this step is ${figure(choice.payoff)}${time}.`),
  ];
}
