// The first page: what is wrong, and then how calls are flowing.

import { h } from "./dom.js";
import { count, number, percent, rate, NONE } from "./format.js";
import { href, refine } from "./route.js";
import { mark } from "./icons.js";
import { card, code, empty, seeAll, stat } from "./widgets.js";
import { graphCard } from "./graph.js";
import { circuitsCard } from "./circuits.js";
import { callsCard } from "./calls.js";

export function overview(view) {
  const { totals } = view;
  if (totals.instances === 0 && totals.problems === 0) return h("section.card", nothingYet(view.registry));
  const [level, title] = verdict(totals);
  return [
    h("section.card.verdict", { class: level },
      h("div.summary",
        h("div.headline", mark(level), h("div", h("h1", { "aria-live": "polite" }, title), h("p", coverage(totals)))),
        h("dl.stats",
          stat("Services", number(totals.services)),
          stat("Instances up", number(totals.up), `of ${number(totals.instances)}`, totals.up < totals.instances && "warn"),
          stat("Calls/s, all hops", totals.called ? rate(totals.rate) : NONE),
          stat("Failing", percent(totals.failing, totals.rate), "", totals.failing > 0 && "bad"))),
      problemList(view.problems)),
    graphCard(view.graph),
    circuitsCard(view, seeAll(view.circuits, { page: "circuits" })),
    callsCard(view, seeAll(view.kinds, { page: "calls" })),
  ];
}

function verdict({ problems, grave, pending, limited, ignored, closedServers }) {
  if (problems) return [grave ? "bad" : "warn", `${count(problems, "problem")} ${problems === 1 ? "needs" : "need"} attention`];
  if (pending) return ["unknown", "Asking the instances…"];
  return limited > ignored || closedServers ? ["unknown", "No problem in what can be seen"] : ["ok", "Nothing is wrong"];
}

function coverage({ instances, pending, limited, closedServers }) {
  if (instances === 0) return "No instance is known";
  if (pending) return `${number(instances - pending)} of ${count(instances, "instance")} asked so far`;
  if (limited) return `${number(limited)} of ${count(instances, "instance")} ${limited === 1 ? "is" : "are"} known only from the registry`;
  if (closedServers) return `The health of ${count(closedServers, "server")} cannot be read`;
  return "Across every registered instance";
}

export function problemList({ items, total, full }) {
  return items.length > 0 && h("ul.problems",
    items.map((p) => h("li", { key: p.key },
      h("a", { href: href({ page: p.page, service: p.service }) },
        mark(p.level, { spoken: true }), h("strong", p.title), h("span.detail", p.detail)))),
    total > items.length && h("li.more", `and ${number(total - items.length)} more`,
      !full && h("button", { onclick: () => refine({ limit: String(Math.max(50, 2 * items.length)) }) }, "Show more")));
}

export function nothingYet(registry) {
  if (registry.error) return empty("The registry does not answer", registry.error);
  if (!registry.known) return empty("Asking the registry…");
  return empty("No service is registered", "Services appear here as soon as they register. Give yours the same ",
    code("eureka.client.service-url.defaultZone"), " or ", code("spring.cloud.consul.host"), " as the dashboard.");
}
