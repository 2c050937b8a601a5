// The gateways' routes.

import { h } from "./dom.js";
import { number, rate, NONE } from "./format.js";
import { badge, chip, code, empty, heading, more, noMatch, serviceLink, table } from "./widgets.js";
import { failing } from "./services.js";

export function routesPage({ routes }, at) {
  return [
    heading("Routes", "What each gateway forwards, in the order that it tries them. Routes to one service share its figures.", at, "Filter by path or service"),
    h("section.card",
      routes.total === 0 ? noMatch(at) || empty("No gateway reports a route", "Run ", code("virga gateway"), " with the same registry, and its routes appear here.")
        : table(routes.items, (r) => `${r.gateway} ${r.path} ${r.target}`, [
          ["Path", (r) => [h("code.name", r.path), r.automatic && chip("automatic"), r.holders < r.of && h("div.detail", `on ${number(r.holders)} of ${number(r.of)} instances`)], "lead"],
          ["Goes to", (r) => (r.fixed ? code(r.target) : serviceLink(r.target))],
          ["Target", (r) => badge(r.level, r.status)],
          ["Gateway", (r) => serviceLink(r.gateway)],
          ["Calls/s", (r) => (r.called ? rate(r.rate) : NONE), "num"],
          ["Failing", failing, "num"],
        ]),
      more(routes)),
  ];
}
