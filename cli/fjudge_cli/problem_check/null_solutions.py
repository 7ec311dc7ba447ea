"""Checks research, optimization and paper problems with null solutions.

A null solution should earn nothing or, for a paper task, should not pass.
"""

import dataclasses
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from fjudge.kinds.base import ProblemDraft, Results
from fjudge.kinds.paper.spec import REFERENCE_PATCH
from fjudge.kinds.research.scoring import NO_SCORE_LINE
from fjudge.records import Verdict
from fjudge_cli.local import LocalJudge
from fjudge_cli.problem_check import trivial_answers
from fjudge_cli.problem_check.findings import Finding, TriedSolution, describe_outcome

_SOLVER_TEMPLATE = "import sys\nopen(sys.argv[sys.argv.index('--output') + 1], 'wb').write({!r})\n"
_OBJECTIVE_ONLY = "output that holds only an objective"
_OPTIMIZATION_OUTPUTS = {
    "empty output": b"",
    "truncated output": b'{"objective_value": 1',
    "garbled output": b"\xff\x00 garbled",
    _OBJECTIVE_ONLY: b'{"objective_value": 1}',
}
_RESEARCH_SOLUTIONS = {
    "an empty solution": b"\n# nothing\n",
    "a solution that returns nothing": b"class Solution:\n    def solve(*arguments, **options):\n        pass\n",
    "a solution that returns nonsense": b"class Solution:\n    def solve(*arguments, **options):\n        return 'x'\n",
}
_JSON_SOLUTIONS = {"an empty object": b"{}", "an empty list": b"[]"}


async def check_research(
    judge: LocalJudge, draft: ProblemDraft, prepared: Results, tried: Sequence[TriedSolution]
) -> list[Finding]:
    """Check that the evaluator gives a score of 0 to solutions that do nothing useful, and try a trivial answer."""
    sources = _JSON_SOLUTIONS if draft.problem.spec["extension"] == "json" else _RESEARCH_SOLUTIONS
    return await _check_score_zero(judge, draft, sources) + await trivial_answers.check(judge, draft)


async def check_optimization(
    judge: LocalJudge, draft: ProblemDraft, prepared: Results, tried: Sequence[TriedSolution]
) -> list[Finding]:
    """Check that invalid outputs score 0, and that the checker does not crash on the sample solutions."""
    solvers = {name: _solver_that_writes(output) for name, output in _OPTIMIZATION_OUTPUTS.items()}
    findings = await _check_score_zero(judge, draft, solvers)
    if not findings:
        findings = await _check_without_schema(judge, draft)
    for solution in tried:
        crash = next((case for case in solution.outcomes[0].cases if "checker_ending" in case.details), None)
        if crash:
            cause = crash.details["checker_message"]
            message = f"the checker crashes on {solution.path.name}'s output for {crash.name}: {cause}"
            findings.append(Finding("broken", "checker_fails", message))
    return findings


async def check_paper(
    judge: LocalJudge, draft: ProblemDraft, prepared: Results, tried: Sequence[TriedSolution]
) -> list[Finding]:
    """Submit the task's own reference on each suite. It must get a score, and must not beat itself."""
    if REFERENCE_PATCH not in draft.problem.files:
        return [Finding("warning", "no_reference", f"the task has no {REFERENCE_PATCH}, so no reference was judged")]
    reference = draft.paths[draft.problem.files[REFERENCE_PATCH]].read_bytes()
    findings = []
    for suite in draft.problem.suites:
        outcome = await judge.evaluate(draft, reference, suite)
        if outcome.problem_fault or not outcome.score:
            message = f"the reference patch fails on the {suite} suite: {describe_outcome(outcome)}"
            is_rejected = outcome.verdict == Verdict.REJECTED
            findings.append(Finding("warning" if is_rejected else "broken", "reference_fails", message))
        elif outcome.passed:
            message = f"the reference patch passes the {suite} suite, so a patch can pass without beating it"
            findings.append(Finding("warning", "reference_passes", message))
    return findings


async def _check_without_schema(judge: LocalJudge, draft: ProblemDraft) -> list[Finding]:
    """Give the checker an invalid output with the schema turned off.

    The schema may have refused every invalid output so far, in which case the checker has never run.
    """
    if draft.problem.spec["solution_json_schema"] == "{}":
        return []
    problem = replace(draft.problem, spec={**draft.problem.spec, "solution_json_schema": "{}"})
    solver = _solver_that_writes(_OPTIMIZATION_OUTPUTS[_OBJECTIVE_ONLY])
    outcome = await judge.evaluate(dataclasses.replace(draft, problem=problem), solver, problem.official_suite)
    if outcome.score is None:
        return [Finding("broken", "checker_fails", f"{_OBJECTIVE_ONLY} ends in an error: {describe_outcome(outcome)}")]
    return []


async def _check_score_zero(judge: LocalJudge, draft: ProblemDraft, sources: Mapping[str, bytes]) -> list[Finding]:
    """Judge each source, and report those that do not get a plain score of 0."""
    findings = []
    for name, source in sources.items():
        outcome = await judge.evaluate(draft, source, draft.problem.official_suite)
        if outcome.score:
            findings.append(Finding("broken", "empty_output_scores", f"{name} scores {outcome.score:.4g}"))
        elif outcome.score is None:
            findings.append(Finding("broken", "checker_fails", f"{name} ends in an error: {describe_outcome(outcome)}"))
        elif NO_SCORE_LINE in outcome.flags:
            message = f"given {name}, the evaluator prints no line that holds only a score"
            findings.append(Finding("broken", NO_SCORE_LINE, message))
        elif outcome.problem_fault:
            findings.append(Finding("warning", "checker_fails", f"the problem's own code fails on {name}"))
    return findings


def _solver_that_writes(output: bytes) -> bytes:
    return _SOLVER_TEMPLATE.format(output).encode()
