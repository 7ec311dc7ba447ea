// Submissions with filters; and one with why it waits or failed, its timeline, cases and source.

import { get, path, post, send } from "../api.js";
import { stretch } from "../charts.js";
import { h } from "../dom.js";
import {
  action, badge, between, bytes, card, checks, facts, figure, filters, fold, heading, idLink, link, notice, older, span, table, text, when,
} from "../parts.js";

export const title = "Submissions";

const STATES = ["", "queued", "running", "done", "error", "cancelled"];
const VERDICTS = `accepted partial wrong_answer time_limit memory_limit output_limit runtime_error compile_error checker_failed
  no_output invalid_json invalid_format invalid_objective infeasible objective_mismatch rejected not_generated`.split(/\s+/);

const result = (s) => [badge(s.verdict ?? s.state), s.problem_fault && badge("faults", "problem's fault")];

export const rows = (items) => table(items, {
  "Submission": (s) => idLink("submissions", s.id),
  "Problem": (s) => link("problems", s.problem),
  "By": (s) => [s.model ?? s.owner, s.model && h("small.line", s.owner)],
  "Result": result,
  "#Score": (s) => figure(s.score),
  "Note": (s) => h("small.clip", s.message.split("\n")[0]),
  "Submitted": (s) => when(s.created_at),
}, "No submission matches.");

export async function list({ values, again }) {
  const page = await get("submissions", { ...values, limit: 50 });
  const fields = { problem: null, model: null, state: STATES, verdict: ["", ...VERDICTS], problem_fault: ["", "true", "false"], batch: null, group: null };
  if (!values.cursor) again();
  return [heading(title), card(null, filters("submissions", values, fields), rows(page.items), older("submissions", values, page.next))];
}

function whyItWaits(step, queues) {
  const queue = queues.find((each) => each.queue === step.queue);
  const pause = step.not_before ? -between(step.not_before) : 0;
  if (step.state === "running") return notice("busy", `${step.name} runs on ${step.worker}.`);
  if (!queue?.slots) return notice("bad", `${step.name} waits in the ${step.queue} queue, which no worker serves. Start one, or see why it takes no work.`);
  if (pause > 0) return notice("mild", `${step.name} failed, and is tried again in ${span(pause)}: ${step.cause}`);
  return notice("busy", `${step.name} waits in the ${step.queue} queue: ${queue.running} of ${queue.slots} slots are busy, `,
    `and ${step.ahead ?? 0} jobs of the same token are ahead of it. Tokens take turns.`);
}

function why(s, steps, queues) {
  if (!s.finished_at) {
    const open = steps.filter((step) => ["waiting", "sent", "running"].includes(step.state));
    return open.length ? open.slice(0, 3).map((step) => whyItWaits(step, queues)) : notice("busy", "It waits for the scheduler.");
  }
  const whose = s.problem_fault ? ["The problem is at fault: see ", link("problems", s.problem), "."] : "The judge is at fault, and this says nothing of the submission.";
  return [
    (s.state === "error" || s.problem_fault) && notice(s.state === "error" ? "bad" : "mild", s.state === "error" && "No score. ", whose),
    (s.message || s.detail) && card(s.state === "error" ? "Cause" : "Message", text(s.message), text(s.detail)),
  ];
}

function timeline(s, steps) {
  const whole = Math.max(0.001, between(s.created_at, s.finished_at));
  const at = (time) => Math.min(1, Math.max(0, between(s.created_at, time) / whole));
  const reused = (step) => step.ended_at && between(s.created_at, step.ended_at) < 0;
  const end = (step) => step.ended_at ?? s.finished_at;
  const begin = (step) => step.state === "waiting" ? step.created_at : step.sent_at ?? step.created_at;
  return card(["Timeline", h("small", `${span(whole)} ${s.finished_at ? "in all" : "so far"}`)], table(steps, {
    "Job": (step) => [step.name, step.cause && h("small.line", step.cause)],
    "Queue": (step) => step.queue,
    "State": (step) => badge(step.state),
    "When": (step) => reused(step) ? h("small", "done earlier, and reused") : stretch(at(begin(step)), at(end(step)), step.state),
    "#Took": (step) => reused(step) ? "–" : span(between(begin(step), end(step))),
    "#Tries": (step) => step.tries,
    "Worker": (step) => h("code", step.worker),
  }, "It has had no jobs."));
}

function said(one) {
  const details = Object.entries(one.details ?? {}).filter(([, value]) => value);
  const first = (one.verdict === "checker_failed" ? [one.details?.checker_ending, one.details?.checker_message]
    : [one.hint ?? (one.details?.checker_message || one.details?.solution_ending)]).filter(Boolean).join(": ");
  return details.length ? fold(first.split("\n")[0].slice(0, 100) || "details", details.map(([name, value]) => [h("small", name), text(value)])) : first;
}

const cases = (items) => card("Cases", table(items, {
  "Case": (one, place) => one.name ?? place + 1,
  "Verdict": (one) => [badge(one.verdict), one.reruns.map((cause) => h("small.line", `run again: ${cause}`))],
  "#Ratio": (one) => figure(one.ratio),
  "#CPU": (one) => `${one.cpu_ms} ms`,
  "#Memory": (one) => bytes(one.memory_bytes),
  "What happened": said,
}));

async function source(id) {
  const content = await (await send("GET", path`submissions/${id}/source`)).blob(), written = await content.text();
  function onclick() {
    h("a", { href: URL.createObjectURL(content), download: id }).click();
  }
  const shown = written.includes("\0") ? h("p.empty", `${content.size} bytes that are not text.`) : text(written);
  return card(["Source", h("button", { onclick }, "Download")], shown);
}

export async function one({ id, again }) {
  const own = path`submissions/${id}`;
  const [s, steps, history, queues] = await Promise.all([own, `${own}/timeline`, `${own}/history`, "queues"].map((place) => get(place)));
  if (!s.finished_at) again();
  return [
    heading(h("code", s.id), result(s),
      !s.finished_at && action("Cancel", "Cancel this submission?", () => post(`${own}/cancel`)),
      s.state === "error" && action("Retry", "Judge it again, on the same problem version?", () => post(`${own}/retry`))),
    card(null, facts({
      "Score": s.score != null && h("strong", figure(s.score), s.score !== s.score_unbounded && ` (unbounded ${figure(s.score_unbounded)})`),
      "Problem": link("problems", s.problem),
      "Version": h("code", s.problem_version.slice(0, 12)),
      "Token": s.owner, "Model": s.model, "Harness": s.harness, "Attempt": s.attempt,
      "Submitted": when(s.created_at),
      "Toolchain": s.toolchain, "Isolation": s.isolation, "Flags": s.flags.join(", "), "Limitations": s.limitations.join("; "),
    })),
    why(s, steps.items, queues.items),
    timeline(s, steps.items),
    s.checks.length > 0 && card("Checks", checks(s.checks)),
    s.cases.length > 0 && cases(s.cases),
    s.metrics && card("The evaluator's metrics", text(s.metrics)),
    history.items.length > 1 && card("All of its results", table(history.items, {
      "Ended": (j) => when(j.finished_at),
      "Version": (j) => h("code", j.problem_version.slice(0, 12)),
      "Result": (j) => [badge(j.verdict ?? j.state), j.official && badge("ready", "official")],
      "#Score": (j) => figure(j.score),
    })),
    await source(id).catch((error) => card("Source", h("p.empty", error.message))),
  ];
}
