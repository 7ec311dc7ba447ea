// The list of runs on paper tasks, and the page of one run: its result, and what each version scored or would have.

import { actionButton } from "../actions.js";
import { get, path, post } from "../api.js";
import { checksTable, failedChecks } from "../checks.js";
import {
  badge, card, collapsible, definitionList, heading, idLink, link, nextPageLink, notice, submissionsLink, table, textBlock,
  timestamp,
} from "../components.js";
import { h } from "../dom.js";
import { countOf, formatNumber } from "../format.js";

export const title = "Runs";

function resultBadge({ passed, score, verdict, state }) {
  if (passed == null) return badge(verdict ?? state);
  const outcome = passed ? "pass" : "fail";
  return badge(outcome, `${outcome} · ${formatNumber(score, 4)}`);
}

const resultLink = (submission) => submission && link("submissions", submission.id, resultBadge(submission));
const resultCell = (submission) => submission && [resultLink(submission), failedChecks(submission.checks)];
const endingBadge = (run) => badge(run.ending ?? "running");

// Show what a run counts as on the leaderboard. One that ended with no final version has no submission to say so.
function runResult(run) {
  if (run.result) return resultLink(run.result);
  if (!run.ended_at) return null;
  if (run.cancelled_by === "operator") return badge("cancelled", "not counted");
  return badge("fail", "fail · 0");
}

function explainMissingFinal(run) {
  if (!run.ended_at || run.final) return null;
  return notice("caution", run.cancelled_by === "operator"
    ? "An operator cancelled this run, so it counts as neither a pass nor a fail."
    : "This run ended with no final version, so it counts as a fail, with a score of 0.");
}

export async function renderList({ params, keepRefreshing }) {
  const page = await get("runs", params);
  keepRefreshing();
  const runs = table(page.items, {
    "Run": (run) => idLink("runs", run.id),
    "Task": (run) => link("problems", run.problem),
    "Model": (run) => [run.model, h("small.line", run.harness)],
    "How it ended": endingBadge,
    "Result": (run) => [runResult(run), run.ended_at && !run.final && h("small.line", "no final version")],
    "Started": (run) => timestamp(run.created_at),
  }, "There are no runs yet.");
  return [heading(title), card(null, runs, nextPageLink("runs", params, page.next))];
}

function versionLabel(run, { number }) {
  if (number === run.final) return `${number} (final)`;
  if (number === run.stored) return `${number} (stored)`;
  return number;
}

// Return a version's submission on the hidden workloads: the official one, or the one that an operator asked for.
const hiddenResult = (run, version) => (version.number === run.final ? run.result : version.unofficial);
const needsScoring = (result) => !result || ["error", "cancelled"].includes(result.state);

// Show a result's checks, or else why it has none.
const checksOrCause = ({ checks, message, state }) => (checks.length ? checksTable(checks) : textBlock(message || state));

function scoreOthersButton(run) {
  const unscored = run.versions.filter((version) => needsScoring(hiddenResult(run, version)));
  if (!run.ended_at || !unscored.length) return null;
  const effect = unscored.some(({ number }) => number === run.final)
    ? "The final version has no score, so it is judged again, and that result will count."
    : "The run's result and the leaderboards do not change.";
  const question = `Judge ${countOf(unscored.length, "version")} on the hidden workloads? ${effect} The agent sees nothing of it.`;
  return actionButton("Score the other versions", question, () => post(path`runs/${run.id}/score-others`).then(() => null));
}

// Say which other versions would have passed, if the run did not.
function missedPasses(run) {
  const passing = run.versions.filter((version) => version.unofficial?.passed).map((version) => version.number);
  const hasFailed = run.result ? run.result.passed === false : Boolean(run.ended_at);
  return hasFailed && passing.length > 0 &&
    notice("caution", `The run would have passed by naming version ${passing.join(" or ")} final.`);
}

const versionsCard = (run) => card(["Versions", scoreOthersButton(run)],
  missedPasses(run),
  table(run.versions, {
    "Version": (version) => versionLabel(run, version),
    "Submitted": (version) => timestamp(version.created_at),
    "Development workloads": (version) => resultCell(version.development) ?? h("small", "no train call"),
    "If named final": (version) => resultCell(hiddenResult(run, version)) ?? h("small", "not judged"),
  }, "The agent has sent no version."),
  run.versions.length > 0 &&
    h("small", "“If named final” is the result on the hidden workloads. Only the final version's is official."));

function versionChecks(run, version) {
  const hidden = hiddenResult(run, version);
  return (hidden || version.development) && h("div", { key: version.number },
    collapsible(`Version ${versionLabel(run, version)}`,
      hidden && [h("h3", "Hidden workloads"), checksOrCause(hidden)],
      version.development && [h("h3", "Development workloads"), checksOrCause(version.development)]));
}

export async function renderDetail({ id, keepRefreshing }) {
  const run = await get(path`runs/${id}`);
  const results = run.versions.flatMap((version) => [version.development, hiddenResult(run, version)]).filter(Boolean);
  if (!run.ended_at || results.some((result) => !result.finished_at)) keepRefreshing();
  return [
    heading(`${run.model} on ${run.problem}`, runResult(run), submissionsLink({ id: run.id })),
    card(null, definitionList({
      "Task": link("problems", run.problem),
      "Harness": run.harness,
      "How it ended": endingBadge(run),
      "Reason": run.reason,
      "Started": timestamp(run.created_at),
      "Deadline": timestamp(run.deadline),
      "Train calls left": run.train_calls_left,
    })),
    explainMissingFinal(run),
    run.result && card("Checks on the hidden workloads", checksOrCause(run.result)),
    versionsCard(run),
    results.length > 0 && card("Each version's checks", run.versions.map((version) => versionChecks(run, version))),
  ];
}
