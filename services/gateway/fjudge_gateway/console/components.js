// The building blocks that the pages share: badges, links, cards and tables.

import { queryString } from "./api.js";
import { h } from "./dom.js";
import { shortId } from "./format.js";

// The states and verdicts that get each colour of console.css. All others, such as wrong_answer, get "wrong".
const TONES = {
  good: ["accepted", "done", "ready", "pass", "passed", "open", "final_named", "applied"],
  caution: ["partial", "lacking", "draining", "stored_final", "warning", "faults"],
  busy: ["queued", "running", "preparing", "waiting", "sent", "starting", "judging", "checking"],
  bad: ["error", "broken", "failed", "fail", "checker_failed", "void"],
  muted: ["cancelled", "closed", "not_run", "not_generated", "discarded", "unchecked"],
};
const MAX_TEXT_LENGTH = 200_000;

// Show a state or a verdict in its colour. `label` replaces the text.
export function badge(state, label = state?.replaceAll("_", " ")) {
  const tone = Object.keys(TONES).find((name) => TONES[name].includes(state)) ?? "wrong";
  return state && h(`span.badge.${tone}`, label);
}

// Show an episode's network access. The open network stands out, because an agent could fetch the tests from it.
export function networkBadge(access) {
  if (access === "open") return h("span.badge.bad", { title: "The agent could have fetched the tests" }, "open network");
  return access && h("span.badge.muted", access === "none" ? "no network" : access);
}

const breakableAtSlashes = (text) => text.split(/(?<=\/)/).map((part, index) => [index > 0 && h("wbr"), part]);

// Link to one item of a page. Nothing is shown if there is no id.
export const link = (page, id, label) =>
  id && h("a", { href: `#/${page}/${encodeURIComponent(id)}` }, label ?? breakableAtSlashes(id));
export const idLink = (page, id) => id && link(page, id, h("code.id", shortId(id)));
export const submissionsLink = (params, label = "See its submissions") =>
  h("a", { href: `#/submissions${queryString(params)}` }, label);

// Show a timestamp in local time. The Swedish locale writes it as YYYY-MM-DD HH:MM:SS.
export const timestamp = (time) => time && h("time", { title: time }, new Date(time).toLocaleString("sv"));

export const brand = () => h("div.brand", h("img", { src: "/console/logo.svg", alt: "" }), "Frontier Judge");
export const heading = (title, ...aside) => h("header.page", h("h1", title), h("div.aside", aside));
export const card = (title, ...content) => h("section.card", title && h("h2", title), content);
export const notice = (tone, ...content) => h(`div.notice.${tone}`, content);
export const collapsible = (title, ...content) => h("details", h("summary", title), content);

// Show a string as preformatted text, and any other value as JSON. Very long text is truncated.
export function textBlock(content) {
  if (!content) return content;
  const text = typeof content === "string" ? content : JSON.stringify(content, null, 2);
  return h("pre", text.slice(0, MAX_TEXT_LENGTH), text.length > MAX_TEXT_LENGTH && "\n[truncated]");
}

// Show labelled values, leaving out the empty ones.
export function definitionList(values) {
  const nonEmpty = Object.entries(values).filter(([, value]) => value || value === 0);
  return h("dl", nonEmpty.map(([label, value]) => h("div", h("dt", label), h("dd", {}, value))));
}

// Show rows as a table. `columns` maps each header to a function from (row, index) to the cell's content.
// A header that starts with # marks a column of numbers, which is aligned to the right.
// Headers that come from data are given as a list of [header, function] instead, and are shown as they are.
// A row with an `id` keeps its elements when it moves. On a narrow screen, each row becomes a list of labelled values.
export function table(rows, columns, emptyMessage = "Nothing to show.") {
  if (!rows.length) return h("p.empty", emptyMessage);
  const described = Array.isArray(columns)
    ? columns.map(([label, content]) => ({ label, content, style: ".given" }))
    : Object.entries(columns).map(([header, content]) =>
      ({ label: header.replace(/^#/, ""), content, style: header.startsWith("#") ? ".number" : "" }));
  const head = h("tr", described.map(({ label, style }) => h(`th${style}`, label)));
  const body = rows.map((row, index) => h("tr", { key: row.id }, described.map(({ label, content, style }) =>
    h(`td${style}`, { "data-label": label }, content(row, index)))));
  return h("div.scroll", h("table.rows", h("thead", head), h("tbody", body)));
}

// Link to the next page of a listing, if there is one.
export function nextPageLink(page, params, cursor, label = "Older →") {
  return cursor && h("a.more", { href: `#/${page}${queryString({ ...params, cursor })}` }, label);
}
