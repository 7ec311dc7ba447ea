// The list of submissions, and the page of one submission: why it waits or failed, its jobs, cases and source.

import { actionButton, downloadButton } from "../actions.js";
import { get, getBlob, path, post, segments } from "../api.js";
import { rangeBar } from "../charts.js";
import { checksTable } from "../checks.js";
import {
  badge, card, collapsible, definitionList, heading, idLink, link, networkBadge, nextPageLink, notice, submissionsLink, table,
  textBlock, timestamp,
} from "../components.js";
import { h } from "../dom.js";
import { filterForm, known } from "../filters.js";
import { excerpt, formatBytes, formatDuration, formatNumber, secondsBetween, shortId } from "../format.js";
import { startRejudge } from "./rejudges.js";

export const title = "Submissions";

const FILTERS = {
  id: null,
  problem: known("problem"),
  model: known("model"),
  token: known("token"),
  batch: known("batch"),
  state: ["", "queued", "running", "done", "error", "cancelled"],
  verdict: [
    "", "accepted", "partial", "wrong_answer", "time_limit", "memory_limit", "output_limit", "runtime_error",
    "compile_error", "checker_failed", "no_output", "invalid_json", "invalid_format", "invalid_objective", "infeasible",
    "objective_mismatch", "rejected", "rule_broken", "not_generated",
  ],
  problem_fault: ["", "true", "false"],
};
const MAX_EXPLAINED_JOBS = 3;
const MEND_CHECK_MS = 5000; // how often the page of an error looks for a new version of its problem

const resultBadges = (submission) => [
  badge(submission.verdict ?? submission.state),
  submission.problem_fault && badge("faults", "problem's fault"),
  submission.network_access === "open" && networkBadge("open"),
];

// A run's own token is named after the run.
const ownerCell = ({ owner, group }) => (owner === group ? ["run ", idLink("runs", group)] : owner);

export const submissionsTable = (submissions, emptyMessage = "No submissions match.") => table(submissions, {
  "Submission": (submission) => idLink("submissions", submission.id),
  "Problem": (submission) => link("problems", submission.problem),
  "Model and token": (submission) => [submission.model, h("small.line", ownerCell(submission))],
  "Result": resultBadges,
  "#Score": (submission) => formatNumber(submission.score),
  "Message": (submission) => h("small", excerpt(submission.message, 80)),
  "Submitted": (submission) => timestamp(submission.created_at),
}, emptyMessage);

export async function renderList({ params, keepRefreshing, cached }) {
  const [page, queues] = await Promise.all([
    get("submissions", { ...params, match: "closest", limit: 50 }),
    cached("queues", () => get("queues")),
  ]);
  keepRefreshing();
  const jobQueues = queues.items.map(({ queue }) => queue).filter((queue) => queue !== "workspace");
  const fields = { ...FILTERS, queue: [...new Set(["", ...jobQueues, params.queue ?? ""])] };
  const emptyMessage = params.queue &&
    `No submission that matches waits in ${params.queue}. A queue also holds problems' builds and rejudges' jobs.`;
  return [
    heading(title),
    card(null,
      filterForm("submissions", params, fields),
      submissionsTable(page.items, emptyMessage || undefined),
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
  "Problem version": (result) => h("code.id", shortId(result.problem_version)),
  "Result": (result) => [badge(result.verdict ?? result.state), result.official && badge("ready", "official")],
  "Rejudge": (result) => idLink("rejudges", result.rejudge),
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
  "Problem version": h("code.id", shortId(submission.problem_version)),
  "Token": ownerCell(submission),
  "Submitted with": submission.group && submissionsLink({ id: submission.group }, h("code.id", shortId(submission.group))),
  "Model": submission.model,
  "Harness": submission.harness,
  "Attempt": submission.attempt,
  "Episode": submission.episode_tool && [idLink("episodes", submission.group), `, by ${submission.episode_tool}`],
  "Network access": networkBadge(submission.network_access),
  "Submitted": timestamp(submission.created_at),
  "Toolchain": submission.toolchain,
  "Isolation": submission.isolation,
  "Flags": submission.flags.join(", "),
  "Notes": submission.notes.join(", "),
  "Limitations": submission.limitations.join("; "),
}));

// The route leaves a submission that has ended as it is, and succeeds.
async function cancel(id) {
  const { state, verdict } = await post(path`submissions/${id}/cancel`);
  if (state === "cancelled") return { tone: "good", text: "The submission is cancelled." };
  return { tone: "caution", text: `Too late to cancel: the submission had already ended (${verdict ?? state}). Its result stands.` };
}

async function retry(id) {
  await post(path`submissions/${id}/retry`);
  return { tone: "good", text: "The submission is being judged again." };
}

// Offer to judge, on a problem's current version, the submissions that failed like this one on its old version.
function rejudgeOffer({ problem, problem_version, state }, current) {
  const [verdict, affected] = state === "error" ? ["error", "ended in error"] : ["checker_failed", "met a failing checker"];
  const question = `Judge again, on the current version of ${problem}, every submission that ${affected} on this one? ` +
    "You can review the new results before they count.";
  return notice("busy",
    `The problem has changed since this was judged. Its current version, ${shortId(current.version)}, is ${current.status}. `,
    actionButton("Rejudge on the current version", question, () => startRejudge({ problem, version: problem_version, verdict })));
}

export async function renderDetail({ id, keepRefreshing, cached }) {
  const route = path`submissions/${id}`;
  const submission = await get(route); // read first, so that the jobs and history of a finished one are complete
  const isFinished = Boolean(submission.finished_at);
  const hasFailed = submission.state === "error" || submission.problem_fault;
  const [jobs, history, queues, problem, source] = await Promise.all([
    get(`${route}/timeline`),
    get(`${route}/history`),
    !isFinished && get("queues"),
    hasFailed && get(`problems/${segments(submission.problem)}`),
    cached("source", () => sourceCard(id)).catch((error) => card("Source", h("p.empty", error.message))),
  ]);
  if (!isFinished) keepRefreshing();
  else if (submission.state === "error") keepRefreshing(MEND_CHECK_MS);
  const isOutdated = hasFailed && problem.version !== submission.problem_version;
  // A retry keeps the problem's version, so it would repeat a fault that has been mended since.
  const canRetry = submission.state === "error" && !(isOutdated && submission.problem_fault);
  return [
    heading(h("code", submission.id), resultBadges(submission),
      !isFinished && actionButton("Cancel", "Cancel this submission?", () => cancel(id)),
      canRetry && actionButton("Retry", "Judge it again, on the same problem version?", () => retry(id))),
    summaryCard(submission),
    isOutdated && rejudgeOffer(submission, problem),
    isFinished ? explainResult(submission) : explainWait(jobs.items, queues.items),
    timelineCard(submission, jobs.items),
    submission.checks.length > 0 && card("Checks", checksTable(submission.checks)),
    submission.cases.length > 0 && casesCard(submission.cases),
    submission.metrics && card("The evaluator's metrics", textBlock(submission.metrics)),
    history.items.length > 1 && historyCard(history.items),
    source,
  ];
}
