"""Describes a research task's episodes: the workspace, and the briefing in the agent's prompt."""

import posixpath
from collections.abc import Iterable

from msgspec.structs import replace
from packaging.requirements import Requirement

from fjudge.environments.jobs import build_job
from fjudge.environments.spec import PROJECT_VARIABLE
from fjudge.kinds.base import Plan, Results
from fjudge.kinds.environment_step import (
    ENVIRONMENT_STEP,
    SOLUTION_ENVIRONMENT_STEP,
    built_environment,
    environment_fault,
)
from fjudge.kinds.research.amendments import AmendedTask, amended_task
from fjudge.kinds.research.spec import STARTER_FOLDER, TASKS_FOLDER
from fjudge.records import Manifest, Outcome, only_public
from fjudge.workspaces.briefing import TOOLS, describe_files
from fjudge.workspaces.messages import WORK, WorkspaceLayout

_AGENTS_FOLDER = "/app"  # where FrontierCS's agents work
_MOUNTED_IN_WORK = posixpath.relpath(TASKS_FOLDER, WORK)


def layout(problem: Manifest, results: Results) -> Plan | Outcome | WorkspaceLayout:
    """Return the job that builds the task's environment, and once that has ended, the workspace's layout."""
    task = amended_task(problem)
    step_name = SOLUTION_ENVIRONMENT_STEP if task.spec.hidden_image else ENVIRONMENT_STEP
    if step_name not in results:
        return {step_name: build_job(task.solution_recipe, locked=True)}
    if error := environment_fault(problem, results):
        return error
    return replace(_layout_of_files(problem, task), environment=built_environment(results, step_name))


def briefing(problem: Manifest) -> str:
    """Return what the agent's prompt says about the limits, the scoring and the workspace."""
    task = amended_task(problem)
    spec = task.spec
    files = _layout_of_files(problem, task)
    downloads = [posixpath.join(TASKS_FOLDER, name) for name in spec.urls or () if name in files.files]
    downloads_line = "".join(f"\nThe file that the evaluator hands your solution is at {path}." for path in downloads)
    return f"""Write one file, `solution.{spec.extension}`, with the interface that the statement gives.
The task's evaluator scores it from 0 to 100, and your reward is that score over 100.
The evaluation has {spec.timeout_s} s, {spec.memory_bytes / 2**30:g} GiB of memory, {"a" if spec.gpus else "no"} GPU \
and {"a" if spec.network else "no"} network.
Your workspace has one core and as much memory. {_describe_tools(task)}
{describe_files(problem.statement, files, on_image=task.solution_recipe.image is not None)}{downloads_line}"""


def _layout_of_files(problem: Manifest, task: AmendedTask) -> WorkspaceLayout:
    """Return the layout without its environment. Only public files are in it.

    Statements name files from the task's folder, as in `resources/x.py`, so /work has a link to each folder there.
    FrontierCS's agents work in /app, which starts with the starter files, so /work has those too.
    """
    spec = task.spec
    files = only_public(task.files)
    starter = _below(f"{spec.home}/{STARTER_FOLDER}", files)
    starter = {path: name for path, name in starter.items() if _first_part(path) != _MOUNTED_IN_WORK}
    copies = {path: name for path, name in starter.items() if name in problem.files}
    # What the operator has attached is data, which may be too large to copy.
    links = {path: f"{TASKS_FOLDER}/{name}" for path, name in starter.items() if path not in copies}
    starter_folders = {_first_part(path) for path in copies if "/" in path}
    taken = {_MOUNTED_IN_WORK, _first_part(STARTER_FOLDER), *map(_first_part, starter)}
    folders = {_first_part(path) for path in _below(spec.home, files) if "/" in path} - taken
    links |= {folder: f"{TASKS_FOLDER}/{spec.home}/{folder}" for folder in sorted(folders)}
    return WorkspaceLayout(
        folder=TASKS_FOLDER,
        files=files,
        copies=copies,
        links=links,
        repositories=tuple(sorted(starter_folders)) if spec.extension == "patch" else (),
        work_alias=None if task.solution_recipe.image else _AGENTS_FOLDER,  # an image may have its own
        memory_bytes=spec.memory_bytes,
        variables={PROJECT_VARIABLE: posixpath.join(TASKS_FOLDER, spec.project)} if spec.project else {},
    )


def _below(folder: str, names: Iterable[str]) -> dict[str, str]:
    """Return the names that are below a folder, by their paths from it."""
    return {name.removeprefix(f"{folder}/"): name for name in names if name.startswith(f"{folder}/")}


def _first_part(path: str) -> str:
    return path.partition("/")[0]


def _describe_tools(task: AmendedTask) -> str:
    recipe = task.solution_recipe
    sentences = [f"It has {TOOLS} and the task's packages. What you install there is not in the evaluation."]
    if task.spec.extension == "py" and (task.spec.isolation == "isolated" or recipe == task.recipe):
        sentences.append("/env/bin/python has only the packages that your solution has in the evaluation.")
    if "numpy" in (Requirement(text).name.lower() for text in recipe.requirements):
        sentences.append("NumPy is one of the task's packages.")
    else:
        condition = " if the image's Python is 3.10 to 3.14" if recipe.image else ""
        sentences.append(
            f"Your workspace has NumPy{condition}, but the task does not ask for it, so the evaluation may lack it."
        )
    return " ".join(sentences)
