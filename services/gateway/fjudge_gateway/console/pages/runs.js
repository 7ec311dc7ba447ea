// The list of runs on paper tasks, and the page of one run with its checks and versions.

import { get, path } from "../api.js";
import {
  badge, card, checksTable, definitionList, heading, idLink, link, nextPageLink, notice, table, timestamp,
} from "../components.js";
import { formatNumber } from "../format.js";

export const title = "Runs";

function resultBadge({ passed, score, verdict, state }) {
  if (passed == null) return badge(verdict ?? state);
  const outcome = passed ? "pass" : "fail";
  return badge(outcome, `${outcome} · ${formatNumber(score, 4)}`);
}

const resultLink = (submission) => submission && link("submissions", submission.id, resultBadge(submission));
const endingBadge = (run) => badge(run.ending ?? "running");

export async function renderList({ params, keepRefreshing }) {
  const page = await get("runs", params);
  keepRefreshing();
  const runs = table(page.items, {
    "Run": (run) => idLink("runs", run.id),
    "Task": (run) => link("problems", run.problem),
    "Model": (run) => run.model,
    "Harness": (run) => run.harness,
    "How it ended": endingBadge,
    "Result": (run) => resultLink(run.result),
    "Started": (run) => timestamp(run.created_at),
  }, "There are no runs yet.");
  return [heading(title), card(null, runs, nextPageLink("runs", params, page.next))];
}

function versionLabel(run, { number }) {
  if (number === run.final) return `${number} (final)`;
  if (number === run.stored) return `${number} (stored)`;
  return number;
}

export async function renderDetail({ id, keepRefreshing }) {
  const run = await get(path`runs/${id}`);
  const { result } = run;
  if (!run.ended_at || (result && !result.finished_at)) keepRefreshing();
  const hasChecks = result?.checks.length > 0;
  return [
    heading(`${run.model} on ${run.problem}`, resultLink(result)),
    card(null, definitionList({
      "Harness": run.harness,
      "How it ended": endingBadge(run),
      "Reason": run.reason,
      "Started": timestamp(run.created_at),
      "Deadline": timestamp(run.deadline),
      "Train calls left": run.train_calls_left,
    })),
    !hasChecks && result?.message && notice("caution", result.message),
    hasChecks && card("Checks on the hidden workloads", checksTable(result.checks)),
    card("Versions", table(run.versions, {
      "Version": (version) => versionLabel(run, version),
      "Submitted": (version) => timestamp(version.created_at),
      "Development workloads": (version) => resultLink(version.development),
      "Hidden workloads (unofficial)": (version) => resultLink(version.unofficial),
    })),
  ];
}
