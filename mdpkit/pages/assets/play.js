// The tab in which the reader plays an episode. It draws from the solver's probabilities, and adds
// up the solver's gaps.

import { byId, element, refill, setUsable, showFigures, table } from "./dom.js";
import { placeName, solutionFrame } from "./frame.js";
import {
  choicesOf,
  layout,
  model,
  NONE,
  solvedValue,
  stageFor,
  successorsOf,
  times,
  totalProbability,
  words,
} from "./model.js";
import { stopRunning, toggleRunning } from "./stepper.js";
import { figure } from "./text.js";
import { update, view } from "./view.js";

const MOST_STEPS_SHOWN = 200;
const LONGEST_PATH = 40;
/** In continuous time the length of a step is not drawn, so nothing is discounted. */
const stepDiscount = model.isTimed ? 1 : model.discount;

let game = newGame(firstState(), 0);

/** One of some outcomes, by their probabilities. What those leave of `total` gives none. */
function drawn(outcomes, total = totalProbability(outcomes)) {
  let rest = Math.random() * total;
  return outcomes.find(({ probability }) => {
    rest -= probability;
    return rest < 0;
  });
}

function firstState() {
  const starts = Array.from(model.start ?? [], (probability, state) => ({ probability, state }));
  return drawn(starts)?.state ?? model.centre;
}

function newGame(state, stage) {
  const fresh = { state, stage: stageFor(state, stage), weight: 1, lost: 0, earned: 0, steps: [] };
  return settled(fresh);
}

/** The game, with its `ending` and its last value if its state has nothing to choose. */
function settled(going) {
  const { state, stage, weight, earned } = going;
  if (choicesOf(state, stage).length) return going;
  const value = solvedValue(state, stage);
  const reason = model.terminal[state] ? "which is terminal" : "where the horizon ends";
  const worth = model.gains ? "" : ` Its ${words.value.toLowerCase()} is ${figure(value)}.`;
  const ending = `The episode is over in ${layout.names[state]}, ${reason}.${worth}`;
  return { ...going, ending, earned: model.gains ? earned : earned + weight * value };
}

function take(choice) {
  const { state, stage, weight } = game;
  // After a discount of 0, even an infinite gap costs nothing.
  game.lost += weight && weight * choice.gap;
  game.earned += weight && weight * choice.payoff;
  game.weight *= stepDiscount;
  game.steps.push({ state, stage, choice, lost: game.lost });

  const next = drawn(successorsOf(choice));
  const nextStage = model.horizon === null ? 0 : times.indexOf(times[stage] + 1);
  if (!("state" in next)) {
    game.ending = `The episode stops, since the step led to ${next.name}.`;
  } else if (nextStage === NONE) {
    game.ending = `The episode stops, since the page does not hold time ${times[stage] + 1}.`;
  } else {
    game = settled({ ...game, state: next.state, stage: nextStage });
  }
  update(enterPlay());
}

/** Take the policy's action, and return whether the episode goes on. */
function followPolicy() {
  if (game.ending) return false;
  const choices = choicesOf(game.state, game.stage).map((each) => ({
    ...each,
    probability: each.weight,
  }));
  const choice = drawn(choices, totalProbability(choices) > 0.99999 ? undefined : 1);
  if (choice) {
    take(choice);
  } else {
    game.ending = "The episode stops, since the policy drew an action that the page leaves out.";
    update();
  }
  return !game.ending;
}

function restart(state, stage) {
  stopRunning();
  game = newGame(state, stage);
  update(enterPlay());
}

export function setUpPlay() {
  if (!model.hasActions) byId("play-policy").textContent = "Take a step";
  byId("play-policy").onclick = followPolicy;
  byId("play-run").onclick = ({ target }) => toggleRunning(target, 350, followPolicy);
  byId("play-restart").onclick = () => restart(firstState(), 0);
  byId("play-here").onclick = () => restart(view.state, view.stage);
}

/** What to select on coming to this tab. */
export function enterPlay() {
  return { state: game.state, stage: game.stage };
}

/** Fill in the tab's controls, and return the frame to draw. */
export function showPlay() {
  if (model.hasTimeHorizon) {
    byId("play-buttons").hidden = true;
    byId("play-status").textContent =
      "Play does not apply to a horizon in continuous time, which has no decisions. Use mdpkit simulate.";
    return solutionFrame;
  }
  const offer = model.hasActions ? " Take the policy's action, or one of these." : "";
  byId("play-status").textContent =
    game.ending ?? `You are in ${placeName(game.state, game.stage)}.${offer}`;
  for (const id of ["play-policy", "play-run"]) setUsable(byId(id), !game.ending);
  const choices = game.ending || !model.hasActions ? [] : choicesOf(game.state, game.stage);
  refill(
    byId("play-actions"),
    ...choices.sort((one, other) => one.action - other.action).map(actionButton),
  );
  if (game.ending && document.activeElement === byId("play-actions")) byId("play-restart").focus();
  showTotals();
  showLog();
  return { ...solutionFrame, path: [...game.steps.slice(-LONGEST_PATH), game] };
}

function actionButton(choice) {
  const cost = element("small", {}, choice.gap ? ` gap ${figure(choice.gap, 3)}` : " best");
  const onclick = () => {
    stopRunning();
    take(choice);
  };
  return element("button", { type: "button", name: choice.action, onclick }, choice.name, cost);
}

function showTotals() {
  const last = game.steps.at(-1);
  const figures = [
    ["Steps", String(game.steps.length)],
    [`Total ${words.payoff}`, figure(game.earned)],
  ];
  if (model.hasActions) {
    figures.push(["Gap of the last choice", last ? figure(last.choice.gap) : "–"]);
    figures.push(["Total of the gaps", figure(game.lost)]);
  }
  showFigures("play-totals", figures);

  const sentences = [`Each step counts with its mean ${words.payoff}.`];
  if (stepDiscount < 1) sentences.push("The totals are discounted to the start of the episode.");
  if (model.isTimed && model.discount < 1)
    sentences.push("In continuous time, the totals are not discounted.");
  if (model.hasActions)
    sentences.push("A gap is what a choice costs on average, against the best action.");
  byId("play-about").textContent = sentences.join(" ");
}

function showLog() {
  const headings = ["Step", "State", "Action", `Mean ${words.payoff}`, "Gap", "Total of gaps"];
  const rows = game.steps.map(({ state, choice, lost }, at) => [
    String(at + 1),
    layout.names[state],
    choice.name,
    ...[choice.payoff, choice.gap, lost].map((amount) => figure(amount)),
  ]);
  const shown = (cells) => (model.hasActions ? cells : [cells[0], cells[1], cells[3]]);
  const newestFirst = rows.slice(-MOST_STEPS_SHOWN).reverse().map(shown);
  byId("play-log").replaceChildren(
    rows.length ? table(shown(headings), newestFirst, model.hasActions ? 3 : 2) : "",
  );
}
