// The parts that pages are made of.

import { h } from "./dom.js";
import { number } from "./format.js";
import { href, refine } from "./route.js";
import { icon, mark } from "./icons.js";

export const badge = (level, text) => h("span.badge", { class: level }, mark(level), text);

export const chip = (text, level) => h("span.chip", { class: level }, text);

export const code = (text) => h("code", text);

export const serviceLink = (name) => h("a.name", { href: href({ page: "service", service: name }) }, name);

export const apiLink = (service) => h("a", { href: `api.html?${new URLSearchParams({ service })}` }, "API");

export const hop = (from, to) => h("span.hop", serviceLink(from), to && [icon("arrow"), h("span.spoken", " calls "), serviceLink(to)]);

export const empty = (title, ...hint) => h("div.empty", h("strong", title), hint.length > 0 && h("p", hint));

export const noMatch = (at) => at.q && empty("Nothing matches", "No row contains “", at.q, "”.");

export const card = (title, aside, ...content) =>
  h("section.card", { key: title }, h("header", h("h2", title), aside && h("div.aside", aside)), content);

export const stat = (label, value, note, level) =>
  h("div.stat", { key: label }, h("dt", label), h("dd", { class: level }, value, note && h("small", " ", note)));

// heading opens a page, with a filter if it is given a placeholder for one.
export function heading(title, about, at, placeholder) {
  return h("div.heading",
    h("div", h("h1", title), h("p", about)),
    placeholder && filter(at, placeholder));
}

export const filter = (at, placeholder) => h("input", {
  type: "search", value: at.q, placeholder, "aria-label": placeholder, "aria-keyshortcuts": "/", spellcheck: "false",
  oninput: (event) => refine({ q: event.target.value, limit: "" }),
});

// table draws a row for each item. A column is [title, cell, class].
export function table(items, keyOf, columns) {
  return h("table",
    h("thead", h("tr", columns.map(([title, , kind]) => h("th", { scope: "col", class: kind }, title)))),
    h("tbody", items.map((item) =>
      h("tr", { key: keyOf(item) }, columns.map(([title, cell, kind]) => h("td", { class: kind, "data-label": title }, cell(item)))))));
}

// more offers the rest of a list that the server has cut short.
export function more({ items, total, full }) {
  return total > items.length && h("footer.more", `Showing ${number(items.length)} of ${number(total)}`,
    full ? ". Use the filter to find the rest." : h("button", { onclick: () => refine({ limit: String(2 * items.length) }) }, "Show more"));
}

// unseenCard lists the services that a page should cover, and cannot.
export const unseenCard = ({ items, total }) => total > 0 && card("Not shown here", total > items.length && `${number(items.length)} of ${number(total)}`,
  h("ul.unseen", items.map((u) => h("li", { key: u.service }, mark("unknown"), h("div", serviceLink(u.service), h("div.detail", u.why))))));

// seeAll links from an excerpt to the whole list.
export const seeAll = ({ items, total }, to) => total > items.length && h("a", { href: href(to) }, `All ${number(total)}`);
