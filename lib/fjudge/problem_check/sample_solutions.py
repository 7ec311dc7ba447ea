"""Judges the sample solutions of a problem, and checks their outcomes."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from fjudge.api import Finding
from fjudge.kinds.registry import kind_of
from fjudge.problem_check.findings import TriedSolution, describe_outcome
from fjudge.problem_check.trial import Trial
from fjudge.records import Verdict

_EXPECTED_SCORE = re.compile(rb"expected score:? *(?P<score>[0-9]+(?:\.(?P<decimals>[0-9]+))?)", re.IGNORECASE)


class Samples(NamedTuple):
    """Real solutions to try."""

    sources: Mapping[str, bytes]  # by file name, in order of preference
    max_tried: int


class _DeclaredScore(NamedTuple):
    score: float
    tolerance: float


def try_solutions(trial: Trial, samples: Samples) -> list[TriedSolution]:
    """Judge every solution that declares a score, and then others until enough have been tried.

    A solution that scores, or declares a score, is judged twice to see whether the score repeats.
    A solution that does not compile is left out, unless it declares a score.
    """
    suite = kind_of(trial.problem.id).ranked_suite or trial.problem.official_suite
    tried: list[TriedSolution] = []
    for name, source in sorted(samples.sources.items(), key=lambda sample: _declared_score(sample[1]) is None):
        declares_score = _declared_score(source) is not None
        if not declares_score and len(tried) >= samples.max_tried:
            break
        solution = trial.submit(source)
        first = trial.evaluate(solution, suite)
        outcomes = [first]
        if first.score or declares_score:
            outcomes.append(trial.evaluate(solution, suite, repetition=1))
        if declares_score or first.verdict != Verdict.COMPILE_ERROR:
            tried.append(TriedSolution(name, source, tuple(outcomes)))
    return tried


def check_outcomes(tried: Sequence[TriedSolution], checker_reported: bool) -> Iterator[Finding]:
    """Yield the faults that the solutions' outcomes show.

    `checker_reported` says that a failing checker has already been reported, and should not be again.
    """
    for solution in tried:
        yield from _check_solution(solution, checker_reported)
    if tried and not any(outcome.score for solution in tried for outcome in solution.outcomes):
        yield Finding("warning", "nothing_scores", f"no sample solution scores above 0 ({len(tried)} tried)")


def _check_solution(solution: TriedSolution, checker_reported: bool) -> Iterator[Finding]:
    name = solution.name
    first = solution.outcomes[0]
    if first.score is None and not (first.cases and checker_reported):
        yield Finding("broken", "solution_error", f"{name} ends in an error: {describe_outcome(first)}")
    elif first.problem_fault and not checker_reported:
        yield Finding("broken", "checker_fails", f"the problem's own code fails on {name}")
    scores = [outcome.score for outcome in solution.outcomes if outcome.score is not None]
    if len(set(scores)) > 1:
        message = f"{name} scores {scores[0]:.10g} and then {scores[1]:.10g}; the solution itself may be the cause"
        yield Finding("warning", "not_repeatable", message)
    if declared := _declared_score(solution.source):
        unexpected = [score for score in scores if abs(score - declared.score) > declared.tolerance]
        if unexpected:
            message = f"{name} scores {unexpected[0]:.10g}, but declares an expected score of {declared.score:g}"
            yield Finding("broken", "unexpected_score", message)


def _declared_score(source: bytes) -> _DeclaredScore | None:
    """Parse a comment such as `Expected score: 94.48` near the top of a solution.

    The real score must match to the digits given.
    """
    match = _EXPECTED_SCORE.search(source[:1000])
    if not match:
        return None
    decimal_places = len(match["decimals"] or b"")
    return _DeclaredScore(float(match["score"]), tolerance=0.5 * 10**-decimal_places + 1e-9)
