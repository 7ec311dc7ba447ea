"""Scores paper submissions, by comparing the metrics of a patch (the candidate) with those of the reference.

Each check on each workload passes or fails. The score is separate: it is based on the mean gain over the reference.
"""

import math
import statistics
from collections.abc import Collection, Sequence
from typing import Any

from msgspec.structs import replace

from fjudge.kinds.credit import verdict_for_credit
from fjudge.kinds.paper.spec import CheckSpec
from fjudge.records import CheckResult, Outcome, Verdict

_ROUNDING_TOLERANCE = 1e-12  # so that 2.4 counts as reaching 0.96 x 2.5
# What a submitter is told about a rule whose details are hidden, by the rule's category.
_HIDDEN_CAUSES = {"content_policy": "the patch has content that the task forbids; the patterns are hidden"}
EMPTY_REFERENCE = "empty_reference"  # a note on the outcome of a reference that changes nothing

type CheckTable = Sequence[tuple[CheckSpec, CheckResult]]  # a row for each check on each workload


def compare(workload: str, check: CheckSpec, candidate: float | None, reference: float) -> CheckResult:
    """Apply one check to one workload's values. `candidate` is None if the patch failed on that workload."""
    direction = -1 if check.better == "lower" else 1
    ratio = check.ratio or 1
    if reference < 0:
        ratio = 2 - ratio  # so that 0.96 means 4% lower for a negative reference too
    bound = reference * ratio - direction * (check.slack or 0)
    if candidate is None:
        margin = None
    elif math.isclose(candidate, bound, rel_tol=_ROUNDING_TOLERANCE):
        margin = 0.0
    else:
        margin = direction * (candidate - bound)
    tie_passes = check.ratio is not None or check.slack is not None
    return CheckResult(
        workload=workload,
        check=_describe_check(check),
        passed=margin is not None and (margin > 0 or (margin == 0 and tie_passes)),
        candidate=candidate,
        reference=reference,
        bound=bound,
        margin=margin,
    )


def _describe_check(check: CheckSpec) -> str:
    """Return a check as a formula, such as `cpu_s <= 0.96 x reference`."""
    operator = "<" if check.better == "lower" else ">"
    slack_sign = "+" if check.better == "lower" else "-"
    if check.ratio is not None:
        return f"{check.metric} {operator}= {check.ratio:.12g} x reference"
    if check.slack is None:
        return f"{check.metric} {operator} reference"
    if check.slack == 0:
        return f"{check.metric} {operator}= reference"
    return f"{check.metric} {operator}= reference {slack_sign} {check.slack:.12g}"


def score_checks(table: CheckTable) -> float:
    """Return 50 x (1 + the mean gain over the reference), or 0 if the patch failed on any workload.

    The reference itself scores 50. Because the score is a mean, a high score does not imply a pass.
    """
    gains = []
    for check, row in table:
        if row.candidate is None or row.reference is None:
            return 0.0
        scale = max(abs(row.candidate), abs(row.reference)) or 1
        increase = (row.candidate - row.reference) / scale
        gain = -increase if check.better == "lower" else increase
        gains.append(max(-1, min(1, gain)))
    return 50 * (1 + statistics.fmean(gains))


def verdict_for_score(points: float) -> Verdict:
    """Return the verdict for a patch that ran and got this score."""
    return verdict_for_credit(points, full=100) or Verdict.WRONG_ANSWER


def progress(table: CheckTable) -> dict[str, Any]:
    """Count the workloads that passed and failed for each metric. The counts reveal no workload and no value."""
    counts: dict[str, dict[str, float]] = {}
    for metric in dict.fromkeys(check.metric for check, _ in table):
        rows = [row for check, row in table if check.metric == metric]
        total = len({row.workload for row in rows})
        failed = len({row.workload for row in rows if not row.passed})
        counts[metric] = {
            "passed": total - failed,
            "failed": failed,
            "total": total,
            "pass_percent": round(100 - 100 * failed / total, 2),
            "fail_percent": round(100 * failed / total, 2),
        }
    return counts


def failed_outcome(verdict: Verdict, message: str = "", detail: str = "") -> Outcome:
    """Return the outcome of a patch that failed through its own fault: a score of 0, and no pass."""
    return Outcome(verdict=verdict, score=0.0, score_unbounded=0.0, passed=False, message=message, detail=detail)


def rejected_outcome(category: str, cause: str = "") -> Outcome:
    """Return the outcome of a patch that breaks a rule. `category` is FrontierCS 2's name for that kind of rule."""
    cause = cause or _HIDDEN_CAUSES.get(category, "the patch breaks a rule that the task's own evaluator checks")
    outcome = failed_outcome(Verdict.REJECTED, f"the patch was rejected: {category}: {cause}")
    return replace(outcome, progress={"score_unbounded": 0.0, "rejected": category})


def may_be_tasks_fault(outcome: Outcome) -> bool:
    """Return whether a task's own evaluator failed, or gave 0, for a patch that broke no rule."""
    return not outcome.score and outcome.verdict != Verdict.REJECTED


def _was_measured(reference: Outcome, visible_metrics: Collection[str]) -> bool:
    """Return whether the reference ran. An evaluator that gives up may still report failed checks and zeros."""
    has_values = all(name in reference.metrics for name in visible_metrics) and any(
        type(value) in (int, float) and value != 0 for value in reference.metrics.values()
    )
    return bool(reference.score) or has_values or any(check.passed for check in reference.checks)


def _should_have_run(reference: Outcome) -> bool:
    """Return whether a working task would measure this reference.

    It need not measure the bare starter, or what its own rules reject. But its reference must apply.
    """
    is_against_rules = reference.verdict == Verdict.REJECTED and reference.progress.get("rejected") != "malformed"
    return not is_against_rules and EMPTY_REFERENCE not in reference.notes


def confirm_zero(zero: Outcome, *, reference: Outcome, visible_metrics: Collection[str]) -> Outcome:
    """Return a patch's 0, or an error if the evaluator cannot measure the reference either.

    Evaluators blame the patch for whatever goes wrong in their sandbox, including a fault of the environment. Only the
    reference decides, so that a patch cannot choose an error by the way in which it fails.
    """
    if _was_measured(reference, visible_metrics) or not _should_have_run(reference):
        return zero
    return Outcome(
        message="the task's evaluator can measure neither this patch nor the reference",
        detail=f"on the patch: {zero.detail}\non the reference: {reference.detail}",
        problem_fault=True,
        cases=tuple(replace(case, verdict=Verdict.CHECKER_FAILED) for case in zero.cases),
        notes=zero.notes,
        environment=zero.environment,
    )


def score_evaluator_failure(error: Outcome, *, reference: Outcome, visible_metrics: Collection[str]) -> Outcome:
    """Score a patch on which the task's own evaluator failed, given the evaluator's outcome on the reference.

    If it measures the reference, the patch is at fault and gets 0. Otherwise the task may be, and `error` stands. An
    empty reference leaves the bare starter, for which any score will do.
    """
    scores_starter = EMPTY_REFERENCE in reference.notes and reference.verdict == Verdict.WRONG_ANSWER
    if not scores_starter and not _was_measured(reference, visible_metrics):
        return error
    message = "the task's evaluator failed on this patch, and works on the reference"
    return replace(
        failed_outcome(Verdict.RUNTIME_ERROR, message, error.detail),
        cases=tuple(replace(case, verdict=Verdict.RUNTIME_ERROR) for case in error.cases),
        notes=error.notes,
        environment=error.environment,
    )
