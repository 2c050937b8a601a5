// Circuits, each summed over the instances of the service that holds it.

import { h } from "./dom.js";
import { count, duration, number, rate, span, NONE } from "./format.js";
import { href } from "./route.js";
import { badge, card, empty, heading, hop, more, noMatch, table } from "./widgets.js";
import { latencyChart, trafficChart } from "./chart.js";
import { failing } from "./services.js";

const none = () => empty("No circuits yet", "A circuit appears when a service first calls another.");

export function circuitsPage(view, at) {
  const about = at.service ? `Those of ${at.service}, and those that guard calls to it.` : "Summed over instances, with the troubled first.";
  return [
    heading("Circuits", about, at, "Filter by service, command or state"),
    view.circuits.total === 0 ? h("section.card", noMatch(at) || none()) : circuitsCard(view, null, more(view.circuits), count(view.circuits.total, "circuit")),
  ];
}

export function circuitsCard(view, link, footer, title = "Circuits") {
  const { items } = view.circuits;
  if (items.length === 0) return card(title, null, none());
  const legend = h("span.legend", h("span.key.calm", "succeeded"), h("span.key.failed", "failed"), h("span.key.tripped", "open"));
  // A young history is drawn larger, on a shorter axis.
  const longest = Math.max(...items.map((c) => c.history.rate.length));
  const points = [view.points / 4, view.points / 2].find((n) => n >= longest) ?? view.points;
  const period = span(points * view.step);
  return h("section.card.circuits", h("header", h("h2", title), h("div.aside", legend, link)),
    table(items, (c) => `${c.service} ${c.name}`, [
      ["Circuit", (c) => [h("div.name", c.name), h("div.detail", hop(c.service, c.target))], "lead"],
      ["State", state, "state"],
      [`Calls, last ${period}`, (c) => trafficChart(c.history, points), "plot"],
      ["Calls/s", (c) => rate(c.rate), "num"],
      ["Failing", (c) => (c.failing > 0 ? h("a", { href: href({ page: "calls", service: c.service, q: c.name }), title: causes(c) }, failing(c)) : failing(c)), "num"],
      ["p99", (c) => h("span", { title: "On the worst instance, over its latency window" }, c.p99 ? duration(c.p99) : NONE), "num"],
      ["Mean latency", (c) => h("div.trend", latencyChart(c.history, points), h("span", c.rate ? duration(c.wait) : NONE)), "num tail"],
    ]), footer);
}

function state({ open, halfOpen, hosts, forced }) {
  const [level, words, n] = open ? ["bad", forced ? "Forced open" : "Open", open] : halfOpen ? ["warn", "Half-open", halfOpen] : ["ok", "Closed", hosts];
  return [badge(level, words), hosts > 1 && h("div.detail", `on ${number(n)} of ${number(hosts)}`)];
}

const causes = (circuit) => `${circuit.causes}. See the calls.`;
