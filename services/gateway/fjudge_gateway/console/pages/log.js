// The log of the requests in which an operator changed something.

import { get } from "../api.js";
import { badge, card, heading, link, nextPageLink, table, timestamp } from "../components.js";
import { h } from "../dom.js";

export const title = "Operator log";

// An action has no status while it is carried out, or if the gateway died before it responded.
function statusBadge({ status }) {
  if (!status) return badge("failed", "no response");
  return badge(status < 400 ? "done" : "failed", status);
}

// Show what an action was about: as a link if it has a page, and with its name if it is a token.
function subjectCell({ path, subject }, tokenNames) {
  const [, collection, id] = path.match(/^\/api\/v1\/([^/]+)(?:\/([^/]+))?/) ?? [];
  if (id?.includes("_") && ["submissions", "runs", "episodes", "rejudges"].includes(collection)) {
    return [link(collection, id), h("small.line", subject.replace(id, ""))];
  }
  if (collection === "problems") return link("problems", subject);
  return [collection === "tokens" && tokenNames.get(id), h("small.line", subject || id)];
}

async function fetchTokenName(id) {
  const { items } = await get("filter-values/token", { text: id, closest: true });
  return items.find((token) => token.value === id)?.label;
}

export async function renderList({ params, keepRefreshing, cached }) {
  const page = await get("actions", params);
  const tokenIds = new Set(page.items.flatMap(({ path }) => path.match(/(?<=^\/api\/v1\/tokens\/)tok_\w+/) ?? []));
  const tokenNames = new Map(await Promise.all([...tokenIds].map(async (id) =>
    [id, await cached(id, () => fetchTokenName(id))])));
  keepRefreshing();
  const rows = page.items.map((action) => ({ ...action, id: `${action.at} ${action.path}` }));
  const actions = table(rows, {
    "Time": (action) => timestamp(action.at),
    "Operator": (action) => action.operator,
    "Request": (action) => h("code", `${action.method} ${action.path}`),
    "Subject": (action) => subjectCell(action, tokenNames),
    "HTTP status": statusBadge,
  });
  return [heading(title), card(null, actions, nextPageLink("log", params, page.next))];
}
