"""Reads the result of a step that builds a Python environment."""

from fjudge.environments.jobs import BUILD_ENVIRONMENT
from fjudge.environments.spec import Environment
from fjudge.kinds.base import Results
from fjudge.records import Manifest, Outcome

ENVIRONMENT_STEP = "environment"  # the step that builds a research or paper task's environment
SOLUTION_ENVIRONMENT_STEP = "solution-environment"  # for a task whose solutions may not see the evaluator's image


def environment_fault(problem: Manifest, results: Results) -> Outcome | None:
    """Return an error if a task's environment has failed to build. This is `Kind.fault` for both kinds of task."""
    for step_name in (ENVIRONMENT_STEP, SOLUTION_ENVIRONMENT_STEP):
        if step_name in results and not (build := BUILD_ENVIRONMENT.read(results[step_name])).environment:
            return Outcome(message="the task's environment does not build", detail=build.log, problem_fault=True)
    return None


def built_environment(results: Results, step_name: str = ENVIRONMENT_STEP) -> Environment:
    """Return the environment that a step built. The caller has already checked that the build succeeded."""
    environment = BUILD_ENVIRONMENT.read(results[step_name]).environment
    assert environment
    return environment
