// The gateways' routes.

import { h } from "./dom.js";
import { number, rate, NONE } from "./format.js";
import { badge, chip, code, empty, heading, more, noMatch, serviceLink, table } from "./widgets.js";
import { failing } from "./services.js";

const lines = (texts = []) => texts.map((text) => h("div.detail", code(text)));

export function routesPage({ routes }, at) {
  return [
    heading("Routes", "What each gateway forwards, in the order that it tries them. Routes to one service share its figures.", at, "Filter by path, id or service"),
    h("section.card",
      routes.total === 0 ? noMatch(at) || empty("No gateway reports a route", "Run ", code("virga gateway"), " with the same registry, and its routes appear here.")
        : table(routes.items, (r) => `${r.gateway} ${r.id} ${r.path} ${r.target}`, [
          ["Matches", (r) => [h("code.name", r.path), chip(r.automatic ? "automatic" : r.id), lines(r.conditions), r.holders < r.of && h("div.detail", `on ${number(r.holders)} of ${number(r.of)} instances`)], "lead"],
          ["Goes to", (r) => [r.fixed ? code(r.target) : serviceLink(r.target), lines(r.filters)], "wide"],
          ["Target", (r) => badge(r.level, r.status)],
          ["Gateway", (r) => serviceLink(r.gateway)],
          ["Calls/s", (r) => (r.called ? rate(r.rate) : NONE), "num"],
          ["Failing", failing, "num"],
        ]),
      more(routes)),
  ];
}
