// Making and filling elements. Text goes in as text nodes, and never as HTML.

export function byId(id) {
  return document.getElementById(id);
}

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function remark(text) {
  return element("p", { className: "remark" }, text);
}

/** Replace what is in a container. The focus and the scrolling stay where they were, if they can. */
export function refill(container, ...children) {
  const focused = container.contains(document.activeElement) ? document.activeElement : null;
  const scrolled = container.querySelector(".scrolls")?.scrollTop;
  container.replaceChildren(...children);
  if (!focused) return;
  const same = [...container.querySelectorAll("button")].find(({ name }) => name === focused.name);
  if (same) container.querySelector(".scrolls")?.scrollTo(0, scrolled);
  (same ?? container).focus({ preventScroll: true });
}

/** A table whose first `nTexts` columns are text. The others are numbers. */
export function table(headings, rows, nTexts = 1) {
  const line = (tag, cells) =>
    element(
      "tr",
      {},
      ...cells.map((cell, at) => element(tag, { className: at < nTexts ? "" : "number" }, cell)),
    );
  const body = element("tbody", {}, ...rows.map((cells) => line("td", cells)));
  return element("table", {}, element("thead", {}, line("th", headings)), body);
}

/** Fill a list of figures, each of which is a name and a text. */
export function showFigures(id, figures) {
  const item = ([name, text]) =>
    element("div", {}, element("dt", {}, name), element("dd", {}, text));
  byId(id).replaceChildren(...figures.map(item));
}

export function setOptions(select, texts, first = 0) {
  select.replaceChildren(...texts.map((text, at) => new Option(text, first + at)));
}

/** Unlike `disabled`, this does not take the focus away from a keyboard user. */
export function setUsable(button, isUsable) {
  button.ariaDisabled = String(!isUsable);
}
