// One service's API, in Swagger UI. It is a page of its own: api.html?service=NAME.

import { h, render } from "./dom.js";
import { reason, request } from "./feed.js";
import { href } from "./route.js";
import { mark } from "./icons.js";
import { empty } from "./widgets.js";

const service = new URLSearchParams(location.search).get("service") ?? "";
const query = new URLSearchParams({ service });
const state = {
  base: "", // the address of the instance that gave the document
  token: "",
  notice: "", // about the last request that was tried
  failure: "", // why there is no document
};

const explain = (error) => reason(error) || "The dashboard does not answer.";

function update(changes) {
  Object.assign(state, changes);
  render(document.getElementById("app"), [
    h("header.top",
      h("a.brand", { href: "./" }, h("img", { src: "icon.svg", alt: "", width: 24, height: 24 }), "virga"),
      h("nav", { "aria-label": "Pages" },
        h("a", { href: `./${href({ page: "service", service })}` }, service),
        h("a", { href: "", "aria-current": "page" }, "API")),
      state.base && h("label.token", "Bearer token",
        h("input", { id: "token", type: "password", autocomplete: "off", oninput: (event) => (state.token = event.target.value) }))),
    h("div", { role: "alert" }, state.notice && h("p.banner.warn", mark("warn"), state.notice)),
    !state.base && (state.failure ? empty(`There is no API to show for ${service}`, state.failure) : empty("Asking the service…")),
  ]);
}

// sendThroughDashboard takes the place of fetch in Swagger UI.
async function sendThroughDashboard(url, { method, headers, body }) {
  if (!url.startsWith(`${state.base}/`)) throw new Error("Requests go only to the service.");
  // Request encodes a form. It is not given the headers, since it would drop Cookie.
  const encoded = new Request(location.origin, { method: "POST", body });
  const header = Object.fromEntries([...encoded.headers, ...new Headers(headers)]);
  const bytes = new Uint8Array(await encoded.arrayBuffer());
  const tried = { method, target: url.slice(state.base.length), header, body: btoa(Array.from(bytes, (b) => String.fromCharCode(b)).join("")) };
  let answer;
  try {
    answer = await (await request(`api/try?${query}`, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(tried) })).json();
  } catch (error) {
    update({ notice: explain(error) });
    throw new Error(state.notice);
  }
  update({ notice: answer.note });
  const content = new Blob([Uint8Array.from(atob(answer.body ?? ""), (c) => c.charCodeAt(0))]);
  return {
    url, status: answer.status, statusText: "", ok: answer.status < 300,
    headers: new Headers(Object.entries(answer.header).flatMap(([name, values]) => values.map((value) => [name, value.replace(/[^\0-\xff]/gu, encodeURI)]))),
    text: () => content.text(),
    blob: async () => content,
  };
}

function intercept(req) {
  if (req.loadSpec) throw new Error("References to other documents are not followed.");
  const token = state.token.trim().replace(/^bearer\s+/i, "");
  if (token) req.headers.Authorization = `Bearer ${token}`;
  return Object.assign(req, { userFetch: sendThroughDashboard });
}

// localize removes the addresses to which a document would have requests sent.
function localize(spec, base) {
  for (const item of Object.values(spec.paths ?? {})) {
    for (const part of [item, ...Object.values(item ?? {})]) delete part?.servers;
  }
  const schemes = spec.components?.securitySchemes ?? {};
  for (const [name, scheme] of Object.entries(schemes)) {
    if (["oauth2", "openIdConnect"].includes(scheme?.type)) schemes[name] = { type: "http", scheme: "bearer", description: scheme.description };
  }
  return { ...spec, servers: [{ url: base }] };
}

// Swagger UI would turn descriptions into markup and show images, both of which the content policy forbids.
const textOnly = ({ React }) => {
  const text = () => ({ source }) => (typeof source === "string" && source ? React.createElement("div", { className: "prose" }, source.trim()) : null);
  const imageAsFile = (Body) => (props) =>
    React.createElement(Body, /^(image|audio)\//i.test(props.contentType) ? { ...props, contentType: "application/octet-stream" } : props);
  return { wrapComponents: { Markdown: text, JSONSchema202012KeywordDescription: () => ({ schema }) => text()({ source: schema?.description }), responseBody: imageAsFile } };
};

document.title = `${service} API · virga`;
update({});
try {
  const api = await (await request(`api/openapi?${query}`)).json();
  update({ base: api.base });
  SwaggerUIBundle({
    domNode: document.getElementById("operations"), spec: localize(api.document, api.base), plugins: [textOnly],
    requestInterceptor: intercept, tryItOutEnabled: true, displayRequestDuration: true, validatorUrl: null,
  });
} catch (error) {
  update({ base: "", failure: explain(error) });
}
