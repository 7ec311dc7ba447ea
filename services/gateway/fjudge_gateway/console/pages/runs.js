// Runs on paper tasks; and one with its table of checks.

import { get, path } from "../api.js";
import { badge, card, checks, facts, figure, heading, idLink, link, notice, older, table, when } from "../parts.js";

export const title = "Runs";

const outcome = (s) => s && link("submissions", s.id, s.passed == null
  ? badge(s.verdict ?? s.state) : badge(s.passed ? "pass" : "fail", `${s.passed ? "pass" : "fail"} · ${figure(s.score, 4)}`));

export async function list({ values }) {
  const page = await get("runs", values);
  return [heading(title), card(null, table(page.items, {
    "Run": (r) => idLink("runs", r.id),
    "Task": (r) => link("problems", r.problem),
    "Model": (r) => r.model,
    "Harness": (r) => r.harness,
    "Ending": (r) => badge(r.ending ?? "running"),
    "Result": (r) => outcome(r.result),
    "Started": (r) => when(r.created_at),
  }, "There have been no runs."), older("runs", values, page.next))];
}

export async function one({ id, again }) {
  const run = await get(path`runs/${id}`);
  if (!run.ended_at || (run.result && !run.result.finished_at)) again();
  return [
    heading(`${run.model} on ${run.problem}`, outcome(run.result)),
    card(null, facts({
      "Harness": run.harness, "Ending": badge(run.ending ?? "running"), "Reason": run.reason,
      "Started": when(run.created_at), "Deadline": when(run.deadline), "Train calls left": run.train_calls_left,
    })),
    (run.result?.message && !run.result.checks.length) && notice("mild", run.result.message),
    run.result?.checks.length > 0 && card("Checks on the hidden workloads", checks(run.result.checks)),
    card("Versions", table(run.versions, {
      "Version": (v) => [v.number, v.number === run.final ? " (final)" : v.number === run.stored && " (stored)"],
      "Given": (v) => when(v.created_at),
      "Development": (v) => outcome(v.development),
      "Hidden, unofficial": (v) => outcome(v.unofficial),
    })),
  ];
}
