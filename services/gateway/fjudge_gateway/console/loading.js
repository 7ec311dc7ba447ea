// Loads a page, loads it again while it asks for that, and keeps track of how fresh its content is.
//
// A page is an async function that returns its content. It takes:
//   id, params                    from the URL, #/PAGE/ID?PARAMS
//   keepRefreshing(ms)            asks to be loaded again after a pause, which is 2 s by default
//   cached(name, load, maxAgeMs)  returns what `load()` gave earlier at this URL, or else calls it
// A page that fails just throws. Its last content stays, marked as stale, and it is tried again unless it was refused.

import { ApiError } from "./api.js";

const REFRESH_MS = 2000;
const OVERDUE_MS = 5000; // content stops counting as live once its refresh has taken this long

// The loading of one URL. `onChange` is called whenever one of the public fields has changed.
export class Visit {
  content = null;
  loadedAt = null; // null until the first load has succeeded
  error = null; // of the latest load
  isOverdue = false;
  refreshMs = null; // null if the page does not refresh by itself

  #page;
  #onChange;
  #cache = new Map();
  #latestLoad = 0; // loads are numbered, so that a slow one cannot overwrite a later one
  #timer;

  constructor(page, onChange) {
    this.#page = page;
    this.#onChange = onChange;
  }

  // Load the page now, with nothing cached.
  reload() {
    this.#cache.clear();
    return this.#load();
  }

  stop() {
    this.#latestLoad++;
    clearTimeout(this.#timer);
  }

  async #load() {
    this.stop();
    const thisLoad = this.#latestLoad;
    this.#timer = setTimeout(() => this.#update({ isOverdue: true }), OVERDUE_MS);
    let refreshMs = null;
    let outcome;
    try {
      const keepRefreshing = (ms = REFRESH_MS) => { refreshMs = ms; };
      const content = await this.#page({ keepRefreshing, cached: this.#cached.bind(this) });
      outcome = { content, loadedAt: new Date(), error: null, refreshMs };
    } catch (error) {
      if (!(error instanceof ApiError)) reportError(error); // a bug in the console
      const mayPass = error.status === 0 || error.status === 429 || error.status >= 500;
      outcome = { error, refreshMs: mayPass ? REFRESH_MS : null };
    }
    if (thisLoad !== this.#latestLoad) return;
    clearTimeout(this.#timer);
    if (outcome.refreshMs) this.#timer = setTimeout(() => this.#load(), outcome.refreshMs);
    this.#update({ ...outcome, isOverdue: false });
  }

  async #cached(name, load, maxAgeMs = Infinity) {
    const entry = this.#cache.get(name);
    if (entry && Date.now() - entry.time < maxAgeMs) return entry.value;
    const value = await load();
    this.#cache.set(name, { value, time: Date.now() });
    return value;
  }

  #update(fields) {
    Object.assign(this, fields);
    this.#onChange();
  }
}
