"""What a task says about itself, in either of FrontierCS 2's layouts."""

from dataclasses import dataclass, field
from typing import Any

from fjudge.kinds.paper.spec import RunQuota, Scope

# What a task may ask for that this judge does not have. The texts are part of a task's version.
TEST_SANDBOXES = "FrontierCS 2's test sandboxes"
HOSTED_MODEL = "a hosted model for the task to call"


@dataclass(frozen=True, kw_only=True)
class Definition:
    """A task's limits and needs."""

    title: str
    quota: RunQuota
    scope: Scope
    cpu_millis: int
    memory_bytes: int
    feedback: dict[str, str]
    judge_config: dict[str, Any]
    files: tuple[str, ...]  # those that define the task, relative to its folder
    unsupported: tuple[str, ...] = ()
    warnings: list[str] = field(default_factory=list)

    # How the verifier's image is built.
    dockerfile: str  # relative to the task's folder. A task need not have it
    context: str = ""  # the build context, relative to the task's folder
    apt_names: tuple[str, ...] = ()  # installed before the Dockerfile starts
    stage_by_suite: bool = False  # whether each suite has its own stage, and not the last one
    must_build: bool = False  # whether the task's files mean nothing without its Dockerfile
    datasets: dict[str, str] = field(default_factory=dict)  # by suite, where the image has it, if the task says
    obstacles: tuple[str, ...] = ()  # to doing without the image. Each completes the sentence "the Dockerfile ..."

    # What the verifier runs on.
    gpu_count: int = 0
    gpu_model: str | None = None  # as the task spells it
    agent_has_gpu: bool = False
    cpu_features: tuple[str, ...] = ()
    variables: dict[str, str] = field(default_factory=dict)
    train_call_seconds: int | None = None
