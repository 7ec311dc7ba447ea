"""Plans an algorithmic submission's jobs: compile the solution and the helper, then grade the cases in chunks."""

from collections.abc import Iterator

import msgspec

from fjudge.errors import ProblemError
from fjudge.jobs import JobSpec
from fjudge.kinds.algorithmic import scoring
from fjudge.kinds.algorithmic.jobs import BUILD, DIAGNOSE, GRADE, MAIN_FILE, BuildInput, GradeInput, HelperInput
from fjudge.kinds.algorithmic.spec import SOLUTION_FILE, CaseSpec, Spec, spec_of
from fjudge.kinds.base import Plan, Results, SubmittedSolution
from fjudge.records import Blob, Delta, Manifest, Offer, Outcome

# A grading job takes cases until their time limits add up to this, so that a slow problem spreads over workers.
_JOB_BUDGET_MS = 30_000
_JOB_MAX_CASES = 100

type _Cases = tuple[CaseSpec, ...]


def prepare(problem: Manifest) -> Plan:
    """Validate the manifest, and return the job that compiles the helper."""
    if problem.attached or problem.settings:
        raise ProblemError("an algorithmic problem takes no attachments or settings; change its folder instead")
    try:
        spec = spec_of(problem)
    except msgspec.ValidationError as error:
        raise ProblemError(f"spec: {error}") from error
    required_files = {spec.helper, *spec.headers, *_file_names(spec.cases)}
    if missing := required_files - problem.files.keys():
        raise ProblemError(f"spec: {min(missing)} is not among the problem's files")
    return {"helper": _helper_build_job(problem, spec)}


def fault(problem: Manifest, results: Results) -> Outcome | None:
    """Return an error if the helper has failed to compile."""
    if "helper" not in results:
        return None
    build = BUILD.read(results["helper"])
    if build.binary:
        return None
    spec = spec_of(problem)
    return Outcome(
        message=f"the problem's {spec.helper_role} does not compile",
        detail=f"{spec.helper}, compiled as {MAIN_FILE}:\n{build.diagnostics}",
        problem_fault=True,
    )


def step(problem: Manifest, submitted: SubmittedSolution, results: Results) -> Plan | Outcome:
    """Return the jobs that a submission needs next, or its outcome once they have all ended."""
    spec = spec_of(problem)
    builds = {
        "helper": _helper_build_job(problem, spec),
        "solution": BUILD.job(BuildInput({MAIN_FILE: submitted.files[SOLUTION_FILE]}, helper=False), shared=True),
    }
    # Look at the solution's build first, so that the outcome does not depend on which build ends first.
    if "solution" not in results:
        return builds
    solution = BUILD.read(results["solution"])
    if solution.binary is None:
        return scoring.score_compile_error(solution.diagnostics)
    if "helper" not in results:
        return builds
    if error := fault(problem, results):
        return error
    helper = BUILD.read(results["helper"]).binary
    assert isinstance(helper, Blob)

    chunks = {f"cases-{number}": cases for number, cases in enumerate(_split_cases(spec.cases), 1)}
    if not all(name in results for name in chunks):
        return _grading_jobs(problem, spec, chunks, solution.binary, helper)
    outcome = scoring.score_submission([case for name in chunks for case in GRADE.read(results[name]).cases])
    if not scoring.helper_may_be_broken(spec, outcome):
        return outcome

    if "diagnosis" not in results:
        return {"diagnosis": _diagnosis_job(problem, spec, helper)}
    return scoring.apply_diagnosis(spec, outcome, DIAGNOSE.read(results["diagnosis"]))


def _helper_build_job(problem: Manifest, spec: Spec) -> JobSpec:
    sources = {name: problem.files[name] for name in spec.headers} | {MAIN_FILE: problem.files[spec.helper]}
    return BUILD.job(BuildInput(sources, helper=True), shared=True, pinned=True)


def _grading_jobs(
    problem: Manifest, spec: Spec, chunks: dict[str, _Cases], solution: Blob | Delta | Offer, helper: Blob
) -> Plan:
    jobs = {}
    for step_name, cases in chunks.items():
        files = {name: problem.files[name] for name in _file_names(cases)}
        job_input = GradeInput(solution=solution, helper=helper, interactive=spec.interactive, cases=cases, files=files)
        jobs[step_name] = GRADE.job(job_input, timed=len(chunks) > 1)
    return jobs


def _diagnosis_job(problem: Manifest, spec: Spec, helper: Blob) -> JobSpec:
    files = {name: problem.files[name] for name in _file_names(spec.cases)}
    job_input = HelperInput(helper=helper, interactive=spec.interactive, cases=spec.cases, files=files)
    return DIAGNOSE.job(job_input, shared=True)


def _file_names(cases: _Cases) -> set[str]:
    return {name for case in cases for name in (case.input, case.answer)}


def _split_cases(cases: _Cases) -> Iterator[_Cases]:
    """Split the cases into consecutive chunks, one for each grading job.

    Stored results are matched to the chunks by number, so a change to this rule needs new step names.
    """
    start = 0
    total_ms = 0
    for end, case in enumerate(cases, 1):
        total_ms += case.time_ms
        if total_ms >= _JOB_BUDGET_MS or end - start == _JOB_MAX_CASES or end == len(cases):
            yield cases[start:end]
            start = end
            total_ms = 0
