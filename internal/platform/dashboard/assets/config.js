// The configuration that each instance holds.

import { h } from "./dom.js";
import { ago, count, number, version, NONE } from "./format.js";
import { badge, code, empty, heading, more, noMatch, serviceLink, table } from "./widgets.js";

export function configPage(view, at) {
  const { configs } = view;
  return [
    heading("Configuration", "The version that instances hold. One that refuses a new version keeps running on the old.", at, "Filter by service, version or error"),
    h("section.card",
      configs.total === 0 ? noMatch(at) || empty("No instance reports its configuration") : table(configs.items, (c) => c.key, [
        ["Service", (c) => serviceLink(c.service), "lead"],
        ["Version", (c) => (c.version ? h("code", { title: c.version }, version(c.version)) : h("span.detail", "no config server"))],
        ["Held by", holders],
        ["Status", (c) => [badge(c.level, c.status), c.error && h("pre.error", c.error)], "wide"],
        ["Changed", (c) => (c.changed ? ago(c.changed, view.at) : NONE), "num"],
      ]),
      more(configs)),
  ];
}

function holders({ holders, of, examples }) {
  if (holders === of) return of === 1 ? "its one instance" : `all ${count(of, "instance")}`;
  return [`${number(holders)} of ${number(of)}`, examples.map((addr) => h("div.detail", code(addr))), holders > examples.length && h("div.detail", "…")];
}
