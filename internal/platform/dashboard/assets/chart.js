// A circuit's recent history. The newest sample is at the right edge, and time
// before the first sample stays blank.

import { h } from "./dom.js";
import { duration, rate } from "./format.js";

const HEIGHT = 32;

function plot(points, label, ...shapes) {
  return h("svg.chart", { viewBox: `0 0 ${points} ${HEIGHT}`, preserveAspectRatio: "none", role: "img" },
    h("title", label), h("path.axis", { d: `M0 ${HEIGHT}H${points}` }), shapes);
}

// steps traces the values from left to right, each one unit wide, with a gap for null.
function steps(values, top, points) {
  const y = (value) => (HEIGHT - (top ? ((HEIGHT - 6) * value) / top : 0)).toFixed(1);
  const left = points - values.length;
  return values.map((value, i) => (value === null ? "" : `${values[i - 1] == null ? `M${left + i} ` : "V"}${y(value)}h1`)).join("");
}

const area = (values, top, points) => values.length > 0 && `${steps(values, top, points)}V${HEIGHT}H${points - values.length}z`;

export function trafficChart({ rate: all, failing, open }, points) {
  const top = Math.max(0, ...all);
  const left = points - all.length;
  const tripped = open.map((n, i) => (n ? `M${left + i} 0h1v3h-1z` : "")).join("");
  return plot(points, `Up to ${rate(top)} calls a second, and up to ${rate(Math.max(0, ...failing))} failing`,
    h("path.calm", { d: area(all, top, points) }),
    h("path.failed", { d: area(failing, top, points) }),
    h("path.tripped", { d: tripped }));
}

export function latencyChart({ wait, rate: calls }, points) {
  const top = Math.max(0, ...wait);
  return plot(points, `Up to ${duration(top)}`, h("path.line", { d: steps(wait.map((ms, i) => (calls[i] ? ms : null)), top, points) }));
}
