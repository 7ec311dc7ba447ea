// What the pages are made of.

import { query } from "./api.js";
import { h } from "./dom.js";

const TONES = {
  good: "accepted done ready pass open final_named",
  mild: "partial lacking draining stored_final warning faults",
  busy: "queued running preparing waiting sent starting judging",
  bad: "error broken failed fail checker_failed",
  quiet: "cancelled closed not_run not_generated",
};
const MOST_CHARACTERS = 200_000;

export function badge(word, text = word?.replaceAll("_", " ")) {
  const tone = Object.keys(TONES).find((name) => TONES[name].split(" ").includes(word)) ?? "wrong";
  return word && h(`span.badge.${tone}`, text);
}

export const link = (page, id, text = id) => id && h("a", { href: `#/${page}/${encodeURIComponent(id)}` }, text);
export const idLink = (page, id) => link(page, id, h("code", id?.slice(0, 12)));
export const figure = (value, digits = 6) => value == null ? "–" : String(Number(value.toPrecision(digits)));
export const bytes = (count) => `${figure(count / 2 ** 20, 4)} MiB`;
export const between = (from, to) => ((to ? new Date(to) : Date.now()) - new Date(from)) / 1000;
export const when = (time) => time && h("time", { title: time }, new Date(time).toLocaleString("sv"));

export function span(seconds) {
  if (seconds < 1) return `${Math.max(0, Math.round(seconds * 1000))} ms`;
  return seconds < 120 ? `${figure(seconds, 3)} s` : seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${figure(seconds / 3600, 2)} h`;
}

export const heading = (title, ...aside) => h("header.page", h("h1", title), h("div.aside", aside));
export const card = (title, ...content) => h("section.card", title && h("h2", title), content);
export const notice = (tone, ...content) => h(`div.notice.${tone}`, content);
export const fold = (title, ...content) => h("details", h("summary", title), content);

export function text(content) {
  const shown = typeof content === "string" ? content : JSON.stringify(content, null, 2);
  return content && h("pre", shown.slice(0, MOST_CHARACTERS), shown.length > MOST_CHARACTERS && "\n[cut]");
}

export function facts(values) {
  const given = Object.entries(values).filter(([, value]) => value || value === 0);
  return h("dl", given.map(([name, value]) => h("div", h("dt", name), h("dd", value))));
}

// `columns` maps each heading to its cell. A heading that starts with # is that of a column of numbers.
export function table(rows, columns, empty = "None.") {
  if (!rows.length) return h("p.empty", empty);
  const cells = (tag, content) => Object.entries(columns).map(([name, cell]) =>
    h(name.startsWith("#") ? `${tag}.number` : tag, content(name.replace(/^#/, ""), cell)));
  const body = rows.map((row, place) => h("tr", cells("td", (_, cell) => cell(row, place))));
  return h("div.scroll", h("table", h("thead", h("tr", cells("th", (name) => name))), h("tbody", body)));
}

// `fields` maps each parameter to its choices, or to null for free text.
export function filters(page, values, fields) {
  function apply(event) {
    event.preventDefault();
    location.hash = `#/${page}${query(Object.fromEntries(new FormData(event.currentTarget)))}`;
  }
  const inputs = Object.entries(fields).map(([name, choices]) => h("label", name.replace("_", " "), choices
    ? h("select", { name }, choices.map((choice) => h("option", { value: choice, selected: choice === values[name] }, choice || "any")))
    : h("input", { name, value: values[name], autocomplete: "off" })));
  return h("form.filters", { onsubmit: apply, onchange: apply }, inputs, h("button", "Filter"));
}

export const older = (page, values, next) => next && h("a.more", { href: `#/${page}${query({ ...values, cursor: next })}` }, "Older →");

export function action(label, question, act) {
  async function onclick() {
    if (!confirm(question)) return;
    await act().catch((error) => alert(error.message));
    dispatchEvent(new Event("refresh"));
  }
  return h("button", { type: "button", onclick }, label);
}

export function checks(rows) {
  return table(rows, {
    "Workload": (c) => c.workload,
    "Check": (c) => c.check,
    "#Candidate": (c) => figure(c.candidate),
    "#Reference": (c) => figure(c.reference),
    "#Margin": (c) => figure(c.margin),
    "Result": (c) => badge(c.passed ? "pass" : "fail"),
  });
}
