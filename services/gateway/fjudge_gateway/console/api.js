// Requests to the gateway's API, and the operator's token, which is kept until the browser tab is closed.

const TOKEN_KEY = "fjudge-token";
const REASON_KEY = "fjudge-signed-out";
const RESPONSE_TIMEOUT_MS = 120_000;

// A request failed. `status` is 0 if the gateway did not respond.
export class ApiError extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

export const session = {
  get token() { return sessionStorage.getItem(TOKEN_KEY); },

  // Keep a token if it is an operator's, and otherwise throw an ApiError. Only operators may list the workers.
  async open(token) {
    if (/[^ -~]/.test(token)) throw new ApiError(401, "a token has only ASCII letters, digits and signs");
    await send("GET", "workers", { token });
    sessionStorage.setItem(TOKEN_KEY, token);
  },

  // Forget the token. Loading the console anew also drops all that was fetched with it, and any request under way.
  close(reason) {
    sessionStorage.removeItem(TOKEN_KEY);
    if (reason) sessionStorage.setItem(REASON_KEY, reason);
    document.body.replaceChildren();
    location.reload();
  },

  // Return, once, why the gateway ended the last session.
  takeReason() {
    const reason = sessionStorage.getItem(REASON_KEY);
    sessionStorage.removeItem(REASON_KEY);
    return reason;
  },
};

// A template tag that escapes each value as one segment of a URL path: path`runs/${id}`.
export const path = (parts, ...values) => String.raw({ raw: parts }, ...values.map(encodeURIComponent));

// Escape a name that stands for several segments of a path, such as a problem's id.
export const segments = (name) => name.split("/").map(encodeURIComponent).join("/");

// Return "?name=value&..." for the parameters that have a value, or "" if none has.
export function queryString(params) {
  const nonEmpty = Object.entries(params).filter(([, value]) => value);
  return nonEmpty.length ? `?${new URLSearchParams(nonEmpty)}` : "";
}

async function send(method, route, { token, params = {}, body }) {
  const headers = { Authorization: `Bearer ${token}`, ...(body && { "Content-Type": "application/json" }) };
  const stop = new AbortController();
  const timer = setTimeout(() => stop.abort(), RESPONSE_TIMEOUT_MS);
  const options = { method, headers, body: body && JSON.stringify(body), cache: "no-store", signal: stop.signal };
  const response = await fetch(`/api/v1/${route}${queryString(params)}`, options)
    .catch(() => { throw new ApiError(0, "the gateway did not respond"); })
    .finally(() => clearTimeout(timer));
  if (response.ok) return response;
  const error = await response.json().catch(() => ({}));
  throw new ApiError(response.status, error.detail ?? `the gateway responded with status ${response.status}`);
}

// Send a request to a route under /api/v1/. Return the response, or throw an ApiError.
async function request(method, route, options) {
  try {
    return await send(method, route, { token: session.token, ...options });
  } catch (error) {
    if (error.status === 401 && session.token) session.close(error.message);
    throw error;
  }
}

function brokenOff() {
  throw new ApiError(0, "the gateway's response broke off");
}

export const get = async (route, params) => (await request("GET", route, { params })).json().catch(brokenOff);
export const getBlob = async (route, params) => (await request("GET", route, { params })).blob().catch(brokenOff);

// Return the response's JSON, or null if it has no body.
export async function post(route, body) {
  const text = await (await request("POST", route, { body })).text().catch(brokenOff);
  return text ? JSON.parse(text) : null;
}

// Return the items of every page of a listing.
export async function getAll(route) {
  const items = [];
  let cursor = "";
  while (cursor !== null) {
    const page = await get(route, { limit: 1000, cursor });
    items.push(...page.items);
    cursor = page.next;
  }
  return items;
}
