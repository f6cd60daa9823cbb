// Stepping through a sequence: a slider with buttons, and a button that runs by itself.

import { byId, setUsable } from "./dom.js";

let running = null;

export function stopRunning() {
  if (!running) return;
  clearTimeout(running.timer);
  running.button.textContent = "Run";
  running = null;
}

/** Start or stop calling `advance`, which returns whether there is more to come. */
export function toggleRunning(button, milliseconds, advance) {
  const wasRunning = running?.button === button;
  stopRunning();
  if (wasRunning) return;
  button.textContent = "Pause";
  running = { button };
  const tick = () => {
    if (advance()) running.timer = setTimeout(tick, milliseconds);
    else stopRunning();
  };
  tick();
}

/** Wire up the stepper `id`, which calls `moveTo` with a position. Return a function to set it. */
export function stepper(id, milliseconds, moveTo) {
  const [back, slider, forward, output, run] = [".back", "input", ".forward", "output", ".run"].map(
    (part) => byId(id).querySelector(part),
  );
  const isAtEnd = () => slider.value === slider.max;
  const moveBy = (change) => {
    stopRunning();
    moveTo(Math.max(0, Math.min(Number(slider.max), slider.valueAsNumber + change)));
  };
  back.onclick = () => moveBy(-1);
  forward.onclick = () => moveBy(1);
  slider.oninput = () => moveBy(0);
  run.onclick = () =>
    toggleRunning(run, milliseconds, () => {
      moveTo(isAtEnd() ? 0 : slider.valueAsNumber + 1);
      return !isAtEnd();
    });

  /** Positions run from 0 to `last`, and `text` says where this one stands. */
  return (position, last, text) => {
    slider.max = last;
    slider.value = position;
    output.textContent = text;
    slider.ariaValueText = output.textContent;
    setUsable(back, position > 0);
    setUsable(forward, position < last);
  };
}
