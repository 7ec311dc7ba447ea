"""Reads the definition of a task that has a task.toml."""

from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from fjudge.errors import ProblemError
from fjudge.kinds.data_files import check_keys, read_toml
from fjudge.kinds.paper.definition import HOSTED_MODEL, TEST_SANDBOXES, Definition
from fjudge.kinds.paper.spec import TOML_FILE, Positive, RunQuota, Scope

_DOCKERFILE = "docker/verifier.Dockerfile"
_GPU_DOCKERFILE = "docker/verifier-gpu.Dockerfile"
_UNSUPPORTED_SERVICES = {"test_sandboxes": TEST_SANDBOXES, "additional_keys": HOSTED_MODEL}
# FrontierCS 2 has these keys, and this judge ignores them.
_IGNORED_KEYS = ("version", "agent", "paper", "network", "pumpkin")
_IGNORED_VERIFIER_KEYS = ("command", "workspace_bytes", "max_evidence_bytes")


class _Verifier(Struct):
    """The [verifier] table."""

    cpu_millis: Positive = 1000
    memory_bytes: Positive = 4 << 30
    max_metrics_bytes: Positive = 512 * 1024


class _GpuUse(Struct):
    """The [gpu.agent] or [gpu.verifier] table."""

    allowed_types: tuple[str, ...] = ()
    max_gpu_instances: Positive = 1


class _Gpus(Struct, forbid_unknown_fields=True):
    agent: _GpuUse | None = None
    verifier: _GpuUse | None = None


class _GpuHost(Struct):
    """The size of the machine that has the GPU. [verifier] then sizes only a machine that this judge does not need."""

    cpu_millis: Positive = 8000
    memory_bytes: Positive = 64 << 30


class _GpuHosts(Struct):
    verifier: _GpuHost = msgspec.field(default_factory=_GpuHost)


class _Config(Struct, kw_only=True):
    """The parts of task.toml that this judge reads."""

    schema: Literal["frontier.task/v1"]
    id: str
    display_name: str = ""
    quota: RunQuota
    submission: Scope
    verifier: _Verifier = msgspec.field(default_factory=_Verifier)
    feedback: dict[str, str] = {}
    judge: dict[str, dict[str, Any]] = {}
    gpu: _Gpus = msgspec.field(default_factory=_Gpus)
    accelerator: _GpuUse = msgspec.field(default_factory=_GpuUse)
    gpu_parent_resources: _GpuHosts = msgspec.field(default_factory=_GpuHosts)


def read(folder: Path) -> Definition:
    """Read a task's task.toml. Raises ProblemError."""
    path = folder / TOML_FILE
    document = read_toml(path, dict[str, Any])
    warnings = check_keys(path, document, (*_Config.__struct_fields__, *_UNSUPPORTED_SERVICES, *_IGNORED_KEYS))
    config: _Config = read_toml(path, _Config)
    verifier_keys = (*_Verifier.__struct_fields__, *_IGNORED_VERIFIER_KEYS)
    warnings += check_keys(f"{path}: [verifier]", document.get("verifier", ()), verifier_keys)
    if config.id != folder.name:
        raise ProblemError(f"{path}: id must be the folder's name")

    # With test sandboxes, it is they that have the GPUs.
    gpu = None if document.get("test_sandboxes") else config.gpu.verifier
    host = config.gpu_parent_resources.verifier if gpu else config.verifier
    gpu_model = next(iter(gpu.allowed_types or config.accelerator.allowed_types), None) if gpu else None
    dockerfile = _GPU_DOCKERFILE if gpu else _DOCKERFILE
    has_only_other_dockerfile = (folder / _DOCKERFILE).is_file() and not (folder / dockerfile).is_file()
    return Definition(
        title=config.display_name or config.id,
        quota=config.quota,
        scope=config.submission,
        cpu_millis=host.cpu_millis,
        memory_bytes=host.memory_bytes,
        feedback=config.feedback,
        judge_config=_judge_config(config),
        files=(TOML_FILE,),
        unsupported=tuple(service for key, service in _UNSUPPORTED_SERVICES.items() if document.get(key)),
        warnings=warnings,
        dockerfile=dockerfile,
        obstacles=(f"is missing, though the task has {_DOCKERFILE}",) if has_only_other_dockerfile else (),
        gpu_count=gpu.max_gpu_instances if gpu else 0,
        gpu_model=gpu_model,
        agent_has_gpu=config.gpu.agent is not None,
    )


def _judge_config(config: _Config) -> dict[str, Any]:
    """Return the configuration that FrontierCS 2's build would write to the evaluator's config.yaml."""
    generated = {
        "edit_scope": config.submission.rules(),
        "runtime": {"timeout_seconds": config.quota.eval_timeout_seconds},
        "evaluation": {
            "max_dev_submissions": config.quota.max_train_calls,
            "max_train_wall_seconds": config.quota.max_train_wall_seconds,
            "answering_timeout_seconds": config.quota.wall_time_seconds,
            "solver_visible_metrics": list(config.feedback),
            "max_metrics_bytes": config.verifier.max_metrics_bytes,
        },
    }
    return _deep_merge(generated, config.judge.get("config", {}))


def _deep_merge(base: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    merged = base | overrides
    for key in base.keys() & overrides.keys():
        if isinstance(base[key], dict) and isinstance(overrides[key], dict):
            merged[key] = _deep_merge(base[key], overrides[key])
    return merged
