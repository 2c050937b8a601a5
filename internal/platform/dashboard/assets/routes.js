// The gateways' routes.

import { h } from "./dom.js";
import { number, rate, NONE } from "./format.js";
import { badge, card, chip, code, empty, heading, more, noMatch, serviceLink, table, unseenCard } from "./widgets.js";
import { problemList } from "./overview.js";
import { failing } from "./services.js";

const lines = (texts = []) => texts.map((text) => h("div.detail", code(text)));

const none = (unseen) => (unseen.total > 0
  ? empty("The gateway's routes cannot be read")
  : empty("No gateway reports a route", "Run ", code("virga gateway"), " with the same registry, and its routes appear here."));

export function routesPage({ routes, unseen, problems }, at) {
  return [
    heading("Routes", "What each gateway forwards, in the order that it tries them. Routes to one service share its figures.", at, "Filter by path, id or service"),
    problems.total > 0 && card("These may not be the newest routes", null, problemList(problems)),
    h("section.card",
      routes.total === 0 ? noMatch(at) || none(unseen)
        : table(routes.items, (r) => `${r.gateway} ${r.id} ${r.path} ${r.target}`, [
          ["Matches", (r) => [h("code.name", r.path), chip(r.automatic ? "automatic" : r.id), lines(r.conditions), r.holders < r.of && h("div.detail", `on ${number(r.holders)} of ${number(r.of)} instances`)], "lead"],
          ["Goes to", (r) => [r.fixed ? code(r.target) : serviceLink(r.target), lines(r.filters)], "wide"],
          ["Target", (r) => badge(r.level, r.status), "status"],
          ["Gateway", (r) => serviceLink(r.gateway)],
          ["Calls/s", (r) => (r.called ? rate(r.rate) : NONE), "num"],
          ["Failing", failing, "num"],
        ]),
      more(routes)),
    unseenCard(unseen),
  ];
}
