"""Finds the sample solutions of a problem, judges them, and checks their outcomes."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from fjudge.kinds.base import ProblemDraft
from fjudge.kinds.registry import kind_of
from fjudge.records import Manifest, Verdict
from fjudge_cli.batch.folder import model_and_attempt
from fjudge_cli.local import LocalJudge
from fjudge_cli.problem_check.findings import Finding, TriedSolution, describe_outcome

_EXPECTED_SCORE = re.compile(rb"expected score:? *(?P<score>[0-9]+(?:\.(?P<decimals>[0-9]+))?)", re.IGNORECASE)
_SOLUTION_FOLDERS = ("solutions", "solvers", "patches")  # what a checkout may have beside its `problems` folder


class _DeclaredScore(NamedTuple):
    score: float
    tolerance: float


def find_solutions(problem: Manifest, problem_folder: Path, solutions_folder: Path | None) -> list[Path]:
    """Return the solutions in the first folder that has any for the problem.

    First attempts come first, so that the first few solutions are by different models.
    """
    kind = kind_of(problem.id)
    extensions = (*kind.extensions, kind.about(problem).get("extension"))
    for folder in _candidate_folders(problem.id, problem_folder.resolve(), solutions_folder):
        solutions = [path for path in folder.glob("[!.]*") if path.suffix in extensions]
        if solutions:
            return sorted(solutions, key=_attempt_then_model)
    return []


async def try_solutions(
    judge: LocalJudge, draft: ProblemDraft, solutions: Sequence[Path], max_solutions: int
) -> list[TriedSolution]:
    """Judge every solution that declares a score, and then others until `max_solutions` have been tried.

    A solution that scores, or declares a score, is judged twice to see whether the score repeats.
    A solution that does not compile is left out, unless it declares a score.
    """
    suite = kind_of(draft.problem.id).ranked_suite or draft.problem.official_suite
    sources = {path: path.read_bytes() for path in solutions}
    tried: list[TriedSolution] = []
    for path in sorted(sources, key=lambda path: _declared_score(sources[path]) is None):
        declares_score = _declared_score(sources[path]) is not None
        if not declares_score and len(tried) >= max_solutions:
            break
        first = await judge.evaluate(draft, sources[path], suite)
        outcomes = [first]
        if first.score or declares_score:
            outcomes.append(await judge.evaluate(draft, sources[path], suite))
        if declares_score or first.verdict != Verdict.COMPILE_ERROR:
            tried.append(TriedSolution(path, tuple(outcomes)))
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
    name = solution.path.name
    first = solution.outcomes[0]
    if first.score is None and not (first.cases and checker_reported):
        yield Finding("broken", "solution_error", f"{name} ends in an error: {describe_outcome(first)}")
    elif first.problem_fault and not checker_reported:
        yield Finding("broken", "checker_fails", f"the problem's own code fails on {name}")
    scores = [outcome.score for outcome in solution.outcomes if outcome.score is not None]
    if len(set(scores)) > 1:
        message = f"{name} scores {scores[0]:.10g} and then {scores[1]:.10g}; the solution itself may be the cause"
        yield Finding("warning", "not_repeatable", message)
    if declared := _declared_score(solution.path.read_bytes()):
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


def _candidate_folders(problem_id: str, problem_folder: Path, solutions_folder: Path | None) -> list[Path]:
    """Return the folders that may hold a problem's solutions, in order of preference."""
    if solutions_folder:
        _, _, id_without_kind = problem_id.partition("/")
        return [solutions_folder / problem_id, solutions_folder / id_without_kind, solutions_folder]
    folders = [problem_folder / "solutions"]
    for ancestor in problem_folder.parents[:3]:
        if ancestor.name == "problems":
            folders += [ancestor.with_name(name) / problem_folder.relative_to(ancestor) for name in _SOLUTION_FOLDERS]
            break
    return folders


def _attempt_then_model(path: Path) -> tuple[int, str]:
    model, attempt = model_and_attempt(path)
    return attempt, model
