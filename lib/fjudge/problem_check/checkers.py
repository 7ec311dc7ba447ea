"""Checks the helper of an algorithmic problem, which is its checker or its interactor.

There are two sources of evidence. Probe jobs give the helper empty, truncated and garbled output and the answer file.
The sample solutions give it real output.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from msgspec.structs import asdict, replace

from fjudge.api import Finding
from fjudge.jobs import JobSpec
from fjudge.kinds.algorithmic import scoring
from fjudge.kinds.algorithmic.jobs import BUILD, DIAGNOSE, Diagnosis, HelperInput
from fjudge.kinds.algorithmic.probes import EMPTY_OUTPUT, GARBLED_OUTPUT, PROBE, ProbeInput, ProbeResult, Response
from fjudge.kinds.algorithmic.spec import CaseSpec, Spec, spec_of
from fjudge.kinds.base import Results
from fjudge.problem_check.findings import TriedSolution, format_cases, free_credit
from fjudge.problem_check.trial import Trial
from fjudge.records import Blob

_ACCEPTED = scoring.describe_exit_code(scoring.OK)
_GAVE_POINTS = scoring.describe_exit_code(scoring.POINTS)
_REPORTED_FAILURE = scoring.describe_exit_code(scoring.CHECKER_FAILURE)
_REPEATED_CASES = 3
_CASES_PER_JOB = 20  # a job that gives way to a submission starts again, so it must be short

# The helper's responses on one case, by the name of the output: a probe's name, or a solution's file name.
type _Responses = dict[str, Response]


class _Failure(NamedTuple):
    """A failure of the helper on one output for one case."""

    case_index: int
    output_name: str
    response: Response


@dataclass(frozen=True)
class _Helper:
    """A compiled helper, on which jobs can be run."""

    trial: Trial
    spec: Spec
    binary: Blob

    def probe(self) -> ProbeResult:
        """Probe the cases in order. If the helper hangs, the last cases have no results."""
        first_cases, other_cases = self.spec.cases[:_REPEATED_CASES], self.spec.cases[_REPEATED_CASES:]
        probed = PROBE.read(self.trial.run({"first": self._probe_job(first_cases, repeat=True)})["first"])
        if probed.hangs:
            return probed
        chunks = itertools.batched(other_cases, _CASES_PER_JOB)
        results = self.trial.run({str(n): self._probe_job(cases, repeat=False) for n, cases in enumerate(chunks)})
        cases = list(probed.cases)
        for chunk in map(PROBE.read, results.values()):
            cases += chunk.cases
            if chunk.hangs:
                break
        return replace(probed, cases=cases)

    def diagnose(self, case_indexes: Sequence[int]) -> Diagnosis:
        """Find out whether it fails on all of these cases without having read the output."""
        job = DIAGNOSE.job(self._input([self.spec.cases[index] for index in case_indexes]))
        return DIAGNOSE.read(self.trial.run({"diagnosis": job})["diagnosis"])

    def _probe_job(self, cases: Sequence[CaseSpec], *, repeat: bool) -> JobSpec:
        source = self.trial.problem.files[self.spec.helper]
        return PROBE.job(ProbeInput(**asdict(self._input(cases)), source=source, repeat=repeat))

    def _input(self, cases: Sequence[CaseSpec]) -> HelperInput:
        files = {name: self.trial.problem.files[name] for case in cases for name in (case.input, case.answer)}
        return HelperInput(helper=self.binary, interactive=self.spec.interactive, cases=tuple(cases), files=files)


def is_rejected(prepared: Results) -> bool:
    """Return whether the compiler refused the helper's source, as it would on any host."""
    return BUILD.read(prepared["helper"]).rejected


def check_helper(trial: Trial, prepared: Results, tried: Sequence[TriedSolution]) -> list[Finding]:
    """Look for a helper that fails, gives credit wrongly, or does not repeat its results."""
    spec = spec_of(trial.problem)
    binary = BUILD.read(prepared["helper"]).binary
    assert isinstance(binary, Blob)
    helper = _Helper(trial, spec, binary)
    probed = helper.probe()
    cases = _responses_by_case(spec, probed, tried)
    return [
        *_check_failures(helper, cases, {solution.name for solution in tried}),
        *_check_free_credit(spec, probed),
        *_check_ratio(spec.helper_role, cases, probed.can_print_ratio),
        *_check_repeatability(spec.helper_role, probed, tried),
    ]


def _responses_by_case(spec: Spec, probed: ProbeResult, tried: Sequence[TriedSolution]) -> list[_Responses]:
    """Return the responses to the probes, and to the sample solutions whose output reached the helper."""
    by_case: list[_Responses] = [{} for _ in spec.cases]
    for responses, case in zip(by_case, probed.cases, strict=False):
        responses |= case.responses
    for solution in tried:
        for responses, result in zip(by_case, solution.outcomes[0].cases, strict=False):
            if "checker_ending" in result.details:
                responses[solution.name] = Response.of(result)
    return by_case


def _check_failures(helper: _Helper, cases: Sequence[_Responses], solution_names: set[str]) -> Iterator[Finding]:
    """Report the helper's failures.

    An unwinnable case makes the problem broken, and so does a crash on a real solution. A failure on nonsense, or one
    that the helper reports itself with exit status 3, is only a warning.

    Scores are void only if every case is certainly unwinnable: the helper fails before it reads the output. Failing on
    all that was tried is not enough, because a sound helper may fail on everything but a valid output. Nor is
    exceeding a limit, which a sound helper may do on a bad host.
    """
    role = helper.spec.helper_role
    scoring_outputs = {name for responses in cases for name, response in responses.items() if response.ratio}
    always_failing = [i for i, responses in enumerate(cases) if responses and all(r.failed for r in responses.values())]
    diagnosis = helper.diagnose(always_failing) if always_failing else Diagnosis(None)
    certain = set(always_failing if diagnosis.failure else ())
    unwinnable: list[_Failure] = []  # the first failure on each such case
    crashes: list[_Failure] = []
    minor_failures: list[_Failure] = []
    for index, responses in enumerate(cases):
        failures = [_Failure(index, name, response) for name, response in responses.items() if response.failed]
        failed_solutions = {failure.output_name for failure in failures} & solution_names
        nothing_scores = not any(response.ratio for response in responses.values())
        fails_on_all = len(failures) == len(responses)
        fails_on_good_output = bool(failed_solutions & scoring_outputs)
        if index in certain or (nothing_scores and (fails_on_good_output or (fails_on_all and failed_solutions))):
            unwinnable.append(failures[0])
            continue
        for failure in failures:
            is_crash = failure.output_name in solution_names and failure.response.ending != _REPORTED_FAILURE
            (crashes if is_crash else minor_failures).append(failure)
    if unwinnable:
        case_names = format_cases([failure.case_index for failure in unwinnable])
        cause = _describe_ending(unwinnable[0].response)
        message = f"the {role} fails on {case_names}, and no output that was tried earns credit there: {cause}"
        voids_scores = len(certain) == len(cases) and not diagnosis.hit_limit
        yield Finding("broken", "checker_fails", message, voids_scores)
    if crashes:
        yield _failure_finding("broken", role, crashes)
    if minor_failures:
        yield _failure_finding("warning", role, minor_failures)


def _failure_finding(level: Literal["broken", "warning"], role: str, failures: Sequence[_Failure]) -> Finding:
    output_names = ", ".join(dict.fromkeys(failure.output_name for failure in failures))
    case_names = format_cases({failure.case_index for failure in failures})
    cause = _describe_ending(failures[0].response)
    return Finding(level, "checker_fails", f"the {role} fails on {output_names} ({case_names}): {cause}")


def _check_free_credit(spec: Spec, probed: ProbeResult) -> Iterator[Finding]:
    """Report what empty or garbled output earns. Empty output may be right where the answer file is blank."""
    for name in (EMPTY_OUTPUT, GARBLED_OUTPUT):
        paying = {index: case for index, case in enumerate(probed.cases) if case.responses[name].ratio}
        if paying:
            score = 100 * sum(case.responses[name].ratio for case in paying.values()) / len(spec.cases)
            may_be_right = name == EMPTY_OUTPUT and all(case.has_blank_answer for case in paying.values())
            yield free_credit(score, f"{name} scores {score:.4g}, on {format_cases(paying)}", may_be_meant=may_be_right)


def _check_ratio(role: str, cases: Sequence[_Responses], can_print_ratio: bool) -> Iterator[Finding]:
    """Report a helper that accepts an output, or gives it points, without printing the `Ratio: ` that scores it."""
    endings_without_ratio = {
        response.ending
        for responses in cases
        for response in responses.values()
        if response.ending in (_ACCEPTED, _GAVE_POINTS)
        and not response.printed_ratio
        and (response.ratio or not can_print_ratio)
    }
    if _GAVE_POINTS in endings_without_ratio:
        message = f"the {role} gives points (exit status 7) without printing `Ratio: `, so the case earns nothing"
        yield Finding("broken", "no_ratio", message)
    elif endings_without_ratio or not can_print_ratio:
        message = f"the {role} accepts an output without printing `Ratio: `, so the case earns full credit"
        yield Finding("warning", "no_ratio", message)


def _check_repeatability(role: str, probed: ProbeResult, tried: Sequence[TriedSolution]) -> Iterator[Finding]:
    """Report a helper whose source uses randomness, or whose output varies. Both together make the problem broken.

    Its scores are not void, because noise averages out over attempts.
    """
    score_varies = any(len({outcome.score_unbounded for outcome in solution.outcomes}) > 1 for solution in tried)
    if probed.randomness:
        message = f"the {role} reads the clock or another source of randomness (`{probed.randomness}`)"
        if probed.varies or score_varies:
            yield Finding("broken", "not_repeatable", f"{message}, and its results vary between executions")
        else:
            yield Finding("warning", "not_repeatable", message)
    elif probed.varies:
        yield Finding("warning", "not_repeatable", f"the {role} responds differently to the same output")


def _describe_ending(response: Response) -> str:
    """Return how the helper ended, with the start of its message if it printed one."""
    return f"{response.ending} ({response.message})" if response.message else response.ending
