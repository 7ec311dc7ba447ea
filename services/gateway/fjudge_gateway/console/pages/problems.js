// Problems with their health, the worst first; and one with its statement.

import { all, get, query } from "../api.js";
import { filtered, h } from "../dom.js";
import { badge, bytes, card, facts, filters, heading, link, notice, span, table, text } from "../parts.js";
import { rows } from "./submissions.js";

export const title = "Problems";

const WORST_FIRST = ["broken", "faults", "lacking", "preparing", "ready"];

function withHealth(problem, faults) {
  const own = faults.items.find((each) => each.problem === problem.id);
  const told = own && `its own code failed on ${own.errors + own.scored} submissions, of which ${own.errors} got no score`;
  return { ...problem, health: own && problem.status === "ready" ? "faults" : problem.status, note: problem.message || told };
}

export async function health() {
  const [problems, faults] = await Promise.all([all("problems"), get("problem-faults")]);
  return problems.map((problem) => withHealth(problem, faults));
}

export async function list({ values }) {
  const matches = (p) => p.id.includes(values.name ?? "") && (!values.health || p.health === values.health);
  const problems = (await health()).filter(matches).sort((a, b) =>
    WORST_FIRST.indexOf(a.health) - WORST_FIRST.indexOf(b.health) || a.id.localeCompare(b.id, "en", { numeric: true }));
  return [heading(title, h("small", `${problems.length} shown`)), card(null,
    filters("problems", values, { name: null, health: ["", ...WORST_FIRST] }),
    table(problems, {
      "Problem": (p) => link("problems", p.id),
      "Health": (p) => badge(p.health),
      "Note": (p) => p.note,
      "Version": (p) => h("code", p.version.slice(0, 12)),
    }, "No problem matches."))];
}

function limit([name, value]) {
  const shown = name.endsWith("_ms") ? span(value / 1000) : name.endsWith("_bytes") ? bytes(value) : { true: "yes", false: "no" }[value] ?? value;
  return [name.replace(/_(ms|bytes)$/, ""), shown];
}

export async function one({ id }) {
  const own = `problems/${id.split("/").map(encodeURIComponent).join("/")}`;
  const [found, faults, statement, failures] = await Promise.all([
    get(own), get("problem-faults"), get(`${own}/-/statement`), get("submissions", { problem: id, problem_fault: "true", limit: 10 }),
  ]);
  const problem = withHealth(found, faults);
  return [
    heading(problem.id, badge(problem.health), h("a", { href: `#/submissions${query({ problem: id })}` }, "Its submissions")),
    problem.note && notice(problem.status === "broken" ? "bad" : "mild", problem.note),
    problem.detail && card("Cause", text(problem.detail)),
    card(null, facts({
      ...Object.fromEntries(Object.entries(problem.limits).map(limit)), ...problem.settings,
      feedback: problem.feedback, version: h("code", problem.version.slice(0, 12)),
    })),
    failures.items.length > 0 && card("Submissions on which it was at fault", rows(failures.items)),
    card(null, filtered(statement.html)),
  ];
}
