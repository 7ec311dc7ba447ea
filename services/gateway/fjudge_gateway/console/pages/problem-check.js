// What the problem check has found in a problem, and how far it has got.

import { actionButton } from "../actions.js";
import { post, segments } from "../api.js";
import { badge, card, table } from "../components.js";
import { h } from "../dom.js";
import { countOf } from "../format.js";

const STATE_TEXTS = {
  unchecked: "This version has not been checked.",
  waiting: "The check waits for the problem to be built, or for what it lacks.",
  checking: "The check runs whenever no submission needs the workers.",
  checked: "The check found no fault. It tries invalid output, and no real solutions.",
};

export const hasVoidScores = (problem) => problem.findings.some((finding) => finding.voids_scores);

// Show the check in a few words: the number of findings, in the colour of the worst, and its state until it has ended.
export function checkSummary({ check_state: state, findings }) {
  const worstLevel = findings.some((finding) => finding.level === "broken") ? "broken" : "warning";
  if (state === "checked" && !findings.length) return badge("passed");
  return [findings.length > 0 && badge(worstLevel, countOf(findings.length, "finding")), state !== "checked" && badge(state)];
}

export function checkCard(problem) {
  const { id, check_state: state, check_message: cause, findings } = problem;
  async function requestCheck() {
    await post(`problems/${segments(id)}/-/check`);
    return { tone: "good", text: `${id} will be checked in the background.` };
  }
  const button = actionButton(state === "checked" ? "Check again" : "Check now", null, requestCheck);
  return card(["Problem check", checkSummary(problem), state !== "checking" && button],
    !(state === "checked" && findings.length) && h("p", cause ? `The check waits: ${cause}.` : STATE_TEXTS[state]),
    findings.length > 0 && table(findings, {
      "Level": (finding) => badge(finding.voids_scores ? "void" : finding.level),
      "Check": (finding) => h("code", finding.check),
      "Finding": (finding) => h("span.finding", finding.message),
    }));
}
