"""Describes a research task's episodes: the workspace, and the briefing in the agent's prompt."""

import posixpath

from fjudge.environments.jobs import build_job
from fjudge.environments.spec import PROJECT_VARIABLE
from fjudge.kinds.base import Plan, Results
from fjudge.kinds.environment_step import (
    ENVIRONMENT_STEP,
    SOLUTION_ENVIRONMENT_STEP,
    built_environment,
    environment_fault,
)
from fjudge.kinds.research.amendments import amended_task
from fjudge.kinds.research.spec import TASKS_FOLDER
from fjudge.records import Manifest, Outcome, only_public
from fjudge.workspaces.messages import WorkspaceLayout


def layout(problem: Manifest, results: Results) -> Plan | Outcome | WorkspaceLayout:
    """Return the job that builds the task's environment, and once that has ended, the workspace's layout."""
    task = amended_task(problem)
    step_name = SOLUTION_ENVIRONMENT_STEP if task.spec.hidden_image else ENVIRONMENT_STEP
    if step_name not in results:
        return {step_name: build_job(task.solution_recipe, locked=True)}
    if error := environment_fault(problem, results):
        return error
    return WorkspaceLayout(
        folder=TASKS_FOLDER,
        files=only_public(task.files),
        memory_bytes=task.spec.memory_bytes,
        variables={PROJECT_VARIABLE: posixpath.join(TASKS_FOLDER, task.spec.project)} if task.spec.project else {},
        environment=built_environment(results, step_name),
    )


def briefing(problem: Manifest) -> str:
    """Return what the agent's prompt says about the limits and the scoring."""
    task = amended_task(problem)
    spec = task.spec
    downloads = [name for name in spec.urls or () if name in only_public(task.files)]
    downloads_line = "".join(f"\nThe file that the evaluator hands your solution is at {name}." for name in downloads)
    return f"""Write one file, `solution.{spec.extension}`, with the interface that the statement gives.
The task's evaluator scores it from 0 to 100, and your reward is that score over 100.
The evaluation has {spec.timeout_s} s, {spec.memory_bytes / 2**30:g} GiB of memory, {"a" if spec.gpus else "no"} GPU \
and {"a" if spec.network else "no"} network.
Your workspace has the evaluation's Python packages, one core and no GPU. What you install there is not in the \
evaluation.
The task's public files are in {TASKS_FOLDER}/{spec.home} and any `common` folder above it, read-only.
The evaluator and its data are not.{downloads_line}"""
