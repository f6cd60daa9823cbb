// The tab that steps through a learner's episodes. It replays changes that were recorded.

import { drawChart, INK, LINE_COLOURS, plainAxis, scatter } from "./chart.js";
import { data, offsetsOf, range } from "./data.js";
import { byId } from "./dom.js";
import { solutionFrame } from "./frame.js";
import { actions, layout, model, NONE, nStates, stageFor, times, words } from "./model.js";
import { stepper } from "./stepper.js";
import { figure } from "./text.js";
import { update } from "./view.js";

const MOST_TRACES_NAMED = 6;

const run = data.learning;
const [stepOffsets, changeOffsets, traceOffsets] = [
  run.lengths,
  run.changeCounts,
  run.traceCounts,
].map((counts) => offsetsOf(counts ?? []));
let episode = 0;
/** How many of the episode's steps have been taken. */
let stepsTaken = run.reason ? 0 : run.lengths[0];

/** What to select on coming to this tab: the state that the last step began in. */
export function enterLearner() {
  if (run.reason || !run.lengths[episode]) return {};
  const time = Math.max(0, stepsTaken - 1);
  const stage = model.horizon === null ? 0 : Math.max(0, times.indexOf(time));
  return { state: run.states[stepOffsets[episode] + time], stage };
}

function moveToEpisode(position) {
  episode = position;
  stepsTaken = run.lengths[episode];
  update(enterLearner());
}

const setEpisode = stepper("episode", 400, moveToEpisode);
const setStep = stepper("step", 250, (position) => {
  stepsTaken = position;
  update(enterLearner());
});

/** Fill in the tab's controls, and return the frame to draw. */
export function showLearner() {
  for (const id of ["episode", "step", "learner-details"]) byId(id).hidden = Boolean(run.reason);
  if (run.reason) {
    byId("learner-status").textContent = `The learner is not shown: ${run.reason}.`;
    return solutionFrame;
  }
  const end = stepOffsets[episode] + stepsTaken;
  const traces = stepsTaken ? tracesAfter(end - 1) : [];
  setEpisode(episode, run.lengths.length - 1, `${episode + 1} of ${run.lengths.length}`);
  setStep(stepsTaken, run.lengths[episode], `${stepsTaken} of ${run.lengths[episode]}`);
  byId("learner-status").textContent = stepsTaken
    ? stepText(end - 1)
    : "The episode is about to begin.";
  byId("traces").textContent = tracesText(traces);
  byId("learner-about").textContent = [`This is ${run.about}`, ...run.notes].join(" ");
  drawReturns();
  return { ...tablesAfter(end), traces };
}

function tablesAfter(nSteps) {
  const values = Float64Array.from(run.firstValues);
  const greedy = Int32Array.from(run.firstActions);
  for (let change = 0; change < changeOffsets[nSteps]; change++) {
    values[run.changedCells[change]] = run.changedValues[change];
    greedy[run.changedCells[change]] = run.changedActions[change];
  }
  const cellOf = (state, stage) => times[stageFor(state, stage)] * nStates + state;
  return {
    title: `Learned ${model.gains ? "relative value" : words.value.toLowerCase()}`,
    // The end of a horizon has no cells, since its values are given.
    value: (state, stage) => values[cellOf(state, stage)] ?? solutionFrame.value(state, stage),
    policy: (state, stage) => ({ action: greedy[cellOf(state, stage)] ?? NONE, weight: 1 }),
    hasPolicy: model.hasActions && !run.isPrediction,
    target: model.gains ? null : solutionFrame.value,
  };
}

function tracesAfter(step) {
  return range(traceOffsets[step], traceOffsets[step + 1])
    .map((at) => ({
      state: run.tracedCells[at] % nStates,
      stage: times.indexOf(Math.floor(run.tracedCells[at] / nStates)),
      amount: run.traces[at],
    }))
    .sort((one, other) => other.amount - one.amount);
}

function tracesText(traces) {
  if (!run.traces.length) return `Eligibility traces do not apply, since ${run.method} keeps none.`;
  const named = traces.slice(0, MOST_TRACES_NAMED);
  const texts = named.map(({ state, amount }) => `${figure(amount, 3)} at ${layout.names[state]}`);
  return `The largest traces: ${texts.join("; ") || "none"}.`;
}

function stepText(step) {
  const [from, to] = [run.states[step], run.nextStates[step]].map((state) => layout.names[state]);
  const action = model.hasActions ? ` by ${actions.names[run.actions[step]]}` : "";
  const error = Number.isNaN(run.errors[step])
    ? ""
    : ` The TD error was ${figure(run.errors[step])}.`;
  return `From ${from}${action} to ${to}, with a ${words.payoff} of ${figure(run.payoffs[step])}.${error}`;
}

function drawReturns() {
  const points = Array.from(run.returns, (y, at) => ({ x: at + 1, y }));
  const line = scatter(points, {
    mode: "lines+markers",
    line: { color: LINE_COLOURS[0], width: 1.5 },
    marker: { size: 5 },
    hoverinfo: "x+y",
  });
  const current = scatter([points[episode]], {
    mode: "markers",
    marker: { symbol: "square-open", size: 13, color: INK, line: { width: 2 } },
  });
  const page = {
    xaxis: plainAxis("episode"),
    yaxis: plainAxis(""),
    height: 170,
    margin: { l: 44, r: 14, t: 8, b: 40 },
  };
  const title = model.objective === "cost" ? "Cost of each episode" : "Return of each episode";
  drawChart("returns", title, [line, current], page, ({ points: [{ pointIndex }] }) =>
    moveToEpisode(pointIndex),
  );
}
