// Bars against time, with a line at a deadline.

import { h } from "./dom.js";
import { duration } from "./format.js";

// timeline draws rows of {label, bars: [{from, to, kind}], flag, note, level} on an
// axis that ends at end. line and a row's flag, if given, are {at, label}; beyond
// names what lies past the end.
export function timeline(rows, end, line, beyond) {
  const share = (ms) => `${Math.min(Math.max((100 * ms) / end, 0), 100).toFixed(2)}%`;
  const rule = line && h("i.rule", { vars: { at: share(line.at) } });
  return h("div.timeline",
    rows.map((row) => h("div.lane",
      h("span.who", row.label),
      h("span.track", { "aria-hidden": "true" },
        row.bars.map((bar) => h("i.bar", { class: bar.kind, vars: { from: share(bar.from), length: share(bar.to - bar.from) } })), rule,
        row.flag && h("b.flag", { vars: { at: share(row.flag.at) } }, row.flag.label)),
      h("span.what", { class: row.level }, row.note))),
    h("div.lane.scale", h("span.who"),
      h("span.track", h("span.zero", "0"),
        line && h("span.limit", { class: line.at < end / 2 && "early", vars: { at: share(line.at) } }, line.label),
        (!line || line.at < end / 2) && h("span.end", duration(end))),
      beyond && h("span.what", beyond)));
}
