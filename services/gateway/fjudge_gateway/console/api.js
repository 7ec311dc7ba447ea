// Calls to the gateway. The token lasts as long as the tab.

const KEY = "fjudge-token";

export const session = {
  get token() { return sessionStorage.getItem(KEY); },
  open: (token) => sessionStorage.setItem(KEY, token),
  close: () => sessionStorage.removeItem(KEY),
};

export class Refusal extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

// A template tag that keeps each value within its own part of a path.
export const path = (parts, ...values) => String.raw({ raw: parts }, ...values.map(encodeURIComponent));

export function query(values) {
  const text = new URLSearchParams(Object.entries(values).filter(([, value]) => value)).toString();
  return text && `?${text}`;
}

export async function send(method, place, values = {}) {
  const headers = { Authorization: `Bearer ${session.token}` };
  const answer = await fetch(`/api/v1/${place}${query(values)}`, { method, headers, cache: "no-store" });
  if (answer.ok) return answer;
  const refusal = await answer.json().catch(() => ({ detail: `the gateway answered ${answer.status}` }));
  throw new Refusal(answer.status, refusal.detail);
}

export const get = async (place, values) => (await send("GET", place, values)).json();
export const post = (place) => send("POST", place);

export async function all(place) {
  const items = [];
  for (let cursor = ""; cursor !== null;) {
    const page = await get(place, { limit: 1000, cursor });
    items.push(...page.items);
    cursor = page.next;
  }
  return items;
}
