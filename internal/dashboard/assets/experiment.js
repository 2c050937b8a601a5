// The timeout experiment's timelines, on one axis so that they can be compared.

import { h } from "./dom.js";
import { duration, number } from "./format.js";
import { badge, code, empty, heading, stat } from "./widgets.js";
import { timeline } from "./timeline.js";

const outcomes = { end: "finished", fallback: "fell back", cancelled: "cancelled" };

export function experimentPage({ demo }) {
  if (!demo) return empty("The experiment is part of the demo", "Run ", code("virga demo --serve"), " to see it.");
  const end = 1.02 * Math.max(1, ...demo.experiment.flatMap((run) => run.spans ?? []).map((s) => s.to));
  return [
    heading("The timeout experiment", "One call to a provider that is too slow, under three configurations. Each was just measured on processes of its own."),
    demo.experiment.map((run, i) => h("section.card.run", { key: run.name },
      h("header", h("div", h("h2", `${i + 1}. ${run.name}`), h("p.detail", run.about)),
        run.spans && badge(run.answer === "real user" ? "ok" : "warn", `The customer got: ${run.answer}`)),
      run.spans ? measured(run, end) : empty(run.error ? "This run failed" : run.running ? "Measuring…" : "Waiting for its turn", run.error ?? ""),
      h("details", h("summary", "Configuration"), h("pre", run.keys.join("\n"))))),
    h("p.lesson", h("span.legend", h("span.key.wasted", "work done after the caller had left")), h("strong", "Attempts must fit inside the command's timeout.")),
  ];
}

function measured({ spans, cost }, end) {
  const rows = spans.map((s) => ({
    label: s.label,
    bars: [
      s.from < cost.wait && { from: s.from, to: Math.min(s.to, cost.wait), kind: { end: "ok", fallback: "warn", cancelled: "unknown" }[s.outcome] },
      s.to - cost.wait > end / 200 && { from: Math.max(s.from, cost.wait), to: s.to, kind: "wasted" },
    ].filter(Boolean),
    note: `${outcomes[s.outcome]} at ${duration(s.to)}`,
  }));
  return [
    timeline(rows, end, { at: cost.wait, label: `caller leaves at ${duration(cost.wait)}` }),
    h("dl.stats",
      stat("Caller's wait", duration(cost.wait)),
      stat("Provider executions", number(cost.executions)),
      stat("Provider time", duration(cost.spent)),
      stat("Of that, wasted", duration(cost.wasted), "", cost.wasted > cost.spent / 10 && "bad")),
  ];
}
