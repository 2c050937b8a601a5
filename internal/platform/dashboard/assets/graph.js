// Who calls whom, drawn from left to right. A narrow screen gets it as a list.

import { h } from "./dom.js";
import { clip, count, number, percent, rate } from "./format.js";
import { href } from "./route.js";
import { mark } from "./icons.js";
import { card, empty, hop } from "./widgets.js";

const WIDTH = 196, HEIGHT = 52, COLUMN = 350, ROW = 68, MARGIN = 6;

export function graphCard({ nodes, edges, hidden }, focus) {
  const aside = hidden > 0 && `${count(hidden, "more link")} ${focus ? "not drawn" : "on the pages of their services"}`;
  return card("Who calls whom", aside, edges.length === 0
    ? empty("No calls yet", "Services are joined here when one calls another.")
    : [drawing(nodes, edges, focus), h("ul.links", edges.map((e) =>
        h("li", { key: `${e.from} ${e.to}` }, mark(e.level, { spoken: true }), hop(e.from, e.to), h("span.detail", [flow(e), trouble(e)].filter(Boolean).join(", ")))))]);
}

const flow = (edge) => `${rate(edge.rate)}/s`;

const trouble = (edge) => (edge.open ? "circuit open" : edge.failing > 0 && `${percent(edge.failing, edge.rate)} failing`);

// place puts each node one column past its furthest caller, ignoring the calls
// that close a cycle, and near the middle of its callers.
function place(nodes, edges) {
  const callers = Map.groupBy(edges, (e) => e.to);
  const spots = new Map();
  const columnOf = (name) => {
    if (!spots.has(name)) {
      const spot = { column: -1 };
      spots.set(name, spot);
      spot.column = 1 + Math.max(-1, ...(callers.get(name) ?? []).map((e) => columnOf(e.from)));
    }
    return spots.get(name).column;
  };
  const columns = [];
  for (const node of nodes) (columns[columnOf(node.name)] ??= []).push(node.name);

  const rows = Math.max(...columns.map((names) => names.length));
  const pull = (name) => {
    const ys = (callers.get(name) ?? []).map((e) => spots.get(e.from).y).filter((y) => y !== undefined);
    return ys.reduce((a, b) => a + b, 0) / (ys.length || 1);
  };
  columns.forEach((names, column) => names.sort((a, b) => pull(a) - pull(b)).forEach((name, row) =>
    Object.assign(spots.get(name), { x: column * COLUMN, y: (row + (rows - names.length) / 2) * ROW })));
  return { spots, width: (columns.length - 1) * COLUMN + WIDTH, height: (rows - 1) * ROW + HEIGHT };
}

function drawing(nodes, edges, focus) {
  const { spots, width, height } = place(nodes, edges);
  const detours = edges.some((e) => spots.get(e.to).column !== spots.get(e.from).column + 1);
  const [side, below] = detours ? [44, 44] : [MARGIN, MARGIN];
  const [w, tall] = [width + 2 * side, height + MARGIN + below];
  const crowded = edges.length > 12;
  return h("div.graph", h("svg", { viewBox: `${-side} ${-MARGIN} ${w} ${tall}`, vars: { width: `${w}px` }, role: "group", "aria-label": "Call graph" },
    edges.toReversed().map((e) => link(e, spots.get(e.from), spots.get(e.to), crowded)),
    nodes.map((node) => box(node, spots.get(node.name), node.name === focus))));
}

function link(edge, from, to, crowded) {
  const [x1, y1, x2, y2] = [from.x + WIDTH, from.y + HEIGHT / 2, to.x - 2, to.y + HEIGHT / 2];
  const [mid, direct] = [(x1 + x2) / 2, to.column === from.column + 1];
  // Any other link runs in the gap below its ends, not behind the boxes between.
  const lane = Math.max(y1, y2) + ROW / 2;
  const d = direct
    ? `M${x1} ${y1}C${mid} ${y1} ${mid} ${y2} ${x2} ${y2}`
    : `M${x1} ${y1}C${x1 + 40} ${y1} ${x1 + 40} ${lane} ${x1 + (x2 > x1 ? 80 : 0)} ${lane}H${x2 - (x2 > x1 ? 80 : 0)}C${x2 - 40} ${lane} ${x2 - 40} ${y2} ${x2} ${y2}`;
  const y = direct ? (y1 + y2) / 2 : lane + 21;
  const words = trouble(edge);
  return h("g.link", { key: `${edge.from} ${edge.to}`, class: `${edge.level}${edge.open ? " open" : ""}` },
    h("title", `${edge.from} calls ${edge.to}: ${flow(edge)}${words ? `, ${words}` : ""}`),
    h("path.wire", { d }), h("path.head", { d: `M${x2} ${y2}l-8-4.5v9z` }),
    !crowded && h("text", { x: mid, y: y - 8 }, flow(edge)),
    words && h("text.trouble", { x: mid, y: y + (direct || crowded ? 17 : 6) - (crowded ? 13 : 0) }, words));
}

function box(node, { x, y }, focused) {
  const census = node.instances ? `${number(node.up)} of ${number(node.instances)} up${node.ejected ? `, ${number(node.ejected)} ejected` : ""}` : "not in the registry";
  const { fontFamily } = getComputedStyle(document.body);
  return h("a.node", { key: node.name, class: `${node.level}${focused ? " focused" : ""}`, href: href({ page: "service", service: node.name }), transform: `translate(${x} ${y})` },
    h("title", node.name),
    h("rect", { width: WIDTH, height: HEIGHT, rx: 10 }),
    mark(node.level, { spoken: true, x: 13, y: 18, width: 16, height: 16 }),
    h("text.label", { x: 39, y: 22 }, clip(node.name, `600 13.5px ${fontFamily}`, WIDTH - 48)),
    h("text.census", { x: 39, y: 39 }, clip(census, `12px ${fontFamily}`, WIDTH - 44)));
}
