// Asks the server for the current view, one request at a time, so that a slow
// page or network falls behind without queueing anything.

const REQUEST_TIMEOUT = 8000;

export async function request(path, options) {
  // Not relative to the document, whose address may hold a user name and password.
  const response = await fetch(new URL(path, location.origin + location.pathname), { cache: "no-store", ...options });
  if (!response.ok) throw new Refusal((await response.text()).trim().slice(0, 500) || `status ${response.status}`);
  return response;
}

class Refusal extends Error {}

export const reason = (error) => (error instanceof Refusal ? error.message : "");

export const post = (path) => request(path, { method: "POST" });

export class Feed {
  paused = false;
  #timer;
  #asking;

  // query returns what to ask for. onView and onError get each outcome.
  constructor(query, onView, onError) {
    Object.assign(this, { query, onView, onError });
    document.addEventListener("visibilitychange", () => this.#resume());
  }

  // ask drops any request under way and makes a new one, even while paused.
  async ask() {
    clearTimeout(this.#timer);
    this.#asking?.abort();
    const asking = (this.#asking = new AbortController());
    const signal = AbortSignal.any([asking.signal, AbortSignal.timeout(REQUEST_TIMEOUT)]);
    const route = this.query();
    let view, failure;
    try {
      view = await (await request(`api/view?${new URLSearchParams(route)}`, { signal })).json();
      if (view.hasDemo) view.demo = await (await request("api/demo", { signal })).json();
    } catch (error) {
      failure = error;
    }
    if (asking.signal.aborted) return;
    this.#timer = setTimeout(() => this.#resume(), failure ? 2000 : Math.min(view.step, 5000));
    if (failure) this.onError(failure);
    else this.onView(view, route);
  }

  pause(paused) {
    this.paused = paused;
    if (paused) this.#asking?.abort();
    else this.ask();
  }

  #resume() {
    if (!this.paused && !document.hidden) this.ask();
  }
}
