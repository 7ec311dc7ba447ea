"""Checks the helper of an algorithmic problem, which is its checker or its interactor.

There are two sources of evidence. The probe job gives the helper empty, truncated and garbled output and the answer
file. The sample solutions give it real output.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import msgspec

from fjudge.kinds.algorithmic.jobs import BUILD, HelperInput
from fjudge.kinds.algorithmic.spec import Spec
from fjudge.kinds.base import ProblemDraft, Results
from fjudge.records import Blob, CaseResult, Verdict
from fjudge_cli.local import LocalJudge
from fjudge_cli.problem_check.findings import Finding, TriedSolution, format_cases
from fjudge_judge.algorithmic.helper_probing import ANSWER_AS_OUTPUT, EMPTY_OUTPUT, PROBE, REPEATED_OUTPUT
from fjudge_judge.algorithmic.verdicts import describe_exit_code

_RANDOMNESS = re.compile(rb"random_device|_clock\s*::\s*now|\btime\s*\(\s*(?:0|NULL|nullptr)\s*\)|\bgetpid\s*\(")
_COMMENTS = re.compile(rb"//[^\n]*|/\*.*?\*/", re.DOTALL)
_ACCEPTED = describe_exit_code(0)
_GAVE_POINTS = describe_exit_code(7)
_REPORTED_FAILURE = describe_exit_code(3)  # testlib's exit status for an error in the problem's own data

# The helper's results on one case, by the name of the output: a probe's name, or a solution's file name.
type _CaseResults = dict[str, CaseResult]


class _Failure(NamedTuple):
    """A failure of the helper on one output for one case."""

    case_index: int
    output_name: str
    result: CaseResult


async def check_helper(
    judge: LocalJudge, draft: ProblemDraft, prepared: Results, tried: Sequence[TriedSolution]
) -> list[Finding]:
    """Look for a helper that fails, gives credit wrongly, or does not repeat its results."""
    spec = msgspec.convert(draft.problem.spec, Spec)
    probed = await _probe(judge, draft, spec, prepared)
    solved = _results_by_case(spec, tried)
    source = _COMMENTS.sub(b"", draft.paths[draft.problem.files[spec.helper]].read_bytes())
    return [
        *_check_failures(spec.helper_role, probed, solved),
        *_check_empty_output(spec, probed),
        *_check_ratio(spec.helper_role, [*probed, *solved], source),
        *_check_repeatability(spec.helper_role, probed, tried, source),
    ]


async def _probe(judge: LocalJudge, draft: ProblemDraft, spec: Spec, prepared: Results) -> Sequence[_CaseResults]:
    """Run the probe job. It stops early if the helper hangs, so the last cases may have no results."""
    helper = BUILD.read(prepared["helper"]).binary
    assert isinstance(helper, Blob)
    files = {name: draft.problem.files[name] for case in spec.cases for name in (case.input, case.answer)}
    job = PROBE.job(HelperInput(helper=helper, interactive=spec.interactive, cases=spec.cases, files=files))
    results = await judge.run_jobs(draft, {"probe": job})
    return PROBE.read(results["probe"]).results


def _results_by_case(spec: Spec, tried: Sequence[TriedSolution]) -> list[_CaseResults]:
    """Return, for each case, the results of the sample solutions whose output reached the helper."""
    by_case: list[_CaseResults] = [{} for _ in spec.cases]
    for solution in tried:
        for results, result in zip(by_case, solution.outcomes[0].cases, strict=False):
            if "checker_ending" in result.details:
                results[solution.path.name] = result
    return by_case


def _check_failures(role: str, probed: Sequence[_CaseResults], solved: Sequence[_CaseResults]) -> Iterator[Finding]:
    """Report the helper's failures.

    A case is unwinnable if no output earns credit there, and the helper fails either on every output or on a solution
    that earns credit elsewhere. Such a case makes the problem broken, and so does a crash on a real solution.
    A failure on nonsense, or one that the helper reports itself with exit status 3, is only a warning.
    """
    cases = [(probed[index] if index < len(probed) else {}) | results for index, results in enumerate(solved)]
    scoring_outputs = {name for results in cases for name, result in results.items() if result.ratio}
    unwinnable: list[_Failure] = []  # the first failure on each such case
    crashes: list[_Failure] = []
    minor_failures: list[_Failure] = []
    for index, results in enumerate(cases):
        failures = [_Failure(index, name, result) for name, result in results.items() if _helper_failed(result)]
        if not failures:
            continue
        failed_solutions = {failure.output_name for failure in failures} & solved[index].keys()
        nothing_scores = not any(result.ratio for result in results.values())
        if nothing_scores and (len(failures) == len(results) or failed_solutions & scoring_outputs):
            unwinnable.append(failures[0])
            continue
        for failure in failures:
            if failure.output_name in failed_solutions and _ending(failure.result) != _REPORTED_FAILURE:
                crashes.append(failure)
            elif failure.output_name != REPEATED_OUTPUT:  # that probe only repeats ANSWER
                minor_failures.append(failure)
    if unwinnable:
        case_names = format_cases([failure.case_index for failure in unwinnable])
        cause = _describe_ending(unwinnable[0].result)
        message = f"the {role} fails on {case_names}, and no output that was tried earns credit there: {cause}"
        yield Finding("broken", "checker_fails", message)
    if crashes:
        yield _failure_finding("broken", role, crashes)
    if minor_failures:
        yield _failure_finding("warning", role, minor_failures)


def _failure_finding(level: Literal["broken", "warning"], role: str, failures: Sequence[_Failure]) -> Finding:
    output_names = ", ".join(dict.fromkeys(failure.output_name for failure in failures))
    case_names = format_cases({failure.case_index for failure in failures})
    cause = _describe_ending(failures[0].result)
    return Finding(level, "checker_fails", f"the {role} fails on {output_names} ({case_names}): {cause}")


def _check_empty_output(spec: Spec, probed: Sequence[_CaseResults]) -> Iterator[Finding]:
    scoring_cases = [index for index, results in enumerate(probed) if results[EMPTY_OUTPUT].ratio]
    if scoring_cases:
        score = 100 * sum(results[EMPTY_OUTPUT].ratio for results in probed) / len(spec.cases)
        message = f"empty output scores {score:.4g}, on {format_cases(scoring_cases)}"
        yield Finding("broken", "empty_output_scores", message)


def _check_ratio(role: str, cases: Sequence[_CaseResults], source: bytes) -> Iterator[Finding]:
    """Report a helper that accepts an output, or gives it points, without printing the `Ratio: ` that scores it."""
    can_print_ratio = b"Ratio" in source
    endings_without_ratio = {
        _ending(result)
        for results in cases
        for result in results.values()
        if _ending(result) in (_ACCEPTED, _GAVE_POINTS)
        and "Ratio: " not in result.details["checker_message"]
        and (result.ratio or not can_print_ratio)
    }
    if _GAVE_POINTS in endings_without_ratio:
        message = f"the {role} gives points (exit status 7) without printing `Ratio: `, so the case earns nothing"
        yield Finding("broken", "no_ratio", message)
    elif endings_without_ratio or not can_print_ratio:
        message = f"the {role} accepts an output without printing `Ratio: `, so the case earns full credit"
        yield Finding("warning", "no_ratio", message)


def _check_repeatability(
    role: str, probed: Sequence[_CaseResults], tried: Sequence[TriedSolution], source: bytes
) -> Iterator[Finding]:
    """Report a helper whose source uses randomness, or whose output varies. Both together make the problem broken."""
    output_varies = any(
        results[REPEATED_OUTPUT].details["said"] != results[ANSWER_AS_OUTPUT].details["said"]
        for results in probed
        if REPEATED_OUTPUT in results
    )
    score_varies = any(len({outcome.score_unbounded for outcome in solution.outcomes}) > 1 for solution in tried)
    if randomness := _RANDOMNESS.search(source):
        message = f"the {role} reads the clock or another source of randomness (`{randomness.group().decode()}`)"
        if output_varies or score_varies:
            yield Finding("broken", "not_repeatable", f"{message}, and its results vary between executions")
        else:
            yield Finding("warning", "not_repeatable", message)
    elif output_varies:
        yield Finding("warning", "not_repeatable", f"the {role} responds differently to the same output")


def _helper_failed(result: CaseResult) -> bool:
    return result.verdict == Verdict.CHECKER_FAILED


def _ending(result: CaseResult) -> str:
    """Return how the helper ended, such as "exited with 3"."""
    return result.details["checker_ending"]


def _describe_ending(result: CaseResult) -> str:
    """Return how the helper ended, with the start of its message if it printed one."""
    message = " ".join(result.details["checker_message"].split())[:120]
    return f"{_ending(result)} ({message})" if message else _ending(result)
