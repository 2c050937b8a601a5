// Failed and degraded calls, each with its reason and its attempts.

import { h } from "./dom.js";
import { ago, clock, count, duration, number } from "./format.js";
import { href } from "./route.js";
import { badge, card, code, empty, heading, hop, more, noMatch, unseenCard } from "./widgets.js";
import { timeline } from "./timeline.js";

const results = { failed: ["bad", "Failed"], fallback: ["warn", "Fell back"], recovered: ["ok", "Recovered"] };

function none({ unseen }) {
  if (unseen.total > 0) return empty("No failed call is reported", `Calls may be failing all the same: ${count(unseen.total, "service")} here ${unseen.total === 1 ? "does" : "do"} not report them.`);
  return empty("No call has gone wrong lately", "Calls that fail, fall back or need a second attempt appear here, with the reason.");
}

function nothing(view, at) {
  if (view.trace?.searching) return empty("Asking the instances for this trace…");
  if (view.trace) {
    return empty("No instance holds a call of this trace",
      "Only a sample is kept: each instance's latest 2,000 calls that failed, fell back or were retried. Calls that went well are not kept. The logs may have the id.");
  }
  if (at.kind && !at.q) return empty("These calls are no longer held", "Only a sample is kept, for an hour and until the dashboard restarts.");
  return at.service && view.unseen.total > 0 ? none(view) : noMatch(at) || none(view);
}

export function callsPage(view, at) {
  const single = view.calls;
  const list = single ?? view.kinds;
  const about = single
    ? [view.trace ? "The calls of one trace that went wrong, in order. " : "Each call of one kind, newest first. ", h("a", { href: href({ page: "calls" }) }, "All kinds"), view.held && h("span.chip", "held while you read")]
    : `The latest of each kind of call that failed, fell back or needed a second attempt${at.service && `, to or from ${at.service}`}.`;
  return [
    heading("Calls", about, at, "Filter by any word, or a trace id"),
    h("section.card", { class: single && !view.trace && "holds" }, list.total === 0 ? nothing(view, at) : callList(list.items, view.at, { kinds: !single, full: true }), more(list)),
    unseenCard(view.unseen),
  ];
}

export const callsCard = (view, link) => card("Failed and degraded calls", link, view.kinds.total === 0 ? none(view) : callList(view.kinds.items, view.at, { kinds: true }));

const callList = (calls, now, { kinds, full }) => h("ol.calls", calls.map((call) => {
  const [level, result] = results[call.result];
  return h("li.call", { key: kinds ? call.kind : call.key },
    h("div.gist", badge(level, result), h("strong.why", call.why),
      h("span.when", h("time", { title: clock(call.at) }, kinds ? ago(call.at, now) : clock(call.at)),
        call.trace && h("a.trace", { href: href({ page: "calls", q: call.trace }) }, "This call"),
        call.count > 1 && (kinds
          ? h("a", { href: href({ page: "calls", kind: call.kind }) }, `${number(call.count)}${call.more ? "+" : ""} like this`)
          : `the last of ${number(call.count)}`))),
    call.before && h("p.before", "Before it opened: ", call.before),
    h("div.facts", hop(call.service, call.target), call.request && code(call.request),
      call.command !== call.target && h("span", call.command), call.duration >= 0.05 && h("span", `took ${duration(call.duration)}`)),
    call.attempts.length > 0 && attempts(call),
    full && h("dl.pairs.inline", [["Caller", call.instance], ["Trace", call.trace], ["Error", call.error]].map(([key, value]) =>
      value && h("div", { key }, h("dt", key), h("dd", value)))));
}));

function attempts(call) {
  const last = Math.max(call.duration, ...call.attempts.map((a) => a.from + a.duration), 0.001);
  // A deadline far beyond the attempts would squeeze them into a sliver.
  const near = call.deadline > 0 && call.deadline < 20 * last;
  const rows = call.attempts.map((a) => ({
    label: [h("b", a.role), " ", code(a.addr)],
    bars: [{ from: a.from, to: a.from + a.duration, kind: a.level }],
    note: `${a.outcome}, ${duration(a.duration)}`,
    level: a.level,
  }));
  const deadline = `deadline ${duration(call.deadline)}`;
  return near ? timeline(rows, Math.max(last, call.deadline) * 1.02, { at: call.deadline, label: deadline }) : timeline(rows, last, null, call.deadline > 0 && deadline);
}
