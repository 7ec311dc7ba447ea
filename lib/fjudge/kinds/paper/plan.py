"""Plans a paper submission's jobs: build the environment, then judge the patch on one suite."""

from collections.abc import Sequence

from msgspec.structs import replace

from fjudge.environments.jobs import build_job
from fjudge.environments.spec import IMAGE, IMAGE_PREFIX, Recipe
from fjudge.errors import ProblemError
from fjudge.jobs import Queue, gpu_queue
from fjudge.kinds.base import Plan, Results, SubmittedSolution
from fjudge.kinds.environment_step import ENVIRONMENT_STEP, built_environment, environment_fault
from fjudge.kinds.paper import scoring
from fjudge.kinds.paper.jobs import JUDGE_PATCH, PatchInput
from fjudge.kinds.paper.spec import DEVELOPMENT, HIDDEN, MODES, PATCH_FILE, REFERENCE_PATCH, Spec, Verifier, spec_of
from fjudge.programs import runtime
from fjudge.records import Bucket, Manifest, Outcome

_SHARED_MODULES_REQUIREMENTS = ("zstandard",)  # what FrontierCS 2's shared modules import
_TRAIN_IMAGE = IMAGE_PREFIX + MODES[DEVELOPMENT]


def prepare(problem: Manifest) -> Plan:
    """Validate the manifest, and return no jobs.

    The compilers are a large download, so the environment is not built until the first patch arrives.
    """
    spec = spec_of(problem)
    images = {name: blob for name, blob in problem.attached.items() if blob.bucket == Bucket.ENVIRONMENTS}
    if problem.settings or images != problem.attached:
        raise ProblemError("a paper task takes an image, but no data or settings; change its folder instead")
    if unused := sorted(images.keys() - {_image_name(spec, suite) for suite in MODES}):
        raise ProblemError(f"the task has no use for an image named {unused[0].removeprefix(IMAGE_PREFIX)}")
    if len(set(images.values())) < len(images):
        raise ProblemError("the two images are the same; build one with --target eval, and one with --target train")
    return {}


def list_missing(problem: Manifest, spec: Spec) -> Sequence[str]:
    """Describe each thing that the task needs before any job can be planned for it."""
    if spec.unsupported:
        return spec.unsupported
    if not spec.needs_image and not problem.attached:
        return []
    image = spec.needs.image_lacked or "the image of its docker/verifier.Dockerfile"
    wanted = {IMAGE: image}
    if spec.needs.has_train_image:
        wanted = {
            IMAGE: f"{spec.needs.image_lacked or 'its image'} (build it with --target eval)",
            _TRAIN_IMAGE: "the image for its train calls (build it with --target train; attach it as train=FILE)",
        }
    return [description for name, description in wanted.items() if name not in problem.attached]


def queue_for(spec: Spec) -> str:
    """Return the queue of the workers that can judge the task."""
    return gpu_queue(spec.needs.gpu_model) if spec.needs.gpu else Queue.EVAL_CPU


def step(problem: Manifest, submitted: SubmittedSolution, results: Results) -> Plan | Outcome:
    """Return the job that a submission needs next, or its outcome once the patch has been judged."""
    spec = spec_of(problem)
    if missing := list_missing(problem, spec):
        return Outcome(message=f"the task lacks {'; '.join(missing)}", problem_fault=True)

    if ENVIRONMENT_STEP not in results:
        return {ENVIRONMENT_STEP: build_job(_recipe(problem, spec, submitted.suite), locked=True)}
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

    if spec.comparison or REFERENCE_PATCH not in problem.files or not scoring.may_be_tasks_fault(outcome):
        return outcome
    # Run the evaluator on the reference, to find out whether the patch or the task is at fault.
    if "reference" not in results:
        reference = replace(job_input, patch=problem.files[REFERENCE_PATCH], train_s=None, is_reference=True)
        return {"reference": JUDGE_PATCH.job(reference, shared=True, queue=queue_for(spec))}
    score = scoring.score_evaluator_failure if outcome.score is None else scoring.confirm_zero
    return score(outcome, reference=JUDGE_PATCH.read(results["reference"]), visible_metrics=spec.feedback)


def _image_name(spec: Spec, suite: str) -> str:
    """Return the name under which a suite's image is attached."""
    return _TRAIN_IMAGE if suite != HIDDEN and spec.needs.has_train_image else IMAGE


def _recipe(problem: Manifest, spec: Spec, suite: str) -> Recipe:
    image = problem.attached.get(_image_name(spec, suite))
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
