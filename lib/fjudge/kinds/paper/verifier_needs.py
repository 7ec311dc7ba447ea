"""Decides what a task's verifier runs on: a pinned system with packages and steps, or the task's own image."""

import posixpath
import stat
from collections.abc import Iterable, Mapping
from pathlib import Path

import msgspec
from msgspec.structs import replace
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from fjudge.environments import system_packages
from fjudge.errors import ProblemError
from fjudge.kinds import gpu_models
from fjudge.kinds.paper import usual_layout, verifier_build, verifier_datasets
from fjudge.kinds.paper.build_context import Context
from fjudge.kinds.paper.definition import Definition
from fjudge.kinds.paper.dockerfile import is_within
from fjudge.kinds.paper.spec import DEVELOPMENT, HIDDEN, MODES, TASK_HOME, Copy, Run, Verifier
from fjudge.kinds.paper.verifier_build import Build, Target
from fjudge.programs import runtime
from fjudge.text import read_text

_SUITES = (DEVELOPMENT, HIDDEN)
_ALWAYS_SET = ("PYTHONDONTWRITEBYTECODE", "PYTHONUNBUFFERED", "DEBIAN_FRONTEND", "HOME")
_GPU_TYPE = "FRONTIER_VERIFIER_GPU_TYPE"
_GPU_COUNT = "FRONTIER_VERIFIER_GPU_COUNT"
# PyTorch's CUDA build requires these, and works without them. With Triton it starts processes, which tasks forbid.
_NOT_IN_CPU_BUILDS = {"triton"}
_OBSTACLES_SHOWN = 3
_MAX_STORED_BYTES = 1 << 20


def read(
    folder: Path, task: Definition, paths: Mapping[str, Path], has_evaluator: bool
) -> tuple[Verifier, dict[str, Path]]:
    """Return what the verifier needs, and the files for that which are not in `paths`. Raises ProblemError."""
    build = _read_build(folder, task)
    targets = dict(zip(_SUITES, build.targets, strict=False))
    libraries = system_packages.python_requirements(build.apt_names)
    programs = [name for name in build.apt_names if name not in libraries]
    # A task with checks is not judged in the image's layout, so the modes of the files there do not matter.
    executable = {name: bool(path.stat().st_mode & stat.S_IXUSR) for name, path in paths.items() if has_evaluator}
    has_steps = task.must_build or not all(
        usual_layout.is_usual(_steps_of(target, build), executable) for target in build.targets
    )
    judge_is_implied = not task.must_build and not _reads_judge(build)
    if judge_is_implied:
        _add_judge(build)
    datasets = verifier_datasets.locate(task, build, targets, paths) if has_evaluator else {}
    image_has_datasets = any(name.startswith("/") for name in datasets.values())

    obstacles = [*task.obstacles, *build.obstacles]
    if absent := system_packages.missing(programs, runtime.WITH_LIBRARIES):
        obstacles.insert(0, f"installs {', '.join(absent)}")
    if build.other_bases:  # the rest follows from that
        obstacles = [f"starts from {' and '.join(dict.fromkeys(build.other_bases))}"]
    elif has_steps and build.ignored:
        obstacles.append(f"has a .dockerignore that leaves out {build.ignored[0]}")
    if has_steps and not has_evaluator:
        obstacles.append("changes the files of a task that has no evaluator of its own")
    if not obstacles and image_has_datasets:
        obstacles.append("has data sets that are not just one of the task's files for each suite")
    if has_steps and not obstacles and not all(_gets_evaluator(target, build) for target in build.targets):
        obstacles.append(f"copies no evaluator to {TASK_HOME}")

    variables = {
        suite: {name: value for name, value in target.stage.variables.items() if name not in _ALWAYS_SET}
        for suite, target in targets.items()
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
        targets={suite: target.stage.name for suite, target in targets.items()} if replays else {},
        image_lacked=_describe_image(task.dockerfile, obstacles),
        image_has_task=(has_steps and not judge_is_implied) or build.builds_into_task,
        has_train_image=build.targets_differ or (image_has_datasets and task.stage_by_suite),
        datasets=datasets,
        gpu=task.gpu_count > 0,
        gpu_model=gpu_models.matching_models(gpu_model)[-1] if gpu_model else None,
        agent_has_gpu=task.agent_has_gpu,
        cpu_features=task.cpu_features,
        train_call_seconds=task.train_call_seconds,
    )
    if len(msgspec.json.encode(verifier)) > _MAX_STORED_BYTES:
        raise ProblemError(f"{folder / task.dockerfile}: its steps and their variables take more than 1 MiB")
    own_datasets = {name: folder / name for name in datasets.values() if not name.startswith("/")}
    return verifier, own_datasets | (build.files if replays else {})


def _read_build(folder: Path, task: Definition) -> Build:
    """Return the build of the task's Dockerfile, with a target for each suite. With no Dockerfile it has none."""
    path = folder / task.dockerfile
    if not path.is_file():
        if task.must_build:
            raise ProblemError(f"{path}: missing; it says which files judge the task")
        return Build()
    targets = [MODES[suite] if task.stage_by_suite else None for suite in _SUITES]
    context = Context(folder, task.context)
    try:
        build = verifier_build.read_build(read_text(path), context, targets)
        build.ignored = context.ignored(build.files, task.dockerfile)
    except (ValueError, RecursionError) as error:
        raise ProblemError(f"{path}: {error}") from error
    build.apt_names[:0] = task.apt_names
    return build


def _steps_of(target: Target, build: Build) -> list[Copy | Run]:
    return [step for name in target.lineage for step in build.stages[name].steps]


def _reads_judge(build: Build) -> bool:
    """Return whether any step reads from the task's judge/."""
    steps = [step for stage in build.stages.values() for step in stage.steps]
    return any(is_within(name, ["judge"]) for step in steps for name in step.files_read)


def _add_judge(build: Build) -> None:
    """Put judge/ in its usual place before the first step, as it is for a task with no Dockerfile."""
    for name in {target.lineage[0] for target in build.targets}:
        stage = build.stages[name]
        build.stages[name] = replace(stage, steps=(Copy("judge", TASK_HOME, None, None), *stage.steps))


def _gets_evaluator(target: Target, build: Build) -> bool:
    """Return whether any COPY could put the evaluator in its place."""
    copies = [step for step in _steps_of(target, build) if isinstance(step, Copy)]
    return any(is_within(f"{TASK_HOME}/evaluator.py", [posixpath.normpath(step.target)]) for step in copies)


def _names(requirements: Iterable[str]) -> set[str]:
    return {canonicalize_name(Requirement(text).name) for text in requirements}


def _describe_image(dockerfile: str, obstacles: list[str]) -> str:
    if not obstacles:
        return ""
    more = len(obstacles) - _OBSTACLES_SHOWN
    shown = obstacles[:_OBSTACLES_SHOWN] + ([f"has {more} more such step{'s' * (more > 1)}"] if more > 0 else [])
    return f"the image of its {dockerfile}, which {', and '.join(shown)}"
