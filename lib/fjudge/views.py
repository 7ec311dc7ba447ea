"""The one visibility rule: what of an outcome a viewer may see. Every route and command goes through it."""

import collections
from collections.abc import Sequence
from typing import Any

from msgspec.structs import asdict, replace

from fjudge import api
from fjudge.records import CaseResult, Feedback, Outcome, Provenance


def result_fields(outcome: Outcome, runs: Sequence[Provenance], feedback: Feedback, operator: bool) -> dict[str, Any]:
    """The fields of an `api.Result` that come from an outcome."""
    level = Feedback.FULL if operator else feedback
    fields: dict[str, Any] = {
        "message": outcome.message,
        "detail": outcome.detail if operator and outcome.detail else None,
        "toolchain": ", ".join(sorted({run.toolchain for run in runs if run.toolchain})) or None,
        "workers": sorted({run.worker for run in runs}),
        "limitations": sorted({limitation for run in runs for limitation in run.limitations}),
        "problem_fault": outcome.problem_fault and outcome.score is None,
        "isolation": outcome.isolation,
        "environment": outcome.environment,
        "metrics": outcome.metrics if level == Feedback.FULL and outcome.metrics else None,
    }
    if level != Feedback.NONE and outcome.score is not None:
        fields |= {
            "verdict": outcome.verdict,
            "score": outcome.score,
            "score_unbounded": outcome.score_unbounded,
            "reward": outcome.score / 100,
            "problem_fault": outcome.problem_fault,
            "flags": list(outcome.flags),
            "progress": outcome.progress,
            "passed": outcome.passed,
        }
    if level == Feedback.FULL:
        fields["checks"] = [api.Check(**asdict(check)) for check in outcome.checks]
    if level in (Feedback.FULL, Feedback.CASES):
        fields["cases"] = [_case(case, level) for case in outcome.cases]
        fields["message"] = outcome.message or _summary(outcome.cases)
    return fields


def _case(case: CaseResult, level: Feedback) -> api.Case:
    shown = api.Case(**asdict(case))
    return shown if level == Feedback.FULL or case.public else replace(shown, details=None)


def _summary(cases: Sequence[CaseResult]) -> str:
    counts = collections.Counter(case.verdict for case in cases)
    hints = [f"case {number}: {case.hint}" for number, case in enumerate(cases, 1) if case.hint]
    reruns = [f"case {n} was run again ({', '.join(case.reruns)})" for n, case in enumerate(cases, 1) if case.reruns]
    tally = ", ".join(f"{count} {verdict}" for verdict, count in counts.items())
    return "; ".join(filter(None, [tally, *hints[:1], *reruns[:3]]))
