// The page's script begins here. Each tab gives a frame, which the picture and the panel then show.

import { byId } from "./dom.js";
import { solutionFrame } from "./frame.js";
import { showState } from "./inspector.js";
import { enterIterations, setUpIterations, showIterations } from "./iterations.js";
import { enterLearner, showLearner } from "./learner.js";
import { setUpPicture, showPicture } from "./picture.js";
import { enterPlay, setUpPlay, showPlay } from "./play.js";
import { stopRunning } from "./stepper.js";
import { onUpdate, update, view } from "./view.js";

const TABS = {
  solution: {
    enter: () => (view.mode === "iterations" ? { stage: 0 } : {}),
    show: () => solutionFrame,
  },
  iterations: { enter: enterIterations, show: showIterations },
  learner: { enter: enterLearner, show: showLearner },
  play: { enter: enterPlay, show: showPlay },
};

onUpdate(() => {
  for (const section of document.querySelectorAll("[data-mode]")) {
    section.hidden = section.dataset.mode !== view.mode;
  }
  const frame = TABS[view.mode].show();
  showPicture(frame);
  showState(frame);
});

byId("mode").onchange = ({ target: { value: mode } }) => {
  stopRunning();
  update({ mode, ...TABS[mode].enter() });
};
setUpPicture();
setUpIterations();
setUpPlay();
// Some browsers keep the checked tab over a reload.
byId("mode").querySelector("input").checked = true;

// This draws the page for the first time too, as soon as it has a width.
let drawnWidth = 0;
new ResizeObserver(([{ contentRect }]) => {
  if (!contentRect.width || contentRect.width === drawnWidth) return;
  drawnWidth = contentRect.width;
  requestAnimationFrame(() => update());
}).observe(byId("mode"));
