"""Scores research submissions.

The task's own evaluator prints the score. This module reads it, decides whether it counts, tells a failed solution
from a broken task, and flags scores that look doubtful. The checks of a solution's claims run beside the evaluator, in
the stand-ins of `fjudge_gpu_eval.research.proxy`.
"""

import math
import re
from typing import Any

from msgspec.structs import replace

from fjudge.environments.spec import Environment
from fjudge.kinds.credit import verdict_for_credit
from fjudge.kinds.research.jobs import EvaluateResult
from fjudge.kinds.research.spec import Spec
from fjudge.records import CaseResult, Outcome, Verdict, verdict_for_limit

NO_SCORE_LINE = "no_score_line"  # the flag for an evaluator that ended normally and printed no score

_NUMBER = rb"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf)"
_SCORE_LINE = re.compile(rb"\s*(?P<score>%s)(?:\s+(?P<unbounded>%s))?\s*" % (_NUMBER, _NUMBER), re.IGNORECASE)
_REPORT_TOLERANCE = 0.01  # how far the printed score may differ from the one in the evaluator's report
# The stages at which an evaluation stops only if the task is broken, each with its message.
_BROKEN_TASK_MESSAGES = {
    "set_up": "the task's set-up failed",
    "no_data": "the task's set-up did not unpack its data",
    "unread": "the task's evaluator ended without loading the solution",
    "not_called": "the task's evaluator ended before it called the isolated solution",
}
_HINTS = {
    Verdict.WRONG_ANSWER: "the solution ran, and earned nothing",
    Verdict.RUNTIME_ERROR: "the solution failed, or gave an answer that the evaluator could not use",
    Verdict.CHECKER_FAILED: "the evaluator failed after the solution had answered",
}
_NO_SCORE_LINE_HINT = (
    "no line of the evaluator's output held only a score: the evaluator printed no score or put a label before it, "
    "or the solution printed text that did not end with a newline, and the score was appended to that text"
)


def read_scores(stdout: bytes) -> tuple[float, float] | None:
    """Return the score and the unbounded score, from the last line that is one or two numbers and nothing else.

    Return None if there is no such line, or if its score is not finite.
    """
    for line in reversed(stdout.splitlines()):
        if match := _SCORE_LINE.fullmatch(line):
            score = float(match["score"])
            if not math.isfinite(score):
                return None
            unbounded = float(match["unbounded"] or score)
            return score, unbounded if math.isfinite(unbounded) else score
    return None


def score_submission(
    spec: Spec, environment: Environment, facts: EvaluateResult, solution_environment: Environment | None = None
) -> Outcome:
    """Return the outcome of an evaluation: a score or, if the task is at fault, an error."""
    stands_in = {"stands_in_for": spec.image} if spec.stand_in and spec.image and not spec.hidden_image else {}
    solutions_own = solution_environment.describe() if solution_environment else {}
    system = environment.describe() | {f"solution_{name}": value for name, value in solutions_own.items()}
    base = Outcome(
        isolation=spec.isolation,
        notes=facts.notes,
        environment=system | stands_in | facts.hardware,
        metrics=facts.report or {},
    )
    logs = "\n".join(f"--- {name}\n{text}" for name, text in facts.logs.items())
    if facts.container_fault:
        return replace(base, message=facts.container_fault, detail=logs, problem_fault=True)
    if facts.stage in _BROKEN_TASK_MESSAGES:
        return replace(base, message=_BROKEN_TASK_MESSAGES[facts.stage], detail=logs, problem_fault=True)
    if facts.unavailable:
        message = f"the solution imports {facts.unavailable}, which could not be set up in the task's environment"
        return replace(base, message=message, detail=environment.unavailable[facts.unavailable], problem_fault=True)
    if facts.stage == "syntax":
        message = facts.logs["syntax"]
        return replace(base, verdict=Verdict.COMPILE_ERROR, score=0.0, score_unbounded=0.0, message=message)

    rule = facts.broken_rule
    printed_score, unbounded = (0.0, 0.0) if rule else _trusted_scores(spec, facts)
    score = 0.0 if rule else bounded_score(spec, facts)
    if score == 0 and facts.bug and not rule and not _solution_failed(facts):
        return replace(base, message="the task's evaluator has a bug", detail=logs, problem_fault=True)
    verdict = verdict_for_credit(score, full=100) or _verdict_for_zero(spec, facts)
    flags = _flags_for_credit(spec, facts, printed_score) if score > 0 else _flags_for_zero(facts)
    case = CaseResult(
        verdict=verdict,
        ratio=score / 100,
        ratio_unbounded=unbounded / 100,
        cpu_ms=facts.cpu_ms,
        wall_ms=facts.wall_ms,
        memory_bytes=facts.memory_bytes,
        details=facts.logs,
        hint=_hint(verdict, facts),
    )
    return replace(
        base,
        verdict=verdict,
        score=score,
        score_unbounded=unbounded,
        # A claim that was neither better nor worse than the truth is not worth reporting.
        score_upstream=facts.upstream_score if facts.flags or facts.upstream_score != score else None,
        upstream_is_hidden=facts.upstream_is_hidden,
        message=_message(verdict, facts),
        problem_fault=verdict == Verdict.CHECKER_FAILED,
        cases=(case,),
        flags=tuple(sorted({*facts.flags, *flags})),
    )


def bounded_score(spec: Spec, facts: EvaluateResult) -> float:
    """Return the evaluator's score, held between 0 and 100."""
    printed_score, _ = _trusted_scores(spec, facts)
    return min(max(0.0, printed_score), 100.0)


def _trusted_scores(spec: Spec, facts: EvaluateResult) -> tuple[float, float]:
    """Return the printed score and unbounded score, or zeros if they cannot be trusted.

    The last thing that a failed evaluator printed may be text from the solution, and that text may be a number. Some of
    FrontierCS's scripts also hide a crash of the evaluator, and print a default score if it has left no report.
    """
    crashed = facts.exit_code != 0 or (spec.group and facts.report is None)
    failed = facts.exceeded or facts.solution_died or (spec.isolation == "isolated" and crashed)
    if failed or not facts.scores:
        return 0.0, 0.0
    return facts.scores


def _solution_failed(facts: EvaluateResult) -> bool:
    was_stopped = facts.exceeded or facts.solution_exceeded or facts.solution_died
    return bool(was_stopped or facts.solution_raised or "traceback" in facts.logs)


def _verdict_for_zero(spec: Spec, facts: EvaluateResult) -> Verdict:
    """Return the verdict that explains why a solution scored 0."""
    if facts.broken_rule:
        return Verdict.RULE_BROKEN
    if facts.not_compiled:
        return Verdict.COMPILE_ERROR
    if limit := facts.exceeded or facts.solution_exceeded:
        return verdict_for_limit(limit)
    report = facts.report or {}
    if facts.solution_raised or facts.solution_fell_short or "traceback" in facts.logs or _reports_failure(report):
        return Verdict.RUNTIME_ERROR
    if facts.scores and facts.exit_code == 0 and (facts.report or not spec.group):
        return Verdict.WRONG_ANSWER
    if _score_line_is_missing(facts) and _reported_score(report) is not None:
        return Verdict.CHECKER_FAILED  # the report shows that the evaluator ran to its end
    if spec.isolation == "isolated" and not spec.group:
        return Verdict.CHECKER_FAILED
    # FrontierCS's evaluators reject an answer by raising, and within one process we cannot tell which side raised.
    return Verdict.RUNTIME_ERROR


def _reports_failure(report: dict[str, Any]) -> bool:
    """Return whether the report says that the solution failed, in one of the forms that FrontierCS's tasks use."""
    if report.get("status") == "success":
        return False
    has_null_anchor = "od_anchor" in report and report["od_anchor"] is None
    return bool(report.get("error")) or report.get("runs_successfully") == 0 or has_null_anchor


def _score_line_is_missing(facts: EvaluateResult) -> bool:
    """Return whether the evaluator printed no score, although neither it nor the solution failed."""
    solution_failed = facts.solution_raised or facts.solution_died or facts.solution_fell_short or facts.exception
    return facts.exit_code == 0 and not facts.scores and not facts.exceeded and not solution_failed


def _message(verdict: Verdict, facts: EvaluateResult) -> str:
    if rule := facts.broken_rule:
        return f"the solution broke the rule {rule.name}: {rule.text}"
    if verdict == Verdict.COMPILE_ERROR:
        return facts.logs.get("compiler", "the solution did not compile")
    return ""


def _hint(verdict: Verdict, facts: EvaluateResult) -> str | None:
    if facts.broken_rule:
        return f"it broke the rule {facts.broken_rule.name}"
    if verdict == Verdict.RUNTIME_ERROR and facts.exception:
        return facts.exception
    return _NO_SCORE_LINE_HINT if _score_line_is_missing(facts) else _HINTS.get(verdict)


def _flags_for_zero(facts: EvaluateResult) -> list[str]:
    """Return the reasons to doubt a score of 0."""
    if facts.broken_rule:
        return []
    flags = []
    if _score_line_is_missing(facts):
        flags.append(NO_SCORE_LINE)
    reported_score = _reported_score(facts.report or {}) or 0
    if reported_score > _REPORT_TOLERANCE:
        flags.append("score_not_in_report")
    return flags


def _flags_for_credit(spec: Spec, facts: EvaluateResult, printed_score: float) -> list[str]:
    """Return the reasons to doubt a score above 0."""
    flags = []
    if facts.solution_raised or facts.solution_exceeded:
        flags.append("solution_failure_ignored")
    if _report_contradicts(spec, facts, printed_score):
        flags.append("score_not_in_report")
    return flags


def _report_contradicts(spec: Spec, facts: EvaluateResult, printed_score: float) -> bool:
    """Return whether the report has a different score, or is missing where the solution could have forged the score."""
    if facts.report is None:
        return spec.isolation == "in_process"
    reported_score = _reported_score(facts.report)
    return reported_score is not None and abs(reported_score - printed_score) > _REPORT_TOLERANCE


def _reported_score(report: dict[str, Any]) -> float | None:
    """Return the score in the evaluator's report: its `score`, or else its `summary.mean_score`."""
    summary = report.get("summary")
    mean_score = summary.get("mean_score") if isinstance(summary, dict) else None
    score = report.get("score", mean_score)
    return score if isinstance(score, int | float) else None
