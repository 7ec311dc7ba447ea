"""Checks research, optimization and paper problems with null solutions.

A null solution should earn nothing or, for a paper task, should not pass.
"""

from collections.abc import Iterator, Mapping, Sequence

import msgspec
from msgspec.structs import replace

from fjudge.api import Finding
from fjudge.kinds.base import Results
from fjudge.kinds.optimization import spec as optimization
from fjudge.kinds.paper.spec import REFERENCE_PATCH
from fjudge.kinds.research.scoring import NO_SCORE_LINE
from fjudge.problem_check import trivial_answers
from fjudge.problem_check.findings import TriedSolution, describe_outcome, free_credit
from fjudge.problem_check.trial import Trial
from fjudge.records import Outcome, Verdict

_NO_SCHEMA = "{}"
_IDLE_SOLVER = b"pass\n"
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


def check_research(trial: Trial, prepared: Results, tried: Sequence[TriedSolution]) -> list[Finding]:
    """Check that the evaluator gives a score of 0 to solutions that do nothing useful, and try a trivial answer."""
    problem = trial.problem
    sources = _JSON_SOLUTIONS if problem.spec["extension"] == "json" else _RESEARCH_SOLUTIONS
    outcomes = {name: trial.evaluate(trial.submit(source), problem.official_suite) for name, source in sources.items()}
    floor = trivial_answers.find_floor(trial)
    findings = list(_check_score_zero(outcomes, floor.score if floor else 0))
    if floor:
        message = f"{floor.description} is a valid answer, and scores {floor.score:.4g}"
        findings.append(Finding("warning", "trivial_answer_scores", message))
    return findings


def check_optimization(trial: Trial, prepared: Results, tried: Sequence[TriedSolution]) -> list[Finding]:
    """Check that invalid outputs score 0, that solvers can run, and that the checker survives the sample solutions."""
    spec = optimization.spec_of(trial.problem)
    outcomes = {name: _judge_output(trial, spec, output) for name, output in _OPTIMIZATION_OUTPUTS.items()}
    findings = list(_check_score_zero(outcomes))
    if not findings and spec.solution_json_schema != _NO_SCHEMA:
        # The schema may have refused every invalid output so far, in which case the checker has never run.
        without_schema = replace(spec, solution_json_schema=_NO_SCHEMA)
        outcome = _judge_output(trial, without_schema, _OPTIMIZATION_OUTPUTS[_OBJECTIVE_ONLY])
        if outcome.score is None:
            findings.append(_ends_in_error("checker_fails", _OBJECTIVE_ONLY, outcome))
    if trial.may_build:
        outcome = trial.evaluate(trial.submit(_IDLE_SOLVER), optimization.MAIN)
        if outcome.score is None:
            findings.append(_ends_in_error("does_not_build", "a solver that does nothing", outcome))
    for solution in tried:
        crash = next((case for case in solution.outcomes[0].cases if "checker_ending" in case.details), None)
        if crash:
            cause = crash.details["checker_message"]
            message = f"the checker crashes on {solution.name}'s output for {crash.name}: {cause}"
            findings.append(Finding("broken", "checker_fails", message))
    return findings


def check_paper(trial: Trial, prepared: Results, tried: Sequence[TriedSolution]) -> list[Finding]:
    """Submit the task's own reference on each suite. It must get a score, and must not beat itself."""
    if REFERENCE_PATCH not in trial.problem.files:
        return [Finding("warning", "no_reference", f"the task has no {REFERENCE_PATCH}, so no reference was judged")]
    findings = []
    for suite in trial.problem.suites:
        outcome = trial.evaluate(trial.problem.files[REFERENCE_PATCH], suite)
        if outcome.problem_fault or not outcome.score:
            message = f"the reference patch fails on the {suite} suite: {describe_outcome(outcome)}"
            is_rejected = outcome.verdict == Verdict.REJECTED
            findings.append(Finding("warning" if is_rejected else "broken", "reference_fails", message))
        elif outcome.passed:
            message = f"the reference patch passes the {suite} suite, so a patch can pass without beating it"
            findings.append(Finding("warning", "reference_passes", message))
    return findings


def _judge_output(trial: Trial, spec: optimization.Spec, output: bytes) -> Outcome:
    """Judge one output on every instance of the Main track. It is uploaded, so the solvers' environment is not used."""
    instances = spec.scored_instances(optimization.MAIN)
    variant = replace(trial.problem, spec=msgspec.to_builtins(replace(spec, self_hosted=instances)))
    uploads = dict.fromkeys((instance.name for instance in instances), trial.submit(output))
    return trial.evaluate_on(variant, uploads, optimization.SELF_HOSTED)


def _check_score_zero(outcomes: Mapping[str, Outcome], floor: float = 0) -> Iterator[Finding]:
    """Report the solutions that do not get a plain score of 0.

    `floor` is what a valid answer earns with no effort. A task may mean to treat an invalid answer as that one.
    """
    for name, outcome in outcomes.items():
        if outcome.score:
            yield free_credit(outcome.score, f"{name} scores {outcome.score:.4g}", may_be_meant=outcome.score <= floor)
        elif outcome.score is None:
            yield _ends_in_error("checker_fails", name, outcome)
        elif NO_SCORE_LINE in outcome.flags:
            yield Finding("broken", NO_SCORE_LINE, f"given {name}, the evaluator prints no line with only a score")
        elif outcome.problem_fault:
            yield Finding("warning", "checker_fails", f"the problem's own code fails on {name}")


def _ends_in_error(check: str, name: str, outcome: Outcome) -> Finding:
    return Finding("broken", check, f"{name} ends in an error: {describe_outcome(outcome)}")
