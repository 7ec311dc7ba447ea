// What operators have changed.

import { get } from "../api.js";
import { h } from "../dom.js";
import { badge, card, heading, older, table, when } from "../parts.js";

export const title = "Operator log";

export async function list({ values }) {
  const page = await get("actions", values);
  return [heading(title), card(null, table(page.items, {
    "At": (a) => when(a.at),
    "Operator": (a) => a.operator,
    "Request": (a) => h("code", `${a.method} ${a.path}`),
    "Subject": (a) => h("small.clip", { title: a.subject }, a.subject),
    "Answer": (a) => badge(a.status && a.status < 400 ? "done" : "failed", a.status ?? "none"),
  }), older("log", values, page.next))];
}
