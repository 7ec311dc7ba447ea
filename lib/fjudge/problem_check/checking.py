"""Checks one problem: that it builds, how it treats bad output, and how its sample solutions score."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from fjudge.api import Finding
from fjudge.kinds.base import Plan, Results
from fjudge.kinds.registry import kind_of
from fjudge.problem_check import checkers, null_solutions, sample_solutions
from fjudge.problem_check.findings import TriedSolution
from fjudge.problem_check.sample_solutions import Samples
from fjudge.problem_check.trial import JobsWanted, Trial
from fjudge.records import Blob, Manifest

_NO_SAMPLES = Samples({}, 0)


@dataclass(frozen=True)
class NextJobs:
    """The jobs that a check needs next."""

    plan: Plan
    sources: Mapping[Blob, bytes]  # the submitted files that they may refer to, which are in no store


@dataclass(frozen=True)
class Blocked:
    """The check cannot go on for now."""

    cause: str


@dataclass(frozen=True)
class _KindCheck:
    # Takes the results of the problem's preparation jobs, and the sample solutions' outcomes.
    find_faults: Callable[[Trial, Results, Sequence[TriedSolution]], list[Finding]]
    # Whether a failed build could never have worked. An environment may fail because of a package index.
    can_never_build: Callable[[Results], bool] = lambda prepared: False


_KIND_CHECKS = {
    "algorithmic": _KindCheck(checkers.check_helper, can_never_build=checkers.is_rejected),
    "research": _KindCheck(null_solutions.check_research),
    "optimization": _KindCheck(null_solutions.check_optimization),
    "paper": _KindCheck(null_solutions.check_paper),
}


def step(
    problem: Manifest, results: Results, *, may_build: bool, samples: Samples = _NO_SAMPLES
) -> NextJobs | Blocked | list[Finding]:
    """Given the results of its jobs so far, return what a problem's check needs next, or its findings.

    Kinds leave their large environments until the first submission. So does the check, unless it `may_build`.
    """
    kind = kind_of(problem.id)
    preparation = kind.prepare(problem)
    if missing := kind.needs(problem, {}).lacks:
        return Blocked(f"it needs {'; '.join(missing)}")
    trial = Trial(problem, results, may_build)
    try:
        return _find_faults(trial, trial.run(preparation), samples)
    except JobsWanted as wanted:
        if not may_build and any(job.pinned and job not in preparation.values() for job in wanted.plan.values()):
            return Blocked("its environment is built when its first submission arrives")
        return NextJobs(wanted.plan, trial.sources)


def _find_faults(trial: Trial, prepared: Results, samples: Samples) -> list[Finding]:
    kind = kind_of(trial.problem.id)
    check = _KIND_CHECKS[kind.name]
    if fault := kind.fault(trial.problem, prepared):
        message = f"{fault.message}\n{fault.detail[:2000]}"
        return [Finding("broken", "does_not_build", message, voids_scores=check.can_never_build(prepared))]
    tried = sample_solutions.try_solutions(trial, samples)
    findings = check.find_faults(trial, prepared, tried)
    checker_reported = any(finding.check == "checker_fails" for finding in findings)
    return [*findings, *sample_solutions.check_outcomes(tried, checker_reported)]
