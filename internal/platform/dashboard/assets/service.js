// One service: its instances, its neighbours, its circuits and its calls.

import { h } from "./dom.js";
import { ago, duration, number, percent, rate, span, version, NONE } from "./format.js";
import { href } from "./route.js";
import { mark } from "./icons.js";
import { apiLink, badge, card, chip, code, empty, filter, more, noMatch, seeAll, stat, table } from "./widgets.js";
import { problemList } from "./overview.js";
import { graphCard } from "./graph.js";
import { circuitsCard } from "./circuits.js";
import { callsCard } from "./calls.js";

export function servicePage(view, at) {
  const s = view.service;
  const level = s?.level ?? "unknown";
  return [
    h("section.card.verdict", { class: level },
      h("div.summary",
        h("div.headline", mark(level, { spoken: true }),
          h("div", h("h1", at.service, s?.role && s.role !== s.name && chip(s.role)), h("p", h("a", { href: href({ page: "services" }) }, "All services"), s?.up > 0 && !s.server && [" · ", apiLink(s.name)]))),
        s && h("dl.stats",
          stat("Instances up", number(s.up), `of ${number(s.instances)}`, s.up < s.instances && "warn"),
          stat("Calls in/s", s.called ? rate(s.rate) : NONE),
          stat("Failing", percent(s.failing, s.rate), "", s.failing > 0 && "bad"))),
      problemList(view.problems)),
    card("Instances", s?.instances > 1 && filter(at, "Filter by id, address, zone or health"),
      view.instances.total > 0 ? instanceTable(view) : noMatch(at) || empty("The registry lists no instance of this service"), more(view.instances)),
    view.graph.edges.length > 0 && graphCard(view.graph, at.service),
    view.circuits.total > 0 && circuitsCard(view, seeAll(view.circuits, { page: "circuits", service: at.service })),
    callsCard(view, seeAll(view.kinds, { page: "calls", service: at.service })),
  ];
}

function instanceTable({ instances, at }) {
  return table(instances.items, (i) => i.id, [
    ["Instance", (i) => [h("div.name", i.id), h("div.detail", code(i.addr)), particulars(i)], "lead"],
    ["Health", (i) => [badge(i.level, i.health), i.notes?.map((note) => h("div.detail", note)), stale(i, at)], "wide"],
    ["Zone", (i) => i.zone || NONE],
    ["Configuration", (i) => (i.version ? code(version(i.version)) : NONE)],
    ["Latency", (i) => (i.latency ? duration(i.latency) : NONE), "num"],
    ["Uptime", (i) => (i.started ? span(at - i.started) : NONE), "num"],
  ]);
}

const stale = (instance, now) => instance.lastHeard && h("div.detail", `Last answered ${ago(instance.lastHeard, now)}`);

function particulars({ metadata = [] }) {
  return metadata.length > 0 && h("details", h("summary", "Metadata"),
    h("dl.pairs", metadata.map(([key, value]) => h("div", { key }, h("dt", key), h("dd", value)))));
}
