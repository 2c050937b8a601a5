// The list of services.

import { h } from "./dom.js";
import { number, percent, rate, version, NONE } from "./format.js";
import { mark } from "./icons.js";
import { card, chip, code, heading, more, noMatch, serviceLink, table } from "./widgets.js";
import { nothingYet } from "./overview.js";

export function servicesPage(view, at) {
  const { services, servers } = view;
  return [
    heading("Services", "Everything in the registry, with the troubled first.", at, "Filter by name, zone or address"),
    h("section.card",
      services.total === 0 ? noMatch(at) || nothingYet(view.registry) : table(services.items, (s) => s.name, [
        ["Service", titled, "lead"],
        ["Instances up", census],
        ["Zones", (s) => s.zones?.join(", ") || NONE],
        ["Configuration", (s) => (s.versions > 1 ? `${s.versions} versions` : s.version ? code(version(s.version)) : NONE)],
        ["Calls in/s", (s) => (s.called ? rate(s.rate) : NONE), "num"],
        ["Failing", failing, "num"],
      ]),
      more(services)),
    servers && card("Servers", null, table(servers, (s) => s.name, [["Server", titled, "lead"], ["Instances up", census]])),
  ];
}

const titled = (s) => h("div.titled", mark(s.level, { spoken: true }), h("div", serviceLink(s.name), s.role && s.role !== s.name && chip(s.role), s.note && h("div.detail", s.note)));

const census = (s) => h("div.census", h("span", `${number(s.up)} of ${number(s.instances)}`), dots(s.levels));

export const failing = (flow) => h("span", { class: flow.failing > 0 && "bad strong" }, percent(flow.failing, flow.rate));

const dots = (levels) => h("span.dots", { "aria-hidden": "true" }, levels.map((level) => h("i", { class: level })));
