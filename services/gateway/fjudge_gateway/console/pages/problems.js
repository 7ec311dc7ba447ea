// The list of problems, least healthy first, and the page of one problem with its statement.

import { get, getAll, queryString, segments } from "../api.js";
import { badge, card, definitionList, heading, link, notice, table, textBlock } from "../components.js";
import { h, sanitize } from "../dom.js";
import { filterForm, known } from "../filters.js";
import { countOf, formatBytes, formatDuration, shortId } from "../format.js";
import { checkCard, checkSummary, hasVoidScores } from "./problem-check.js";
import { materialCards } from "./problem-materials.js";
import { submissionsTable } from "./submissions.js";

export const title = "Problems";

const REFRESH_MS = 10_000;
const HEALTH_WORST_FIRST = ["broken", "void", "faults", "lacking", "preparing", "ready"];

// Add `health` and `note` to a problem. Its health is its status, unless its scores are void, or it is ready but its code
// has failed.
function withHealth(problem, allFaults) {
  if (problem.status !== "broken" && hasVoidScores(problem)) {
    return { ...problem, health: "void", note: "its scores mean nothing, so leaderboards leave it out" };
  }
  const faults = allFaults.items.find((item) => item.problem === problem.id);
  if (!faults) return { ...problem, health: problem.status, note: problem.message };
  const submissions = countOf(faults.errors + faults.scored, "submission");
  const faultNote = `the problem's own code failed on ${submissions}, of which ${faults.errors} got no score`;
  return { ...problem, health: problem.status === "ready" ? "faults" : problem.status, note: problem.message || faultNote };
}

export async function fetchProblemsWithHealth() {
  const [problems, faults] = await Promise.all([getAll("problems"), get("problem-faults")]);
  return problems.map((problem) => withHealth(problem, faults));
}

function byHealthThenId(a, b) {
  const healthOrder = HEALTH_WORST_FIRST.indexOf(a.health) - HEALTH_WORST_FIRST.indexOf(b.health);
  return healthOrder || a.id.localeCompare(b.id, "en", { numeric: true });
}

export async function renderList({ params, keepRefreshing }) {
  const name = (params.name ?? "").toLowerCase();
  const matches = ({ id, health }) => id.toLowerCase().includes(name) && (!params.health || health === params.health);
  const problems = (await fetchProblemsWithHealth()).filter(matches).sort(byHealthThenId);
  keepRefreshing(REFRESH_MS);
  return [
    heading(title, h("small", `${problems.length} shown`)),
    card(null,
      filterForm("problems", params, { name: known("problem"), health: ["", ...HEALTH_WORST_FIRST] }),
      table(problems, {
        "Problem": (problem) => link("problems", problem.id),
        "Health": (problem) => badge(problem.health),
        "Check": checkSummary,
        "Note": (problem) => problem.note,
        "Version": (problem) => h("code.id", shortId(problem.version)),
      }, "No problems match.")),
  ];
}

// Return a limit's label and text. The end of its name gives its unit.
function formatLimit([name, value]) {
  const label = name.replace(/_(ms|bytes)$/, "");
  if (name.endsWith("_ms")) return [label, formatDuration(value / 1000)];
  if (name.endsWith("_bytes")) return [label, formatBytes(value)];
  if (typeof value === "boolean") return [label, value ? "yes" : "no"];
  return [label, value];
}

export async function renderDetail({ id, keepRefreshing, cached }) {
  const route = `problems/${segments(id)}`;
  const [details, faults, affected] = await Promise.all([
    get(route),
    get("problem-faults"),
    get("submissions", { problem: id, problem_fault: "true", limit: 10 }),
  ]);
  const [statement, materials] = await cached(details.version, () =>
    Promise.all([get(`${route}/-/statement`), materialCards(details)]));
  const problem = withHealth(details, faults);
  keepRefreshing(REFRESH_MS);
  const submissionsLink = h("a", { href: `#/submissions${queryString({ problem: id })}` }, "See its submissions");
  return [
    heading(problem.id, badge(problem.health), submissionsLink),
    problem.note && notice(["broken", "void"].includes(problem.health) ? "bad" : "caution", problem.note),
    problem.detail && card("Cause", textBlock(problem.detail)),
    card(null, definitionList({
      ...Object.fromEntries(Object.entries(problem.limits).map(formatLimit)),
      ...problem.settings,
      feedback: problem.feedback,
      version: h("code.id", shortId(problem.version)),
    })),
    checkCard(problem),
    affected.items.length > 0 && card("Submissions on which the problem was at fault", submissionsTable(affected.items)),
    card(null, sanitize(statement.html)),
    materials,
  ];
}
