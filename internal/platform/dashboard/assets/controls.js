// The demo's controls, which break and mend the shop.

import { h } from "./dom.js";
import { href } from "./route.js";
import { mark } from "./icons.js";
import { code } from "./widgets.js";

const modes = [["heal", "Healthy"], ["slow", "Slow"], ["fail", "Failing"], ["kill", "Killed"]];
const switches = [["old", "Off"], ["new", "On"], ["broken", "A typo"]];

export function controls({ demo, totals }, refusal, send) {
  const choice = (label, path, options, chosen) => h("div.choice", { role: "group", "aria-label": label },
    options.map(([value, words]) => h("button", {
      "data-control": `${path}/${value}`, class: value, "aria-pressed": String(value === chosen), onclick: () => send(`${path}/${value}`),
    }, words)));
  const [step, hint, next] = guide(demo, totals);
  return h("aside.demo", { "aria-label": "Demo controls" },
    h("section.card.guide",
      h("h2", "Watch a breaker work"),
      h("ol.steps", ["Break", "Opens", "Heal", "Closes"].map((name, i) => h("li", { class: i < step && "done", "aria-current": i === step && "step" }, name))),
      h("p.hint", { "aria-live": "polite" }, hint),
      // The second click of a double click would find the opposite action here.
      h("button.primary", { id: "next", onclick: (event) => event.detail < 2 && send(`instances/all/${next}`) }, next === "slow" ? "Slow all three user centres" : "Heal all three"),
      refusal && h("p.refusal", { role: "alert" }, mark("bad"), refusal),
      customers(demo.answers)),
    h("section.card",
      h("h2", "User centres"),
      demo.instances.map((instance, i) => h("div.control",
        h("div.caption", { title: instance.addr }, h("b", `#${i + 1}`), code(instance.addr.replace(/.*:/, ":"))),
        choice(`User centre ${i + 1}`, `instances/${i + 1}`, modes, instance.mode))),
      h("p.detail", "Break just one, and retries hide it.")),
    h("section.card",
      h("h2", "New coupon recommender"),
      choice("New coupon recommender", "coupons", switches, demo.coupons),
      demo.couponRefusal && h("p.refusal", { id: "refused", role: "alert" }, mark("warn"),
        h("span", "shop-business refused the typo and kept its last setting. ", h("a", { href: href({ page: "config" }) }, "See why"), ".")),
      h("p.detail", { id: "offer" }, demo.offer ? [`A basket of 200 gets `, h("b", `${demo.offer.percentOff}% off`), ` from the ${demo.offer.recommender} one. `] : "",
        !demo.couponRefusal && ["The switch travels by ", h("a", { href: href({ page: "config" }) }, "config server and bus"), "."])));
}

// guide returns the step that the shop is at, what to say of it, and what to do next.
function guide({ instances }, { open }) {
  const broken = instances.filter((i) => i.mode !== "heal").length;
  if (broken === 0 && open) return [3, "Within five seconds the breaker lets one trial call through. When that succeeds, it closes.", "slow"];
  if (open) return [2, "Open. Customers now get the fallback at once, and the user centres get a rest.", "heal"];
  if (broken === instances.length) return [1, "Calls are failing. The breaker opens when half of those in the last ten seconds have.", "heal"];
  if (broken) return [0, "Callers steer around a sick instance, so the breaker stays closed. It takes all three.", "slow"];
  return [0, "The breaker is closed, and ten customers a second reach the shop. Give them some trouble.", "slow"];
}

function customers(answers) {
  const kinds = ["real", "fallback", "error"];
  return h("div.customers",
    h("h3", "What the latest customers got"),
    h("div.answers", { "aria-hidden": "true" }, answers.map((kind) => h("i", { class: kind }))),
    h("div.legend", kinds.map((kind) => h("span.key", { class: kind }, `${answers.filter((a) => a === kind).length} ${kind}`))));
}
