// The list of submissions, and the page of one submission: why it waits or failed, its jobs, cases and source.

import { actionButton, downloadButton } from "../actions.js";
import { get, getBlob, path, post } from "../api.js";
import { rangeBar } from "../charts.js";
import {
  badge, card, checksTable, collapsible, definitionList, heading, idLink, link, nextPageLink,
  notice, table, textBlock, timestamp,
} from "../components.js";
import { h } from "../dom.js";
import { filterForm } from "../filters.js";
import { excerpt, formatBytes, formatDuration, formatNumber, secondsBetween, shortId } from "../format.js";

export const title = "Submissions";

const FILTERS = {
  problem: null,
  model: null,
  state: ["", "queued", "running", "done", "error", "cancelled"],
  verdict: [
    "", "accepted", "partial", "wrong_answer", "time_limit", "memory_limit", "output_limit", "runtime_error",
    "compile_error", "checker_failed", "no_output", "invalid_json", "invalid_format", "invalid_objective", "infeasible",
    "objective_mismatch", "rejected", "rule_broken", "not_generated",
  ],
  problem_fault: ["", "true", "false"],
  batch: null,
  group: null,
};
const MAX_EXPLAINED_JOBS = 3;

const resultBadges = (submission) => [
  badge(submission.verdict ?? submission.state),
  submission.problem_fault && badge("faults", "problem's fault"),
];

export const submissionsTable = (submissions) => table(submissions, {
  "Submission": (submission) => idLink("submissions", submission.id),
  "Problem": (submission) => link("problems", submission.problem),
  "Model or token": ({ model, owner }) => [model ?? owner, model && h("small.line", owner)],
  "Result": resultBadges,
  "#Score": (submission) => formatNumber(submission.score),
  "Message": (submission) => h("small", excerpt(submission.message, 80)),
  "Submitted": (submission) => timestamp(submission.created_at),
}, "No submissions match.");

export async function renderList({ params, keepRefreshing }) {
  const page = await get("submissions", { ...params, limit: 50 });
  if (!params.cursor) keepRefreshing();
  return [
    heading(title),
    card(null,
      filterForm("submissions", params, FILTERS),
      submissionsTable(page.items),
      nextPageLink("submissions", params, page.next)),
  ];
}

// Say where an unfinished job is running, or why it has not started.
function explainJob(job, queues) {
  if (job.state === "running") return notice("busy", `Job ${job.name} is running on ${job.worker}.`);
  const queue = queues.find((candidate) => candidate.queue === job.queue);
  if (!queue?.slots) {
    return notice("bad", `Job ${job.name} is waiting in the ${job.queue} queue, which no worker serves. `,
      "Start a worker, or find out why the existing ones take no new jobs.");
  }
  const secondsUntilRetry = job.not_before ? -secondsBetween(job.not_before) : 0;
  if (secondsUntilRetry > 0) {
    return notice("caution", `Job ${job.name} failed and will be retried in ${formatDuration(secondsUntilRetry)}: ${job.cause}`);
  }
  return notice("busy",
    `Job ${job.name} is waiting in the ${job.queue} queue: ${queue.running} of ${queue.slots} slots are busy, `,
    `and ${job.ahead ?? 0} jobs from the same token are ahead of it. The queue serves tokens in turn.`);
}

function explainWait(jobs, queues) {
  const unfinished = jobs.filter((job) => ["waiting", "sent", "running"].includes(job.state));
  if (!unfinished.length) return notice("busy", "The submission is waiting for the scheduler.");
  return unfinished.slice(0, MAX_EXPLAINED_JOBS).map((job) => explainJob(job, queues));
}

// Show a finished submission's message, and whose fault it is if the problem or the judge failed.
function explainResult({ state, problem, problem_fault, message, detail }) {
  const isError = state === "error";
  const blame = problem_fault
    ? ["The problem is at fault: see ", link("problems", problem), "."]
    : "The judge is at fault, so this result says nothing about the submission.";
  return [
    isError && notice("bad", "No score. ", blame),
    !isError && problem_fault && notice("caution", blame),
    (message || detail) && card(isError ? "Cause" : "Message", textBlock(message), textBlock(detail)),
  ];
}

function timelineCard(submission, jobs) {
  const sinceSubmitted = (time) => secondsBetween(submission.created_at, time);
  const totalSeconds = Math.max(0.001, sinceSubmitted(submission.finished_at));
  const position = (time) => Math.min(1, Math.max(0, sinceSubmitted(time) / totalSeconds));
  // A build that ended before the submission arrived was done for an earlier one.
  const isReused = (job) => job.ended_at && sinceSubmitted(job.ended_at) < 0;
  const startOf = (job) => job.state !== "waiting" && job.sent_at ? job.sent_at : job.created_at;
  const endOf = (job) => job.ended_at ?? submission.finished_at;
  const subtitle = h("small", `${formatDuration(totalSeconds)} ${submission.finished_at ? "in total" : "so far"}`);
  return card(["Timeline", subtitle], table(jobs, {
    "Job": (job) => [job.name, job.cause && h("small.line", job.cause)],
    "Queue": (job) => job.queue,
    "State": (job) => badge(job.state),
    "When": (job) => isReused(job)
      ? h("small", "reused an earlier result")
      : rangeBar(position(startOf(job)), position(endOf(job)), job.state),
    "#Duration": (job) => isReused(job) ? "–" : formatDuration(secondsBetween(startOf(job), endOf(job))),
    "#Tries": (job) => job.tries,
    "Worker": (job) => h("code", job.worker),
  }, "The submission has no jobs."));
}

// Return the text that best explains a case's verdict, or "" if there is none.
function caseSummary({ verdict, hint, details }) {
  if (verdict === "checker_failed") return [details?.checker_ending, details?.checker_message].filter(Boolean).join(": ");
  return hint ?? (details?.checker_message || details?.solution_ending || "");
}

// Show a case's summary. If the case has details, the summary expands to all of them.
function caseDetailsCell(testCase) {
  const summary = caseSummary(testCase);
  const details = Object.entries(testCase.details ?? {}).filter(([, value]) => value);
  if (!details.length) return summary;
  return collapsible(excerpt(summary, 100) || "details",
    details.map(([name, value]) => [h("small", name), textBlock(value)]));
}

const casesCard = (cases) => card("Cases", table(cases, {
  "Case": (testCase, index) => testCase.name ?? index + 1,
  "Verdict": ({ verdict, reruns }) => [badge(verdict), reruns.map((cause) => h("small.line", `run again: ${cause}`))],
  "#Ratio": (testCase) => formatNumber(testCase.ratio),
  "#CPU time": (testCase) => `${testCase.cpu_ms} ms`,
  "#Memory": (testCase) => formatBytes(testCase.memory_bytes),
  "What happened": caseDetailsCell,
}));

const historyCard = (results) => card("Result history", table(results, {
  "Ended": (result) => timestamp(result.finished_at),
  "Problem version": (result) => h("code", shortId(result.problem_version)),
  "Result": (result) => [badge(result.verdict ?? result.state), result.official && badge("ready", "official")],
  "#Score": (result) => formatNumber(result.score),
}));

async function sourceCard(id) {
  const blob = await getBlob(path`submissions/${id}/source`);
  const text = await blob.text();
  const preview = text.includes("\0") ? h("p.empty", `A binary file of ${blob.size} bytes.`) : textBlock(text);
  return card(["Source", downloadButton("Download", id, path`submissions/${id}/source`)], preview);
}

function scoreText({ score, score_unbounded }) {
  if (score == null) return null;
  return h("strong", formatNumber(score), score !== score_unbounded && ` (unbounded ${formatNumber(score_unbounded)})`);
}

const summaryCard = (submission) => card(null, definitionList({
  "Score": scoreText(submission),
  "Score with no claim checked": submission.score_upstream == null ? null : formatNumber(submission.score_upstream),
  "Problem": link("problems", submission.problem),
  "Problem version": h("code", shortId(submission.problem_version)),
  "Token": submission.owner,
  "Model": submission.model,
  "Harness": submission.harness,
  "Attempt": submission.attempt,
  "Submitted": timestamp(submission.created_at),
  "Toolchain": submission.toolchain,
  "Isolation": submission.isolation,
  "Flags": submission.flags.join(", "),
  "Notes": submission.notes.join(", "),
  "Limitations": submission.limitations.join("; "),
}));

export async function renderDetail({ id, keepRefreshing }) {
  const route = path`submissions/${id}`;
  const [submission, jobs, history, queues] = await Promise.all([
    get(route), get(`${route}/timeline`), get(`${route}/history`), get("queues"),
  ]);
  const isFinished = Boolean(submission.finished_at);
  if (!isFinished) keepRefreshing();
  const cancelButton = actionButton("Cancel", "Cancel this submission?", () => post(`${route}/cancel`));
  const retryButton = actionButton("Retry", "Judge it again, on the same problem version?", () => post(`${route}/retry`));
  return [
    heading(h("code", submission.id), resultBadges(submission),
      !isFinished && cancelButton, submission.state === "error" && retryButton),
    summaryCard(submission),
    isFinished ? explainResult(submission) : explainWait(jobs.items, queues.items),
    timelineCard(submission, jobs.items),
    submission.checks.length > 0 && card("Checks", checksTable(submission.checks)),
    submission.cases.length > 0 && casesCard(submission.cases),
    submission.metrics && card("The evaluator's metrics", textBlock(submission.metrics)),
    history.items.length > 1 && historyCard(history.items),
    await sourceCard(id).catch((error) => card("Source", h("p.empty", error.message))),
  ];
}
