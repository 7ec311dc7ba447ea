"""Plans a research submission's jobs: find a GPU if one is needed, build the environment, then run the evaluator."""

from msgspec.structs import replace

from fjudge.environments.jobs import build_job
from fjudge.jobs import Queue, gpu_queue
from fjudge.kinds.base import Plan, Results, SubmittedSolution
from fjudge.kinds.environment_step import (
    ENVIRONMENT_STEP,
    SOLUTION_ENVIRONMENT_STEP,
    built_environment,
    environment_fault,
)
from fjudge.kinds.research import containers, scoring
from fjudge.kinds.research.amendments import AmendedTask, amended_task
from fjudge.kinds.research.jobs import EVALUATE, FIND_GPU, Empty, EvaluateInput
from fjudge.kinds.research.spec import SOLUTION_FILE
from fjudge.records import Manifest, Outcome


def prepare(problem: Manifest) -> Plan:
    """Validate the manifest, and return the job that builds the task's environment.

    A GPU task's environment takes gigabytes, so it is not built until there is both a submission and a GPU.
    """
    task = amended_task(problem)
    if task.lacks or task.spec.gpus:
        return {}
    return _build_jobs(task)


def step(problem: Manifest, submitted: SubmittedSolution, results: Results) -> Plan | Outcome:
    """Return the job that a submission needs next, or its outcome once the evaluator has run."""
    task = amended_task(problem)
    spec = task.spec
    if task.lacks:
        return Outcome(message=f"the task lacks {'; '.join(task.lacks)}", problem_fault=True, isolation=spec.isolation)
    queue = gpu_queue(spec.gpu_model) if spec.gpus else Queue.EVAL_CPU
    if spec.gpus and "gpu" not in results:
        return {"gpu": FIND_GPU.job(Empty(), shared=True, pinned=True, queue=queue)}

    builds = _build_jobs(task)
    if not builds.keys() <= results.keys():
        return builds
    if error := environment_fault(problem, results):
        return error
    environment = built_environment(results)
    solution_environment = built_environment(results, SOLUTION_ENVIRONMENT_STEP) if spec.hidden_image else None

    images = containers.attached_images(spec, problem.attached)
    if "evaluation" not in results:
        job_input = EvaluateInput(
            spec=spec,
            files=task.files,
            solution=submitted.files[SOLUTION_FILE],
            environment=environment,
            solution_environment=solution_environment,
            images=images,
        )
        return {"evaluation": EVALUATE.job(job_input, queue=queue)}
    outcome = scoring.score_submission(spec, environment, EVALUATE.read(results["evaluation"]), solution_environment)
    if not images:
        return outcome
    digests = " ".join(f"{name}={archive.digest}" for name, archive in images.items())
    return replace(outcome, environment=outcome.environment | {"containers": digests})


def _build_jobs(task: AmendedTask) -> Plan:
    jobs = {ENVIRONMENT_STEP: build_job(task.recipe, locked=True)}
    if task.spec.hidden_image:
        jobs[SOLUTION_ENVIRONMENT_STEP] = build_job(task.solution_recipe, locked=True)
    return jobs
