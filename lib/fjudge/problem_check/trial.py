"""Gives a check the results of the jobs that it asks for, or interrupts it until they have run.

An interrupted check starts again from the top with more results. So it must ask for the same jobs each time.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from fjudge.jobs import JobSpec
from fjudge.kinds.base import Plan, Results, SubmittedSolution
from fjudge.kinds.registry import kind_of
from fjudge.records import Blob, Bucket, Manifest, Outcome, digest_of


class JobsWanted(Exception):
    """The check needs the results of these jobs."""

    def __init__(self, plan: Plan) -> None:
        super().__init__()
        self.plan = plan


@dataclass(frozen=True)
class Trial:
    """One pass through the check of a problem."""

    problem: Manifest
    results: Results  # by `_step_name`
    may_build: bool  # whether it may build what a kind builds only for its first submission
    sources: dict[Blob, bytes] = field(default_factory=dict)  # the files that it has submitted

    def run(self, plan: Plan, repetition: int = 0) -> Results:
        """Return the jobs' results under the plan's own names. Raise JobsWanted if any is not known yet."""
        step_names = {name: _step_name(job, repetition) for name, job in plan.items()}
        if missing := {step: plan[name] for name, step in step_names.items() if step not in self.results}:
            raise JobsWanted(missing)
        return {name: self.results[step] for name, step in step_names.items()}

    def submit(self, source: bytes) -> Blob:
        """Return the file by which jobs can refer to a source."""
        blob = Blob.of_bytes(Bucket.SUBMISSIONS, source)
        self.sources[blob] = source
        return blob

    def evaluate(self, solution: Blob, suite: str, repetition: int = 0) -> Outcome:
        """Judge a solution. With another `repetition`, it is judged afresh."""
        files = {kind_of(self.problem.id).submission_file: solution}
        return self.evaluate_on(self.problem, files, suite, repetition)

    def evaluate_on(self, variant: Manifest, files: Mapping[str, Blob], suite: str, repetition: int = 0) -> Outcome:
        """Judge a submission on a variant of the problem."""
        results: dict[str, bytes] = {}
        while True:
            answer = kind_of(variant.id).step(variant, SubmittedSolution(suite, files), results)
            if isinstance(answer, Outcome):
                return answer
            results |= self.run(answer, repetition)


def _step_name(job: JobSpec, repetition: int) -> str:
    """Name a step after its job's content, so that no release takes a stored result for that of another job."""
    return digest_of(job if job.shared else [job, repetition])
