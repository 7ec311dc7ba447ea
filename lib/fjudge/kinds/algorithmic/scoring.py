"""Scores algorithmic submissions by FrontierCS's rules.

The helper's exit code and message give each case a ratio from 0 to 1. The score is 100 times the mean ratio.
"""

import re
from collections.abc import Sequence

from fjudge.kinds.algorithmic.jobs import Diagnosis
from fjudge.kinds.algorithmic.spec import Spec
from fjudge.kinds.credit import verdict_for_credit
from fjudge.records import CaseResult, Outcome, Verdict

# testlib's exit codes.
OK = 0
WRONG_ANSWER = 1
PRESENTATION_ERROR = 2
CHECKER_FAILURE = 3
POINTS = 7  # from `quitp`, which is how most FrontierCS checkers report success

_NUMBER = rb"((?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)"
_RATIO = re.compile(rb"Ratio: " + _NUMBER)
_UNBOUNDED_RATIO = re.compile(rb"RatioUnbounded: " + _NUMBER)
# If no ratio could be read, this finds one that is negative, not finite or too large.
_INVALID_RATIO = re.compile(rb"Ratio: (?:-|\+?(?i:nan|inf)|\d)")
_MAX_RATIO = 1e300  # a sum of larger ratios could overflow, so they count as not finite
_VERDICTS_FROM_HELPER = (Verdict.ACCEPTED, Verdict.PARTIAL, Verdict.WRONG_ANSWER)


def score_case(exit_code: int | None, message: bytes) -> CaseResult:
    """Score a case on which the solution ended normally, from the helper's exit code and message.

    `exit_code` is None if the helper was killed.
    """
    if exit_code in (WRONG_ANSWER, PRESENTATION_ERROR):
        # These messages quote the solution's output, so a ratio in one may have been forged by the solution.
        return CaseResult(verdict=Verdict.WRONG_ANSWER)
    if exit_code not in (OK, POINTS):
        return CaseResult(verdict=Verdict.CHECKER_FAILED)
    printed_ratio = _find_ratio(_RATIO, message)
    if printed_ratio is None:
        printed_ratio = 1.0 if exit_code == OK and not _INVALID_RATIO.search(message) else 0.0
    unbounded_ratio = _find_ratio(_UNBOUNDED_RATIO, message)
    ratio = min(printed_ratio, 1.0)
    return CaseResult(
        verdict=verdict_for_credit(ratio, full=1) or Verdict.WRONG_ANSWER,
        ratio=ratio,
        ratio_unbounded=printed_ratio if unbounded_ratio is None else unbounded_ratio,
    )


def score_submission(cases: Sequence[CaseResult]) -> Outcome:
    """Score a submission as the plain mean of its cases, with no weights, early stop or rounding."""
    score = sum(case.ratio for case in cases) / len(cases) * 100
    return Outcome(
        verdict=verdict_for_credit(score, full=100) or cases[0].verdict,
        score=score,
        score_unbounded=sum(case.ratio_unbounded for case in cases) / len(cases) * 100,
        problem_fault=any(case.verdict == Verdict.CHECKER_FAILED for case in cases),
        cases=tuple(cases),
    )


def score_compile_error(diagnostics: str) -> Outcome:
    """Score a solution that does not compile."""
    return Outcome(verdict=Verdict.COMPILE_ERROR, score=0.0, score_unbounded=0.0, message=diagnostics)


def helper_may_be_broken(spec: Spec, outcome: Outcome) -> bool:
    """Return whether the helper judged none of the cases, and may itself be the cause."""
    if any(case.verdict in _VERDICTS_FROM_HELPER for case in outcome.cases):
        return False
    # An interactor is always suspect: when it crashes the solution may fail too, and the case then blames the solution.
    return outcome.problem_fault or spec.interactive


def apply_diagnosis(spec: Spec, outcome: Outcome, diagnosis: Diagnosis) -> Outcome:
    """Replace the outcome with an error if the helper fails whatever the output. Otherwise the score stands."""
    if not diagnosis.failure:
        return outcome
    return Outcome(
        message=f"the problem's {spec.helper_role} fails on every case, whatever the output",
        detail=f"the first case: {diagnosis.failure}",
        problem_fault=True,
        cases=outcome.cases,
    )


def describe_exit_code(exit_code: int) -> str:
    """Return the `solution_ending` or `checker_ending` of a program that exited by itself with this status.

    A stored result has the exit status only in this form. To test for one, compare with what this function returns.
    """
    return f"exited with {exit_code}"


def _find_ratio(pattern: re.Pattern[bytes], message: bytes) -> float | None:
    match = pattern.search(message)
    if not match:
        return None
    ratio = float(match[1])
    return ratio if ratio <= _MAX_RATIO else None
