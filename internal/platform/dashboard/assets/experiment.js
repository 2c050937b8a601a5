// The timeout experiment's timelines, on one axis so that they can be compared.

import { h } from "./dom.js";
import { duration, number } from "./format.js";
import { badge, code, empty, heading, stat } from "./widgets.js";
import { timeline } from "./timeline.js";

const outcomes = {
  end: { words: "finished", level: "ok" },
  fallback: { words: "fell back", level: "warn" },
  cancelled: { words: "cancelled", level: "unknown" },
};

export function experimentPage({ demo }) {
  if (!demo) return empty("The experiment is part of the demo", "Run ", code("virga demo --serve"), " to see it.");
  const end = Math.max(1, ...demo.experiment.flatMap((run) => run.spans ?? []).map((s) => s.to));
  return [
    heading("The timeout experiment", "One call to a provider that is too slow, under three configurations. Each is measured on processes of its own."),
    demo.experiment.map((run, i) => h("section.card.run", { key: run.name },
      h("header", h("div", h("h2", `${i + 1}. ${run.name}`), h("p.detail", run.about)),
        run.spans && badge(run.answer === "real user" ? "ok" : "warn", `The customer got: ${run.answer}`)),
      run.spans ? measured(run, end) : empty(run.error ? "This run failed" : run.running ? "Measuring…" : "Waiting for its turn", run.error ?? ""),
      h("details", h("summary", "Configuration"), h("pre", run.keys.join("\n"))))),
    h("p.lesson", h("span.legend", h("span.key.wasted", "work done after the caller had left")), h("strong", "Attempts must fit inside the command's timeout.")),
  ];
}

function measured({ spans, cost }, end) {
  const rows = spans.map(({ label, from, to, outcome, retry }) => {
    const late = to - cost.wait > end / 200;
    const bars = late
      ? [from < cost.wait && { from, to: cost.wait, kind: "unknown" }, { from: Math.max(from, cost.wait), to, kind: "wasted" }]
      : [{ from: Math.min(from, to - end / 100), to, kind: outcomes[outcome].level }];
    const flag = retry && { at: from, label: `retry at ${duration(from)}` };
    return { label, bars: bars.filter(Boolean), flag, note: `${outcomes[outcome].words} at ${duration(to)}` };
  });
  return [
    timeline(rows, end, { at: cost.wait, label: `caller leaves at ${duration(cost.wait)}` }),
    h("dl.stats",
      stat("Caller's wait", duration(cost.wait)),
      stat("Provider executions", number(cost.executions)),
      stat("Provider time", duration(cost.spent)),
      stat("Of that, wasted", duration(cost.wasted), "", cost.wasted > cost.spent / 10 && "bad")),
  ];
}
