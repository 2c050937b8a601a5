// Each level has a shape of its own, so that colour is never the only sign.

import { h } from "./dom.js";

const strokes = {
  pause: "M5.5 3.5v9M10.5 3.5v9",
  play: "M5 3.5v9l7.5-4.5z",
  theme: "M13.5 9.6A5.7 5.7 0 0 1 6.4 2.5a5.7 5.7 0 1 0 7.1 7.1z",
  arrow: "M3 8h10M9.5 4.5 13 8l-3.5 3.5",
};

const circle = "M8 .75a7.25 7.25 0 1 0 0 14.5A7.25 7.25 0 0 0 8 .75z";
const marks = {
  ok: [circle, "M5 8.2l2.1 2.1L11 6", "healthy"],
  warn: ["M6.7 1.7a1.5 1.5 0 0 1 2.6 0l6.3 11a1.5 1.5 0 0 1-1.3 2.3H1.7a1.5 1.5 0 0 1-1.3-2.3z", "M8 5.5v3.7M8 12v.1", "warning"],
  bad: ["M5 .75h6L15.25 5v6L11 15.25H5L.75 11V5z", "M5.6 5.6l4.8 4.8M10.4 5.6l-4.8 4.8", "failing"],
  unknown: [circle, "M5 8h6", "unknown"],
};

export const icon = (name) => h("svg.icon", { viewBox: "0 0 16 16", "aria-hidden": "true" }, h("path", { d: strokes[name] }));

// mark draws a level. It is spoken only if no text beside it says the same.
export function mark(level, { spoken, ...place } = {}) {
  const [shape, sign, words] = marks[level];
  const role = spoken ? { role: "img", "aria-label": words } : { "aria-hidden": "true" };
  return h("svg.mark", { class: level, viewBox: "0 0 16 16", ...role, ...place }, h("path.shape", { d: shape }), h("path.sign", { d: sign }));
}
