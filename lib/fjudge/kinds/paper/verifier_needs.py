"""Decides what a task's verifier runs on: a pinned system with packages and steps, or the task's own image."""

from collections.abc import Iterable
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from fjudge.environments import system_packages
from fjudge.errors import ProblemError
from fjudge.kinds import gpu_models
from fjudge.kinds.paper import verifier_build
from fjudge.kinds.paper.definition import Definition
from fjudge.kinds.paper.spec import DEVELOPMENT, HIDDEN, MODES, TASK_HOME, BuildStage, Copy, Run, Verifier
from fjudge.kinds.paper.verifier_build import Build
from fjudge.programs import runtime
from fjudge.text import read_text

_SUITES = (DEVELOPMENT, HIDDEN)
_ALWAYS_SET = ("PYTHONDONTWRITEBYTECODE", "PYTHONUNBUFFERED", "DEBIAN_FRONTEND", "HOME")
_GPU_TYPE = "FRONTIER_VERIFIER_GPU_TYPE"
_GPU_COUNT = "FRONTIER_VERIFIER_GPU_COUNT"
# PyTorch's CUDA build requires these, and works without them. With Triton it starts processes, which tasks forbid.
_NOT_IN_CPU_BUILDS = {"triton"}
_OBSTACLES_SHOWN = 3


def read(folder: Path, task: Definition, has_evaluator: bool) -> tuple[Verifier, dict[str, Path]]:
    """Return what the verifier needs, and the files that its steps read. Raises ProblemError."""
    build, targets = _read_build(folder, task)
    libraries = system_packages.python_requirements(build.apt_names)
    programs = [name for name in build.apt_names if name not in libraries]
    has_steps = task.must_build or not all(_is_usual(step) for stage in build.stages.values() for step in stage.steps)

    obstacles = list(build.obstacles)
    if absent := system_packages.missing(programs, runtime.WITH_LIBRARIES):
        obstacles.insert(0, f"installs {', '.join(absent)}")
    if build.other_bases:  # the rest follows from that
        obstacles = [f"starts from {' and '.join(dict.fromkeys(build.other_bases))}"]
    if has_steps and not has_evaluator:
        obstacles.append("changes the files of a task that has no evaluator of its own")

    variables = {
        suite: {name: value for name, value in stage.variables.items() if name not in _ALWAYS_SET}
        for suite, stage in targets.items()
    }
    final_variables = variables.get(HIDDEN, {})
    gpu_model = final_variables.get(_GPU_TYPE, task.gpu_model) if task.gpu_count else None
    gpu_variables = {_GPU_TYPE: gpu_model or "", _GPU_COUNT: str(task.gpu_count)} if task.gpu_count else {}
    pinned = _names([*build.packages.with_dependencies, *build.packages.without_dependencies])
    from_apt = {requirement for requirement in libraries.values() if not _names([requirement]) & pinned}
    replays = has_steps and not obstacles
    verifier = Verifier(
        needs_libraries=bool(system_packages.missing(programs, runtime.WITH_COMPILERS)),
        requirements=tuple(sorted(build.packages.with_dependencies | from_apt)),
        without_dependencies=tuple(sorted(build.packages.without_dependencies)),
        left_out=tuple(sorted(_NOT_IN_CPU_BUILDS - pinned)) if build.packages.replaces_cpu_build else (),
        image_variables={suite: values for suite, values in variables.items() if values},
        variables=gpu_variables | task.variables,
        stages=tuple(build.stages.values()) if replays else (),
        targets={suite: stage.name for suite, stage in targets.items()} if replays else {},
        image_lacked=_describe_image(task.dockerfile, obstacles),
        image_has_task=has_steps or build.builds_into_task,
        gpu=task.gpu_count > 0,
        gpu_model=gpu_models.matching_models(gpu_model)[-1] if gpu_model else None,
        agent_has_gpu=task.agent_has_gpu,
        cpu_features=task.cpu_features,
        train_call_seconds=task.train_call_seconds,
    )
    return verifier, build.files if replays else {}


def _read_build(folder: Path, task: Definition) -> tuple[Build, dict[str, BuildStage]]:
    """Return the build of the task's Dockerfile, and each suite's stage."""
    path = folder / task.dockerfile
    if not path.is_file():
        if task.must_build:
            raise ProblemError(f"{path}: missing; it says which files judge the task")
        return Build(), {}
    targets = [MODES[suite] if task.stage_by_suite else None for suite in _SUITES]
    try:
        build, stages = verifier_build.read_build(
            read_text(path), verifier_build.Context(folder, task.context), targets
        )
    except (ValueError, RecursionError) as error:
        raise ProblemError(f"{path}: {error}") from error
    build.apt_names[:0] = task.apt_names
    return build, dict(zip(_SUITES, stages, strict=True))


def _is_usual(step: Copy | Run) -> bool:
    """Return whether a step only puts judge/ in its usual place, or takes away the right to write."""
    if isinstance(step, Copy):
        return (step.source, step.target.rstrip("/"), step.stage) == ("judge", TASK_HOME, None)
    return all(command.startswith("chmod ") or " -exec chmod " in command for command in step.script.split(" && "))


def _names(requirements: Iterable[str]) -> set[str]:
    return {canonicalize_name(Requirement(text).name) for text in requirements}


def _describe_image(dockerfile: str, obstacles: list[str]) -> str:
    if not obstacles:
        return ""
    more = len(obstacles) - _OBSTACLES_SHOWN
    shown = obstacles[:_OBSTACLES_SHOWN] + ([f"has {more} more such step{'s' * (more > 1)}"] if more > 0 else [])
    return f"the image of its {dockerfile}, which {', and '.join(shown)}"
