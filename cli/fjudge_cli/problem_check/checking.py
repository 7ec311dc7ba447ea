"""Checks one problem: that it loads and builds, how it treats bad output, and how its sample solutions score."""

from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

from fjudge.errors import ProblemError, TransientError
from fjudge.kinds.base import ProblemDraft, Results
from fjudge.kinds.registry import kind_of
from fjudge.logs import describe
from fjudge_cli.local import LocalJudge, NoGpu
from fjudge_cli.problem_check import checkers, null_solutions, sample_solutions
from fjudge_cli.problem_check.findings import Finding, TriedSolution

# A kind's check takes the problem, the results of its preparation jobs, and the sample solutions' outcomes.
type _KindCheck = Callable[[LocalJudge, ProblemDraft, Results, Sequence[TriedSolution]], Awaitable[list[Finding]]]

_MAX_TRIES = 2
_KIND_CHECKS: dict[str, _KindCheck] = {
    "algorithmic": checkers.check_helper,
    "research": null_solutions.check_research,
    "optimization": null_solutions.check_optimization,
    "paper": null_solutions.check_paper,
}


async def check_problem(
    judge: LocalJudge,
    problem_id: str,
    folder: Path,
    include: Sequence[Path],
    solutions_folder: Path | None,
    max_solutions: int,
) -> list[Finding]:
    """Return the faults of the problem in `folder`.

    A transient fault of the host is retried, and then reported as a warning so that other problems are still checked.
    """
    for _ in range(_MAX_TRIES):
        try:
            return await _check_once(judge, problem_id, folder, include, solutions_folder, max_solutions)
        except* TransientError as error:
            cause = describe(error)
    return [Finding("warning", "not_checked", cause)]


async def _check_once(
    judge: LocalJudge,
    problem_id: str,
    folder: Path,
    include: Sequence[Path],
    solutions_folder: Path | None,
    max_solutions: int,
) -> list[Finding]:
    kind = kind_of(problem_id)
    try:
        draft = kind.load(problem_id, folder, include)
        preparation = kind.prepare(draft.problem)
        if missing := kind.needs(draft.problem, {}).lacks:
            return [Finding("warning", "not_checked", f"not checked, because it needs {'; '.join(missing)}")]
        prepared = await judge.run_jobs(draft, preparation)
        if fault := kind.fault(draft.problem, prepared):
            return [Finding("broken", "does_not_build", f"{fault.message}\n{fault.detail[:2000]}")]
        solutions = sample_solutions.find_solutions(draft.problem, folder, solutions_folder)
        tried = await sample_solutions.try_solutions(judge, draft, solutions, max_solutions)
        findings = await _KIND_CHECKS[kind.name](judge, draft, prepared, tried)
    except ProblemError as error:
        return [Finding("broken", "does_not_load", str(error))]
    except NoGpu as error:
        return [Finding("warning", "not_checked", str(error))]
    checker_reported = any(finding.check == "checker_fails" for finding in findings)
    findings += sample_solutions.check_outcomes(tried, checker_reported)
    findings += [Finding("warning", "import", warning) for warning in draft.warnings]
    return findings
