// Shows the checks of a paper task, which compare a patch with the reference on each workload.

import { badge, collapsible, table } from "./components.js";
import { h } from "./dom.js";
import { formatNumber } from "./format.js";

const MAX_COLUMNS = 8;
const MAX_NAMED_FAILURES = 3;

const outcomeBadge = (check) => badge(check.passed ? "pass" : "fail");

// Show a check's outcome with its values. A task's own evaluator reports none.
function checkCell(check) {
  const { candidate, bound, reference } = check;
  const values = candidate == null ? "not measured" : `${formatNumber(candidate)}, needs ${formatNumber(bound)}`;
  return [outcomeBadge(check), reference != null && h("small.line", values)];
}

const checksList = (checks) => table(checks, {
  "Workload": (check) => check.workload,
  "Check": (check) => check.check,
  "#Candidate": (check) => formatNumber(check.candidate),
  "#Reference": (check) => formatNumber(check.reference),
  "#Margin": (check) => formatNumber(check.margin),
  "Result": outcomeBadge,
});

// Show a row for each workload and a column for each check, or a list if the columns would not fit.
export function checksTable(checks) {
  const workloads = [...Map.groupBy(checks, (check) => check.workload)];
  const names = [...new Set(checks.map((check) => check.check))];
  if (names.length > MAX_COLUMNS) return checksList(checks);
  const column = (name) => ([, ofWorkload]) => ofWorkload.filter(({ check }) => check === name).map(checkCell);
  return [
    table(workloads, [["Workload", ([workload]) => workload], ...names.map((name) => [name, column(name)])]),
    checks.some((check) => check.reference != null) && collapsible("References and margins", checksList(checks)),
  ];
}

// Name the first few checks that failed, each with its workload.
export function failedChecks(checks) {
  const failed = checks.filter((check) => !check.passed);
  return [
    failed.slice(0, MAX_NAMED_FAILURES).map(({ workload, check }) => h("small.line", `${workload}: ${check}`)),
    failed.length > MAX_NAMED_FAILURES && h("small.line", `and ${failed.length - MAX_NAMED_FAILURES} more`),
  ];
}
