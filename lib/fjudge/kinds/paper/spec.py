"""The stored description of a paper task. Its field names are part of the task's version.

Most of these structs also define tables in task.toml and checks.toml, so their fields are the keys that authors write.
"""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from fjudge.errors import ProblemError
from fjudge.records import Manifest

# The two suites of workloads.
DEVELOPMENT = "development"
HIDDEN = "hidden"
MODES = {DEVELOPMENT: "train", HIDDEN: "eval"}  # FrontierCS 2's names for them

# A task is defined by one of these files.
TOML_FILE = "task.toml"
STAR_FILE = "task.star"

# Where FrontierCS 2's image has the verifier, the task's files and its data sets.
VERIFIER_HOME = "/opt/frontier"
TASK_HOME = f"{VERIFIER_HOME}/task"
STARTER = f"{TASK_HOME}/pristine"
CONFIG = f"{TASK_HOME}/config.yaml"
DATASETS = f"{VERIFIER_HOME}/datasets"

PATCH_FILE = "solution.patch"  # the name under which a submitted patch is stored

# The prefixes of the names of a task's files.
REPO_PREFIX = "repo/"  # the starter code, which is public
JUDGE_PREFIX = "judge/"  # the task's hidden files
SHARED_MODULES_PREFIX = "helpers/"  # FrontierCS 2's shared modules, which a task's own evaluator imports

REFERENCE_PATCH = f"{JUDGE_PREFIX}reference.patch"  # the authors' solution
GENERATED_CONFIG = "generated/judge/config.yaml"  # the evaluator's configuration. It is JSON, despite its name
MEASURE_SCRIPT = f"{JUDGE_PREFIX}measure.py"  # checks a workload's output, and computes metrics from it
SANDBOX_METRICS = ("wall_s", "cpu_s", "memory_bytes")  # the metrics that the sandbox measures

Positive = Annotated[int, Meta(ge=1, le=2**53)]
Seconds = Annotated[int, Meta(ge=1, le=30 * 24 * 3600)]
Name = Annotated[str, Meta(pattern=r"^[A-Za-z0-9][\w.-]{0,99}(?!\n)$")]


class RunQuota(Struct, frozen=True, forbid_unknown_fields=True):
    """The limits on one run: the [quota] table of task.toml."""

    wall_time_seconds: Seconds  # for the whole run
    max_train_calls: Annotated[int, Meta(ge=0, le=100_000)]
    max_train_wall_seconds: Seconds  # for all train calls together
    eval_timeout_seconds: Seconds  # for judging the final patch on the hidden workloads


class Scope(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What a patch may change: the [submission] table of task.toml."""

    max_bytes: Annotated[int, Meta(ge=1, le=64 << 20)]
    allowed_paths: Annotated[tuple[str, ...], Meta(min_length=1)]
    deny_paths: tuple[str, ...] = ()
    allowed_suffixes: tuple[str, ...] = ()
    max_changed_files: Positive = 50
    max_patch_bytes: Positive | None = None  # None means `max_bytes`
    max_file_bytes: Positive | None = None
    allow_new_files: bool = True
    allow_delete: bool = False
    allow_rename: bool = False
    allow_executable: bool = False
    allow_empty: bool = False
    # The rules on content are regular expressions, and are hidden from agents.
    forbidden_added: tuple[str, ...] = ()
    forbidden_content: tuple[str, ...] = ()
    ignore_case: bool = False
    entrypoint: Literal["payload/solution.patch"] = "payload/solution.patch"

    def rules(self) -> dict[str, Any]:
        """Return the scope in the form that FrontierCS 2's shared modules read."""
        names = [name for name in self.__struct_fields__ if name not in ("max_bytes", "entrypoint")]
        rules = {name: getattr(self, name) for name in names}
        rules["max_patch_bytes"] = self.max_patch_bytes or self.max_bytes
        return rules


class Workload(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """One input on which the candidate and the reference are compared."""

    name: Name
    suite: Literal["development", "hidden", "both"]
    input: str | None = None  # a file under judge/, given on stdin
    arguments: tuple[str, ...] = ()


class CheckSpec(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A condition on one metric. With neither `ratio` nor `slack`, the candidate must be strictly better."""

    metric: Name
    better: Literal["lower", "higher"]
    ratio: Annotated[float, Meta(gt=0, le=1e9)] | None = None  # the candidate must reach this times the reference
    slack: Annotated[float, Meta(ge=0, le=1e300)] | None = None  # the candidate may be this much worse


class Comparison(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """How to compare a patch with the reference, for a task that has a checks.toml instead of an evaluator."""

    build: str = ""  # a shell command
    run: str  # a shell command, to which a workload's arguments are appended
    repeats: Annotated[int, Meta(ge=1, le=1000)] = 5
    run_seconds: Seconds = 60  # the timeout for one execution
    packages: tuple[str, ...] = ()
    workloads: Annotated[tuple[Workload, ...], Meta(min_length=1, max_length=1000)]
    checks: Annotated[tuple[CheckSpec, ...], Meta(min_length=1, max_length=100)]

    def workloads_in(self, suite: str) -> list[Workload]:
        """Return the workloads in a suite."""
        return [workload for workload in self.workloads if workload.suite in (suite, "both")]


class Copy(Struct, frozen=True, tag=True):
    """A Dockerfile's COPY of one file or folder."""

    source: str  # one of the task's files or folders, or a path in `stage`
    target: str  # ends with a slash if a file is copied into it
    stage: str | None
    executable: bool | None  # None if each file keeps its own execute bit

    @property
    def files_read(self) -> list[str]:
        """The task's files or folders that the step reads."""
        return [] if self.stage else [self.source]


class Run(Struct, frozen=True, tag=True):
    """The commands of a Dockerfile's RUN that arrange or check the task's files."""

    script: str
    folder: str
    mounts: dict[str, str]  # the task's files or folders that it reads, by the paths at which it expects them
    variables: dict[str, str]

    @property
    def files_read(self) -> list[str]:
        """The task's files or folders that the step reads."""
        return list(self.mounts.values())


class BuildStage(Struct, frozen=True):
    """A stage of a Dockerfile, without what the judge provides in other ways."""

    name: str
    parent: str | None  # None if it starts from the base image
    steps: tuple[Copy | Run, ...]
    variables: dict[str, str]


class Verifier(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What a task's judge needs, beyond the pinned system with compilers."""

    # These stand in for the task's image. They are not used if the operator has attached it.
    needs_libraries: bool = False  # it runs on the larger pinned system
    requirements: tuple[str, ...] = ()
    without_dependencies: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()  # packages not to install, whatever requires them
    image_variables: dict[str, dict[str, str]] = {}  # by suite
    stages: tuple[BuildStage, ...] = ()  # in the order in which to run them. With none, judge/ is used as it is
    targets: dict[str, str] = {}  # each suite's stage

    image_lacked: str = ""  # describes the image, and why nothing can stand in for it
    image_has_task: bool = False  # the image's copy of the task's files is used, because its build changes them
    has_train_image: bool = False  # train calls have an image of their own

    # By suite: one of the task's files, or an absolute path in its image. The default is datasets/MODE.json or .tar.
    datasets: dict[str, str] = {}
    variables: dict[str, str] = {}
    gpu: bool = False
    gpu_model: str | None = None  # None means any
    agent_has_gpu: bool = False  # FrontierCS 2 lends the agent a GPU of its own
    cpu_features: tuple[str, ...] = ()  # as /proc/cpuinfo names them
    train_call_seconds: Seconds | None = None  # the time limit for one train call


class Spec(Struct, frozen=True, kw_only=True):
    """A paper task."""

    title: str
    quota: RunQuota
    scope: Scope
    cores: Annotated[int, Meta(ge=1, le=1024)]
    memory_bytes: Annotated[int, Meta(ge=64 << 20, le=1 << 42)]
    feedback: dict[str, str]  # the metrics that an agent sees, each with its meaning
    executables: tuple[str, ...]  # the names of the files that have the executable bit
    comparison: Comparison | None = None  # None if the task has its own evaluator
    judge_config: dict[str, Any] = {}  # the configuration of that evaluator
    needs_image: bool = False  # whether the operator must attach the image of the task's verifier
    unsupported: tuple[str, ...] = ()  # the FrontierCS 2 services that the task uses, which this judge does not have
    verifier: Verifier | UnsetType = UNSET  # unset if the task needs nothing special

    @property
    def needs(self) -> Verifier:
        """What the task's judge needs."""
        return self.verifier or Verifier()


def spec_of(problem: Manifest) -> Spec:
    """Decode the spec in a paper task's manifest. Raises ProblemError if it is invalid."""
    try:
        return msgspec.convert(problem.spec, Spec)
    except msgspec.ValidationError as error:
        raise ProblemError(f"spec: {error}") from error
