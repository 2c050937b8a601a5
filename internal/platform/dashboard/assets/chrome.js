// What surrounds every page: the header, and notices about the data itself.

import { h } from "./dom.js";
import { clock, number, span } from "./format.js";
import { href } from "./route.js";
import { icon, mark } from "./icons.js";
import { pages } from "./pages.js";

export function header({ view, lost }, at, paused, actions) {
  const [status, words] = connection(view, lost, paused);
  const here = at.page === "service" ? "services" : at.page;
  const tabs = Object.entries(pages).filter(([, page]) => !page.hidden?.(view));
  return h("header.top",
    h("a.brand", { href: href({ page: "overview" }) }, h("img", { src: "icon.svg", alt: "", width: 24, height: 24 }), "virga"),
    h("nav", { "aria-label": "Pages" }, tabs.map(([name, page]) => {
      const alerts = view && page.alerts?.(view.totals);
      return h("a", { key: name, href: href({ page: name }), "aria-current": name === here && "page" },
        page.title, alerts > 0 && h("span.alerts", number(alerts), h("span.spoken", " need attention")));
    })),
    h("div.tools",
      h("span.connection", { class: status, role: "status", title: view && `Each instance is asked every ${span(view.round)}` }, words),
      h("button.tool", { id: "pause", onclick: actions.togglePause, title: paused ? "Resume updates" : "Pause updates" }, icon(paused ? "play" : "pause")),
      h("button.tool", { id: "theme", onclick: actions.toggleTheme, title: "Switch between light and dark" }, icon("theme"))));
}

function connection(view, lost, paused) {
  if (lost) return ["lost", "Disconnected"];
  if (paused) return ["paused", "Paused"];
  if (!view) return ["paused", "Connecting"];
  return view.registry.error ? ["lost", "No registry"] : ["live", "Live"];
}

export function banners({ view, lost, received }, paused) {
  const banner = (level, title, ...text) => h("p.banner", { key: title, class: level }, mark(level), h("span", h("strong", title), " ", text));
  const asOf = view && `What you see is from ${clock(received)}. `;
  let notice;
  if (lost) {
    notice = banner("bad", lost.reason ? `The dashboard refuses: ${lost.reason}.` : "The dashboard does not answer.", asOf, !paused && "Trying again…");
  } else if (paused) {
    notice = banner("unknown", "Paused.", asOf);
  } else if (view?.registry.error && view.totals.instances > 0) {
    notice = banner("warn", "The registry does not answer.", "These are the instances that it last listed. ", h("span.detail", view.registry.error));
  }
  return h("div.banners", { role: "alert" }, notice);
}
