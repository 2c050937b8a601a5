// Holds the page's state, and draws it whenever that changes.

import { h, render } from "./dom.js";
import { Feed, post, reason } from "./feed.js";
import * as route from "./route.js";
import { header, banners } from "./chrome.js";
import { pageOf } from "./pages.js";
import { controls } from "./controls.js";
import { empty } from "./widgets.js";

const root = document.getElementById("app");
const state = {
  view: null, // the last answer,
  shown: null, // the route that it was for,
  received: 0, // and when it came
  lost: null, // why there has been no newer one
  refusal: "", // why the last demo control failed
};

// scrolled holds how far down each view was left, for the Back button.
const scrolled = new Map();

const sameSubject = (a, b) => a.page === b.page && a.service === b.service && a.kind === b.kind;

const feed = new Feed(route.current, (view, asked) => {
  const same = state.shown && route.href(state.shown) === route.href(asked);
  // Single calls arrive too fast to read, so their list waits for its reader.
  if (same && view.calls && root.querySelector(".holds:is(:hover, :focus-within)")) {
    Object.assign(view, { calls: state.view.calls, held: true });
  }
  const arrived = state.shown && !sameSubject(state.shown, asked);
  Object.assign(state, { view, shown: asked, received: Date.now(), lost: null });
  draw();
  if (arrived) {
    scrollTo(0, (history.state?.seen && scrolled.get(route.href(asked))) || 0);
    if (!document.activeElement.closest("nav")) root.querySelector("main").focus({ preventScroll: true });
  }
  if (!history.state) history.replaceState({ seen: true }, "");
}, (error) => {
  state.lost = { reason: reason(error) };
  draw();
});

const actions = {
  togglePause() {
    feed.pause(!feed.paused);
    draw();
  },
  toggleTheme() {
    const html = document.documentElement;
    const dark = html.dataset.theme ? html.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    localStorage.setItem("virga-theme", (html.dataset.theme = dark ? "light" : "dark"));
  },
  async control(path) {
    try {
      await post(`api/demo/${path}`);
      state.refusal = "";
    } catch (error) {
      state.refusal = reason(error) || "The demo did not answer.";
    }
    feed.pause(false);
  },
};

function draw() {
  const began = performance.now();
  const { view, shown, lost } = state;
  const wanted = route.current();
  // What is typed in a filter shows at once; another page shows when its data has come.
  const at = !shown || sameSubject(shown, wanted) ? wanted : shown;
  const page = pageOf(at.page);
  const trouble = view?.totals.problems && !lost ? `(${view.totals.problems}) ` : "";
  document.title = `${trouble}${at.service || page.title} · virga`;
  render(root, [
    h("button.skip", { onclick: () => root.querySelector("main").focus() }, "Skip to content"),
    header(state, at, feed.paused, actions),
    banners(state, feed.paused),
    h("div.frame", { class: lost && view && "stale" },
      view?.demo && controls(view, state.refusal, actions.control),
      h("main", { tabindex: -1 },
        h("div.page", { key: at.page },
          view ? page.draw(view, at) : empty(lost ? "Nothing to show" : "Connecting…")))),
  ]);
  performance.clearMeasures("draw");
  performance.measure("draw", { start: began });
}

history.scrollRestoration = "manual"; // the browser would scroll before the view has come
addEventListener("hashchange", () => {
  if (state.shown) scrolled.set(route.href(state.shown), scrollY);
  feed.ask();
});
addEventListener("keydown", (event) => {
  if (event.target.matches("input") || event.ctrlKey || event.metaKey || event.altKey) return;
  const filter = root.querySelector("input[type=search]");
  if (event.key === "/" && filter) {
    event.preventDefault();
    filter.focus();
  }
});

draw();
feed.ask();

// Last, since a browser that blocks storage throws here.
const theme = localStorage.getItem("virga-theme");
if (theme) document.documentElement.dataset.theme = theme;
