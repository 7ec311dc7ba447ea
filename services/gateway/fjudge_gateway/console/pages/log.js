// The log of the requests in which an operator changed something.

import { get } from "../api.js";
import { badge, card, heading, nextPageLink, table, timestamp } from "../components.js";
import { h } from "../dom.js";

export const title = "Operator log";

// An action has no status if the gateway died before it responded.
function statusBadge({ status }) {
  if (!status) return badge("failed", "no response");
  return badge(status < 400 ? "done" : "failed", status);
}

export async function renderList({ params }) {
  const page = await get("actions", params);
  const actions = table(page.items, {
    "Time": (action) => timestamp(action.at),
    "Operator": (action) => action.operator,
    "Request": (action) => h("code", `${action.method} ${action.path}`),
    "Subject": (action) => h("small", action.subject),
    "HTTP status": statusBadge,
  });
  return [heading(title), card(null, actions, nextPageLink("log", params, page.next))];
}
