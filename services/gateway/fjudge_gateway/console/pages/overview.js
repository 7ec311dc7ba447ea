// The overview: the current state of the queues and workers, and alerts for whatever needs attention.

import { actionButton } from "../actions.js";
import { get, path, post } from "../api.js";
import { areaChart, perMinuteChart, rangeBar } from "../charts.js";
import { badge, card, heading, notice, submissionsLink, table } from "../components.js";
import { h } from "../dom.js";
import { countOf, formatDuration } from "../format.js";
import { fetchProblemsWithHealth } from "./problems.js";

export const title = "Overview";

const MAX_SAMPLES = 60;
const MAX_LINKED_PROBLEMS = 5;
const PROBLEM_CACHE_MS = 10_000;

const samplesByQueue = {}; // each refresh adds one sample to each queue's chart

// Count the jobs that no worker has started, whether they wait in the database or in the broker.
const waitingJobs = (queue) => queue.waiting + queue.sent;

// Link to what waits in a queue. The workspace queue holds episodes, and the others hold submissions' jobs.
function waitingLink({ queue }, label = "See what waits") {
  return queue === "workspace" ? h("a", { href: "#/episodes?waiting=true" }, label) : submissionsLink({ queue }, label);
}

// Add a queue's current counts to its samples, and return the samples.
function recordSample(queue) {
  const current = { waiting: waitingJobs(queue), running: queue.running };
  // The first sample is recorded twice, because a line needs two points.
  samplesByQueue[queue.queue] ??= { waiting: [current.waiting], running: [current.running] };
  const series = samplesByQueue[queue.queue];
  for (const name in current) series[name] = [...series[name], current[name]].slice(-MAX_SAMPLES);
  return series;
}

function queueCard(queue) {
  const waiting = waitingJobs(queue);
  const series = recordSample(queue);
  const longestWait = queue.oldest_waiting_s ? ` · longest wait ${formatDuration(queue.oldest_waiting_s)}` : "";
  const chartLabel = `${queue.queue}: jobs waiting and running since this page was opened`;
  return h("section.card.queue", { key: queue.queue },
    h("h2", queue.queue, !queue.slots && badge(waiting ? "error" : "closed", "no worker")),
    h("p.big", waiting, " ", h("small", waiting > 0 ? waitingLink(queue, "waiting") : "waiting")),
    h("small", `${queue.running} of ${queue.slots} slots busy${longestWait}`),
    areaChart(series, Math.max(10, series.waiting.length), chartLabel));
}

function queueAlerts(queues) {
  const unserved = queues.filter((queue) => waitingJobs(queue) > 0 && !queue.slots);
  const stalled = queues.filter((queue) => queue.stalled);
  return [
    unserved.map((queue) => notice("bad",
      `No worker serves ${queue.queue}, which holds ${countOf(waitingJobs(queue), "job")}. `,
      waitingLink(queue))),
    stalled.map((queue) => notice("bad",
      `The ${queue.queue} queue is stalled: its jobs do not reach its idle workers. Check the broker (RabbitMQ). `,
      waitingLink(queue))),
  ];
}

function deadLetterAlert({ items, next }) {
  return items.length > 0 && notice("bad",
    `The judge failed on ${countOf(items.length, "submission")}${next ? " or more" : ""} and stopped retrying. `,
    submissionsLink({ state: "error", problem_fault: "false" }, "See these dead letters"));
}

function problemAlerts(problems) {
  const links = (listed) => listed.slice(0, MAX_LINKED_PROBLEMS).map(({ id }, index) =>
    [index > 0 && ", ", h("a", { href: path`#/problems/${id}` }, id)]);
  const broken = problems.filter((problem) => problem.status === "broken");
  const voided = problems.filter((problem) => problem.health === "void");
  const faulty = problems.filter((problem) => problem.health === "faults");
  return [
    broken.length > 0 && notice("bad", `${countOf(broken.length, "broken problem")}: `, links(broken)),
    voided.length > 0 && notice("bad", `${countOf(voided.length, "problem")} with void scores: `, links(voided)),
    faulty.length > 0 && notice("caution",
      `${countOf(faulty.length, "problem")} whose own code, such as a checker, has failed: `, links(faulty)),
  ];
}

function activityCard(minutes) {
  const total = (field) => minutes.reduce((sum, minute) => sum + minute[field], 0);
  const tooltip = ({ start, done, errors }) => `${new Date(start).toLocaleTimeString()}: ${done} scored, ${errors} errors`;
  const legend = [h("span.legend.done", `${total("done")} scored`), h("span.legend.errors", `${total("errors")} ended in error`)];
  return card(["The last hour", legend],
    perMinuteChart(minutes, ["done", "errors"], tooltip, "results in each minute of the last hour"));
}

// A worker that takes no new jobs reports 0 slots, so its bar is full for as long as it has a job.
function loadBar({ jobs, slots }) {
  const share = Math.min(1, jobs / (slots || jobs || 1));
  return rangeBar(0, share, jobs ? "running" : "idle");
}

async function drain(id) {
  await post(path`workers/${id}/drain`);
  return { tone: "good", text: `${id} was asked to finish its jobs and exit.` };
}

const workersTable = (workers) => table(workers, {
  "Worker": (worker) => h("code", worker.id),
  "Queues": (worker) => [worker.queue, ...worker.other_queues].join(", "),
  "#CPU speed": (worker) => h("span", { title: worker.cpu ?? "" }, worker.speed ?? ""),
  "Load": loadBar,
  "#Jobs / slots": (worker) => `${worker.jobs} / ${worker.slots}`,
  "State": (worker) => [
    worker.slots ? badge("ready") : badge("draining", "takes no new jobs"),
    worker.limitations.map((limitation) => h("small.line", limitation)),
  ],
  "# ": ({ id }) =>
    actionButton("Drain", `Drain ${id}? It will finish its current jobs and exit.`, () => drain(id)),
}, "No workers are running.");

export async function renderList({ keepRefreshing, cached }) {
  const [queues, workers, activity, deadLetters, problems] = await Promise.all([
    get("queues"), get("workers"), get("activity"), get("dead-letters"),
    cached("problems", fetchProblemsWithHealth, PROBLEM_CACHE_MS),
  ]);
  keepRefreshing();
  return [
    heading(title, h("span.legend.waiting", "waiting"), h("span.legend.running", "running")),
    queueAlerts(queues.items),
    deadLetterAlert(deadLetters),
    problemAlerts(problems),
    h("div.tiles", queues.items.map(queueCard)),
    activityCard(activity.items),
    card("Workers", workersTable(workers.items)),
  ];
}
