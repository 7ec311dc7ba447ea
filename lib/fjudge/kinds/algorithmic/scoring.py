"""FrontierCS's scoring: from a checker's exit code and message to a ratio, and from ratios to a score."""

import re
from collections.abc import Sequence

from fjudge.records import CaseResult, Outcome, Verdict

# testlib's exit codes. Its `quitp` (points) is how most FrontierCS checkers succeed.
OK, WRONG_ANSWER, PRESENTATION_ERROR, CHECKER_FAILURE, POINTS = 0, 1, 2, 3, 7

_NUMBER = rb"((?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)"
_RATIO = re.compile(rb"Ratio: " + _NUMBER)
_UNBOUNDED = re.compile(rb"RatioUnbounded: " + _NUMBER)
_NO_CREDIT = re.compile(rb"Ratio: (?:-|\+?(?i:nan|inf)|\d)")
_LARGEST = 1e300  # beyond it a sum of ratios could overflow, so it counts as `inf` does


def judge_by_helper(exit_code: int | None, message: bytes) -> CaseResult:
    """The result of a case whose solution ran well. `exit_code` is None if the helper did not exit by itself."""
    if exit_code in (WRONG_ANSWER, PRESENTATION_ERROR):
        # These messages quote the solution's output, so a ratio in one may be the solution's own.
        return CaseResult(verdict=Verdict.WRONG_ANSWER)
    if exit_code not in (OK, POINTS):
        return CaseResult(verdict=Verdict.CHECKER_FAILED)
    stated = _read(_RATIO, message)
    if stated is None:
        stated = 1.0 if exit_code == OK and not _NO_CREDIT.search(message) else 0.0
    unbounded = _read(_UNBOUNDED, message)
    ratio = min(stated, 1.0)
    verdict = Verdict.ACCEPTED if ratio == 1 else Verdict.PARTIAL if ratio > 0 else Verdict.WRONG_ANSWER
    return CaseResult(verdict=verdict, ratio=ratio, ratio_unbounded=stated if unbounded is None else unbounded)


def total(cases: Sequence[CaseResult]) -> Outcome:
    """The plain mean: no weights, no early stop, no rounding."""
    score = sum(case.ratio for case in cases) / len(cases) * 100
    return Outcome(
        verdict=Verdict.ACCEPTED if score == 100 else Verdict.PARTIAL if score > 0 else cases[0].verdict,
        score=score,
        score_unbounded=sum(case.ratio_unbounded for case in cases) / len(cases) * 100,
        problem_fault=any(case.verdict == Verdict.CHECKER_FAILED for case in cases),
        cases=tuple(cases),
    )


def _read(pattern: re.Pattern[bytes], message: bytes) -> float | None:
    match = pattern.search(message)
    return float(match[1]) if match and float(match[1]) <= _LARGEST else None
