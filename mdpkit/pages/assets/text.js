// Numbers as text, and users' names as text that plotly will not read as markup.

/** A number with this many significant digits, and all those of its whole part. */
export function figure(value, digits = 6) {
  if (Number.isNaN(value)) return "none";
  if (!Number.isFinite(value)) return value > 0 ? "∞" : "-∞";
  const size = Math.abs(value);
  if (size >= 1e12 || (size > 0 && size < 1e-4)) {
    return Number(value.toPrecision(digits)).toExponential();
  }
  return String(size >= 10 ** digits ? Math.round(value) : Number(value.toPrecision(digits)));
}

export function percent(share) {
  return `${figure(100 * share, 3)}%`;
}

export function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

export function shortened(text, width) {
  const characters = [...text];
  return characters.length <= width ? text : `${characters.slice(0, width - 1).join("")}…`;
}

/** Plotly reads tags, entities, `%{...}` and `$...$`. It shows a numeric entity as it is meant. */
export function plotText(text, width = 60) {
  return shortened(text, width).replace(/[&<>%$]/g, (sign) => `&#${sign.charCodeAt(0)};`);
}
