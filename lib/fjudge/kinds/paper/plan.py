"""From the results so far to the next job: build the environment, then judge the patch on one suite."""

from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from fjudge.environments.tasks import BUILD_ENVIRONMENT, IMAGE, Recipe, build_work
from fjudge.errors import ProblemError
from fjudge.kinds.base import Needs, Plan, Results
from fjudge.kinds.paper.tasks import JUDGE_PATCH, PATCH_FILE, JudgeTask, Spec
from fjudge.kinds.research.plan import ENVIRONMENT, fault
from fjudge.programs import runtime
from fjudge.records import Blob, Bucket, Manifest, Outcome

_HELPERS_NEED = ("zstandard",)


def spec_of(problem: Manifest) -> Spec:
    try:
        return msgspec.convert(problem.spec, Spec)
    except msgspec.ValidationError as error:
        raise ProblemError(f"spec: {error}") from error


def prepare(problem: Manifest) -> Plan:
    """Nothing: the compilers are a large download, so the environment waits for a patch."""
    spec_of(problem)
    if problem.settings or any(
        name != IMAGE or blob.bucket != Bucket.ENVIRONMENTS for name, blob in problem.attached.items()
    ):
        raise ProblemError("a paper task takes an image, and no data or settings; change its folder instead")
    return {}


def needs(problem: Manifest, results: Results) -> Needs:
    spec = spec_of(problem)
    image = (
        ["the image of its docker/verifier.Dockerfile"] if spec.needs_image and IMAGE not in problem.attached else []
    )
    return Needs(lacks=spec.unsupported or image)


def about(problem: Manifest) -> dict[str, Any]:
    spec = spec_of(problem)
    scope = {
        name: value for name, value in spec.scope.rules().items() if not name.startswith(("forbidden_", "ignore_"))
    }
    return {"title": spec.title, "scope": scope, "feedback": spec.feedback}


def step(problem: Manifest, suite: str, files: Mapping[str, Blob], results: Results) -> Plan | Outcome:
    spec = spec_of(problem)
    if lacks := needs(problem, results).lacks:
        return Outcome(message=f"the task lacks {'; '.join(lacks)}", problem_fault=True)
    if ENVIRONMENT not in results:
        recipe = Recipe(
            python=runtime.WITH_COMPILERS,
            runtime=runtime.identity(runtime.WITH_COMPILERS),
            image=problem.attached.get(IMAGE),
            requirements=spec.comparison.packages if spec.comparison else _HELPERS_NEED,
        )
        return {ENVIRONMENT: build_work(recipe, locked=True)}
    if broken := fault(problem, results):
        return broken
    environment = BUILD_ENVIRONMENT.read(results[ENVIRONMENT]).environment
    assert environment
    if "judgement" in results:
        outcome = JUDGE_PATCH.read(results["judgement"])
        return replace(outcome, environment=environment.describe() | outcome.environment)
    task = JudgeTask(spec=spec, files=problem.files, patch=files[PATCH_FILE], suite=suite, environment=environment)
    return {"judgement": JUDGE_PATCH.work(task)}
