"""What the adapters for OpenEvolve and SkyDiscover share. The two differ only in the class of their results."""

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fjudge.client import Client
from fjudge.errors import JudgeError
from fjudge.rewards import Outcome, Rewarder

_DEADLINE_S = 270  # the tools give up after 300 s or more, and would leave the submission open
_MAX_CASES_SHOWN = 30


def evaluate_file(program_path: str, problem: str | None, **options: Any) -> tuple[dict[str, float], dict[str, str]]:
    """Judge a file, and return its metrics and artifacts. `options` are those of `Rewarder`."""
    problem = problem or os.environ.get("FJUDGE_PROBLEM")
    if not problem:
        raise JudgeError("name the problem: set FJUDGE_PROBLEM, or write `evaluate = evaluator(PROBLEM)`")
    source = Path(program_path).read_bytes().decode(errors="surrogateescape")
    options = {"deadline_s": _DEADLINE_S, **options, "as_source": True}
    (outcome,) = Rewarder(**options).judge(problem, [source])
    if outcome.reward is None:  # this is how both tools record an evaluation that failed
        return {"error": 0.0}, {"feedback": f"Not scored, which says nothing about the program: {outcome.message}"}
    return {"combined_score": outcome.reward}, {"feedback": _feedback(outcome)}


def bind(evaluate: Callable[..., Any], problem: str, **options: Any) -> Callable[[str], Any]:
    """Return `evaluate` for one problem. A mistake raises now, because the tools go on after an evaluation raises."""
    rewarder = Rewarder(**options)
    with Client(rewarder.url, rewarder.token) as client:
        client.problem(problem)
    return functools.partial(evaluate, problem=problem, **options)


def _feedback(outcome: Outcome) -> str:
    """Return the verdict, the judge's message and the first cases, as far as the token may see them."""
    submission = outcome.submission
    if submission is None:
        return outcome.message
    lines = [f"{submission.verdict}: score {submission.score:.6g} of 100", submission.message]
    lines += [
        f"case {number}: {case.verdict}, credit {case.ratio:.4g}, {case.cpu_ms} ms"
        for number, case in enumerate(submission.cases[:_MAX_CASES_SHOWN], 1)
    ]
    return "\n".join(line for line in lines if line)
