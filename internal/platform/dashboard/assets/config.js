// The configuration that each instance holds.

import { h } from "./dom.js";
import { ago, count, number, version, NONE } from "./format.js";
import { badge, card, code, empty, heading, more, noMatch, serviceLink, table, unseenCard } from "./widgets.js";

export function configPage(view, at) {
  const { configs, refreshes } = view;
  return [
    heading("Configuration", "The version that instances hold. One that refuses a new version keeps running on the old.", at, "Filter by service, version or error"),
    h("section.card",
      configs.total === 0 ? noMatch(at) || empty("No instance reports its configuration") : table(configs.items, (c) => c.key, [
        ["Service", (c) => serviceLink(c.service), "lead"],
        ["Version", (c) => (c.version ? h("code", { title: c.version }, version(c.version)) : c.holders ? h("span.detail", "no config server") : NONE)],
        ["Held by", holders],
        ["Status", (c) => [badge(c.level, c.status), c.error && h("pre.error", c.error)], "wide"],
        ["Changed", (c) => (c.changed ? [ago(c.changed, view.at), c.keys?.map((key) => h("div.detail", code(key)))] : NONE), "changed"],
      ]),
      more(configs)),
    unseenCard(view.unseen),
    refreshes && card("Refreshes on the bus", null,
      refreshes.total === 0 ? noMatch(at) || empty("No refresh since the dashboard started") : table(refreshes.items, (r) => r.id, [
        ["Destination", (r) => code(r.destination), "lead"],
        ["Sent by", (r) => r.origin || NONE],
        ["Acknowledged by", (r) => (r.services.length === 0 ? h("span.detail", "nobody yet") : r.services.map(acknowledged)), "wide"],
        ["Sent", (r) => ago(r.at, view.at), "num"],
      ])),
  ];
}

function acknowledged({ service, acks, of, refused }) {
  return h("div", { key: service },
    of ? serviceLink(service) : service,
    of >= acks ? `: ${number(acks)} of ${number(of)} ` : `: ${number(acks)} `,
    refused > 0 && badge("bad", `${number(refused)} refused`));
}

function holders({ holders, of, examples }) {
  if (holders === 0) return NONE;
  if (holders === of) return of === 1 ? "its one instance" : `all ${count(of, "instance")}`;
  return [`${number(holders)} of ${number(of)}`, examples.map((addr) => h("div.detail", code(addr))), holders > examples.length && h("div.detail", "…")];
}
