"""Reads the definition of a task that has a task.star, and the evaluator's configuration that comes with it."""

import ast
import contextlib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from fjudge.errors import ProblemError
from fjudge.kinds.data_files import read_json
from fjudge.kinds.paper.definition import HOSTED_MODEL, TEST_SANDBOXES, Definition
from fjudge.kinds.paper.spec import GENERATED_CONFIG, MODES, STAR_FILE, Positive, RunQuota, Scope, Seconds
from fjudge.kinds.paper.starlark import Call, Module
from fjudge.kinds.paper.verifier_build import BASE_IMAGE

_UNSUPPORTED_SERVICES = {"judge_leases": TEST_SANDBOXES, "judge_model_routes": HOSTED_MODEL}
_IGNORED_ARGUMENTS = (
    *("agent", "agent_env", "agent_model_routes", "agent_recipe", "agent_runner_image", "category"),
    *("model_budgets", "noop_patch_file", "reference_image", "reference_patch", "source"),
)
_NAMED_IMAGES = ("contexts", "context_images")
_OTHER_ARGUMENTS = ("agent_lease", "judge_env", "verifier_base", "verifier_image", "visible_metrics", *_NAMED_IMAGES)
_USUAL_BUILDERS = ("image", "ubuntu_verifier_image")  # the values of `verifier_image` that add nothing to the build


class _Gpu(Struct, forbid_unknown_fields=True):
    model: str
    count: Positive = 1


class _Machine(Struct, forbid_unknown_fields=True):
    cpu_millis: Positive
    memory_bytes: Positive
    gpu: _Gpu | None = None
    cpu_features: tuple[str, ...] = ()
    cpu_model: str = ""


class _Datasets(Struct, forbid_unknown_fields=True):
    train: Annotated[str, Meta(pattern=r"^/[^\x00]+$")]
    eval: Annotated[str, Meta(pattern=r"^/[^\x00]+$")]


class _Arguments(Struct, kw_only=True):
    """The arguments of `fcs_task` that are plain values."""

    display_name: str
    judge: _Machine
    train_calls: int
    train_cumulative_seconds: Seconds
    judge_timeout_seconds: Seconds
    final_timeout_seconds: Seconds | None = None
    submission_max_bytes: int
    datasets: _Datasets | None = None
    mode_stages: bool = True
    package_context: bool = False


class _Evaluation(Struct):
    answering_timeout_seconds: Seconds
    solver_visible_metrics: tuple[str, ...]


class _JudgeConfig(Struct):
    edit_scope: dict[str, Any]
    evaluation: _Evaluation


def read(folder: Path) -> Definition:
    """Read a task's task.star and its generated configuration. Raises ProblemError."""
    path = folder / STAR_FILE
    module = Module(path)
    given = module.arguments_of("fcs_task")
    known = (*_Arguments.__struct_fields__, *_UNSUPPORTED_SERVICES, *_OTHER_ARGUMENTS, *_IGNORED_ARGUMENTS)
    unsupported = [service for name, service in _UNSUPPORTED_SERVICES.items() if _is_set(given.get(name))]
    unsupported += [f"support for the argument {name} of its {STAR_FILE}" for name in given if name not in known]
    config: _JudgeConfig = read_json(folder / GENERATED_CONFIG, _JudgeConfig)

    plain = {name: module.evaluate(given[name]) for name in _Arguments.__struct_fields__ if name in given}
    arguments = _convert(path, plain, _Arguments)
    quota = {
        "wall_time_seconds": config.evaluation.answering_timeout_seconds,
        "max_train_calls": arguments.train_calls,
        "max_train_wall_seconds": arguments.train_cumulative_seconds,
        "eval_timeout_seconds": arguments.final_timeout_seconds or arguments.judge_timeout_seconds,
    }
    scope = config.edit_scope | {"max_bytes": arguments.submission_max_bytes}
    # An unsupported service's settings may be computed when the task is run.
    assignments = module.evaluate(given["judge_env"]) if "judge_env" in given and not unsupported else []
    assignments = _convert(f"{path}: judge_env", assignments, list[Annotated[str, Meta(pattern=r"^\w+=[^\x00]*$")]])
    machine = arguments.judge
    timed_on = f"{path}: the task was calibrated on {machine.cpu_model}; this judge runs it on any processor"
    return Definition(
        title=arguments.display_name,
        quota=_convert(path, quota, RunQuota),
        scope=_convert(f"{folder / GENERATED_CONFIG}: edit_scope", scope, Scope),
        cpu_millis=machine.cpu_millis,
        memory_bytes=machine.memory_bytes,
        feedback=_feedback(module, given, config.evaluation.solver_visible_metrics),
        judge_config=read_json(folder / GENERATED_CONFIG, dict[str, Any]),
        files=(STAR_FILE, GENERATED_CONFIG),
        unsupported=tuple(unsupported),
        warnings=[timed_on] if machine.cpu_model else [],
        dockerfile="verifier/Dockerfile",
        context="verifier" if "verifier_base" in given and not arguments.package_context else "",
        apt_names=_base_packages(path, module.evaluate(given["verifier_base"])) if "verifier_base" in given else (),
        stage_by_suite=arguments.mode_stages,
        must_build=True,
        datasets={suite: getattr(arguments.datasets, mode) for suite, mode in MODES.items() if arguments.datasets},
        obstacles=_obstacles(module, given),
        gpu_count=machine.gpu.count if machine.gpu else 0,
        gpu_model=machine.gpu.model if machine.gpu else None,
        agent_has_gpu=_is_set(given.get("agent_lease")),
        cpu_features=machine.cpu_features,
        variables=dict(assignment.split("=", 1) for assignment in assignments),
        train_call_seconds=arguments.judge_timeout_seconds,
    )


def _convert[Shape](location: Path | str, value: Any, shape: type[Shape]) -> Shape:
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        raise ProblemError(f"{location}: {error}") from error


def _is_set(argument: ast.expr | None) -> bool:
    return argument is not None and ast.unparse(argument) not in ("None", "[]", "{}")


def _obstacles(module: Module, given: Mapping[str, ast.expr]) -> tuple[str, ...]:
    """Return the ways in which task.star changes the build of the Dockerfile."""
    obstacles = []
    if "verifier_image" in given:
        builder = given["verifier_image"]
        if not (isinstance(builder, ast.Name) and builder.id in _USUAL_BUILDERS and not module.defines(builder.id)):
            obstacles.append(f"is built by the verifier_image of its {STAR_FILE}")
    for argument in (name for name in _NAMED_IMAGES if name in given):
        try:
            names = list(module.evaluate(given[argument]))
        except (ProblemError, TypeError):
            obstacles.append(f"is built with the {argument} of its {STAR_FILE}")
        else:
            obstacles += [f"gets {name} from its {STAR_FILE}" for name in names if BASE_IMAGE.fullmatch(str(name))]
    return tuple(obstacles)


def _feedback(module: Module, given: Mapping[str, ast.expr], names: tuple[str, ...]) -> dict[str, str]:
    """Return the metrics that an agent sees. A meaning that the file computes is left empty."""
    meanings: dict[str, str] = {}
    with contextlib.suppress(KeyError, ProblemError):
        meanings = _convert("", module.evaluate(given["visible_metrics"]), dict[str, str])
    return {name: " ".join(meanings.get(name, "").split()) for name in names}


def _base_packages(path: Path, base: object) -> tuple[str, ...]:
    match base:
        case Call("ubuntu_verifier", [str(names)]):
            return tuple(names.split())
    raise ProblemError(f'{path}: verifier_base must be ubuntu_verifier("PACKAGE ...")')
