"""Plans a paper submission's jobs: build the environment, then judge the patch on one suite."""

from collections.abc import Sequence

from msgspec.structs import replace

from fjudge.environments.jobs import build_job
from fjudge.environments.spec import IMAGE, Recipe
from fjudge.errors import ProblemError
from fjudge.jobs import Queue, gpu_queue
from fjudge.kinds.base import Plan, Results, SubmittedSolution
from fjudge.kinds.environment_step import ENVIRONMENT_STEP, built_environment, environment_fault
from fjudge.kinds.paper import scoring
from fjudge.kinds.paper.jobs import JUDGE_PATCH, PatchInput
from fjudge.kinds.paper.spec import PATCH_FILE, REFERENCE_PATCH, Spec, Verifier, spec_of
from fjudge.programs import runtime
from fjudge.records import Bucket, Manifest, Outcome

_SHARED_MODULES_REQUIREMENTS = ("zstandard",)  # what FrontierCS 2's shared modules import
_UNRESTRICTED_SCOPE = {
    "allowed_paths": ["**"],
    "deny_paths": [],
    "allowed_suffixes": [],
    "forbidden_added": [],
    "forbidden_content": [],
}


def prepare(problem: Manifest) -> Plan:
    """Validate the manifest, and return no jobs.

    The compilers are a large download, so the environment is not built until the first patch arrives.
    """
    spec_of(problem)
    has_only_image = all(
        name == IMAGE and blob.bucket == Bucket.ENVIRONMENTS for name, blob in problem.attached.items()
    )
    if problem.settings or not has_only_image:
        raise ProblemError("a paper task takes an image, but no data or settings; change its folder instead")
    return {}


def list_missing(problem: Manifest, spec: Spec) -> Sequence[str]:
    """Describe each thing that the task needs before any job can be planned for it."""
    if spec.unsupported:
        return spec.unsupported
    if spec.needs_image and IMAGE not in problem.attached:
        return [spec.needs.image_lacked or "the image of its docker/verifier.Dockerfile"]
    return []


def queue_for(spec: Spec) -> str:
    """Return the queue of the workers that can judge the task."""
    return gpu_queue(spec.needs.gpu_model) if spec.needs.gpu else Queue.EVAL_CPU


def step(problem: Manifest, submitted: SubmittedSolution, results: Results) -> Plan | Outcome:
    """Return the job that a submission needs next, or its outcome once the patch has been judged."""
    spec = spec_of(problem)
    if missing := list_missing(problem, spec):
        return Outcome(message=f"the task lacks {'; '.join(missing)}", problem_fault=True)

    if ENVIRONMENT_STEP not in results:
        return {ENVIRONMENT_STEP: build_job(_recipe(problem, spec), locked=True)}
    if error := environment_fault(problem, results):
        return error
    environment = built_environment(results)

    job_input = PatchInput(
        spec=spec,
        files=problem.files,
        patch=submitted.files[PATCH_FILE],
        suite=submitted.suite,
        environment=environment,
        train_s=submitted.train_s,
    )
    if "judgement" not in results:
        return {"judgement": JUDGE_PATCH.job(job_input, queue=queue_for(spec))}
    outcome = JUDGE_PATCH.read(results["judgement"])
    outcome = replace(outcome, environment=environment.describe() | outcome.environment)

    if spec.comparison or REFERENCE_PATCH not in problem.files or not scoring.measured_nothing(outcome):
        return outcome
    # Run the evaluator on the reference, to find out whether the patch or the task is at fault.
    if "reference" not in results:
        return {"reference": JUDGE_PATCH.job(_reference_input(job_input), shared=True, queue=queue_for(spec))}
    score = scoring.score_evaluator_failure if outcome.score is None else scoring.confirm_zero
    return score(outcome, reference=JUDGE_PATCH.read(results["reference"]))


def _recipe(problem: Manifest, spec: Spec) -> Recipe:
    image = problem.attached.get(IMAGE)
    needs = Verifier() if image else spec.needs
    own = spec.comparison.packages if spec.comparison else _SHARED_MODULES_REQUIREMENTS
    python = runtime.WITH_LIBRARIES if needs.needs_libraries else runtime.WITH_COMPILERS
    return Recipe(
        python=python,
        runtime=runtime.identity(python),
        image=image,
        requirements=tuple(sorted({*own, *needs.requirements})),
        overrides=(*needs.without_dependencies, *(f"{name}; sys_platform == 'none'" for name in needs.left_out)),
        without_dependencies=needs.without_dependencies,
    )


def _reference_input(job_input: PatchInput) -> PatchInput:
    """Return the same input with the reference as its patch. The reference is exempt from path and content rules."""
    config = job_input.spec.judge_config
    config = config | {"edit_scope": config["edit_scope"] | _UNRESTRICTED_SCOPE}
    spec = replace(job_input.spec, judge_config=config)
    return replace(job_input, spec=spec, patch=job_input.files[REFERENCE_PATCH], train_s=None)
