// The address of a view: #/page?service=...&q=...

export function current() {
  const [path, ...query] = location.hash.slice(2).split("?");
  const params = new URLSearchParams(query.join("?"));
  const get = (name) => params.get(name) ?? "";
  return { page: path || "overview", service: get("service"), kind: get("kind"), q: get("q"), limit: get("limit") };
}

export function href({ page, ...params }) {
  const query = new URLSearchParams(Object.entries(params).filter(([, value]) => value)).toString();
  return `#/${page}${query && "?"}${query}`;
}

// refine changes the view in place, leaving no step for the Back button.
export function refine(changes) {
  location.replace(href({ ...current(), ...changes }));
}
